"""One running child, with its pipes on the event loop.

asyncio's own subprocesses take a thread each on Python 3.11, and wait for whoever holds their pipes.
"""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import psutil

from harness.process.ending import end_gradually
from harness.process.marks import Mark, in_session
from harness.process.output import LINE_LIMIT, Excerpt, whole_lines

STDERR_LIMIT = 8 * 2**10
_LARGEST_PIPE = 2**20


class _Sink(asyncio.Protocol):
    def __init__(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive

    def data_received(self, data: bytes) -> None:
        self._receive(data)


class Child:
    """A program that `spawn` started. When it exits, all that it started is ended and its output ends."""

    stdin: asyncio.StreamWriter
    _ended: asyncio.Task[int]

    def __init__(self, process: subprocess.Popen[bytes], mark: Mark, *, enclosed: bool) -> None:
        """An `enclosed` program is bubblewrap, with all that it starts in a pid namespace."""
        self.pid = process.pid
        self.stdout = asyncio.StreamReader(LINE_LIMIT)
        self._process = process
        self._mark = mark
        self._enclosed = enclosed
        self._exited = False
        self._stderr = Excerpt(STDERR_LIMIT)
        self._outputs: list[tuple[IO[bytes], asyncio.ReadTransport, asyncio.Protocol]] = []
        self._leaving = asyncio.Event()

    @property
    def stderr(self) -> str:
        """The start and the end of what it has written there so far."""
        return str(self._stderr)

    async def send(self, text: str) -> None:
        """Write all of its input. This does not wait for the child to read it."""
        self.stdin.write(text.encode(errors="replace"))
        self.stdin.close()

    async def lines(self) -> AsyncIterator[str]:
        """Its stdout, without the newlines."""
        async for block in whole_lines(self.stdout):
            for line in block.split("\n"):
                yield line

    async def wait(self) -> int:
        """Its exit status, which is negative for a signal."""
        return await asyncio.shield(self._ended)

    async def end(self) -> None:
        """End it and all that it started."""
        self._leaving.set()
        await self.wait()

    def processes(self) -> list[psutil.Process]:
        if self._enclosed and self._exited:
            # The kernel is killing the namespace. Its first process is in this session, and goes last.
            return in_session(self.pid)
        return self._mark.bearers(session=self.pid)

    async def connect(self) -> None:
        try:
            if self._process.stdout:
                await self._read(self._process.stdout, asyncio.StreamReaderProtocol(self.stdout))
            if self._process.stderr:
                await self._read(self._process.stderr, _Sink(self._stderr.add))
            if self._process.stdin:
                loop, flow = asyncio.get_running_loop(), asyncio.StreamReaderProtocol(asyncio.StreamReader())
                transport, _ = await loop.connect_write_pipe(lambda: flow, self._process.stdin)
                self.stdin = asyncio.StreamWriter(transport, flow, None, loop)
        finally:
            self._ended = asyncio.create_task(self._supervise())

    async def _read(self, pipe: IO[bytes], protocol: asyncio.Protocol) -> None:
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
        self._outputs.append((pipe, transport, protocol))

    def _note_exit(self) -> None:
        self._exited = True
        self._leaving.set()

    async def _supervise(self) -> int:
        # A loop that shuts down cancels every task, and this one must still do its work.
        with _on_exit(self._process, self._note_exit), suppress(asyncio.CancelledError):
            await self._leaving.wait()
        for pause in end_gradually(self.processes):
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(pause)
        self._close_pipes()
        # Collected only now, so that its number, which is also its session's, could not pass to another.
        status = self._process.poll()
        return -signal.SIGKILL if status is None else status

    def _close_pipes(self) -> None:
        """Takes what is in them without waiting for their end, which a stranger could hold off for ever."""
        for pipe, transport, protocol in self._outputs:
            if not transport.is_closing():
                with suppress(BlockingIOError):
                    protocol.data_received(os.read(pipe.fileno(), _LARGEST_PIPE))
                transport.close()
        if hasattr(self, "stdin"):
            writing = self.stdin.transport
            if writing.get_write_buffer_size() or not writing.is_closing():
                writing.abort()


@contextmanager
def _on_exit(process: subprocess.Popen[bytes], callback: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    try:
        handle = os.pidfd_open(process.pid)
    except (AttributeError, OSError):  # macOS, and Linux before 5.3

        def watch() -> None:
            process.wait()
            with suppress(RuntimeError):  # The loop is closed.
                loop.call_soon_threadsafe(callback)

        threading.Thread(target=watch, daemon=True).start()
        yield
        return
    loop.add_reader(handle, callback)
    try:
        yield
    finally:
        loop.remove_reader(handle)
        os.close(handle)
