"""The queue, as a pure function from its state and an event to the next action.

A round stacks everything that waits on the target's tip, and tests it as one batch. When that fails,
prefixes are tested in parallel until a passing one stands right before a failing one:

    tip  a  b  c  d  e     e fails, so test a, b, c and d at once
          ok ok no no      land a and b, blame c, and go on with d and e

That finds one culprit at a time. Where failures are frequent, each entry is tested alone instead. Those
that fail are suspects, and go to the back, since they may only have lacked another entry:

    a ok, b no, c ok, d no     test a+c, a+c+b and a+c+d at once; land a and c, blame b and d

Either way only a trial that passed lands, and an entry is blamed only when it fails on top of just that.

The target itself counts as the empty trial. When that fails too, nobody is blamed: every prefix and
every single entry gets its chance to be the fix.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

Names = tuple[str, ...]
"""As a trial: these entries, stacked in this order on the tip at which the round began."""
FADING = 0.8
"""What is left of the tally's weight after each further round."""
SCREENING_GAIN = 1.5
"""How much faster than prefixes testing alone must find culprits, since it tests each of them twice."""


@dataclass(frozen=True)
class Tally:
    """The entries that were judged since the last round without a culprit, and the bad ones among them."""

    judged: float = 0
    bad: float = 0


@dataclass(frozen=True)
class Queue:
    """Who waits, and what the round under way has found."""

    width: int
    """How many tests may run at once."""
    waiting: Names = ()
    busy: bool = False
    tally: Tally = Tally()
    batch: Names = ()
    """The entries of this round that have neither landed nor been blamed."""
    landed: Names = ()
    blamed: Names = ()
    results: Mapping[Names, bool] = field(default_factory=dict)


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
class Blamed:
    name: str


@dataclass(frozen=True)
class Settled:
    """The round is over, with these gone. With none, its results are void: the target has moved, say."""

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
    trial: Names
    """It has passed: what this round has landed so far, and then `names`."""


@dataclass(frozen=True)
class Blame:
    name: str
    trial: Names
    """It has failed: what this round has landed so far, and then `name`."""


@dataclass(frozen=True)
class FailAll:
    """The target fails its checks, and none of these fixes it."""

    names: Names


QueueEvent = Arrived | Stacked | Tested | Landed | Blamed | Settled
Action = Stack | Test | Land | Blame | FailAll


def step(queue: Queue, event: QueueEvent) -> tuple[Queue, Action | None]:
    """Apply an event to the queue, and return the new state and the next action.

    One action is under way at a time, and its outcome is the next event. Arrivals come at any time.
    """
    match event:
        case Arrived(names):
            queue = replace(queue, waiting=queue.waiting + names)
            if queue.busy:
                return queue, None
        case Stacked(batch, bounced):
            queue = replace(_remove(queue, bounced), batch=batch)
        case Tested(results):
            queue = replace(queue, results={**queue.results, **results})
        case Landed(names):
            queue = replace(_remove(queue, names), landed=queue.landed + names)
        case Blamed(name):
            queue = replace(_remove(queue, (name,)), blamed=(*queue.blamed, name))
            if queue.waiting != queue.batch and len(queue.blamed) == 1 and not _suspects(queue):
                return _next_round(queue)  # The rest needs a test anyway, which the newcomers can share.
        case Settled(names):
            queue = replace(_remove(queue, names), batch=())
    if queue.batch:
        return queue, _decide(queue)
    return _next_round(queue)


def _next_round(queue: Queue) -> tuple[Queue, Action | None]:
    tally = queue.tally
    if queue.blamed:
        judged = len(queue.landed) + len(queue.blamed)
        tally = Tally(FADING * tally.judged + judged, FADING * tally.bad + len(queue.blamed))
    elif queue.landed:
        tally = Tally()
    if not queue.waiting:
        return Queue(queue.width, tally=tally), None
    return Queue(queue.width, queue.waiting, busy=True, tally=tally), Stack(queue.waiting)


