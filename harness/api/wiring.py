"""Carries out a job: opens the journal and the backends, runs the parent, and closes them again."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from harness.api.calls import Job
from harness.backends.registry import Backends
from harness.core.errors import HarnessError
from harness.core.events import RunResumed, TaskAdded
from harness.core.protocols import Backend, Emit
from harness.core.threads import in_thread
from harness.journal.recorder import Recorder
from harness.journal.runs import catch_up, running
from harness.journal.store import Journal
from harness.parent.assembly import assemble
from harness.parent.conducting import conduct, recover
from harness.parent.planning import EditPlan
from harness.parent.staffing import check_staff
from harness.process.secrets import redactor

if TYPE_CHECKING:
    from harness.cluster.nodes import Cluster


async def carry_out(
    job: Job, onlookers: Sequence[Emit] = (), *, edit: EditPlan | None = None, record_only: bool = False
) -> None:
    """With `record_only` the run is checked and written down, for `harness resume` in another process."""
    order, state, settings = job.order, job.state, job.order.settings
    async with AsyncExitStack() as stack:
        journal = Journal(None if order.options.dry_run else order.repo.state)
        stack.callback(journal.close)
        stack.enter_context(running(journal, order.run))
        catch_up(journal, state)
        if not order.resumed:
            state.apply(order.started().model_copy(update={"run": order.run}))
        redact = redactor(settings.key_variables, settings.written_keys)
        recorder = Recorder(journal, state, redact, onlookers)
        backends = Backends(settings, order.repo.inputs, job.tools)
        stack.push_async_callback(backends.aclose)

        def backend(name: str) -> Backend:
            return job.plugged.get(name) or backends.get(name)

        def check(name: str, model: str | None) -> None:
            if name not in job.plugged:
                backends.check(name, model)

        cluster = await _cluster(job, stack, redact) if order.options.cluster else None
        if cluster:
            run = assemble(order, state, journal, recorder.emit, cluster.backend, (), cluster.run_checks)
        else:
            run = assemble(order, state, journal, recorder.emit, backend, job.tools)
        await run.pool.preflight(order.base)
        if not order.options.dry_run:
            await in_thread(
                check_staff, run, _unfinished(job), cluster.expect if cluster else check, job.lacking
            )
        if cluster:
            await cluster.admit()
        if order.resumed:
            recorder.emit(RunResumed())
            await recover(run)
        else:
            recorder.emit(order.started(), *order.events)
        if not record_only:
            work = conduct(run, recorder, journal, edit)
            await (cluster.carry(work, recorder.emit) if cluster else work)


def _unfinished(job: Job) -> list[TaskAdded]:
    earlier = filter(job.state.unfinished, job.state.tasks.values())
    added = [event for event in job.order.events if isinstance(event, TaskAdded)]
    return [*added, *(TaskAdded(spec=task.spec, source=task.source) for task in earlier)]


async def _cluster(job: Job, stack: AsyncExitStack, redact: Callable[[str], str]) -> "Cluster":
    from harness.cluster.connecting import connected

    if job.plugged or job.tools:
        raise HarnessError(
            "Backend, Provider and Tool objects do not travel to a cluster, since they may hold keys.",
            "Name a backend or a model instead, or leave out `cluster`.",
        )
    order = job.order
    return await stack.enter_async_context(
        connected(order.options.cluster or "", order.repo, order.settings, order.run, order.base, redact)
    )
