"""What an agent does at a usage limit or an outage: it moves to a fallback, waits, or stops its task."""

import os
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime

from harness.backends.clis.models import maker_of
from harness.backends.registry import CLIS, choose
from harness.core.errors import CannotWait, HarnessError
from harness.core.events import Notice, StepStarted
from harness.core.waiting import wait_until
from harness.core.wording import duration
from harness.journal.recorder import Recorder
from harness.journal.task_state import TaskState
from harness.parent.jobs import JobSlot
from harness.parent.limits import Account, Limit, Limits
from harness.settings.model import Settings

ATTENDED_WAIT = 6 * 3600
"""The default of `max_wait` on a terminal and in the background, where no program waits for the command."""
UNATTENDED_WAIT = 60
POLL_SECONDS = 0.25


def max_wait(settings: Settings, *, may_wait_long: bool) -> float:
    if settings.max_wait is not None:
        return settings.max_wait
    return ATTENDED_WAIT if may_wait_long else UNATTENDED_WAIT


def fallback_account(
    entry: str, settings: Settings, check: Callable[[str, str | None], None], *, local: bool
) -> Account:
    """Return the account that an entry of `fallback` names, or raise if it cannot be used. Blocking."""
    backend, _, model = (part.strip() for part in entry.partition(":"))
    if backend == "builtin" and not model and (wanted := settings.model):
        with suppress(HarnessError):  # A CLI's login may serve a model for which there is no key.
            wanted = _with_provider(wanted)
            check(backend, wanted)
            model = wanted
    try:
        chosen = choose(settings.model_copy(update={"backend": backend, "model": model or None}))
        if model and not chosen.model:
            raise HarnessError(f"{backend} cannot run the model {model!r}.")
        check(backend, chosen.model)
        own = settings.backends.get(backend)
        program = (own.command or own.acp or [""])[0] if own else backend if backend in CLIS else ""
        # A relative path is one in the repository.
        if local and program and (os.path.isabs(program) or "/" not in program):
            path = settings.env.get("PATH")
            if not (shutil.which(program) or (path and shutil.which(program, path=path))):
                raise HarnessError(f"{program} is not installed.", "Install it.")
    except HarnessError as error:
        raise HarnessError(
            f"The fallback {entry!r} cannot be used. {error.message}",
            f"{error.hint} To continue without it, remove it from `fallback` or HARNESS_FALLBACK.".strip(),
        ) from error
    return Account(backend, chosen.model)


def _with_provider(model: str) -> str:
    """Return a CLI's name for a model as provider/model, or raise if its provider is not known."""
    from harness.providers.models import resolve_alias

    if "/" in model:
        return model
    maker = maker_of(model)
    if not maker:
        raise HarnessError(f"No provider is known for the model {model!r}.")
    return resolve_alias(model, f"{maker}/{model}")


def clock_time(moment: float) -> str:
    """Format a time in the user's zone, with its date unless that is today."""
    then = datetime.fromtimestamp(moment).astimezone()
    return f"{then:%H:%M:%S %Z}" if then.date() == datetime.now().date() else f"{then:%Y-%m-%d %H:%M %Z}"


@dataclass
class Pauses:
    """Finds each agent of a run an account that serves it, and waits for one where that is worth it."""

    limits: Limits
    max_wait: float
    recorder: Recorder
    stand_aside: Callable[[TaskState], None]
    """Gives up all that a task holds and that another task's landing could wait for."""
    fallbacks: list[Account] = field(default_factory=list)
    _paused: Counter[str] = field(default_factory=Counter)
    """How many agents of each task are waiting."""
    _steps: dict[str, StepStarted] = field(default_factory=dict)
    """The step that each paused task goes back to."""
    _told: set[str] = field(default_factory=set)

    async def free_account(
        self, task: TaskState, accounts: Sequence[Account], slot: JobSlot | None, since: float
    ) -> Account:
        """Return the first of these accounts that is under no limit, after waiting for one if need be.

        Raises `CannotWait` unless a limit ends within `max_wait` of the time `since`.
        """
        while True:
            limited: dict[Account, Limit] = {}
            for account in accounts:
                if not (limit := self.limits.on(account)):
                    if limited:
                        cause = limited[accounts[0]].name_for(accounts[0])
                        self._tell(f"Agents use the fallback {account}, because of {cause}.")
                    return account
                limited[account] = limit
            in_time = {
                account: limit
                for account, limit in limited.items()
                if limit.until and limit.until <= since + self.max_wait
            }
            if not in_time:
                raise self.giving_up(limited)
            await self._wait(task, in_time, slot)

    def giving_up(self, limited: dict[Account, Limit]) -> CannotWait:
        """Return the error that stops a task, with what each server said."""
        lines = []
        for limit in limited.values():
            lines.append(limit.message)
            if limit.until and not limit.is_retry:
                waits = duration(self.max_wait)
                lines.append(f"That lasts until {clock_time(limit.until)}, and `max_wait` is {waits}.")
        hint = next(iter(limited.values())).hint
        return CannotWait("\n".join(lines), hint or "When it is over, run: harness resume")

    async def _wait(self, task: TaskState, limited: dict[Account, Limit], slot: JobSlot | None) -> None:
        """Wait until one of these limits ends or changes. It goes by the wall clock, as the servers do."""
        first = min(limited, key=lambda account: limited[account].over_at)
        when = "with the next try at" if limited[first].is_retry else "until"
        what = f"for {limited[first].name_for(first)} to end, {when} {clock_time(limited[first].over_at)}"
        self._tell(f"Agents wait {what}.", warning=False)

        def changed() -> bool:
            return any(self.limits.on(account) != limit for account, limit in limited.items())

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._shown_as_paused(task, what))
            if slot:
                await stack.enter_async_context(slot.paused())
            await wait_until(changed, every=POLL_SECONDS)

    @asynccontextmanager
    async def _shown_as_paused(self, task: TaskState, what: str) -> AsyncIterator[None]:
        name = task.name
        if self.recorder.state.tasks.get(name) is not task:  # It works for the run itself, as a planner does.
            yield
            return
        self.stand_aside(task)
        if task.progress.step != "paused":
            self._steps[name] = StepStarted(step=task.progress.step, detail=task.progress.detail)
        if task.progress.detail != what:
            self.recorder.emit(StepStarted(step="paused", detail=what).of(name))
        self._paused[name] += 1
        try:
            yield
        finally:
            self._paused[name] -= 1
        if not self._paused[name] and task.progress.step == "paused":
            self.recorder.emit(self._steps[name].model_copy(update={"time": time.time()}).of(name))

    def _tell(self, text: str, *, warning: bool = True) -> None:
        if text not in self._told:
            self._told.add(text)
            self.recorder.emit(Notice(text=text, warning=warning))
