"""Building a task's summary from its state, and from git for what the journal does not hold."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from harness.core.errors import GitError, HarnessError
from harness.core.evidence import Evidence
from harness.core.results import Finding, Review, first_failure
from harness.core.summary import ChangedFile, Concern, Statement, TaskSummary
from harness.core.tasks import State, prompt_for_unexplained
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.journal.verdicts import HOOK, PERSON
from harness.process.redaction import redact
from harness.repo.repository import Repository
from harness.summaries import statements
from harness.summaries.files import DiffFacts, is_prose, read_diff
from harness.summaries.work import branch_has_moved, has_other_files

_ENUMS = ("state", "concerns", "topic", "tone", "kind", "status", "severity")


class Summaries:
    """Summarises tasks as they are at one moment. Without a repository, only the journal counts. Blocking."""

    def __init__(self, repo: Repository | None = None) -> None:
        self._repo = repo

    def brief(self, task: TaskState) -> TaskSummary:
        """Return a summary without files and statements, for a list. All tasks share one git process."""
        if task.person.has_task:  # Whether the person has edited it since would take a scan of the worktree.
            return _unmeasured(task)
        return _summary(task, outdated=self._has_moved(task))

    def full(self, task: TaskState, run: RunState | None = None) -> TaskSummary:
        """Return the whole summary. `run` has the task, and its settings name the test files."""
        return TaskSummary.model_validate(_redacted(self._full(task, run).model_dump(mode="json")))

    def _full(self, task: TaskState, run: RunState | None) -> TaskSummary:
        from harness.repo.diffs import Diff

        summary = _summary(task, outdated=self._has_moved(task) or self._was_edited(task))
        if not _has_change(task):
            return summary
        evidence = None if summary.outdated else task.evidence
        diff, notes = DiffFacts([ChangedFile(path=path) for path in task.change.files]), []
        if self._repo and task.change.commit:
            tests = run.settings.get("tests") if run else None
            try:
                lines = Diff.of(self._repo.git, task.change.base, task.change.commit).lines()
                diff = read_diff(lines, evidence, tests if isinstance(tests, list) else None)
            except GitError:
                notes.append(Statement(topic="Note", tone="unknown", text="git no longer has its diff"))
        summary.files = diff.files
        if summary.outdated:
            summary.statements = [statements.of_outdated(task), *notes]
        else:
            summary.statements = [
                *statements.of_checks(task, summary.checks),
                *statements.of_evidence(evidence, diff, has_code=_has_code(task)),
                *statements.of_reviews(task, _reviews(task)),
                *statements.of_comments(self._repo, task),
                *statements.of_conflicts(task),
                *notes,
            ]
        return summary

    def _has_moved(self, task: TaskState) -> bool:
        return bool(self._repo and _at_rest(task) and branch_has_moved(self._repo, task, self._branches))

    def _was_edited(self, task: TaskState) -> bool:
        with suppress(HarnessError):
            return bool(self._repo and _at_rest(task) and has_other_files(self._repo, task))
        return False

    @cached_property
    def _branches(self) -> dict[str, str]:
        return self._repo.local_and_remote_branches() if self._repo else {}


def _redacted(value: object) -> object:
    """Redact today's secrets. The journal knew only those of the day on which it was written."""
    if isinstance(value, dict):
        return {name: item if name in _ENUMS else _redacted(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def _has_change(task: TaskState) -> bool:
    return bool(task.change.commit and task.change.files) and not task.policy.dry_run


def _at_rest(task: TaskState) -> bool:
    """Whether it has a change that is still to land, and that no run is working on."""
    return _has_change(task) and task.state.ended and not task.state.closed


def _has_code(task: TaskState) -> bool:
    return not all(map(is_prose, task.change.files))


def _given_words(task: TaskState) -> str:
    """Return the part of a task's prompt that a person or an author wrote."""
    if task.origin.follows and task.spec.prompt == task.origin.spec.prompt:
        return task.inbox.first_words
    return "" if task.spec.prompt == prompt_for_unexplained(task.id) else task.spec.prompt


def _unmeasured(task: TaskState) -> TaskSummary:
    """Return what was asked and claimed."""
    result, prompt = task.attempts.result, _given_words(task)
    own_words = task.external and not task.policy.review.intent  # Its prompt is what its author wrote.
    # The summary of a result that is not ok is an error or a question, and is the task's reason.
    said = result.summary if result and result.status == "ok" else ""
    return TaskSummary(
        name=task.shown_name,
        id=task.id,
        title=task.spec.title,
        state=task.state,
        reason=task.shown_reason,
        branch=task.checkout.branch,
        commit=task.change.commit,
        asked="" if own_words else prompt,
        accept=task.spec.accept,
        claim="\n".join(filter(None, [prompt if own_words else "", said])),
        claimed_risks=task.risks,
        sent_back=list(dict.fromkeys(task.attempts.sent_back)),
    )


def _summary(task: TaskState, *, outdated: bool) -> TaskSummary:
    """Return what the journal alone tells of a task."""
    summary = _unmeasured(task)
    if not _has_change(task):
        return summary
    # A writer that has started again is changing the commit that was measured.
    summary.outdated = outdated or (task.state == State.RUNNING and task.progress.step == "writing")
    if summary.outdated:
        summary.concerns = [Concern.CHANGED_SINCE] if task.state.ended else []
        return summary
    reviews, evidence = _reviews(task), task.evidence
    summary.checks = statements.combined_checks(task) or task.own_checks
    summary.findings = _open_findings(task, reviews)
    if evidence:
        summary.evidence, summary.untested = evidence.report(), evidence.untested.ranges or []
    found = {*_failures(summary, reviews, task), *(_weak_tests(task, evidence) if evidence else ())}
    if task.held or task.state in (State.READY, State.MERGED, State.REJECTED):
        found.update(_gaps(summary, reviews, task))
    summary.concerns = sorted(found, key=lambda concern: concern.rank)
    return summary


def _reviews(task: TaskState) -> list[Review]:
    """Return each reviewer's latest review of the task's present commit."""
    own = (one for one in task.verdicts.reviews if one.commit == task.change.commit)
    latest = {one.reviewer: one for one in (*own, *(task.attempts.current.reviews or []))}
    return [one for name, one in latest.items() if name not in (PERSON, HOOK)]


def _open_findings(task: TaskState, reviews: Sequence[Review]) -> list[Finding]:
    order = ("blocker", "major", "minor")
    findings = [finding for review in reviews for finding in review.findings]
    return sorted(findings, key=lambda one: order.index(one.severity))


def _failures(summary: TaskSummary, reviews: Sequence[Review], task: TaskState) -> Iterator[Concern]:
    if first_failure(summary.checks):
        yield Concern.CHECKS_FAIL
    if any(check.flaky for check in summary.checks):
        yield Concern.FLAKY
    refusals = (review for review in reviews if review.status == "ok" and not review.approved)
    if not all(map(statements.is_silent_on_old_tests, refusals)):
        yield Concern.REFUSED
    elif any(finding.severity != "minor" for finding in summary.findings):
        yield Concern.SERIOUS_FINDINGS
    elif summary.findings:
        yield Concern.MINOR_FINDINGS
    if task.resolution.method in ("finer", "writer") and not task.in_conflict:
        yield Concern.CONFLICT_RESOLVED


def _weak_tests(task: TaskState, evidence: Evidence) -> Iterator[Concern]:
    if evidence.old_tests_fail:
        yield Concern.OLD_TESTS_FAIL
    elif evidence.tests_changed and evidence.old_tests.passed is None and evidence.old_tests.needed:
        yield Concern.OLD_TESTS_NOT_RUN
    if evidence.removes_assertions and not evidence.old_tests_fail:
        yield Concern.REMOVES_ASSERTIONS
    elif evidence.tests_changed and evidence.old_tests.passed and not evidence.new_tests.needed:
        yield Concern.ONLY_EDITS_TESTS  # No run can show whether they have become weaker.
    if evidence.new_tests.passed:
        yield Concern.NEW_TESTS_PASS_BEFORE
    if evidence.untested.ranges:
        yield Concern.UNTESTED
    if _has_code(task) and not (evidence.tests_added or evidence.tests_changed or evidence.new_tests.needed):
        yield Concern.NO_TESTS


def _gaps(summary: TaskSummary, reviews: Sequence[Review], task: TaskState) -> Iterator[Concern]:
    """Yield what has not happened to a change that its writer has finished."""
    if not summary.checks:
        yield Concern.NOT_CHECKED
    elif not task.evidence and _has_code(task):
        yield Concern.NO_EVIDENCE
    reviewed = (
        any(review.status == "ok" for review in reviews) or task.verdicts.approved == task.change.commit
    )
    if not (reviewed or first_failure(summary.checks)):
        yield Concern.NOT_REVIEWED
