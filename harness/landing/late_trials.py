"""Running the tests that a batch needs as it lands, beside the queue's own check of it.

The evidence package knows which those are. This file only decides when they run.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol

from harness.core.evidence import Evidence
from harness.core.landing import QueueEntry
from harness.core.threads import end_all
from harness.journal.task_state import TaskState
from harness.landing.candidates import Batch
from harness.landing.samples import Names


class TrialRunner(Protocol):
    """See `evidence.at_landing.LandingTrials`."""

    async def failures(
        self, placed: Sequence[tuple[TaskState, str, str]], final: str
    ) -> dict[str, Evidence]: ...

    def newer_tests_on(self, evidence: Evidence, before: str, after: str) -> list[str]: ...


class LateTrials:
    """The late trials of one round."""

    def __init__(
        self, runner: TrialRunner, batch: Batch, task_to_try: Callable[[QueueEntry], TaskState | None]
    ) -> None:
        """`task_to_try` returns an entry's task, unless that may land without evidence."""
        self._runner, self._batch, self._task_to_try = runner, batch, task_to_try
        self._started: dict[tuple[Names, Names], asyncio.Task[dict[str, Evidence]]] = {}

    async def test_beside(self, names: Names) -> bool:
        """Check a whole batch, and start its late trials once that check has its place in line."""

        def start() -> None:
            self._start(names, names)

        if not (passed := await self._batch.test(names, start)):
            await self.aclose()  # The search for the culprit needs the job slots.
        return passed

    async def failures(self, names: Names, trial: Names) -> dict[str, Evidence]:
        """Return the new evidence of those that fail, among the last entries of a trial that has passed."""
        return await self._start(names, trial)

    async def aclose(self) -> None:
        started, self._started = self._started, {}
        await end_all(started.values())

    def _start(self, names: Names, trial: Names) -> asyncio.Task[dict[str, Evidence]]:
        if (names, trial) not in self._started:
            self._started[names, trial] = asyncio.create_task(self._run(names, trial))
        return self._started[names, trial]

    async def _run(self, names: Names, trial: Names) -> dict[str, Evidence]:
        placed = [
            (task, one.before, one.after)
            for one in self._batch.candidates(trial)[-len(names) :]
            if (task := self._task_to_try(one.entry))
        ]
        return await self._runner.failures(placed, self._batch.commit(trial)) if placed else {}
