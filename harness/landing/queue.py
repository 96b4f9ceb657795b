"""The queue, as a pure function from its state and an event to the next action.

A round stacks everything that waits on the target's tip, and tests it as one batch. When that fails,
prefixes are tested in parallel until a passing one stands right before a failing one:

    tip  a  b  c  d  e     e fails, so test a, b, c and d at once
          ok ok no no      c is a suspect: test a+b+c again, and a+b+d+e

One failure blames nobody, since the check may be flaky. The search goes on without the suspect meanwhile.

That finds one culprit at a time. Where failures are frequent, the entries are screened, each in a trial of
its own: alone, or on top of the passing prefix where they clash. A suspect found that way may only have
lacked another entry, so its second run is on top of all that pass:

    a ok, b no, c ok, d no     test a+c, a+c+b and a+c+d at once; land a and c, blame b and d

Only a trial that passed lands, and an entry is blamed only when it fails on top of what has landed. One pass
does not outweigh a failure either. `Samples` says how many runs are enough.

The target itself counts as the empty trial. When that fails twice, nobody is blamed: every prefix and
every single entry gets its chance to be the fix.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from harness.landing.samples import Names, Samples

FADING = 0.8
"""What is left of the tally's weight after each further round."""
MOSTLY_BAD = 0.25
"""From this share of bad entries on, screening tests them alone, which the report on each needs anyway."""
FEW = 2
"""So few entries that passed apart are taken to pass together. More get a run to show that first."""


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
    order: Names = ()
    """All the entries of this round, as they were stacked."""
    landed: Names = ()
    blamed: Names = ()
    samples: Samples = field(default_factory=Samples)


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
    """One that was tested before must really run again."""


@dataclass(frozen=True)
class Land:
    names: Names
    trial: Names
    """It has passed: what this round has landed so far, and then `names`."""
    despite: Names | None = None
    """This trial, or a part of it, that has also failed. The user must be told."""


@dataclass(frozen=True)
class Blame:
    name: str
    trial: Names
    """It has failed: the start of what this round has landed, or all of it, and then `name`."""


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
            queue = replace(_remove(queue, bounced), batch=batch, order=batch)
        case Tested(results):
            queue = replace(queue, samples=queue.samples.adding(results))
        case Landed(names):
            queue = replace(_remove(queue, names), landed=queue.landed + names)
        case Blamed(name):
            queue = replace(_remove(queue, (name,)), blamed=(*queue.blamed, name))
            undecided = not (_suspects(queue) or queue.samples.may_land(queue.landed + queue.batch))
            if queue.waiting != queue.batch and len(queue.blamed) == 1 and undecided:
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
    """Act on what the runs prove. If they prove nothing yet, choose what to test."""
    landed, samples = queue.landed, queue.samples
    verdicts = samples.verdicts
    if ties := samples.ties:
        return Test(tuple(ties[: queue.width]))
    if verdicts.get(whole := landed + queue.batch):
        return _land(queue, queue.batch) if samples.may_land(whole) else Test((whole,))
    if verdicts.get(landed) is False:
        return _fix_target(queue)

    suspects = _suspects(queue)
    line = _without(queue.batch, suspects)
    deciding = [_deciding_trial(queue, landed + line, name) for name in suspects]
    for trial in deciding:
        if _is_proof(queue, trial) and landed[: len(trial) - 1] == trial[:-1]:
            return Blame(trial[-1], trial)
        if trial[:-1] == landed and not line and samples.may_land(trial):
            return _land(queue, trial[-1:])
        if not _is_proof(queue, trial):
            break  # It may yet land, and be what those behind it lack.
    again = [trial for trial in deciding if not (_is_proof(queue, trial) or samples.may_land(trial))]
    if not line:
        return Test(tuple(again[: queue.width]))

    known = [verdicts.get(landed + line[:cut]) for cut in range(len(line) + 1)]
    good = max((cut for cut, passed in enumerate(known) if passed), default=-1)
    bad = next((cut for cut, passed in enumerate(known) if cut > good and passed is False), None)
    if good > 0 and (suspects or good == len(line)) and samples.may_land(landed + line[:good]):
        return _land(queue, line[:good])
    trials = _search(queue, line, good, bad)
    # A second run is wasted unless what lies under it passes.
    safe = [trial for trial in again if verdicts.get(trial[:-1])]
    hopeful = [] if samples.has_clash else list(filter(samples.seen_passing.issuperset, trials))
    likely = [trial for trial in again if trial[:-1] in hopeful]
    return Test(tuple(dict.fromkeys([*trials, *safe, *likely]))[: queue.width])


def _search(queue: Queue, line: Names, good: int, bad: int | None) -> Sequence[Names]:
    """Return what to test next of the entries that are not suspects, given their known prefixes."""
    landed, seen = queue.landed, queue.samples.seen_passing
    passing, rest = landed + line[: max(good, 0)], line[max(good, 0) :]
    if not rest:
        return [] if queue.samples.may_land(passing) else [passing]
    holds_clash = bad is not None and good >= 0 and seen.issuperset(line[:bad])  # Only prefixes find it.
    if not holds_clash and (trials := _screening(queue, passing, rest)):
        return trials
    if bad is None:
        return [passing + rest[: _batch_limit(queue)]]
    if bad == good + 1:  # It is no suspect only because something that has left the line made up for it.
        return [landed + line[:bad]]
    # At the very front, testing alone takes the same runs as prefixes, and may find several culprits.
    if good < 0 and bad <= queue.width < len(line):
        return _untried(queue, [(), *((name,) for name in line[:bad])])
    if good >= 0 and not queue.samples.strikes and seen.issuperset(line[: bad - 1]):
        return [landed + line[: bad - 1]]  # All but the last have passed apart, so that one is the likeliest.
    return [landed + line[:cut] for cut in _cuts_between(good, bad, queue.width)]


