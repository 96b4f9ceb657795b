"""One run from its first event to its last."""

import asyncio
from collections.abc import Awaitable

from harness.core import events
from harness.core.errors import KeyRefused, UsageLimit
from harness.core.tasks import State, Task
from harness.core.threads import finish, in_thread
from harness.journal.recorder import Recorder
from harness.journal.runs import origins
from harness.journal.store import Journal
from harness.landing.moving import settle
from harness.parent.context import Run
from harness.parent.desk import put_away
from harness.parent.planning import EditPlan, NoPlan, plan
from harness.parent.previewing import preview
from harness.parent.scheduler import POLL_SECONDS, Scheduler
from harness.process.children import end_strays
from harness.repo.orphans import await_orphans


async def recover(run: Run) -> None:
    """Clear up after a run that died: its processes, and a landing that it was in the middle of."""
    await in_thread(end_strays, run.state.id)
    await in_thread(await_orphans)
    await settle(run.repo, run.state, run.emit)


async def conduct(run: Run, recorder: Recorder, journal: Journal, edit: EditPlan | None) -> None:
    for problem in run.catalog.problems:
        run.emit(events.Notice(text=problem))
    try:
        if run.options.goal and run.state.planned is None:
            await _plan(run, recorder, run.options.goal, edit)
        if run.options.dry_run:
            await preview(run)
        elif not run.options.goal or run.state.planned:
            await Scheduler(run, recorder.steering).run()
    finally:
        await finish(_end(run, journal))
    refusals = [error for error in run.subagents.paused.values() if isinstance(error, KeyRefused)]
    if refusals and not any(task.state.succeeded for task in run.state.tasks.values()):
        raise refusals[0]


async def _plan(run: Run, recorder: Recorder, goal: str, edit: EditPlan | None) -> None:
    try:
        planned = await _unless_stopped(plan(run, goal, edit), recorder)
    except NoPlan as error:
        ended = events.TaskEnded(task="plan", state=State.FAILED, reason=error.message)
        recorder.emit(events.TaskAdded(task="plan", spec=Task(id="plan", prompt=goal)), ended)
    except UsageLimit as error:
        run.emit(events.Notice(text=f"Planning stopped: {error}\nThen run: harness resume"))
    else:
        if planned:
            tasks = [] if run.options.plan_only else planned.tasks
            recorder.emit(planned, *(events.TaskAdded(task=task.id, spec=task) for task in tasks))


async def _unless_stopped(planning: Awaitable[events.Planned], recorder: Recorder) -> events.Planned | None:
    future = asyncio.ensure_future(planning)
    try:
        while not future.done() and not recorder.steering():
            await asyncio.wait([future], timeout=POLL_SECONDS)
        return future.result() if future.done() else None
    finally:
        future.cancel()
        await finish(asyncio.wait([future]))


async def _end(run: Run, journal: Journal) -> None:
    try:
        if not run.options.dry_run:
            await _tell_earlier_runs(run, journal)
    finally:
        await run.pool.aclose()
    if run.settings.max_cost and any(
        usage.tokens and usage.cost_usd is None for usage in run.state.roles.values()
    ):
        run.emit(
            events.Notice(text="No price is known for a model of this run, so `max_cost` did not count it.")
        )
    tip = run.state.onto and await in_thread(run.repo.resolve, f"refs/heads/{run.state.onto}")
    run.emit(events.RunEnded(head=tip or run.state.head))


async def _tell_earlier_runs(run: Run, journal: Journal) -> None:
    """A task that `merge` has landed is merged in the runs that it came from too, and their worktrees go."""
    merged = [task for task in run.state.tasks.values() if task.state == State.MERGED]
    for earlier, task in origins(journal, merged):
        journal.append(events.TaskEnded(run=earlier.id, task=task.id, state=State.MERGED))
        if task.worktree and await put_away(run, task):
            journal.append(events.WorktreeClosed(run=earlier.id, task=task.id))
