"""The steps of one task.

    task -> own worktree -> writer -> commit -> checks -> reviewer -> queue -> the user's branch
                              ^                   |          |          |
                              +------ rework -----+----------+----------+

Each step writes what it found as events, and the aggregator reads the next step from the resulting state. So
an interrupted task resumes where it stopped.
"""

import asyncio

from harness.core.errors import HarnessError, KeyRefused, MachineError, UsageLimit
from harness.core.events import AttemptFailed, BaseChangeRequested, Event, ReworkRequested, TaskEnded
from harness.core.tasks import State
from harness.core.threads import in_thread, uncancellable
from harness.journal.store import JournalError
from harness.journal.task_state import TaskState
from harness.parent.aggregator import Rules, decide
from harness.parent.context import Run
from harness.parent.dependencies import blocked_by_target, done_by_later_run, update_for_message
from harness.parent.start_point import StackConflict
from harness.parent.steps.check import check, compare_with_base, diagnose_failure
from harness.parent.steps.choose import choose
from harness.parent.steps.commit import commit
from harness.parent.steps.evidence import gather_evidence
from harness.parent.steps.land import land
from harness.parent.steps.pull_request import move_on, post
from harness.parent.steps.review import review
from harness.parent.steps.write import steps_of, work, writers_of
from harness.parent.task_worktree import TaskWorktree


async def run_task(run: Run, task: TaskState) -> None:
    """Run a task's remaining steps until it ends."""
    task_worktree = TaskWorktree(run, task)
    ending: TaskEnded | None = None
    try:
        ending = await _run_steps(run, task, task_worktree)
    except asyncio.CancelledError:
        ending = TaskEnded(state=State.STOPPED, reason="it was stopped", asked_for=True)
        raise
    except JournalError:
        raise
    except Exception as error:
        ending = _ending(run, error)
    finally:
        run.landing_order.skip(task.name)
        run.lookahead.forget(task.name)
        await uncancellable(task_worktree.close(ending))


async def _run_steps(run: Run, task: TaskState, task_worktree: TaskWorktree) -> TaskEnded | None:
    """Return the event that ends the task. None where the queue has ended it, by landing it."""
    rules = Rules(
        max_rework=run.settings.max_rework,
        read_only=not (task.source or writers_of(run, task)),
        chain=task.source is None and len(steps_of(run, task)) > 1,
    )
    if ending := await done_by_later_run(run, task) or await blocked_by_target(run, task):
        return ending
    await task_worktree.recover()
    while not task.state.ended:
        event = await _next_step(run, task, task_worktree, rules)
        if isinstance(event, TaskEnded):
            return event
        if event:
            run.record(task, event)
    return None


async def _next_step(run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules) -> Event | None:
    step = decide(task, rules)
    if step not in ("review", "land"):
        run.lookahead.forget(task.name)
    match step:
        case "move":
            await move_on(run, task, task_worktree)
        case "work":
            await work(run, task, task_worktree)
        case "commit":
            return await commit(run, task, task_worktree)
        case "check" | "evidence" | "review" | "land" if await task_worktree.base_is_outdated():
            return BaseChangeRequested(commit=await in_thread(run.tip))
        case "check":
            return await check(run, task, task_worktree)
        case "evidence":
            await gather_evidence(run, task)
        case "diagnose":
            await diagnose_failure(run, task, task_worktree)
        case "review":
            return await review(run, task)
        case "post":
            return await post(run, task)
        case "choose":
            return await choose(run, task)
        case "land":
            return await land(run, task, task_worktree, rules)
        case ReworkRequested(cause="message") as rework:
            return await update_for_message(run, task, task_worktree, rework)
        case AttemptFailed() as failure if task.policy.only_reviews:
            return await compare_with_base(run, task, failure)
        case Event() as event:
            return event
    return None


def _ending(run: Run, error: Exception) -> TaskEnded:
    """Turn an exception into the task's ending, so that even a backend's bug does not stop other tasks."""
    match error:
        case MachineError() | OSError() | KeyRefused() | UsageLimit():
            return TaskEnded(state=State.STOPPED, reason=str(error))
        case StackConflict():
            return TaskEnded(state=State.CONFLICT, reason=str(error))
        case MemoryError():
            return TaskEnded(state=State.STOPPED, reason="the machine ran out of memory")
        case HarnessError():
            return TaskEnded(state=State.FAILED, reason=str(error))
    from harness.process.crashes import describe_crash

    folder = run.repo.state / "runs" / run.state.id
    return TaskEnded(state=State.FAILED, reason=describe_crash(error, folder, run.recorder.journal.redact))
