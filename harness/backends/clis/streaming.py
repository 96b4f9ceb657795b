"""A CLI that is started for each message, prints events as lines of JSON, and asks through hooks."""

import asyncio
import json
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from harness.backends.clis.base import Cli, Say
from harness.backends.clis.failures import early_end
from harness.backends.clis.hooks import Json, answering
from harness.backends.clis.job import Job, Launch
from harness.core.results import Usage
from harness.process.children import spawn
from harness.process.output import Excerpt

EXIT_SECONDS = 10
"""How long a CLI that has finished may take to save its conversation and exit."""


@dataclass
class Exchange:
    """What one process has printed so far."""

    session: str | None = None
    reply: str = ""
    error: str | None = None
    finished: bool = False
    """Its final event has come. Its exit status says nothing."""
    counted: dict[str, Usage] = field(default_factory=dict)
    """Usage that was emitted ahead of the final figure, by message."""


class StreamingCli(Cli):
    @abstractmethod
    def launch(self, job: Job) -> Launch:
        """The command, which continues `job.memory.session` if there is one and reads stdin."""

    @abstractmethod
    def read(self, job: Job, event: Json, exchange: Exchange) -> None:
        """Take in one event."""

    @abstractmethod
    async def judge(self, job: Job, call: Json) -> str | None:
        """Put a tool call, as the hook saw it, to the gate."""

    @asynccontextmanager
    async def converse(self, job: Job) -> AsyncIterator[Say]:
        async with answering(job, self.judge):
            yield partial(self._say, job)

    async def _say(self, job: Job, news: str) -> str:
        continued = job.memory.session is not None
        exchange = await self._exchange(job, news if continued else job.envelope.prompt)
        if continued and exchange.session is None:  # The CLI no longer has that conversation.
            job.memory.forget()
            exchange = await self._exchange(job, job.envelope.prompt)
        if exchange.error is not None:
            raise job.failure(exchange.error)
        return exchange.reply

    async def _exchange(self, job: Job, message: str) -> Exchange:
        launch, exchange, noise = self.launch(job), Exchange(), Excerpt(1000)
        status = None
        job.transcript.restarted()
        async with spawn(launch.argv, launch.site, keys=True, env=launch.env) as child:
            await child.send(message)
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as patience:
                    async for line in child.lines():
                        if not self._understood(job, line, exchange):
                            noise.add(f"{line}\n".encode())
                        deadline = asyncio.get_running_loop().time() + EXIT_SECONDS
                        patience.reschedule((patience.when() or deadline) if exchange.finished else None)
                async with asyncio.timeout(EXIT_SECONDS):
                    status = await child.wait()
        if not exchange.finished and exchange.error is None:
            exchange.error = early_end(status, child.stderr, str(noise))
        return exchange

    def _understood(self, job: Job, line: str, exchange: Exchange) -> bool:
        try:
            event = json.loads(line)
            if "type" not in event:
                return False
            self.read(job, event, exchange)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            return False  # Not JSON, or a known event in a form that is not known.
        if exchange.session:
            job.memory.remember(exchange.session)
        return True
