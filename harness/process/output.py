"""Keeping a bounded part of output that may have no end."""

import asyncio
from collections.abc import AsyncIterator

from harness.core.text import decode
from harness.core.wording import uncoloured
from harness.process.redaction import known

LINE_LIMIT = 8 * 2**20
"""Bytes of one line of an agent's output."""
_SHORT_LINE = 512


def _as_text(output: bytes) -> str:
    """Decode a child's output. Its colours are dropped here, for people and models alike."""
    return uncoloured(decode(output))


class Excerpt:
    """The first and the last bytes of a stream, `limit` in all. As text it is redacted."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = b""
        self._tail = b""
        self._size = 0
        self._secrets = known()

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._half :]
        self._size += len(data)

    def __str__(self) -> str:
        head, tail = self._head, self._tail
        if self._size == len(head) + len(tail):
            return self._secrets.redact(_as_text(head + tail))
        # Cut between lines where that costs little.
        head = head[: head.rfind(b"\n", -_SHORT_LINE) + 1 or None].removesuffix(b"\n")
        tail = tail[tail.find(b"\n", 0, _SHORT_LINE) + 1 :]
        note = f"\n[... {self._size - len(head) - len(tail):,} bytes left out ...]\n"
        return note.join(self._secrets.redact_around_cut(_as_text(head), _as_text(tail)))


async def whole_lines(stream: asyncio.StreamReader) -> AsyncIterator[str]:
    """Yield as many whole lines as have arrived, without the last newline. A line past the limit is cut."""
    line = bytearray()
    while data := await stream.read(2**16):
        end, newline, rest = data.partition(b"\n")
        if len(line) <= LINE_LIMIT:
            line += end
            if len(line) > LINE_LIMIT:
                line[LINE_LIMIT:] = b" [... the rest of this line is left out]"
        if newline:
            lines, _, start = (newline + rest).rpartition(b"\n")
            yield decode(line + lines)
            line = bytearray(start)
    if line:
        yield decode(line)