def _decide(queue: Queue) -> Action:
    """Act on what the results prove. If they prove nothing yet, choose what to test."""
    landed, results = queue.landed, queue.results
    if results.get(landed + queue.batch):
        return Land(queue.batch, landed + queue.batch)
    if results.get(landed) is False:
        return _fix_target(queue)

    suspects = _suspects(queue)
    others = _without(queue.batch, suspects)
    line = others[: _batch_limit(queue)] or suspects[:1]
    known = [results.get(landed + line[:cut]) for cut in range(len(line) + 1)]
    good = max((cut for cut, passed in enumerate(known) if passed), default=-1)
    bad = next((cut for cut, passed in enumerate(known) if cut > good and passed is False), None)

    if good == 0 and bad == 1:
        return Blame(line[0], landed + line[:1])
    if good == len(line) or bad == good + 1:
        return Land(line[:good], landed + line[:good])
    if trials := _screening(queue, suspects):
        return Test(trials)
    if bad is not None:
        return Test(tuple(landed + line[:cut] for cut in cuts_between(good, bad, queue.width)))
    if len(line) < len(others):
        return Test((landed + line,))
    hoped = landed + others
    return Test(_untried(queue, [hoped, *((*hoped, name) for name in suspects)]))


def _fix_target(queue: Queue) -> Action:
    """Look for a prefix or a single entry with which a failing target passes."""
    batch = queue.batch
    if fix := max((trial for trial, passed in queue.results.items() if passed), key=len, default=None):
        return Land(fix, fix)
    trials = (trial for index, name in enumerate(batch) for trial in ((name,), batch[: index + 1]))
    if untried := _untried(queue, trials):
        return Test(untried)
    return FailAll(batch)


def _suspects(queue: Queue) -> Names:
    """Return the entries that fail alone on a passing tip, where others stand ahead of them."""
    if not queue.results.get(()):
        return ()
    behind = queue.batch if queue.landed else queue.batch[1:]
    return tuple(name for name in behind if queue.results.get((name,)) is False)


def _batch_limit(queue: Queue) -> int:
    """Return how many entries to test together: about as many as come between two clashes.

    Testing each alone does not find a clash. The first is taken for bad luck.
    """
    clashes = sum(queue.results.get((name,)) is not False for name in queue.blamed)
    if clashes < 2:
        return len(queue.batch)
    return (len(queue.landed) + len(queue.blamed)) // (clashes - 1)


def _screening(queue: Queue, suspects: Names) -> tuple[Names, ...]:
    """Return the next entries to test alone, if that should find culprits faster than prefixes do."""
    batch, results = queue.batch, queue.results
    if len(batch) == 1 or results.get(()) is False:
        return ()
    if any(results.get((name,)) for name in queue.blamed):
        return ()  # A culprit had passed alone, so this round's failures are not found that way.
    steps_for_one_culprit = 1 + math.log(len(batch), queue.width + 1)
    culprits_in_one_step = _failure_rate(queue, suspects) * min(queue.width, len(batch))
    if culprits_in_one_step * steps_for_one_culprit < SCREENING_GAIN:
        return ()
    alone = [(), *((name,) for name in batch)]
    return _untried(queue, alone if results else [batch, *alone])


def _failure_rate(queue: Queue, suspects: Names) -> float:
    """Estimate the share of bad entries, from this round and the tally. One failure is bad luck."""
    results = queue.results
    tried = sum((name,) in results for name in queue.batch)
    judged = queue.tally.judged + len(queue.landed) + len(queue.blamed) + tried
    bad = queue.tally.bad + len(suspects) + len(queue.blamed)
    if not suspects and results.get(queue.landed + queue.batch) is False:
        bad += 1
    return max(bad - 1, 0) / (judged + 1)


def _untried(queue: Queue, trials: Iterable[Names]) -> tuple[Names, ...]:
    """Return the first trials that have no result, as many as can be tested at once."""
    return tuple(trial for trial in dict.fromkeys(trials) if trial not in queue.results)[: queue.width]


def cuts_between(good: int, bad: int, width: int) -> list[int]:
    """Return up to `width` evenly spread places to try between one that passes and one that fails."""
    cuts = {good + math.ceil((bad - good) * part / (width + 1)) for part in range(1, width + 1)}
    return sorted({min(cut, bad - 1) for cut in cuts} - {good})


def _remove(queue: Queue, gone: Names) -> Queue:
    return replace(queue, waiting=_without(queue.waiting, gone), batch=_without(queue.batch, gone))


def _without(names: Names, gone: Names) -> Names:
    leaving = set(gone)
    return tuple(name for name in names if name not in leaving)
