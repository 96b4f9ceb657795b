"""The Ray actor that holds a node's worker, and the worker's end of the line."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, suppress

from harness.cluster.line import Line, Lost
from harness.cluster.messages import WORKER
from harness.cluster.worker import Worker

SILENCE_SECONDS = 60
"""A worker that has not heard from the driver for so long ends its agents: nobody would get their work."""


class Actor:
    def __init__(self) -> None:
        self._outgoing: list[bytes] = []
        self._waiting = asyncio.Event()
        self._heard = asyncio.Event()
        self._line = Line(self._send)
        self._stack = AsyncExitStack()
        self._stack.enter_context(self._line.serving(WORKER, Worker(self._line, self._stack)))

    async def start(self) -> None:
        """Agents and checks inherit neither Ray's variables, its token among them, nor its signal mask."""
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            del os.environ[name]
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        self._watching = asyncio.create_task(self._watch())

    async def beat(self) -> None:
        """The driver's sign of life. It is a call of its own, since a first bundle can take minutes."""
        if self._line.closed:
            raise Lost("The worker has given up.")
        self._heard.set()

    async def put(self, messages: list[bytes]) -> None:
        for message in messages:
            self._line.receive(message)

    async def take(self) -> list[bytes]:
        await self._waiting.wait()
        self._waiting.clear()
        messages, self._outgoing = self._outgoing, []
        return messages

    async def close(self) -> None:
        await self._line.hang_up()
        await self._stack.aclose()

    async def _watch(self) -> None:
        with suppress(TimeoutError):
            while await asyncio.wait_for(self._heard.wait(), SILENCE_SECONDS):
                self._heard.clear()
        await self.close()

    def _send(self, message: bytes) -> None:
        self._outgoing.append(message)
        self._waiting.set()
