"""Carrying out a request: here, on a cluster, or in the background."""

import asyncio
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing

from harness.core.errors import HarnessError, incompatible
from harness.core.events import RunResumed
from harness.core.protocols import Emit
from harness.journal.store import Journal
from harness.parent.planning import EditPlan
from harness.parent.request import RunRequest
from harness.parent.run import execute
from harness.process.secrets import redactor

POLL_SECONDS = 0.02


async def carry_out(
    request: RunRequest,
    listeners: Sequence[Emit] = (),
    *,
    edit: EditPlan | None = None,
    record_only: bool = False,
) -> None:
    """Carry out a run in this process, with its agents and checks on a cluster if it names one."""
    state, settings = request.state, request.settings
    if not state.options.cluster:
        return await execute(request, listeners, edit=edit, record_only=record_only)
    from harness.cluster.connecting import connected

    if request.plugged or request.tools:
        raise HarnessError(
            "Backend, Provider and Tool objects do not travel to a cluster, since they may hold keys.",
            "Name a backend or a model instead, or leave out `cluster`.",
        )
    redact = redactor(settings.key_variables, settings.written_keys)
    async with connected(
        state.options.cluster, request.repo, settings, state.id, state.base, redact
    ) as cluster:
        return await execute(request, listeners, remote=cluster, edit=edit, record_only=record_only)


async def detach(request: RunRequest) -> None:
    """Write a run down here, and return once `harness resume` carries it out in a process of its own.

    A wrong call is refused here, as always.
    """
    repo, run = request.repo, request.state.id
    if request.state.options.dry_run:
        raise incompatible("dry-run", "detach")
    if not request.resumed:
        await carry_out(request, record_only=True)
    log = repo.state / "runs" / run / "output"
    # -P keeps a `harness` folder in the user's project from being imported in our place.
    command = [sys.executable, "-P", "-m", "harness", "resume", run]
    if request.messages_only:
        command.append("--messages-only")
    with closing(Journal(repo.state)) as journal, log.open("wb") as output:
        before = len(journal.events(run, kinds=[RunResumed]))
        if request.lock:
            request.lock.release()
        child = subprocess.Popen(
            command,
            cwd=repo.root,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        while True:
            status = child.poll()
            if len(journal.events(run, kinds=[RunResumed])) > before or status == 0:
                return
            if status is not None:
                raise HarnessError(f"Run {run} could not start:\n{log.read_text(errors='replace').strip()}")
            await asyncio.sleep(POLL_SECONDS)
