"""Carries out what the queue decides."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from harness.core.errors import GitError
from harness.core.events import Checked, Combined, Notice
from harness.core.protocols import Emit
from harness.core.results import CheckResult, first_failure
from harness.core.threads import in_thread, together
from harness.landing import moving, queue
from harness.landing.ladder import MergeResult
from harness.landing.outcomes import Broke, Entry, Held, Merged, Outcome, Red
from harness.landing.partners import Stop, find_partner
from harness.landing.queue import Names
from harness.landing.round import Round
from harness.landing.stacking import Stacker
from harness.repo.fast_forward import InTheWay, TargetMoved
from harness.repo.trees import changes
from harness.workspace.checks import Checker


class Lander:
    def __init__(self, stacker: Stacker, checker: Checker, branch: str, emit: Emit) -> None:
        self._stacker = stacker
        self._checker = checker
        self._repo = stacker.repo
        self._branch = branch
        self._emit = emit
        self._queue = queue.Queue(width=stacker.settings.checks_at_once)
        self._tickets: dict[str, tuple[Entry, asyncio.Future[Outcome]]] = {}
        self._arrivals: list[str] = []
        self._expected: dict[str, bool] = {}
        self._history: list[Stop] = []
        self._driver: asyncio.Task[None] | None = None
        self._unsettled: moving.Unsettled | None = None

    def expect(self, names: Sequence[str]) -> None:
        """Start only when each of these has arrived or is excused, and keep them in this order."""
        self._expected = dict.fromkeys(names, True)

    def excuse(self, name: str) -> None:
        if name in self._expected:
            self._expected[name] = False
        self._admit()

    async def land(self, entry: Entry) -> Outcome:
        name, outcome = entry.task.id, asyncio.get_running_loop().create_future()
        if name not in self._tickets:  # A task that was stopped and sent on again may still be in line.
            self._arrivals.append(name)
        self._tickets[name] = entry, outcome
        self.excuse(name)
        result: Outcome = await outcome
        if isinstance(result, Broke):
            partner = await find_partner(
                self._stacker, self._checker, list(self._history), entry, result.check
            )
            return replace(result, partner=partner)
        return result

    async def aclose(self) -> None:
        if self._driver:
            self._driver.cancel()
            await asyncio.wait([self._driver])

    def _admit(self) -> None:
        if any(self._expected.values()) or not self._arrivals:
            return
        order = {name: index for index, name in enumerate(self._expected)}
        names, self._arrivals = sorted(self._arrivals, key=lambda name: order.get(name, len(order))), []
        self._queue, action = queue.step(self._queue, queue.Arrived(tuple(names)))
        if action:
            self._driver = asyncio.create_task(self._drive(action))

    async def _drive(self, action: queue.Action | None) -> None:
        retried: Names = ()
        while action:
            try:
                event = await self._do(action)
            except Exception as error:  # It belongs to the tasks that wait, not to this unwatched one.
                # No ref holds a candidate, so `git gc` may have taken it. A new round makes it again.
                again = isinstance(error, GitError) and retried != self._queue.waiting
                retried = self._queue.waiting
                event = queue.Settled() if again else self._settle(retried, error)
            self._queue, action = queue.step(self._queue, event)

    async def _do(self, action: queue.Action) -> queue.QueueEvent:
        match action:
            case queue.Stack(names):
                return await self._stack(names)
            case queue.Test(trials):
                return queue.Tested(
                    dict(zip(trials, await together(map(self._round.test, trials)), strict=True))
                )
            case queue.Land(names):
                return await self._land(names)
            case queue.Blame(name, trial):
                self._report((name,), trial)
                merge = self._round.layers(trial)[-1].merge
                self._warn_of_lock_files(merge)
                return self._settle((name,), Broke(self._failure(trial), merge.finer))
            case queue.Excuse(names):
                if await in_thread(self._repo.tip, self._branch) != self._round.tip:
                    return queue.Settled()
                self._report(names, ())
                return self._settle(names, Red(self._failure(())))

    async def _stack(self, names: Names) -> queue.QueueEvent:
        if self._unsettled:
            return self._settle(names, self._unsettled)
        if withdrawn := tuple(name for name in names if self._tickets[name][1].done()):
            return self._settle(withdrawn, Merged())
        tip = await in_thread(self._repo.tip, self._branch)
        if not self._history or self._history[-1].commit != tip:
            self._history.append(Stop(tip))
        landed = [command for stop in self._history if stop.entry for command in stop.entry.task.checks]
        entries = {name: self._tickets[name][0] for name in names}
        self._round = Round(self._stacker, self._checker, tip, landed, entries)
        batch, refused = await self._round.stack()
        for name, refusal in refused.items():
            self._settle((name,), refusal)
        return queue.Stacked(batch, tuple(refused))

    async def _land(self, names: Names) -> queue.QueueEvent:
        tickets = [self._tickets[name] for name in names]
        if any(
            outcome.done() or entry is not self._round.entries[entry.task.id] for entry, outcome in tickets
        ):
            return queue.Settled()  # One was stopped while its batch was being checked.
        layers = self._round.layers(names)
        self._report(names, names)
        for name, layer in zip(names, layers, strict=True):
            self._tell(name, layer.merge)
        try:
            await moving.land(self._repo, self._branch, self._round.parts(names), self._emit)
        except moving.Unsettled as error:
            self._unsettled = error
            return self._settle(names, error)
        except TargetMoved:
            return queue.Settled()
        except InTheWay as error:
            return await self._hold(names, error)
        except GitError as error:
            return self._settle(names, Held(error.message.rstrip("."), error.hint or "Mend that"))
        self._history += [Stop(layer.after, layer.entry) for layer in layers]
        self._settle(names, Merged())
        return queue.Landed(names)

    async def _hold(self, names: Names, error: InTheWay) -> queue.Settled:
        """Only the tasks that touch the user's files are held. The others go round again."""
        held: Names = ()
        for name, layer in zip(names, self._round.layers(names), strict=True):
            changed = await in_thread(changes, self._repo.git, layer.before, layer.after)
            if paths := [path for path in error.paths if path in changed]:
                own = InTheWay(paths, error.checkout)
                held += self._settle((name,), Held(own.message, own.hint)).names
        return queue.Settled(held)

    def _tell(self, name: str, merge: MergeResult) -> None:
        if merge.rung != "git":
            self._emit(Combined(task=name, rung=merge.rung, paths=merge.finer or merge.by_rule))
        self._warn_of_lock_files(merge)

    def _warn_of_lock_files(self, merge: MergeResult) -> None:
        for path in merge.lock_files_without_rule:
            advice = "Give it a `regenerate` rule under [shared]."
            self._emit(Notice(text=f"Two branches changed {path}, and it was merged as text. {advice}"))

    def _report(self, names: Names, trial: Names) -> None:
        for name in names:
            self._emit(Checked(task=name, commit=self._round.commit(trial), checks=self._round.checks[trial]))

    def _failure(self, trial: Names) -> CheckResult:
        failure = first_failure(self._round.checks[trial])
        assert failure
        return failure

    def _settle(self, names: Names, result: Outcome | Exception) -> queue.Settled:
        for _, outcome in (self._tickets.pop(name) for name in names if name in self._tickets):
            if outcome.done():
                continue
            if isinstance(result, Exception):
                outcome.set_exception(result)
            else:
                outcome.set_result(result)
        return queue.Settled(names)
