"""The Ray actor that holds a node's worker, and the worker's end of the line."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack

from harness.cluster.line import Line
from harness.cluster.messages import WORKER
from harness.cluster.worker import Worker


class Actor:
    def __init__(self) -> None:
        self._outgoing: list[bytes] = []
        self._waiting = asyncio.Event()
        self._line = Line(self._send)
        self._stack = AsyncExitStack()
        self._stack.enter_context(self._line.serving(WORKER, Worker(self._line, self._stack)))

    async def start(self) -> None:
        """Agents and checks inherit neither Ray's variables, its token among them, nor its signal mask."""
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            del os.environ[name]
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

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

    def _send(self, message: bytes) -> None:
        self._outgoing.append(message)
        self._waiting.set()
