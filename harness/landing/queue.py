"""The queue, as a pure function from its state and an event to the next action.

Everything that waits is stacked on the target's tip and tested as one batch. When that fails, prefixes
are tested in parallel until a passing one stands right before a failing one:

    tip  a  b  c  d  e     e fails, so test a, b, c and d at once
          ok ok no no      land a and b, blame c, and start again with d and e

The target itself counts as the empty prefix. When that fails too, nobody is blamed: every prefix and
every single branch gets its chance to be the fix.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

Names = tuple[str, ...]


@dataclass(frozen=True)
class Queue:
    width: int
    """How many tests may run at once."""
    waiting: Names = ()
    busy: bool = False
    batch: Names = ()
    results: Mapping[Names, bool] = field(default_factory=dict)
    culprit: str | None = None
    """To be blamed once what stands before it has landed."""


@dataclass(frozen=True)
class Arrived:
    names: Names


@dataclass(frozen=True)
class Stacked:
    batch: Names
    bounced: Names = ()
    """They cannot be combined with the tip, and have left."""


@dataclass(frozen=True)
class Tested:
    results: Mapping[Names, bool]


@dataclass(frozen=True)
class Landed:
    names: Names


@dataclass(frozen=True)
class Settled:
    """The round is over, with these gone. With none, the target moved and its results are void."""

    names: Names = ()


@dataclass(frozen=True)
class Stack:
    names: Names


@dataclass(frozen=True)
class Test:
    trials: tuple[Names, ...]


@dataclass(frozen=True)
class Land:
    names: Names


@dataclass(frozen=True)
class Blame:
    name: str
    trial: Names


@dataclass(frozen=True)
class FailAll:
    """The target is red, and none of these mends it."""

    names: Names


QueueEvent = Arrived | Stacked | Tested | Landed | Settled
Action = Stack | Test | Land | Blame | FailAll


def step(queue: Queue, event: QueueEvent) -> tuple[Queue, Action | None]:
    """One action is under way at a time, and its outcome is the next event. Arrivals come at any time."""
    match event:
        case Arrived(names):
            queue = replace(queue, waiting=queue.waiting + names)
            return (queue, None) if queue.busy else _next_round(queue, ())
        case Stacked((), bounced):
            return _next_round(queue, bounced)
        case Stacked(batch, bounced):
            return replace(queue, waiting=_without(queue.waiting, bounced), batch=batch), Test((batch,))
        case Tested(results):
            return _judge(replace(queue, results={**queue.results, **results}))
        case Landed(names) if queue.culprit:
            queue = replace(queue, waiting=_without(queue.waiting, names))
            return queue, Blame(queue.batch[len(names)], queue.batch[: len(names) + 1])
        case Landed(names) | Settled(names):
            return _next_round(queue, names)
    raise ValueError(event)


def _next_round(queue: Queue, gone: Names) -> tuple[Queue, Action | None]:
    waiting = _without(queue.waiting, gone)
    return Queue(queue.width, waiting, busy=bool(waiting)), Stack(waiting) if waiting else None


def _judge(queue: Queue) -> tuple[Queue, Action]:
    batch, results = queue.batch, queue.results
    passed = max((names for names, ok in results.items() if ok), key=len, default=None)
    if passed == batch:
        return queue, Land(batch)
    if results.get(()) is False:
        if passed:
            return queue, Land(passed)
        trials = [trial for index, name in enumerate(batch) for trial in ((name,), batch[: index + 1])]
        untried = tuple(trial for trial in dict.fromkeys(trials) if trial not in results)
        return queue, Test(untried[: queue.width]) if untried else FailAll(batch)
    good = -1 if passed is None else len(passed)
    bad = min(len(names) for names in results if len(names) > good)
    if cuts := cuts_between(good, bad, queue.width):
        return queue, Test(tuple(batch[:cut] for cut in cuts))
    if good:
        return replace(queue, culprit=batch[good]), Land(batch[:good])
    return queue, Blame(batch[0], batch[:1])


def cuts_between(good: int, bad: int, width: int) -> list[int]:
    """Return up to `width` evenly spread places to try between one that passes and one that fails."""
    cuts = {good + math.ceil((bad - good) * part / (width + 1)) for part in range(1, width + 1)}
    return sorted({min(cut, bad - 1) for cut in cuts} - {good})


def _without(names: Names, gone: Names) -> Names:
    leaving = set(gone)
    return tuple(name for name in names if name not in leaving)
