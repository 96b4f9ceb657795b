"""The `review` step, and the review of a merge's guesses."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.agents import AgentSpec, Brief
from harness.core.events import (
    AttemptFailed,
    Event,
    EvidenceGathered,
    Notice,
    Reviewed,
    ReviewRecorded,
    StepStarted,
)
from harness.core.evidence import Evidence
from harness.core.landing import NeedsReview, Refusal
from harness.core.results import AgentResult, Finding
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.journal.tasks import read_verdicts
from harness.landing import gate
from harness.landing.moves import Submission
from harness.parent import feedback
from harness.parent.agents import reviewer_tools, run_reviewer, runs_code
from harness.parent.ahead import check_ahead
from harness.parent.conflicts import guesses_of
from harness.parent.context import Run
from harness.reviewing.notes import notes_on
from harness.reviewing.repros import reproduce
from harness.reviewing.rounds import numbered
from harness.roles.sections import objections


async def review(run: Run, task: TaskState) -> AttemptFailed | None:
    """Get each reviewer's verdict, unless the gate would refuse the change whatever they say."""
    assert task.change.commit
    history, reviews = await run.history(task), None
    if not task.policy.only_reviews:
        work = run.submission(task, task.change.base)
        if refusal := await in_thread(gate.ask_before_review, run.repo, work):
            return feedback.refused(refusal)
        if await in_thread(gate.is_approved, run.repo, work):
            reviews = await in_thread(run.panel(task).approval, task.spec, work.base, list(work.verdicts))
        if reviews and gate.old_tests_need_a_yes(task.attempts.current.evidence, reviews):
            reviews = None
    if reviews is None:
        run.record(task, StepStarted(step="reviewing"))
        check_ahead(run, task)
        brief = run.brief(task, task.change.base)
        brief.files, brief.checks, brief.risks = (
            task.change.files,
            task.attempts.current.checks or [],
            task.risks,
        )
        brief.sides = task.sides
        if "exec" in task.policy.explicit and not run.pool.has_strict_sandbox:
            needed = (
                "a sandbox without the network, which Landlock is not" if run.pool.sandboxed else "a sandbox"
            )
            cause = f"--exec needs {needed}, so the reviewer runs none of {task.id!r}."
            run.emit(Notice(text=f"{cause} See: harness doctor"))
        past = read_verdicts(run.recorder.journal, task.subject) if task.subject else task.verdicts
        brief.refused_merges = list(past.refused_merges.values())
        brief.evidence = task.attempts.current.evidence or _gathered_before(run, task, past.evidence)
        reviews = await run.panel(task).judge(
            TaskReviewers(run, task),
            brief,
            task.change.commit,
            hide_history=task.change.by_writer,
            history=history,
            past=past,
        )
    reviews = numbered(reviews)
    batch: list[Event] = [Reviewed(reviews=reviews).of(task.name)]
    if task.subject:
        stand = bool(await in_thread(ignored_comments, run, task))
        recorded = ReviewRecorded(reviews=reviews, usage=task.progress.usage, comments_stand=stand)
        batch.append(recorded.of(task.subject))
    run.recorder.emit(*batch)
    return None


def ignored_comments(run: Run, task: TaskState) -> Refusal | None:
    """Return the gate's refusal for the open comments on a task, or on a review's subject. Blocking."""
    journal, name, change = run.recorder.journal, task.shown_name, task.change
    assert change.commit
    if not (read_verdicts(journal, name) if task.subject else task.verdicts).comments:
        return None
    return gate.ignored_comments(
        run.repo, Submission.of_commit(journal, name, change.base, change.commit, [])
    )


def _gathered_before(run: Run, task: TaskState, known: Evidence | None) -> Evidence | None:
    """Give a review that runs nothing the evidence that its subject has, if that is of the same change."""
    if not (task.subject and known and (known.base, known.commit) == (task.change.base, task.change.commit)):
        return None
    run.record(task, EvidenceGathered(evidence=known, only_shown=True))
    return known


async def tell_user(run: Run, task: TaskState) -> None:
    """Tell the user what a reviewer is told beside the diff, whether or not there was one."""
    assert task.change.commit
    unseen = history.unseen if (history := await run.history(task)) else []
    for note in await in_thread(notes_on, run.repo, task.change.base, task.change.commit, unseen):
        run.emit(Notice(text=f"Task {task.id!r} {note.text}", warning=note.warning))


async def review_merge(run: Run, task: TaskState, wanted: NeedsReview) -> str | None:
    """Review what the syntax-aware merge made, with both sides in view.

    Gives the objection, if there is one.
    """
    assert task.change.commit
    tip, tree = wanted.tip, wanted.merge.tree
    run.record(task, StepStarted(step="queued", detail="for the review of its merge"))
    check_ahead(run, task, approved_merge=wanted.digest)
    commit = await in_thread(run.repo.scratch_commit, tree, [tip], task.spec.title)
    brief = run.brief(task, tip)
    brief.sides, brief.unresolved = await guesses_of(run, task.change.base, tip, wanted.merge)
    brief.files = wanted.merge.guessed_paths
    brief.refused_merges = list(task.verdicts.refused_merges.values())
    reviews = await run.panel(task).judge(TaskReviewers(run, task), brief, commit, hide_history=False)
    run.record(task, Reviewed(reviews=reviews, merge=wanted.digest))
    return objections(reviews) or None


@dataclass(frozen=True)
class TaskReviewers:
    """Runs one task's reviewers and their repros, for the panel."""

    run: Run
    task: TaskState

    async def consult(self, spec: AgentSpec, briefs: Sequence[Brief], commit: str) -> list[AgentResult]:
        update = {"runs_repros": runs_code(self.run, self.task)}
        own_briefs = [brief.model_copy(update=update) for brief in briefs]
        return await run_reviewer(self.run, self.task, spec, own_briefs, commit)

    async def reproduce(self, findings: Sequence[Finding], base: str, commit: str) -> list[Finding]:
        if not (runs_code(self.run, self.task) and any(finding.repro for finding in findings)):
            return [finding.marked(None) for finding in findings]
        async with self.run.slot(self.task):
            return await reproduce(self.run.pool, self.run.settings, findings, base, commit)

    def can_fetch_diff(self, spec: AgentSpec) -> bool:
        fallbacks = (account.backend for account in self.run.subagents.pauses.fallbacks)
        return all(
            {"git", "bash"}.intersection(reviewer_tools(self.run, self.task, spec, backend))
            for backend in (self.task.policy.reviewer_backend, *fallbacks)
        )
