"""`--confirm` on a terminal: one question for each task that is held."""

import asyncio

from harness.api import control
from harness.cli.asking import choose
from harness.cli.looking import POLL_SECONDS
from harness.core import events
from harness.core.threads import in_thread
from harness.core.wording import listed
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.ui.changes import print_diff
from harness.ui.page import Page, open_console
from harness.ui.progress import Progress


class Confirmer:
    def __init__(self, repo: Repository, state: RunState, progress: Progress) -> None:
        self._repo = repo
        self._state = state
        self._progress = progress
        self._held: asyncio.Queue[TaskState] = asyncio.Queue()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.StepStarted) and event.step == "held" and event.task_name:
            self._held.put_nowait(self._state.tasks[event.task_name])

    async def ask_each(self) -> None:
        while task := await self._held.get():
            if (commit := task.commit) and _held(task, commit):
                with self._progress.paused():
                    await self._ask_while_held(task, commit)

    async def _ask_while_held(self, task: TaskState, commit: str) -> None:
        """The answer may also come from another terminal."""
        question = asyncio.create_task(self._ask(task, commit))
        try:
            while not question.done() and _held(task, commit):
                await asyncio.wait([question], timeout=POLL_SECONDS)
        finally:
            question.cancel()
            await asyncio.wait([question])
        if question.cancelled():
            return
        if question.result():
            await in_thread(control.approve, self._repo, task.name, self._progress.say, commit=commit)
        else:
            await in_thread(
                control.stop, self._repo, self._state.id, task.name, self._progress.say, wait=False
            )

    async def _ask(self, task: TaskState, commit: str) -> bool:
        console = open_console(stderr=True)
        with Page(console) as page:
            page.line((f"{task.id}: ", "bold"), task.spec.title)
            page.line("changes: ", listed(task.files), indent=2)
            for risk in task.risks:
                page.line(("risk: ", "yellow"), risk, indent=2)
        onto = self._state.onto
        question = (
            f"Open a pull request for {task.id}?" if self._state.options.pr else f"Land {task.id} on {onto}?"
        )
        while (answer := await choose(question, ("yes", "no", "diff"))) == "diff":
            await in_thread(print_diff, console, self._repo.git, task.base, commit)
        return answer == "yes"


def _held(task: TaskState, commit: str) -> bool:
    return task.held and task.commit == commit != task.approved
