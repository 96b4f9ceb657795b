"""Starts each task as soon as what it comes after has succeeded, and listens to the user meanwhile."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from graphlib import TopologicalSorter

from harness.core import events
from harness.core.tasks import State
from harness.core.threads import finish
from harness.journal.task_state import TaskState
from harness.parent.context import Run
from harness.parent.pipeline import travel

POLL_SECONDS = 0.1


class Scheduler:
    def __init__(self, run: Run, steering: Callable[[], list[events.Event]]) -> None:
        self._run = run
        self._tasks = run.state.tasks
        self._steering = steering
        self._travelling: dict[asyncio.Task[None], TaskState] = {}
        self._arrived: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        self._started: set[str] = set()
        self._steered: set[str] = set()
        """Those that were told something on their present journey."""
        self._followers: defaultdict[str, list[TaskState]] = defaultdict(list)
        for task in self._tasks.values():
            for name in task.spec.after:
                self._followers[name].append(task)

    async def run(self) -> None:
        self._rank()
        for task in self._tasks.values():
            if self._run.state.unfinished(task) or self._wanted_again(task):
                self._reopen(task)
        if self._run.options.command == "merge":
            self._run.lander.expect(
                [task.id for task in self._tasks.values() if not (task.state.ended or task.spec.after)]
            )
        try:
            self._start(self._tasks.values())
            while self._travelling and self._obey():
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        journey = await self._arrived.get()
                    self._finished(journey)
        finally:
            await finish(self._stop_all())

    def _rank(self) -> None:
        """The longest chain goes first, and after that the order given."""
        length: dict[str, int] = {}
        followers = {name: [task.id for task in self._followers[name]] for name in self._tasks}
        for name in TopologicalSorter(followers).static_order():
            length[name] = 1 + max((length[follower] for follower in followers[name]), default=0)
        self._run.ranks.update({name: (-length[name], index) for index, name in enumerate(self._tasks)})

    def _start(self, candidates: Iterable[TaskState]) -> None:
        pending = sorted(candidates, key=lambda task: self._run.ranks[task.id])
        for task in pending:
            before = [self._tasks[name] for name in task.spec.after]
            # A merged task that still has its worktree was interrupted before it could put it away.
            if task.id in self._started or (
                task.state.ended and not (task.state == State.MERGED and task.worktree)
            ):
                continue
            if lost := next((one for one in before if one.state.ended and not one.state.succeeded), None):
                reason = f"it comes after {lost.id!r}, which ended {lost.state}"
                self._run.emit(events.TaskEnded(task=task.id, state=State.BLOCKED, reason=reason))
                pending += self._followers[task.id]
            elif all(one.state.succeeded for one in before):
                journey = asyncio.create_task(travel(self._run, task))
                journey.add_done_callback(self._arrived.put_nowait)
                self._travelling[journey] = task
                self._started.add(task.id)
                self._steered.discard(task.id)

    def _finished(self, journey: asyncio.Task[None]) -> None:
        task = self._travelling.pop(journey)
        self._started.discard(task.id)
        self._halt(task)  # It may have been cancelled before it began.
        if not journey.cancelled():
            journey.result()
        # Older mail may be unread because the task fails before its agent starts, and would again.
        if task.id in self._steered and self._wanted_again(task):
            self._reopen(task)
            self._start([task])
        self._start(self._followers[task.id])

    def _obey(self) -> bool:
        """Act on `send`, `approve` and `stop`. False when the whole run is to stop."""
        for event in self._steering():
            if event.task is None:
                return False
            task = self._tasks[event.task]
            if isinstance(event, events.StopAsked):
                self._stop(task)
            elif task.id in self._started:
                self._steered.add(task.id)
            elif self._wanted_again(task):
                self._reopen(task)
                self._start([task])
        return True

    def _wanted_again(self, task: TaskState) -> bool:
        if task.state in (State.MERGED, State.STOPPED) or not task.state.ended:
            return False
        overruled = task.state == State.READY and task.step == "reviewing" and task.approved == task.commit
        return bool(task.mail and not task.source) or (overruled and self._run.options.lands)

    def _reopen(self, task: TaskState) -> None:
        """With all that was blocked behind it."""
        pending = [task]
        for one in pending:
            if one.state != State.WAITING or one.leases:
                self._run.emit(events.TaskReopened(task=one.id))
                pending += [
                    late
                    for late in self._followers[one.id]
                    if late.state == State.BLOCKED and not late.attempts
                ]

    def _stop(self, task: TaskState) -> None:
        if task.id not in self._started:
            self._halt(task)
            self._start(self._followers[task.id])
        for journey in (journey for journey, one in self._travelling.items() if one is task):
            journey.cancel()

    def _halt(self, task: TaskState) -> None:
        if not task.state.ended:
            self._run.emit(events.TaskEnded(task=task.id, state=State.STOPPED, reason="it was stopped"))
        self._run.lander.excuse(task.id)

    async def _stop_all(self) -> None:
        for journey in self._travelling:
            journey.cancel()
        await asyncio.gather(self._run.lander.aclose(), *self._travelling, return_exceptions=True)
        await self._run.lander.aclose()
        for task in self._tasks.values():
            self._halt(task)
