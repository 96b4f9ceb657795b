"""The words for what was measured of a change, and for what was not. Every output uses these."""

import re
from collections.abc import Iterator, Sequence

from harness.core.evidence import Evidence, Trial
from harness.core.landing import TargetFailing
from harness.core.results import CheckResult, Review
from harness.core.summary import Statement, Tone, Topic
from harness.core.usual_tests import ASSERTION, SKIP
from harness.core.wording import counted, format_names, uncoloured
from harness.journal.task_state import TaskState
from harness.repo.comments import is_dealt_with
from harness.repo.repository import Repository
from harness.summaries.files import DiffFacts

QUOTED_LINES = 4
RESOLUTION_METHODS = {
    "git": "git's own merge",
    "rule": "a [shared] rule",
    "finer": "the syntax-aware merge",
    "writer": "a resolution of the conflict",
}
_TELLING = re.compile(r"fail|error|assert|expect|not ok|panic|\bwant\b", re.IGNORECASE)
_FAILED_TEST = re.compile(r"(--- )?(FAIL|FAILED|ERROR):? +[^ (]|not ok |[●✕] ")
_COMMENT = re.compile(r"""[-+] (#(?!\[)|//|/?\*|\"{3}|'{3})""")


def combined_checks(task: TaskState) -> list[CheckResult]:
    """Return the queue's checks of the change together with its target, never those of the target alone."""
    attempt = task.attempts.current
    return [] if isinstance(attempt.outcome, TargetFailing) else attempt.combined_checks or []


def of_checks(task: TaskState, checks: Sequence[CheckResult]) -> Iterator[Statement]:
    if not checks:
        text = "none ran on this commit" + ("" if task.state.ended else " yet")
        if task.policy.only_reviews and not task.policy.review.may_run_code:
            text = "none ran in this review, which runs no code without --exec"
        yield Statement(topic="Checks", tone="unknown", text=text)
    where = ", together with the target branch" if combined_checks(task) else ""
    if passed := [check.command for check in checks if check.passed and not check.flaky]:
        yield Statement(topic="Checks", tone="good", text=f"passed{where}", items=passed)
    for check in checks:
        if not check.passed:
            yield _failure("Checks", "bad", f"FAILED{where}", check)
        elif check.flaky:
            yield Statement(
                topic="Checks", tone="warning", text="passed only on a retry", items=[check.command]
            )


def of_evidence(evidence: Evidence | None, diff: DiffFacts, *, has_code: bool) -> Iterator[Statement]:
    if evidence:
        yield _old_tests(evidence)
        for later in evidence.old_tests.also_failed:
            yield _failure("Old tests", "bad", "also FAIL", later, lines=2)
    else:
        yield Statement(topic="Old tests", tone="unknown", text="not measured")
    yield from _test_edits(evidence, diff)
    if evidence:
        yield _new_tests(evidence, has_code=has_code)
        yield _untested(evidence, diff)
    else:
        yield Statement(topic="New tests", tone="unknown", text="not measured")
        yield Statement(topic="Untested", tone="unknown", text="not measured")


def _old_tests(evidence: Evidence) -> Statement:
    trial = evidence.old_tests
    if trial.passed:
        return Statement(topic="Old tests", tone="good", text="pass on this change")
    if evidence.weakened_by_others:
        edited = format_names(evidence.weakened_by_others, 3)
        text = f"FAIL on this change, and other changes have since edited {edited}"
        return _failure("Old tests", "bad", text, trial)
    if trial.passed is False:
        return _failure("Old tests", "bad", "FAIL on this change, without its edits to them", trial)
    if not trial.needed and not evidence.tests_changed:
        return Statement(topic="Old tests", tone="neutral", text="it leaves them as they are")
    return _not_measured("Old tests", trial.why_not)


