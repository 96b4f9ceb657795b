"""For work that fails on the tip: which of the landings before it is the other half of the failure."""

from dataclasses import dataclass

from harness.core.results import CheckResult, first_failure
from harness.core.threads import together
from harness.landing.outcomes import Entry
from harness.landing.stacking import Layer, Stacker
from harness.workspace.checks import Checker


@dataclass(frozen=True)
class Stop:
    """A commit at which the target has stood."""

    commit: str
    entry: Entry | None = None
    """What landed there. None for a commit that someone else made."""


async def find_partner(
    stacker: Stacker, checker: Checker, history: list[Stop], entry: Entry, failure: CheckResult
) -> str | None:
    """None when the work fails alone too."""
    commands = checker.commands(*entry.task.checks)
    if failure.command not in commands:
        owners = (stop for stop in history if stop.entry and failure.command in stop.entry.task.checks)
        return next(map(_name, owners), None)
    commits = [stop.commit for stop in history]
    stops = history[commits.index(entry.base) :] if entry.base in commits else [Stop(entry.base), *history]

    async def passes(index: int) -> bool:
        layer = await stacker.stack(stops[index].commit, entry, may_review=False)
        if not isinstance(layer, Layer):
            return False
        return not first_failure(await checker.check(layer.after, commands, layer.before))

    # Most fail alone, and one check for that leaves the others' places to the queue.
    if len(stops) == 1 or not await passes(0):
        return None
    good, bad = 0, len(stops) - 1
    while bad - good > 1:
        stride = -(-(bad - good - 1) // stacker.settings.checks_at_once)
        trials = range(good + 1, bad, stride)
        results = dict(zip(trials, await together(map(passes, trials)), strict=True))
        bad = min((index for index in trials if not results[index]), default=bad)
        good = max((index for index in trials if index < bad), default=good)
    return _name(stops[bad])


def _name(stop: Stop) -> str:
    return repr(stop.entry.task.id) if stop.entry else f"the commits up to {stop.commit[:8]}"
