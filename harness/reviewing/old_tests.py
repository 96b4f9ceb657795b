"""The parent's own finding, that a change fails the base's tests: raising it, and reading the answers."""

from collections.abc import Sequence

from harness.core.agents import LaterRound
from harness.core.evidence import Evidence
from harness.core.results import ClosedFinding, Finding, FindingReply, Review
from harness.core.wording import format_names
from harness.roles.sections import LONGEST_REPLY

NUMBER = 1


def old_tests_finding(evidence: Evidence | None) -> Finding | None:
    """Return the finding for this evidence, or None unless the base's tests fail."""
    if not (evidence and evidence.old_tests_fail):
        return None
    paths = evidence.weakened_by_others or [*evidence.tests_changed, *evidence.tests_added]
    message = (
        f"The old tests fail: the checks do not pass without this change's edits to {format_names(paths)}. "
        "If the task calls for that, keep the edits and say why. If not, fix the code and put the tests back."
    )
    if evidence.weakened_by_others:
        message = (
            "The old tests fail: this change breaks the tests that it started from. That would go unnoticed, "
            f"because other changes have edited {format_names(paths)} since. If the task calls for the new "
            "behaviour, say why. If not, fix the code."
        )
    failures = [evidence.old_tests, *evidence.old_tests.also_failed]
    return Finding(
        path=next((path for path in paths if path in failures[0].output), paths[0]),
        severity="blocker",
        message=message,
        repro=failures[0].command,
        reproduced=True,
        repro_output="\n".join(
            [failures[0].output, *(f"$ {one.command}\n{one.output}" for one in failures[1:])]
        ),
        verified=True,
        number=NUMBER,
        old_tests=True,
    )


def earlier_answers(last: Review | None, replies: Sequence[FindingReply]) -> list[str]:
    """Return what a reviewer's last round and the writer have said to the finding, each on one line."""
    if not last:
        return []
    withdrawn = (one for one in last.closed if one.old_tests)
    said = [
        f"You withdrew it for an earlier version, and must settle it again: {one.reason}" for one in withdrawn
    ]
    if any(one.old_tests for one in last.findings):
        said += [f"The writer replies: {one.text}" for one in replies if one.finding == NUMBER]
    return ["   " + " ".join(text.split())[:LONGEST_REPLY] for text in said]


def without_old_tests(later: LaterRound, *, raised: bool) -> LaterRound:
    """Return an earlier round without the parent's finding, which each round settles afresh.

    If that is `raised` now, a finding of the reviewer's that has its number gets another.
    """
    findings, replies = later.findings, later.replies
    if raised and any(one.number == NUMBER for one in findings):
        free = 1 + max([*(one.number for one in findings), *(one.finding for one in replies)])
        findings = [
            one.model_copy(update={"number": free}) if one.number == NUMBER else one for one in findings
        ]
        replies = [
            one.model_copy(update={"finding": free}) if one.finding == NUMBER else one for one in replies
        ]
    closed = [one for one in later.closed if not one.old_tests]
    return later.model_copy(update={"findings": findings, "replies": replies, "closed": closed})


def settle_old_tests(finding: Finding, reviews: Sequence[Review]) -> None:
    """Put the finding into a round's reviews, as closed or as open.

    It is closed if a reviewer withdraws it with a reason, and none says that it stands. Otherwise it is a
    blocker of one review, which then asks for changes.
    """
    done = [review for review in reviews if review.status == "ok"]
    answers = [(review, one) for review in done for one in review.settled if one.finding == NUMBER]
    standing = [(review, one) for review, one in answers if one.outcome == "open"]
    withdrawn = [
        (review, one) for review, one in answers if one.outcome == "withdrawn" and one.reason.strip()
    ]
    if withdrawn and not standing:
        review, answer = withdrawn[0]
        review.closed.append(ClosedFinding(**dict(finding) | {"reason": answer.reason}, outcome="withdrawn"))
    elif standing or len(done) == len(reviews):  # A reviewer that failed might have withdrawn it.
        review = standing[0][0] if standing else done[0]
        reason = standing[0][1].reason if standing else "No reviewer withdrew it with a reason."
        review.findings.insert(0, finding.model_copy(update={"reason": reason}))
        review.verdict = "request_changes"
