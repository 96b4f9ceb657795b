"""Keeping a bounded part of output that may have no end."""

import asyncio
from collections.abc import AsyncIterator

LINE_LIMIT = 8 * 2**20
"""Bytes of one line of an agent's output."""


class Excerpt:
    """The first and the last bytes of a stream, `limit` in all."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = b""
        self._tail = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._half :]
        self._size += len(data)

    def __str__(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        note = f"\n[... {cut:,} bytes left out ...]\n" if cut else ""
        return (self._head + note.encode() + self._tail).decode(errors="replace")


async def whole_lines(stream: asyncio.StreamReader) -> AsyncIterator[str]:
    """As many whole lines as have arrived, without the last newline. A line past the limit is cut."""
    line = bytearray()
    while data := await stream.read(2**16):
        end, newline, rest = data.partition(b"\n")
        if len(line) <= LINE_LIMIT:
            line += end
            if len(line) > LINE_LIMIT:
                line[LINE_LIMIT:] = b" [... the rest of this line is left out]"
        if newline:
            lines, _, start = (newline + rest).rpartition(b"\n")
            yield (line + lines).decode(errors="replace")
            line = bytearray(start)
    if line:
        yield line.decode(errors="replace")
