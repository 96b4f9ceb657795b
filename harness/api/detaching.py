"""A run in the background: it is written down here, and carried out by `harness resume`."""

import asyncio
import subprocess
import sys
from contextlib import closing

from harness.api.calls import Job
from harness.api.wiring import carry_out
from harness.core.errors import HarnessError, incompatible
from harness.core.events import RunResumed
from harness.journal.store import Journal

POLL_SECONDS = 0.02


async def detach(job: Job) -> None:
    """Returns once the run is live in a process of its own. A wrong call is refused here, as always."""
    if job.order.options.dry_run:
        raise incompatible("dry-run", "detach")
    if not job.order.resumed:
        await carry_out(job, record_only=True)
    repo, run = job.order.repo, job.order.run
    log = repo.state / "runs" / run / "output"
    with closing(Journal(repo.state)) as journal:
        before = len(journal.events(run, kinds=[RunResumed]))
        with log.open("wb") as output:
            # -P keeps a `harness` folder in the user's project from being imported in our place.
            command = [sys.executable, "-P", "-m", "harness", "resume", run]
            child = subprocess.Popen(
                command,
                cwd=repo.root,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        while len(journal.events(run, kinds=[RunResumed])) == before:
            if child.poll() is not None and len(journal.events(run, kinds=[RunResumed])) == before:
                raise HarnessError(f"Run {run} could not start:\n{log.read_text(errors='replace').strip()}")
            await asyncio.sleep(POLL_SECONDS)
