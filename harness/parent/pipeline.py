"""The way that one task travels.

    task -> own worktree -> writer -> commit -> checks -> reviewer -> queue -> the user's branch
                              ^                   |          |          |
                              +------ rework -----+----------+----------+

Each step writes what it found as events, and the aggregator reads the next step from their fold. So a
task that was interrupted goes on from where it stood.
"""

import asyncio

from harness.core.errors import HarnessError, KeyRefused, MachineError, UsageLimit
from harness.core.events import Event, Notice, TaskEnded
from harness.core.tasks import State
from harness.core.threads import finish
from harness.journal.store import JournalError
from harness.journal.task_state import TaskState
from harness.landing.moving import Unsettled
from harness.parent import judging
from harness.parent.aggregator import Rules, decide
from harness.parent.committing import commit
from harness.parent.context import Run
from harness.parent.delivering import deliver
from harness.parent.desk import Desk
from harness.parent.foundation import NoFoundation
from harness.parent.working import steps_of, work, writers_of


async def travel(run: Run, task: TaskState) -> None:
    desk, rules = Desk(run, task), _rules(run, task)

    def record(event: Event | None) -> None:
        if event and not task.state.ended:
            run.emit(event.model_copy(update={"task": task.id}))

    try:
        await desk.finish_update()
        while not task.state.ended:
            record(await _next_step(run, task, desk, rules))
    except asyncio.CancelledError:
        record(TaskEnded(state=State.STOPPED, reason="it was stopped"))
        raise
    except JournalError:
        raise
    except Exception as error:
        record(_ending(error))
    finally:
        if task.mail and task.state == State.MERGED:
            run.emit(Notice(text=f"Task {task.id!r} landed before your message reached its writer."))
        run.lander.excuse(task.id)
        await finish(desk.close())


async def _next_step(run: Run, task: TaskState, desk: Desk, rules: Rules) -> Event | None:
    match decide(task, rules):
        case "work":
            await work(run, task, desk)
        case "commit":
            return await commit(run, task, desk)
        case "check":
            return await judging.check(run, task, desk)
        case "test":
            await judging.diagnose(run, task, desk)
        case "review":
            await judging.review(run, task)
        case "deliver":
            return await deliver(run, task, desk, rules)
        case Event() as event:
            return event
    return None


def _rules(run: Run, task: TaskState) -> Rules:
    options = run.options
    may_write = options.command != "review" and run.settings.backend is not None
    return Rules(
        command=options.command,
        max_rework=run.settings.max_rework if may_write or task.spec.backend else 0,
        checks={"review": "checks" in options.flags, "merge": options.pr}.get(options.command, True),
        review=not options.no_review,
        read_only=not (task.source or writers_of(run, task)),
        chain=len(steps_of(run, task.spec)) > 1,
    )


def _ending(error: Exception) -> TaskEnded:
    """One task's trouble, even a bug in a plugged-in backend, does not stop the others."""
    match error:
        case MachineError() | OSError() | KeyRefused() | UsageLimit() | Unsettled():
            return TaskEnded(state=State.STOPPED, reason=str(error))
        case NoFoundation():
            return TaskEnded(state=State.CONFLICT, reason=str(error))
        case MemoryError():
            return TaskEnded(state=State.STOPPED, reason="the machine ran out of memory")
        case HarnessError():
            return TaskEnded(state=State.FAILED, reason=str(error))
    return TaskEnded(state=State.FAILED, reason=f"{type(error).__name__}: {error}")
