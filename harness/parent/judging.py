"""The `check`, `test` and `review` steps."""

from functools import partial

from harness.core.agents import AgentSpec, Brief
from harness.core.events import Checked, Diagnosed, Notice, Reviewed, SetBack, StepStarted
from harness.core.landing import NeedsReview
from harness.core.results import AgentResult, AgentRole, CheckResult, first_failure
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.landing.resolution import sides_of
from harness.parent import feedback
from harness.parent.consulting import ask
from harness.parent.context import Run
from harness.parent.desk import Desk
from harness.repo.trees import changes
from harness.reviewing.notes import notes_on


async def check(run: Run, task: TaskState, desk: Desk) -> SetBack | None:
    assert task.commit
    commands = run.checker.commands(*task.spec.checks)
    if commands:
        run.record(task, StepStarted(step="checking"))
    checks = await run.checker.check(task.commit, commands, task.base)
    run.record(task, Checked(commit=task.commit, checks=checks))
    failure = first_failure(checks)
    if failure and not task.as_given and failure.command in run.settings.checks:
        return await _unless_red(run, task, desk, failure)
    return None


async def _unless_red(run: Run, task: TaskState, desk: Desk, failure: CheckResult) -> SetBack | None:
    """A check that fails without the task's change too is not the task's fault.

    The base costs a run of the checks, so it is tried only when that can alter what happens next.
    """
    assert task.commit

    async def fails(commit: str) -> bool:
        found = first_failure(await run.checker.check(commit, run.settings.checks, commit))
        return found is not None and found.command == failure.command

    tip, last = (await desk.foundation()).commit, task.reworks >= run.settings.max_rework
    if not ((last or tip != task.base) and await fails(task.base)):
        return None
    if tip == task.base or await fails(tip):
        return feedback.red_already(run.onto, failure)
    update = await desk.prepare(task.commit)
    await desk.apply(update, feedback.red_no_more(failure, update.news))
    return None


async def diagnose(run: Run, task: TaskState, desk: Desk) -> None:
    """The tester reads an output that is too long for the writer."""
    assert task.attempt.setback and task.attempt.setback.check
    run.record(task, StepStarted(step="testing"))
    tree = await (await desk.worktree()).snapshot()
    commit = await in_thread(run.repo.scratch_commit, tree, [task.base], task.spec.title)
    brief = run.brief(task, task.base)
    brief.checks, brief.files = [task.attempt.setback.check], task.files
    result = await ask(run, task, AgentRole.TESTER, run.catalog.get("tester"), brief, commit)
    diagnosis = "\n".join([result.summary, *result.evidence]).strip() if result.status == "ok" else ""
    run.record(task, Diagnosed(text=diagnosis))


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
    tip, tree, paths = wanted.tip, wanted.merge.tree, wanted.merge.finer
    run.record(task, StepStarted(step="queued", detail="for the review of its merge"))
    commit = await in_thread(run.repo.scratch_commit, tree, [tip], task.spec.title)
    brief = run.brief(task, tip)
    brief.files = list(await in_thread(changes, run.repo.git, tip, tree))
    brief.sides = await in_thread(sides_of, run.repo, task.base, task.commit, tip, paths)
    reviews = await run.panel(task).judge(partial(_reviewer, run, task), brief, commit, hide_history=False)
    run.record(task, Reviewed(reviews=reviews, merge=wanted.digest))
    return feedback.objections(reviews) or None


async def _reviewer(run: Run, task: TaskState, spec: AgentSpec, brief: Brief, commit: str) -> AgentResult:
    return await ask(run, task, AgentRole.REVIEWER, spec, brief, commit)