def _test_edits(evidence: Evidence | None, diff: DiffFacts) -> Iterator[Statement]:
    """Name the existing tests that lose lines or are gone, and quote those lines."""
    tests = [one for one in diff.files if one.kind == "test"]
    if deleted := [one.path for one in tests if one.status == "deleted"]:
        text = f"deletes {counted(len(deleted), 'test file')}"
        yield Statement(topic="Test edits", tone="warning", text=text, items=deleted)
    if cut := [one for one in tests if one.removed and one.status != "deleted"]:
        lines = diff.removed_from_tests
        code = [line for line in lines if not _COMMENT.match(line)]
        yield Statement(
            topic="Test edits",
            tone="warning",
            text=f"removes or rewrites {counted(sum(one.removed or 0 for one in cut), 'line')} in",
            items=[one.path for one in cut],
            quote=([line for line in code if ASSERTION.search(line)] or code or lines)[:QUOTED_LINES],
        )
    if skips := [line for line in diff.added_to_tests if SKIP.search(line)]:
        yield Statement(topic="Test edits", tone="warning", text="may skip tests", quote=skips[:QUOTED_LINES])
    elif evidence and evidence.old_tests_fail and not (evidence.weakened_by_others or cut or deleted):
        quote = diff.added_to_tests[:QUOTED_LINES]
        text, items = ("changes" if evidence.tests_changed else "adds"), evidence.tests_changed
        yield Statement(
            topic="Test edits", tone="warning", text=text, items=items or evidence.tests_added, quote=quote
        )


def _new_tests(evidence: Evidence, *, has_code: bool) -> Statement:
    trial = evidence.new_tests
    if trial.passed:
        text = "PASS without the change too, so they do not show that it works"
        return Statement(topic="New tests", tone="warning", text=text)
    if trial.passed is False:  # A linter or a missing import fails them too, so the output is given.
        failure = _failure("New tests", "good", "fail without the change", trial, lines=2)
        failure.items += [later.command for later in trial.also_failed]
        return failure
    if not (evidence.tests_added or evidence.tests_changed or trial.needed):
        return Statement(topic="New tests", tone="warning" if has_code else "neutral", text="it adds none")
    return _not_measured("New tests", trial.why_not)


def _untested(evidence: Evidence, diff: DiffFacts) -> Statement:
    found = evidence.untested
    if found.ranges is None:
        return _not_measured("Untested", found.why_not)
    partly = (
        f" (only {found.tried:,} of {counted(found.parts, 'part')} tried)"
        if found.tried < found.parts
        else ""
    )
    if found.ranges:
        return Statement(
            topic="Untested",
            tone="warning",
            text=f"every check still passes with any one of these reverted{partly}",
            items=[str(one) for one in found.ranges],
            quote=diff.untested_lines[:QUOTED_LINES],
        )
    if not found.parts:
        return Statement(topic="Untested", tone="neutral", text="it has no code to revert")
    text = f"none found: reverting any part of its code fails a check{partly}"
    return Statement(topic="Untested", tone="unknown" if partly else "good", text=text)


def of_reviews(task: TaskState, reviews: Sequence[Review]) -> Iterator[Statement]:
    if by_person := task.verdicts.approved == task.change.commit:
        yield Statement(topic="Review", tone="neutral", text="a person approved this commit")
    if not (reviews or by_person):
        yield Statement(topic="Review", tone="unknown", text="this commit was not reviewed")
    for review in reviews:
        said = [line for line in review.summary.splitlines() if line.strip()][:2]
        if review.status != "ok":
            yield Statement(
                topic="Review", tone="bad", subject=review.reviewer, text="gave no verdict", quote=said
            )
            continue
        yield Statement(
            topic="Review",
            tone="neutral" if review.approved else "bad",
            subject=review.reviewer,
            text=f"{'approved' if review.approved else refusal(review)}{_what_it_ran(review)}",
            items=review.commands or [],
            quote=said,
        )
        for one in review.closed:
            if one.old_tests and one.outcome == "withdrawn":
                text = "accepts that the old tests fail, and says"
                yield Statement(
                    topic="Review", tone="warning", subject=review.reviewer, text=text, quote=[one.reason]
                )
        if review.risks:
            text = f"names {counted(len(review.risks), 'risk')}"
            yield Statement(
                topic="Review", tone="warning", subject=review.reviewer, text=text, quote=review.risks
            )


