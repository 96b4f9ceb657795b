"""The `review` step, and the review of a finer merge."""

from functools import partial

from harness.core.agents import AgentSpec, Brief
from harness.core.events import Notice, Reviewed, StepStarted
from harness.core.landing import NeedsReview
from harness.core.results import AgentResult, AgentRole
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.landing.ladder import sides_of
from harness.parent import feedback
from harness.parent.agents import run_read_only
from harness.parent.context import Run
from harness.repo.trees import changes
from harness.reviewing.notes import notes_on


async def review(run: Run, task: TaskState) -> None:
    assert task.commit
    asked_anew = task.policy.command == "review"
    reviews = (
        None if asked_anew else await in_thread(run.panel(task).approval, task.spec, task.base, task.commit)
    )
    if reviews is None:
        run.record(task, StepStarted(step="reviewing"))
        brief = run.brief(task, task.base)
        brief.files, brief.checks, brief.risks = task.files, task.attempt.checks or [], task.risks
        brief.sides = task.sides
        reviews = await run.panel(task).judge(
            partial(_reviewer, run, task), brief, task.commit, hide_history=task.by_writer
        )
    run.record(task, Reviewed(reviews=reviews))


async def tell_user(run: Run, task: TaskState) -> None:
    """Tell the user what a reviewer is told beside the diff, whether or not there was one."""
    assert task.commit
    history = task.policy.pr or task.policy.strategy != "squash"
    for note in await in_thread(notes_on, run.repo, task.id, task.base, task.commit, history=history):
        run.emit(Notice(text=f"Task {task.id!r} {note.text}", warning=note.warning))


async def review_merge(run: Run, task: TaskState, wanted: NeedsReview) -> str | None:
    """Review what the finer merge made, with both sides in view. Gives the objection, if there is one."""
    assert task.commit
    tip, tree = wanted.tip, wanted.merge.tree
    run.record(task, StepStarted(step="queued", detail="for the review of its merge"))
    commit = await in_thread(run.repo.scratch_commit, tree, [tip], task.spec.title)
    brief = run.brief(task, tip)
    brief.files = list(await in_thread(changes, run.repo.git, tip, tree))
    brief.sides = await in_thread(sides_of, run.repo, task.base, task.commit, tip, wanted.merge)
    reviews = await run.panel(task).judge(partial(_reviewer, run, task), brief, commit, hide_history=False)
    run.record(task, Reviewed(reviews=reviews, merge=wanted.digest))
    return feedback.objections(reviews) or None


async def _reviewer(run: Run, task: TaskState, spec: AgentSpec, brief: Brief, commit: str) -> AgentResult:
    return await run_read_only(run, task, AgentRole.REVIEWER, spec, brief, commit)
