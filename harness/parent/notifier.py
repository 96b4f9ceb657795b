"""Running the user's `notify` command when a task needs a person, and when a run ends."""

import asyncio
import json
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from harness.core import events
from harness.core.protocols import Emit
from harness.core.tasks import State
from harness.core.text import decode
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState

TIMEOUT = 15


class Notifier:
    """A listener of a run. The command runs beside the work, one notice at a time, and never holds it up."""

    def __init__(self, command: str, folder: Path, state: RunState, emit: Emit) -> None:
        self._command = command
        self._folder = folder
        self._state = state
        self._emit = emit
        self._turn = asyncio.Lock()
        self._sending: list[asyncio.Task[None]] = []
        self._hung = False

    def __call__(self, event: events.Event) -> None:
        task = self._state.tasks.get(event.task_name or "")
        if isinstance(event, events.RunEnded):
            self._send_soon(self._of_run())
        elif task and self._needs_person(task, event):
            self._send_soon(self._of_task(task))

    async def aclose(self) -> None:
        """Wait for the notices that are still on their way."""
        await asyncio.gather(*self._sending)

    def _needs_person(self, task: TaskState, event: events.Event) -> bool:
        if isinstance(event, events.StepStarted):
            return event.step == "held"
        if not isinstance(event, events.TaskEnded) or not task.open:
            return False
        as_asked = task.state == State.READY and not task.reason
        by_person = event.asked_for or task.person.has_task
        return not (as_asked or by_person or task.blocked_behind_another or task.competing)

    def _of_task(self, task: TaskState) -> dict[str, object]:
        state, reason = (
            ("held", f"it waits {task.progress.detail}") if task.held else (task.state.value, task.reason)
        )
        fields = {"task": task.id, "name": task.shown_name, "state": state, "reason": reason}
        return {
            "event": "task",
            **fields,
            "text": f"{task.shown_name} is {state}: {reason}".partition("\n")[0],
        }

    def _of_run(self) -> dict[str, object]:
        state = self._state
        states = {task.shown_name: task.state.value for task in state.tasks.values()}
        counts = (f"{list(states.values()).count(one)} {one}" for one in dict.fromkeys(states.values()))
        text = f"Run {state.id} has ended: {', '.join(counts) or 'no tasks'}"
        return {"event": "run", "ok": state.ok, "tasks": states, "text": text}

    def _send_soon(self, notice: dict[str, object]) -> None:
        notice |= {"run": self._state.id, "repository": str(self._folder)}
        self._sending.append(asyncio.create_task(self._send(notice)))

    async def _send(self, notice: dict[str, object]) -> None:
        async with self._turn:
            if self._hung:
                return
            try:
                problem = await self._run(json.dumps(notice).encode() + b"\n")
            except OSError as error:
                problem = f"could not be started: {error}"
        if problem:
            self._emit(events.Notice(text=f"Your `notify` command {problem}"))

    async def _run(self, notice: bytes) -> str | None:
        """Run the command, and return what went wrong, if anything.

        It does not run in the checkout, whose files a branch may have changed.
        """
        with tempfile.TemporaryFile() as errors:  # Not a pipe, which a child that it leaves would keep open.
            child = await asyncio.create_subprocess_shell(
                self._command,
                cwd=Path.home(),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
            try:
                await asyncio.wait_for(child.communicate(notice), TIMEOUT)
            except TimeoutError:
                self._hung = True
                return (
                    f"did not end in {TIMEOUT} s, so this run sends no more notices. Have it return at once."
                )
            finally:
                if child.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
                    await child.wait()
            errors.seek(0)
            said = decode(errors.read(500)).strip()
        if child.returncode:
            return f"exited {child.returncode}, so a notice was not sent. Try it by hand. {said}".strip()
        return None