def is_silent_on_old_tests(review: Review) -> bool:
    """Return whether a review objects to nothing itself, but leaves the failing old tests unanswered."""
    serious = [one for one in review.findings if one.severity != "minor"]
    kept_open = {one.finding for one in review.settled if one.outcome == "open"}
    return bool(serious) and all(one.old_tests and one.number not in kept_open for one in serious)


def refusal(review: Review) -> str:
    """Return what a reviewer did, if its review is no approval."""
    return (
        "gave no reason why the old tests may fail" if is_silent_on_old_tests(review) else "asks for changes"
    )


def _what_it_ran(review: Review) -> str:
    if review.commands is None:
        return "; whether it ran anything is not known"
    if not review.commands:
        return ", and ran no commands"
    return f", and ran {counted(len(review.commands), 'command')}"


def of_comments(repo: Repository | None, task: TaskState) -> Iterator[Statement]:
    """Say what became of each of a person's comments."""
    for comment in task.verdicts.comments:
        said = Statement(
            topic="Comment",
            tone="warning",
            subject=comment.place or str(comment.number),
            text="is neither fixed nor answered",
            quote=[comment.message],
        )
        if comment.reply:
            said.tone, said.text = "neutral", "was answered"
            said.quote.append(f"Its writer: {comment.reply}")
        elif (
            repo and task.change.commit and is_dealt_with(repo, comment, task.change.base, task.change.commit)
        ):
            code = "the code there" if comment.path else "the code"
            said.tone, said.text = "neutral", f"has no answer, but {code} has changed"
        yield said


def of_conflicts(task: TaskState) -> Iterator[Statement]:
    resolution = task.resolution
    if task.in_conflict:
        paths = resolution.conflict.paths if resolution.conflict else resolution.paths
        yield Statement(topic="Conflicts", tone="bad", text="not resolved", items=paths)
    elif resolution.method and resolution.method != "git":
        text = f"combined by {RESOLUTION_METHODS[resolution.method]}"
        yield Statement(topic="Conflicts", tone="warning", text=text, items=resolution.paths)
        if resolution.guesses:
            yield Statement(
                topic="Conflicts",
                tone="warning",
                text="guessed, and approved by a reviewer",
                items=resolution.guesses,
            )


def of_outdated(task: TaskState) -> Statement:
    """Say that nothing is known of work that is newer than the task's commit."""
    text = (
        f"not measured: it has changed since {(task.change.commit or '')[:8]}, the last commit that was seen"
    )
    return Statement(topic="Checks", tone="unknown", text=text)


def _not_measured(topic: Topic, why: str) -> Statement:
    return Statement(topic=topic, tone="unknown", text="not measured", items=[why] if why else [])


def _failure(
    topic: Topic, tone: Tone, text: str, ran: CheckResult | Trial, lines: int = QUOTED_LINES
) -> Statement:
    """State a failure, with the lines of its output that name a failed test or look like the cause."""
    written = [line.strip() for line in uncoloured(ran.output).splitlines() if line.strip()]
    names = [line for line in written if _FAILED_TEST.match(line)][: lines // 2]
    causes = [
        line for line in written if _TELLING.search(line) and not line.startswith(("raise ", "FAILED ("))
    ]
    others = [line for line in dict.fromkeys(causes or written) if line not in names]
    quote = [*names, *others[len(names) - lines :]]
    return Statement(topic=topic, tone=tone, text=text, items=[ran.command], quote=quote, output=ran.output)
