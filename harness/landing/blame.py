"""Bisecting for the earlier landing with which a task's work fails its checks."""

from dataclasses import dataclass, replace

from harness.core.events import LandingPart
from harness.core.landing import CheckFailed, QueueEntry
from harness.core.results import first_failure
from harness.core.threads import in_thread
from harness.journal.landings import active_landings
from harness.journal.store import Journal
from harness.landing.candidates import Candidate, CandidateBuilder
from harness.worktrees.checks import Checker


@dataclass(frozen=True)
class TargetCommit:
    """A commit that has been the target's tip."""

    commit: str
    task: str | None = None
    """The name of the task that landed there. None for a commit that someone else made."""
    after_others: bool = False
    """It also has earlier changes that the work's base lacks, and the failure may need those too."""


async def find_clashing_landing(
    builder: CandidateBuilder,
    checker: Checker,
    journal: Journal,
    entry: QueueEntry,
    failed: CheckFailed,
) -> TargetCommit | None:
    """Return the first commit of the target with which the work fails. None when it fails alone too."""
    commands = checker.commands(*entry.task.checks)
    if failed.check.command not in commands:
        checked = active_landings(journal, entry.onto, with_checks=True)
        owners = (one.part for one in reversed(checked) if failed.check.command in one.part.checks)
        return next((TargetCommit(part.after, part.task_name) for part in owners), None)
    since = await in_thread(builder.repo.git, "rev-list", "--first-parent", f"{entry.base}..{failed.tip}")
    between = set(since.split())
    landings = [one.part for one in active_landings(journal, entry.onto, among=between)]
    history = _history(entry.base, failed.tip, between, landings)

    async def passes(index: int) -> bool:
        candidate = await builder.build(history[index].commit, entry)
        if not isinstance(candidate, Candidate):
            return False
        return not first_failure(await checker.check(candidate.after, commands, candidate.before))

    # Most work fails alone too. One check shows that, and leaves the other job slots to the queue.
    if len(history) == 1 or not await passes(0):
        return None
    good, failing = 0, [len(history) - 1]
    while True:
        bad = failing[-1]
        if (middle := (good + bad) // 2) > good:
            if await passes(middle):
                good = middle
            else:
                failing.append(middle)
        elif len(failing) > 1 and await passes(
            bad
        ):  # One failure names nobody. The queue confirmed the last.
            good = failing.pop()
        else:
            return replace(history[bad], after_others=bad > 1)


def _history(base: str, tip: str, between: set[str], landings: list[LandingPart]) -> list[TargetCommit]:
    """Return the target's tips from the base to now: before and after each landing, and the current one."""
    history = [TargetCommit(base)]
    for part in landings:
        if part.before in between and part.before != history[-1].commit:
            history.append(TargetCommit(part.before))
        history.append(TargetCommit(part.after, part.task_name))
    if history[-1].commit != tip:
        history.append(TargetCommit(tip))
    return history
