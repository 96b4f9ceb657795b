"""The `deliver` step: approved work goes to the queue, and what comes back is made ready for its writer."""

import asyncio
import shlex
from functools import partial

from harness.core.events import SetBack, StepStarted, TaskEnded
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import listed
from harness.journal.task_state import TaskState
from harness.landing.outcomes import Broke, Clash, Entry, Held, Marked, Merged, Red, Stale
from harness.parent import feedback
from harness.parent.aggregator import Rules, may_rework
from harness.parent.commands import Commands
from harness.parent.context import Run
from harness.parent.desk import Desk
from harness.parent.judging import review_merge, tell_user
from harness.parent.proposing import propose

POLL_SECONDS = 0.1


async def deliver(run: Run, task: TaskState, desk: Desk, rules: Rules) -> SetBack | TaskEnded | None:
    await tell_user(run, task)
    if not (run.options.lands or run.options.pr):
        return TaskEnded(state=State.READY)
    if run.options.confirm and task.approved != task.commit:
        await _hold(run, task)
        return None
    if run.options.pr:
        return await propose(run, task)
    if below := [name for name in task.stacks_on if run.state.tasks[name].state != State.MERGED]:
        return await _ready(
            run, task, Held(f"it builds on {listed(below)}, which has not landed", "Land that")
        )
    run.emit(StepStarted(task=task.id, step="queued"))
    match outcome := await run.lander.land(entry_of(run, task)):
        case Merged():
            return None if task.state == State.MERGED else TaskEnded(state=State.MERGED)
        case Held():
            return await _ready(run, task, outcome)
        case Red():
            return TaskEnded(state=State.FAILED, reason=feedback.red_already(run.onto, outcome.check).reason)
        case Marked():
            return feedback.markers_left(outcome.paths)
    return await _send_back(run, task, desk, rules, outcome)


def entry_of(run: Run, task: TaskState) -> Entry:
    """The finer merge is used only where checks or a reviewer confirm it."""
    assert task.commit
    reviewed = not run.options.no_review
    return Entry(
        task.spec,
        task.base,
        task.commit,
        pinned=bool(task.source and task.source.pinned and task.base == task.source.base),
        finer=bool(run.panel.backend if reviewed else run.checker.commands(*task.spec.checks)),
        confirm=partial(review_merge, run, task) if reviewed else None,
    )


async def _ready(run: Run, task: TaskState, held: Held) -> TaskEnded:
    command = shlex.join(await in_thread(Commands(run.state, run.repo).merge, task))
    return TaskEnded(state=State.READY, reason=f"{held.cause}. {held.hint}, then run: {command}")


async def _hold(run: Run, task: TaskState) -> None:
    run.lander.excuse(task.id)
    run.emit(
        StepStarted(task=task.id, step="held", detail=f"for your yes: harness approve {shlex.quote(task.id)}")
    )
    while task.approved != task.commit and not (task.mail and not task.source):
        await asyncio.sleep(POLL_SECONDS)


async def _send_back(
    run: Run, task: TaskState, desk: Desk, rules: Rules, outcome: Clash | Stale | Broke
) -> SetBack | None:
    """A conflict is put into the worktree even when no writer is left for it, so that a person finds it."""
    assert task.commit
    rework = may_rework(task, _setback(run, outcome, ""), rules)
    if isinstance(outcome, Broke) and not (rework or outcome.finer):
        return _setback(run, outcome, "")
    if isinstance(outcome, Stale) and rework:
        await run.leases.take(desk.holder, outcome.keys)
    doubted = (
        outcome.finer if isinstance(outcome, Broke) else isinstance(outcome, Clash) and outcome.objection
    )
    update = await desk.prepare(task.commit, finer=entry_of(run, task).finer and not doubted)
    setback = _setback(run, outcome, update.news)
    if update.stale and not rework:
        shown = shlex.join(["git", "diff", task.base[:12], task.commit[:12], "--", *sorted(update.stale)])
        setback = feedback.stale(update.stale, update.news, shown)
    await desk.apply(update, setback, setup=rework)
    return None


def _setback(run: Run, outcome: Clash | Stale | Broke, update: str) -> SetBack:
    match outcome:
        case Clash():
            return feedback.clashed(outcome.paths, run.onto, outcome.objection, update)
        case Stale():
            return feedback.stale(outcome.keys, update)
        case Broke():
            return feedback.broke(outcome, update)
