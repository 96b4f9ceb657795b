"""A simulation: the real queue, with a simulated clock, writers and checks.

A writer hands in a change, waits until it has landed or is blamed, and starts on the next. A change is bad
by chance, and fails every candidate that holds it. There are no conflicts and no flaky checks.
"""

import argparse
import heapq
import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from harness.landing import queue

WRITERS = (10, 100, 1000)
FAILURE_RATES = (0, 0.01, 0.05, 0.2)
STACK_SECONDS = 0.05
"""Assumed for merging one change into a candidate."""
LAND_SECONDS = 0.2
WARM_UP = 0.1
"""The share of the time that is not counted."""


@dataclass
class Simulation:
    writers: int
    failure_rate: float
    write_seconds: float
    check_seconds: float
    check_jobs: int

    def __post_init__(self) -> None:
        self.landed = self.checks = 0
        self._random = random.Random(0)
        self._now = 0.0
        self._numbers = itertools.count()
        self._bad: set[str] = set()
        self._built: set[queue.Names] = set()
        self._agenda: list[tuple[float, float, queue.QueueEvent]] = []
        self._queue = queue.Queue(width=self.check_jobs)
        for _ in range(self.writers):
            self._write()

    def run(self, until: float) -> None:
        while self._agenda[0][0] < until:
            self._now, _, event = heapq.heappop(self._agenda)
            self._queue, action = queue.step(self._queue, event)
            if action:
                self._after(*self._do(action))

    def _do(self, action: queue.Action) -> tuple[float, queue.QueueEvent]:
        match action:
            case queue.Stack(names):
                self._built.clear()
                return self._build(names), queue.Stacked(names)
            case queue.Test(trials):
                real = sum(map(bool, trials))  # The target has passed before, which is remembered.
                self.checks += real
                results = {trial: self._bad.isdisjoint(trial) for trial in trials}
                checking = math.ceil(real / self.check_jobs) * self.check_seconds
                return sum(map(self._build, trials)) + checking, queue.Tested(results)
            case queue.Land(names):
                assert self._bad.isdisjoint(names), "a bad change landed"
                self.landed += len(names)
                for _ in names:
                    self._write()
                return LAND_SECONDS, queue.Landed(names)
            case queue.Blame(name):
                assert name in self._bad, "a good change was blamed"
                self._write()
                return 0, queue.Blamed(name)
        raise AssertionError(f"{action}, though the target is never red")

    def _build(self, trial: queue.Names) -> float:
        """Return the seconds for the merges that this round has not made yet."""
        before = len(self._built)
        while trial and trial not in self._built:
            self._built.add(trial)
            trial = trial[:-1]
        return STACK_SECONDS * (len(self._built) - before)

    def _write(self) -> None:
        """Let a writer start on its next change."""
        name = str(next(self._numbers))
        if self._random.random() < self.failure_rate:
            self._bad.add(name)
        self._after(self.write_seconds * self._random.uniform(0.5, 1.5), queue.Arrived((name,)))

    def _after(self, seconds: float, event: queue.QueueEvent) -> None:
        heapq.heappush(self._agenda, (self._now + seconds, self._random.random(), event))


def measure(simulation: Simulation, hours: float) -> str:
    simulation.run(hours * 3600 * WARM_UP)
    simulation.landed = simulation.checks = 0
    simulation.run(hours * 3600)
    if not simulation.landed:
        return "0"
    checks = float(f"{simulation.checks / simulation.landed:.2g}")
    return f"{simulation.landed / hours / (1 - WARM_UP):,.0f} ({checks:g})"


def at_least_one(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench simulation", description=__doc__)
    parser.add_argument("--write", type=at_least_one, default=600, help="mean seconds for a change (600)")
    parser.add_argument("--check", type=at_least_one, default=600, help="seconds for the checks (600)")
    parser.add_argument("--check-jobs", type=at_least_one, help="checks at once (one for each writer)")
    parser.add_argument("--hours", type=at_least_one, default=200, help="simulated hours (200)")
    args = parser.parse_args(argv)
    print("Simulated landings per hour, and in brackets the queue's check runs per landing.\n")
    print("| Writers | " + " | ".join(f"{rate:.0%} bad" for rate in FAILURE_RATES) + " |")
    print("|---:" * (1 + len(FAILURE_RATES)) + "|")
    for writers in WRITERS:
        shape = (args.write, args.check, args.check_jobs or writers)
        cells = [measure(Simulation(writers, rate, *shape), args.hours) for rate in FAILURE_RATES]
        print(f"| {writers:,} | " + " | ".join(cells) + " |", flush=True)
    return 0
