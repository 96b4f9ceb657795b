import asyncio

import pytest

from harness.core.errors import MachineError
from harness.locks.semaphore import PrioritySemaphore


async def test_waiting_for_a_job_slot_fails_when_the_repository_has_moved(project):
    folder = project.path / ".git/harness/places"
    ours, theirs = PrioritySemaphore(1, folder), PrioritySemaphore(1, folder)
    async with theirs.one():
        waiting = asyncio.create_task(ours.acquire((0, 0)))
        await asyncio.sleep(0)
        project.path.rename(project.path.with_name("moved"))
        with pytest.raises(MachineError, match="moved or deleted"):
            await asyncio.wait_for(waiting, 20)
