"""What the runs of the checks in one round of the queue prove, given that any one run may be wrong."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

Names = tuple[str, ...]
"""As a trial: these entries, stacked in this order on the tip at which the round began."""
ENOUGH = 2
"""How many runs must agree before an entry is blamed, or lands although a run with it has failed."""


@dataclass(frozen=True)
class Samples:
    """For each trial, whether each of its runs passed."""

    runs: Mapping[Names, tuple[bool, ...]] = field(default_factory=dict)

    def adding(self, results: Mapping[Names, bool]) -> "Samples":
        added = {trial: (*self.runs.get(trial, ()), passed) for trial, passed in results.items()}
        return Samples({**self.runs, **added})

    @cached_property
    def verdicts(self) -> dict[Names, bool]:
        """What most runs of each trial said. A tie has no verdict."""
        counts = ((trial, runs.count(True), runs.count(False)) for trial, runs in self.runs.items())
        return {trial: passes > failures for trial, passes, failures in counts if passes != failures}

    @cached_property
    def ties(self) -> list[Names]:
        return [trial for trial in self.runs if trial not in self.verdicts]

    def is_confirmed(self, trial: Names) -> bool:
        """Return whether enough runs of this very trial agree with its verdict."""
        return trial in self.verdicts and self.runs[trial].count(self.verdicts[trial]) >= ENOUGH

    @cached_property
    def seen_passing(self) -> set[str]:
        """The entries that are in a trial that passes."""
        return {name for trial, passed in self.verdicts.items() if passed for name in trial}

    @cached_property
    def has_clash(self) -> bool:
        """Whether a trial fails although each of its entries passes in another."""
        failing = (trial for trial, passed in self.verdicts.items() if trial and not passed)
        return any(map(self.seen_passing.issuperset, failing))

    @cached_property
    def strikes(self) -> dict[str, list[Names]]:
        """For each suspect, the trials that fail with it as the only addition to one that passes.

        One failure does not count if the trial passes with further entries on top, which may be the fix.
        """
        passing = [trial for trial, passed in self.verdicts.items() if passed and len(trial) > 1]
        strikes: dict[str, list[Names]] = {}
        for trial, passed in self.verdicts.items():
            if trial and not passed and self.verdicts.get(trial[:-1]):
                size = len(trial)
                fixed = any(len(other) > size and other[:size] == trial for other in passing)
                if not fixed or self.is_confirmed(trial):
                    strikes.setdefault(trial[-1], []).append(trial)
        return strikes

    @cached_property
    def culprits(self) -> set[str]:
        """The suspects that have failed enough."""
        return {
            name
            for name, trials in self.strikes.items()
            if sum(self.runs[trial].count(False) for trial in trials) >= ENOUGH
        }

    @cached_property
    def doubted(self) -> set[str]:
        """The entries that were in a failure which no culprit explains, and have not passed enough since."""
        passes: Counter[str] = Counter()
        involved: set[str] = set()
        for trial, runs in self.runs.items():
            passes.update(trial * runs.count(True))
            if not all(runs) and self.culprits.isdisjoint(trial):
                involved.update(trial)
        return {name for name in involved if passes[name] < ENOUGH}

    def may_land(self, trial: Names) -> bool:
        return bool(self.verdicts.get(trial)) and self.doubted.isdisjoint(trial)

    def failure_within(self, trial: Names, names: Names) -> Names | None:
        """Return the longest trial that has failed with some of `names`, and holds nothing beyond `trial`."""
        inside, own = set(trial), set(names)
        failed = (other for other, runs in self.runs.items() if not all(runs))
        within = (other for other in failed if inside.issuperset(other) and not own.isdisjoint(other))
        return max(within, key=len, default=None)
