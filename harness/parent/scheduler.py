"""Starts each task as soon as what it comes after has succeeded, and listens to the user meanwhile."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from graphlib import TopologicalSorter

from harness.core import events
from harness.core.tasks import State
from harness.core.threads import end_all, uncancellable
from harness.journal.task_state import TaskState
from harness.parent.aggregator import should_reopen
from harness.parent.carried import end_carried_tasks
from harness.parent.context import Run
from harness.parent.pipeline import run_task
from harness.parent.steps.evidence import add_untested

POLL_SECONDS = 0.1


def goes_on(run: Run, task: TaskState, messages_only: bool) -> bool:
    """Whether a run that starts or resumes has something to do for one of its tasks."""
    if task.progress.run != run.state.id:
        return False
    return task.inbox.has_unread_messages if messages_only else should_reopen(task, run.task)


class Scheduler:
    """Drives a run's tasks, each as one asyncio task. One that another run adopted is left alone."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._tasks = run.state.tasks
        self._running: dict[str, asyncio.Task[None]] = {}
        self._finished: asyncio.Queue[TaskState | None] = asyncio.Queue()
        """None only wakes the loop."""
        self._searches: set[asyncio.Task[None]] = set()
        """For the untested parts of tasks that have ended, and wait for a person."""
        self._waiting_for_others: dict[str, TaskState] = {}
        """Those that come after a task which another process drives."""
        self._followers: defaultdict[str, list[TaskState]] = defaultdict(list)
        for task in self._tasks.values():
            for name in task.progress.after:
                self._followers[name].append(task)

    async def run(self, *, messages_only: bool) -> None:
        self._rank()
        chosen = {task.name: task for task in self._tasks.values() if goes_on(self._run, task, messages_only)}
        for task in self._tasks.values():
            if task.name not in chosen:
                self._mark_stopped(task, "its run died")
        for task in chosen.values():
            self._reopen(task)
        if self._run.call.takes_over:
            self._run.landing_order.expect(
                name for name, task in chosen.items() if not (task.state.ended or task.progress.after)
            )
        try:
            self._start(self._tasks.values())
            for task in chosen.values():
                if task.state == State.MERGED and task.name not in self._running:
                    self._drive(task)  # It was interrupted before it could put its worktree away.
            while self._handle_commands() and (self._running or self._waiting_for_others or self._searches):
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        finished = await self._finished.get()
                    if finished:
                        self._after(finished)
                for search in [one for one in self._searches if one.done()]:
                    self._searches.remove(search)
                    search.result()
                waiting, self._waiting_for_others = self._waiting_for_others, {}
                self._start(waiting.values())
            await end_carried_tasks(self._run)
        finally:
            await uncancellable(self._stop_all())

    def _rank(self) -> None:
        """Rank the tasks: the longest chain of dependents first, and then in the order given."""
        length: dict[str, int] = {}
        followers = {name: [task.name for task in self._followers[name]] for name in self._tasks}
        for name in TopologicalSorter(followers).static_order():
            length[name] = 1 + max((length[follower] for follower in followers[name]), default=0)
        self._run.ranks.update({name: (-length[name], index) for index, name in enumerate(self._tasks)})

    def _has(self, task: TaskState) -> bool:
        return task.progress.run == self._run.state.id

    def _start(self, candidates: Iterable[TaskState]) -> None:
        """Start those whose earlier tasks have succeeded, and block those of which one has not."""
        pending = sorted(candidates, key=lambda task: self._run.ranks[task.name])
        for task in pending:
            if task.name in self._running or task.state.ended or not self._has(task):
                continue
            unmet = [one for one in map(self._run.task, task.progress.after) if not one.succeeded]
            if lost := next(filter(self._is_over, unmet), None):
                reason = f"it comes after {self._run.state.label(lost.name)!r}, which ended {lost.state}"
                self._run.record(task, events.TaskEnded(state=State.BLOCKED, reason=reason))
                pending += self._followers[task.name]
            elif not unmet:
                self._drive(task)
            elif not all(self._has(one) and not one.person.has_task for one in unmet):
                self._waiting_for_others[task.name] = task

    def _is_over(self, task: TaskState) -> bool:
        """Return whether a task has ended, and neither a person nor a competing task may still succeed."""
        competitors = [self._run.task(name) for name in task.origin.competitors] if task.competing else [task]
        return all(one.state.ended and not one.person.has_task for one in competitors)

    def _drive(self, task: TaskState) -> None:
        self._running[task.name] = asyncio.create_task(run_task(self._run, task))
        self._running[task.name].add_done_callback(lambda _: self._finished.put_nowait(task))

    def _after(self, task: TaskState) -> None:
        future = self._running.pop(task.name)
        self._mark_stopped(task)  # It may have been cancelled before it began.
        if not future.cancelled():
            future.result()
        if task.inbox.has_unread_messages:
            self._restart(task)
        self._start(self._followers[task.name])
        if self._waits_for_person(task):
            search = asyncio.create_task(add_untested(self._run, task, partial(self._waits_for_person, task)))
            search.add_done_callback(lambda _: self._finished.put_nowait(None))
            self._searches.add(search)

    def _waits_for_person(self, task: TaskState) -> bool:
        decides = task.state == State.READY or (task.state == State.REJECTED and task.policy.only_reviews)
        return decides and self._has(task) and not (task.policy.move or task.person.has_task)

    def _handle_commands(self) -> bool:
        """Act on what other processes have written. Return False when the whole run is to stop."""
        for event in self._run.recorder.poll():
            task = self._tasks.get(event.task_name or "")
            match event:
                case events.StopAsked() if event.run == self._run.state.id:
                    if task is None:
                        return False
                    self._stop(task)
                case events.UserMessage() | events.Approved() if task and task.name not in self._running:
                    if task.inbox.has_unread_messages or (
                        task.state == State.READY and should_reopen(task, self._run.task)
                    ):
                        self._restart(task)
                case events.TaskAdded() | events.TaskEnded() if task:
                    self._start(self._followers[task.name])
        return True

    def _restart(self, task: TaskState) -> None:
        self._reopen(task)
        self._start([task])

    def _reopen(self, task: TaskState) -> None:
        """Reopen a task, and the dependents that it blocked."""
        pending = [task]
        for one in pending:
            fresh = one.state == State.WAITING and not one.progress.leases
            reopened = events.TaskReopened().of(one.name)
            if not fresh and self._run.recorder.emit(reopened, provided=partial(self._may_reopen, one)):
                pending += [late for late in self._followers[one.name] if late.blocked_behind_another]

    def _may_reopen(self, task: TaskState) -> bool:
        """Whether no other command has taken, landed or dropped a task. A message reopens a dropped one."""
        dropped = task.state == State.DROPPED and not task.inbox.has_unread_messages
        return self._has(task) and task.state != State.MERGED and not dropped

    def _stop(self, task: TaskState) -> None:
        if future := self._running.get(task.name):
            future.cancel()
        else:
            self._mark_stopped(task)
            self._start(self._followers[task.name])

    def _mark_stopped(self, task: TaskState, reason: str = "it was stopped") -> None:
        if self._has(task) and not task.state.ended:
            self._run.record(task, events.TaskEnded(state=State.STOPPED, reason=reason, asked_for=True))
        self._run.landing_order.skip(task.name)

    async def _stop_all(self) -> None:
        for future in self._running.values():
            future.cancel()
        await end_all(self._searches)
        await asyncio.gather(self._run.lander.aclose(), *self._running.values(), return_exceptions=True)
        for task in self._tasks.values():
            self._mark_stopped(task)
