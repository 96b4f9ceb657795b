"""One process's part in a target's queue: it waits for its own entries, and takes its turn at driving.

The entries are in the journal. Whoever holds the target's lock drives one round for all who wait under the
same conditions, and writes each outcome to its task. When that process ends or dies, another goes on.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path

from filelock import FileLock

from harness.core import events
from harness.core.errors import GitError, HarnessError, MachineError
from harness.core.git_folder import make_folder, repository_gone
from harness.core.landing import CheckFailed, Outcome, QueueEntry, Refusal, TargetBlocked, TargetFailing
from harness.core.permit import Permit
from harness.core.threads import end_all, gather_or_cancel, in_thread, uncancellable
from harness.core.wording import format_names
from harness.journal.landings import QueueReader, active_landings, unfinished_landings, waiting_lock
from harness.journal.recorder import Recorder
from harness.journal.task_state import TaskState
from harness.journal.tasks import read_task
from harness.landing import gate, queue, transaction
from harness.landing.candidates import Batch, Candidate, CandidateBuilder
from harness.landing.late_trials import LateTrials, TrialRunner
from harness.landing.moves import Move, Submission
from harness.landing.samples import Names
from harness.locks.write_lock import lock_name, try_lock
from harness.repo.fast_forward import InTheWay, TargetMoved
from harness.repo.trees import changes
from harness.repo.upstream import Upstream
from harness.worktrees.checks import Checker
from harness.worktrees.pre_push import run_pre_push

POLL_SECONDS = 0.05


class Lander:
    """Carries out what `queue.step` decides."""

    def __init__(
        self,
        builder: CandidateBuilder,
        checker: Checker,
        trials: TrialRunner,
        recorder: Recorder,
        onto: str,
        upstream: Upstream | None,
    ) -> None:
        """With an `upstream`, the work is built on its tip and pushed there."""
        self.upstream = upstream
        self._builder = builder
        self._checker = checker
        self._trials = trials
        self._recorder = recorder
        self._repo = builder.repo
        self._onto = onto
        self._reader = QueueReader(recorder.journal, onto)
        self._errors: dict[str, asyncio.Future[Exception]] = {}
        """For each task of this run that waits: an error of this process, which the journal may not take."""
        self._waiting_lock: FileLock | None = None
        self._driver: asyncio.Task[None] | None = None
        self._outdated_checks: set[str] = set()
        self._tally = queue.Tally()

    async def land(self, task: TaskState, entry: QueueEntry, provided: Callable[[], bool]) -> None:
        """Queue a task, if a condition still holds, and wait until it has landed or left the queue."""
        if not self._waiting_lock:
            file = waiting_lock(self._repo.state, entry.run)
            make_folder(file.parent)
            self._waiting_lock = FileLock(file, thread_local=False)
            self._waiting_lock.acquire(poll_interval=0.001)  # Others hold it for an instant, to look.
        if not self._recorder.emit(events.Queued(entry=entry).of(task.name), provided=provided):
            return
        error = self._errors[task.name] = asyncio.get_running_loop().create_future()
        left = asyncio.create_task(self._recorder.until(task.name, lambda: not task.attempts.current.queued))
        if not self._driver or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            await asyncio.wait([left, error], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._errors[task.name]
            left.cancel()
            if task.attempts.current.queued:
                await uncancellable(self._withdraw(task))
        if error.done():
            raise error.result()

    def waiting(self) -> dict[str, QueueEntry]:
        """Return the queue's entries of all commands, the oldest first."""
        return self._reader.waiting()

    async def aclose(self) -> None:
        """Stop driving. A landing that has begun is finished first."""
        await end_all([self._driver] if self._driver else [])
        if self._waiting_lock:
            self._waiting_lock.release()

    async def _withdraw(self, task: TaskState) -> None:
        """Take a task out of the queue. If its landing has begun, find out how that ends."""
        self._recorder.emit(events.Dequeued().of(task.name), provided=lambda: task.attempts.current.queued)
        if self._recorder.state.landing:
            with suppress(MachineError, OSError):
                await transaction.recover_landings(self._repo, self._recorder)

    async def _drive(self) -> None:
        retried: list[str] = []
        while own := [name for name, error in self._errors.items() if not error.done()]:
            try:
                pause = await self._take_turn()
            except Exception as error:  # It belongs to the tasks that wait, not to this unwatched one.
                # No ref holds a candidate, so `git gc` may have taken it. A new round makes it again.
                if not isinstance(error, GitError) or retried == own:
                    self._fail(own, error)
                retried, pause = own, 0
            await asyncio.sleep(pause)

    async def _take_turn(self) -> float:
        """Drive one round if no other process does. Return how long to leave the lock to the others."""
        if self._waiting_lock and not (file := Path(self._waiting_lock.lock_file)).exists():
            raise repository_gone(file)  # Without it, no process would ever land this process's entries.
        if not (lock := try_lock(self._repo.state / "queues" / lock_name(self._onto))):
            self._recorder.refresh()
            return POLL_SECONDS
        try:
            if unfinished_landings(self._recorder.journal):
                await transaction.recover_landings(self._repo, self._recorder)
            self._recorder.refresh()
            waiting = self._reader.waiting()
            own = [
                waiting[name] for name, error in self._errors.items() if name in waiting and not error.done()
            ]
            if not own:
                return 0
            entries = {name: one for name, one in waiting.items() if one.conditions == own[0].conditions}
            await self._round(entries)
        finally:
            lock.release()
        left_out = any(one.conditions != own[0].conditions for one in self._reader.waiting().values())
        return 3 * POLL_SECONDS if left_out else 0

    async def _tip(self) -> str:
        return await (
            in_thread(self.upstream.fetch) if self.upstream else in_thread(self._repo.tip, self._onto)
        )

    async def _round(self, entries: dict[str, QueueEntry]) -> None:
        tip = await self._tip()
        batch = Batch(self._builder, self._checker, tip, entries, self.landed_checks(entries))
        width = self._builder.settings.checks_at_once
        state = queue.Queue(width, tuple(entries), busy=True, tally=self._tally)
        state, action = queue.step(state, await self._stack(batch))
        async with aclosing(LateTrials(self._trials, batch, self.task_to_try)) as late:
            while action and not isinstance(action, queue.Stack):
                outcome = await self._do(batch, late, action)
                state, _ = queue.step(state, self._arrivals(batch, state.waiting))
                state, action = queue.step(state, outcome)
        self._tally = state.tally

    def task_to_try(self, entry: QueueEntry) -> TaskState | None:
        """Return an entry's task, unless it may land without evidence."""
        state = self._recorder.state
        task = (
            state.tasks[entry.name]
            if entry.run == state.id
            else read_task(self._recorder.journal, entry.name)
        )
        return task if gate.needs_evidence(task) else None

    def _arrivals(self, batch: Batch, known: Names) -> queue.Arrived:
        """Return who has joined the queue since a round began, and could share a batch with its entries."""
        conditions = {entry.conditions for entry in batch.entries.values()}
        seen = {*known, *batch.entries}
        waiting = self._reader.waiting()
        return queue.Arrived(
            tuple(name for name in waiting if name not in seen and waiting[name].conditions in conditions)
        )

    def landed_checks(self, entries: dict[str, QueueEntry]) -> list[str]:
        runs = {run for name, entry in entries.items() for run in (entry.run, name.partition("/")[0])}
        return [
            command
            for landed in active_landings(self._recorder.journal, self._onto, with_checks=True)
            if landed.run in runs or landed.part.task_name.partition("/")[0] in runs
            for command in landed.part.checks
            if command not in self._outdated_checks
        ]

    async def _stack(self, batch: Batch) -> queue.Stacked:
        names, refused = await batch.stack()
        for name, trouble in refused.items():
            if isinstance(trouble, HarnessError):
                self._fail([name], trouble)  # Another run's entry meets this again in its own process.
            else:
                self._give_back(batch, name, trouble)
        return queue.Stacked(names, tuple(refused))

    async def _do(
        self, batch: Batch, late: LateTrials, action: queue.Test | queue.Land | queue.Blame | queue.FailAll
    ) -> queue.QueueEvent:
        match action:
            case queue.Test(trials):
                return await self._test(batch, late, trials)
            case queue.Land(names, trial, despite):
                if failed := await late.failures(names, trial):
                    for name, evidence in failed.items():  # Each goes back to its reviewer.
                        self._give_back(batch, name, None, events.EvidenceGathered(evidence=evidence))
                    return queue.Settled()
                return await self._land(batch, names, trial, despite)
            case queue.Blame(name, trial):
                return self._blame(batch, name, trial)
            case queue.FailAll(names):
                return await self._fail_all(batch, names)

    async def _test(self, batch: Batch, late: LateTrials, trials: tuple[Names, ...]) -> queue.Tested:
        known = batch.flaky_commands()
        likely_to_land = len(trials) == 1 and not batch.checks
        results = await gather_or_cancel(map(late.test_beside if likely_to_land else batch.test, trials))
        for command in sorted(batch.flaky_commands() - known):
            self._warn(batch, f"The check `{command}` is flaky: it both failed and passed on the same files.")
        return queue.Tested(dict(zip(trials, results, strict=True)))

    def _warn(self, batch: Batch, text: str, names: Names | None = None) -> None:
        """Warn each command that has one of these entries in the batch, or any entry."""
        runs = dict.fromkeys(batch.entries[name].run for name in names or batch.entries)
        self._recorder.emit(*(events.Notice(text=text, run=run) for run in runs))

    def _blame(self, batch: Batch, name: str, trial: Names) -> queue.Blamed | queue.Settled:
        if trial not in batch.checks:
            return queue.Settled()  # It does not combine with what has landed. The next round tells it why.
        candidate = batch.candidates(trial)[-1]
        failed = CheckFailed(
            check=batch.failures[trial], tip=batch.fails_on(trial), by_syntax=candidate.merge.by_syntax
        )
        self._give_back(batch, name, failed, _checked(batch, trial), *_warnings(candidate))
        return queue.Blamed(name)

    async def _fail_all(self, batch: Batch, names: Names) -> queue.Settled:
        failure = batch.failures[()]
        if failure.command in batch.landed_checks and failure.command not in self._checker.commands():
            self._outdated_checks.add(failure.command)  # The target fails a landed task's check without us.
        elif await self._tip() == batch.tip:
            for name in names:
                self._give_back(batch, name, TargetFailing(check=failure), _checked(batch, ()))
            return queue.Settled(names)
        return queue.Settled()

    async def _land(
        self, batch: Batch, names: Names, trial: Names, despite: Names | None
    ) -> queue.QueueEvent:
        candidates = batch.candidates(trial)[-len(names) :]
        if isinstance(permit := await self._ask_gate(batch, candidates, trial), Refusal):
            for name in [permit.task_name] if permit.task_name else names:
                self._give_back(batch, name, permit)
            return queue.Settled()
        to_record = []
        for name, candidate in zip(names, candidates, strict=True):
            news = [_checked(batch, trial), *_combined(candidate), *_warnings(candidate)]
            to_record += _addressed(batch.entries[name], news)
        if not self._recorder.emit(*to_record, provided=lambda: self._still_wait(batch, names)):
            return queue.Settled()  # One was stopped while its batch was being checked.
        parts = [(candidate.entry.run, candidate.part) for candidate in candidates]
        try:
            if self.upstream:
                push = self.upstream.pushing(permit.old, permit.new)
                await run_pre_push(self._builder.pool, push)
            await transaction.land(
                self._repo,
                self._recorder,
                permit,
                self.upstream,
                parts,
                lambda: self._still_wait(batch, names),
            )
        except (TargetMoved, transaction.Withdrawn):
            return queue.Settled()
        except InTheWay as error:
            return await self._hold(batch, candidates, error)
        except GitError as error:
            for name in names:
                self._give_back(
                    batch,
                    name,
                    TargetBlocked(cause=error.message.rstrip("."), hint=error.hint or "Fix that"),
                )
            return queue.Settled(names)
        if despite and despite != trial and despite in batch.failures:
            self._warn(batch, _passed_with_more(batch, despite), despite)
        return queue.Landed(names)

    async def _ask_gate(self, batch: Batch, candidates: list[Candidate], trial: Names) -> Refusal | Permit:
        journal, repo = self._recorder.journal, self._repo
        submissions = [
            Submission.read(journal, batch.entries[one.entry.name], one.before, one.merged(repo))
            for one in candidates
        ]
        old, new = candidates[0].before, candidates[-1].after
        move = Move(
            "push" if self.upstream else "land", self._onto, old, new, submissions, batch.check_run(trial)
        )
        return await in_thread(gate.decide, repo, move)

    async def _hold(self, batch: Batch, candidates: list[Candidate], error: InTheWay) -> queue.Settled:
        """Give back only the tasks that touch the user's files. The others go round again."""
        for candidate in candidates:
            changed = await in_thread(changes, self._repo.git, candidate.before, candidate.after)
            if paths := [path for path in error.paths if path in changed]:
                own = InTheWay(paths, error.checkout)
                self._give_back(batch, candidate.entry.name, TargetBlocked(cause=own.message, hint=own.hint))
        return queue.Settled()

    def _still_wait(self, batch: Batch, names: Names) -> bool:
        waiting = self._reader.waiting()
        return all(waiting.get(name) is batch.entries[name] for name in names)

    def _give_back(self, batch: Batch, name: str, outcome: Outcome | None, *news: events.Event) -> None:
        to_record = _addressed(batch.entries[name], [*news, events.Dequeued(outcome=outcome)])
        self._recorder.emit(*to_record, provided=lambda: self._still_wait(batch, (name,)))

    def _fail(self, names: list[str], error: Exception) -> None:
        for name in names:
            if name in self._errors and not self._errors[name].done():
                self._errors[name].set_result(error)


def _addressed(entry: QueueEntry, news: list[events.Event]) -> list[events.Event]:
    """Assign events to an entry's task and run, which may be another process's."""
    own = [event.model_copy(update={"run": entry.run}) for event in news]
    return [event if isinstance(event, events.Notice) else event.of(entry.name) for event in own]


def _checked(batch: Batch, trial: Names) -> events.Checked:
    return events.Checked(commit=batch.commit(trial), checks=batch.checks[trial], combined=True)


def _passed_with_more(batch: Batch, failed: Names) -> str:
    labels = format_names([batch.entries[name].task.id for name in failed])
    return (
        f"The check `{batch.failures[failed].command}` failed with {labels}, but passed once the branches "
        "were combined as they have landed. Either they depend on each other, or the check is flaky."
    )


def _combined(candidate: Candidate) -> list[events.Event]:
    merge = candidate.merge
    return [] if merge.method == "git" else [events.ResolutionChosen.from_merge(merge)]


def _warnings(candidate: Candidate) -> list[events.Event]:
    advice = "Give it a `regenerate` rule under [shared]."
    return [
        events.Notice(text=f"Two branches changed {path}, and it was merged as text. {advice}")
        for path in candidate.merge.lock_files_without_rule
    ]