def _land(queue: Queue, names: Names) -> Land:
    trial = queue.landed + names
    return Land(names, trial, queue.samples.failure_within(trial, names))


def _suspects(queue: Queue) -> Names:
    return tuple(name for name in queue.batch if name in queue.samples.strikes)


def _deciding_trial(queue: Queue, hoped: Names, suspect: str) -> Names:
    """Return the trial that decides on a suspect, given the entries that have landed or should.

    That is one in which it has failed on top of all those ahead of it. If there is none, it goes last.
    """
    ahead = set(queue.order[: queue.order.index(suspect)])
    for trial in queue.samples.strikes[suspect]:
        size = len(trial) - 1
        if hoped[:size] == trial[:-1] and ahead.isdisjoint(hoped[size:]):
            return trial
    return (*hoped, suspect)


def _is_proof(queue: Queue, trial: Names) -> bool:
    """Return whether a trial has failed because of its last entry, and that entry has done so enough."""
    return trial[-1] in queue.samples.culprits and trial in queue.samples.strikes[trial[-1]]


def _fix_target(queue: Queue) -> Action:
    """Look for a prefix or a single entry with which a failing target passes."""
    batch, samples = queue.batch, queue.samples
    if not samples.is_confirmed(()):
        return Test(((),))
    if fix := max((trial for trial, passed in samples.verdicts.items() if passed), key=len, default=None):
        return Land(fix, fix) if samples.may_land(fix) else Test((fix,))
    trials = (trial for index, name in enumerate(batch) for trial in ((name,), batch[: index + 1]))
    if untried := _untried(queue, trials):
        return Test(untried)
    return FailAll(batch)


def _batch_limit(queue: Queue) -> int:
    """Return how many entries to add at a time: about as many as come between two clashes.

    Testing each alone does not find a clash. The first is taken for bad luck.
    """
    samples = queue.samples
    clashes = sum(samples.verdicts.get((name,)) is not False for name in samples.strikes)
    if clashes < 2:
        return len(queue.batch)
    return (len(samples.seen_passing) + len(samples.strikes)) // (clashes - 1)


def _screening(queue: Queue, passing: Names, rest: Names) -> tuple[Names, ...]:
    """Return the next entries' trials of their own, if those should find culprits faster than prefixes do."""
    samples = queue.samples
    if len(rest) == 1 or samples.verdicts.get(()) is False:
        return ()
    steps_for_one_culprit = 1 + math.log(len(queue.batch), queue.width + 1)
    rate = _failure_rate(queue, passing + rest)
    culprits_in_one_step = rate * min(queue.width, len(queue.batch))
    many_pairs = samples.has_clash and len(samples.strikes) > 2
    if culprits_in_one_step * steps_for_one_culprit < 1 and not many_pairs:
        return ()
    # The report on a culprit needs its run alone anyway. Here it tells a clash from a bad entry.
    suspects = [(name,) for name in samples.strikes]
    tried = [trial in samples.runs for trial in suspects]
    if not all(tried) and not (samples.has_clash and any(tried)):
        return _untried(queue, [(), *suspects])
    under = () if _screens_alone(samples, rate) else passing
    cleared = tuple(takewhile(samples.seen_passing.__contains__, rest))
    if under and len(cleared) <= FEW and under + cleared not in samples.runs:
        under += cleared
    elif len(cleared) > FEW and (under or rate < MOSTLY_BAD) and passing + cleared not in samples.runs:
        return (passing + cleared,)  # It shows a clash among these, or lets the next ones meet them all.
    own = [under, *((*under, name) for name in rest if name not in samples.seen_passing)]
    return _untried(queue, own if samples.runs else [rest, *own])


def _screens_alone(samples: Samples, rate: float) -> bool:
    """Return whether the suspects are bad by themselves, and so many that the rest are best tested alone."""
    alone = [samples.verdicts.get((name,)) for name in samples.strikes]
    has_begun = any(passed and len(trial) == 1 for trial, passed in samples.verdicts.items())
    return not any(alone) and (rate >= MOSTLY_BAD or alone.count(False) > (0 if has_begun else 1))


def _failure_rate(queue: Queue, hoped: Names) -> float:
    """Estimate the share of bad entries, from this round and the tally. One failure is bad luck."""
    samples = queue.samples
    judged = queue.tally.judged + len(samples.seen_passing.union(samples.strikes))
    bad = queue.tally.bad + len(samples.strikes)
    if samples.verdicts.get(hoped) is False:
        bad += 1
    return max(bad - 1, 0) / (judged + 1)


def _untried(queue: Queue, trials: Iterable[Names]) -> tuple[Names, ...]:
    """Return the first trials that have had no run, as many as can be tested at once."""
    return tuple(trial for trial in dict.fromkeys(trials) if trial not in queue.samples.runs)[: queue.width]


def _cuts_between(good: int, bad: int, width: int) -> list[int]:
    """Return up to `width` evenly spread places to try between one that passes and one that fails."""
    cuts = {good + math.ceil((bad - good) * part / (width + 1)) for part in range(1, width + 1)}
    return sorted({min(cut, bad - 1) for cut in cuts} - {good})


def _remove(queue: Queue, gone: Names) -> Queue:
    return replace(queue, waiting=_without(queue.waiting, gone), batch=_without(queue.batch, gone))


def _without(names: Names, gone: Names) -> Names:
    leaving = set(gone)
    return tuple(name for name in names if name not in leaving)
