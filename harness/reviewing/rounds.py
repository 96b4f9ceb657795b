"""Later rounds of a review: what a reviewer is told of the earlier ones, and how findings are closed."""

from collections.abc import Sequence
from itertools import count

from harness.core.agents import LaterRound
from harness.core.results import AgentResult, ClosedFinding, Finding, Review, Settlement
from harness.repo.repository import Repository
from harness.repo.trees import merge_commits
from harness.reviewing.summaries import review_diff

MOST_CLOSED = 50
"""Fixed and withdrawn findings that a review keeps. A branch may be reviewed any number of times."""


def changes_since(repo: Repository, old_base: str, old_commit: str, base: str, commit: str) -> str | None:
    """Return how a change differs from an earlier version of it, or None if git has lost that. Blocking.

    The earlier version is first merged onto the present base, so that what others have landed is left out,
    and a resolution is shown against the conflict's markers.
    """
    if not (repo.resolve(old_base) and repo.resolve(old_commit)):
        return None
    before = old_commit if old_base == base else merge_commits(repo, base, old_commit, base=old_base).tree
    return review_diff(repo.git, before, commit)


def share_out(later: LaterRound | None, parts: Sequence[str]) -> list[LaterRound | None]:
    """Give each earlier finding to one part of a diff: the first that has its file, or else the first."""
    if later is None:
        return [None] * len(parts)
    shares: list[list[Finding]] = [[] for _ in parts]
    for finding in later.findings:
        holders = (index for index, part in enumerate(parts) if f" b/{finding.path}\n" in part)
        shares[next(holders, 0)].append(finding)
    return [later.model_copy(update={"findings": share}) for share in shares]


def settle(later: LaterRound, result: AgentResult) -> tuple[list[Finding], list[ClosedFinding]]:
    """Return the earlier findings that stay open beside the result's own, and all that are closed."""
    said = {settlement.finding: settlement for settlement in result.settled}
    repeated = {(finding.path, finding.message) for finding in result.findings}
    still_open, closed = [], list(later.closed)
    for finding in later.findings:
        if (finding.path, finding.message) in repeated:
            continue
        answer = said.get(finding.number) or _implied(finding, later, result)
        if answer.outcome == "open":
            update = {"line": answer.line or finding.line, "reason": answer.reason}
            still_open.append(finding.model_copy(update=update))
        else:
            closed.append(ClosedFinding(**dict(finding) | {"reason": answer.reason}, outcome=answer.outcome))
    return still_open, closed[-MOST_CLOSED:]


def _implied(finding: Finding, later: LaterRound, result: AgentResult) -> Settlement:
    """Decide the outcome of an earlier finding that the reviewer did not mention.

    A reviewer that settles nothing, such as a linter, lists all that it still finds. From one that does, only
    an approval closes a finding, and never a minor one.
    """
    approves = result.verdict == "approve"
    lists_all_findings = not (result.settled or later.resolution) and (approves or result.findings)
    if not (lists_all_findings or (approves and finding.severity != "minor")):
        return Settlement(finding=finding.number, outcome="open")
    was_fixed = not (later.unchanged or finding.reproduced)
    if later.changes and finding.severity == "minor" and finding.path:  # No writer had to act on it.
        was_fixed = was_fixed and f" b/{finding.path}\n" in later.changes
    outcome = "fixed" if was_fixed else "withdrawn"
    return Settlement(finding=finding.number, outcome=outcome, reason="It was not raised again.")


def numbered(reviews: list[Review]) -> list[Review]:
    """Number a round's findings from 1. The parent's comes first, and then those that go to the writer."""
    numbers, copies = count(1), [review.model_copy(deep=True) for review in reviews]
    for review in sorted(copies, key=lambda one: (not any(f.old_tests for f in one.findings), one.approved)):
        for finding in review.findings:
            finding.number = next(numbers)
    return copies
