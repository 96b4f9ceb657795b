"""A response as JSON events, within limits."""

import json
from collections.abc import AsyncGenerator, AsyncIterator

import httpx

from harness.providers.wire import Json

REPLY_LIMIT = 4_000_000
"""The size of one reply or one event: some eight times what a model can write in a turn."""
STREAM_LIMIT = 64_000_000
"""The bytes that may carry it. A stream wraps every token in some 250 bytes."""


class TooLarge(Exception):
    """A response passed one of the limits."""


async def read_body(response: httpx.Response) -> str:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > REPLY_LIMIT:
            raise TooLarge
    return body.decode(errors="replace")


async def read_events(response: httpx.Response) -> AsyncGenerator[Json, None]:
    """Server-sent events, where [DONE] has the type `done`. A plain JSON answer is one event."""
    if "application/json" in response.headers.get("content-type", ""):
        yield json.loads(await read_body(response))
        return
    data = bytearray()
    async for line in _lines(response):
        if line.startswith(b"data:"):
            data += line[5:] + b"\n"
            if len(data) > REPLY_LIMIT:
                raise TooLarge
        elif not line and (text := data.decode(errors="replace").strip()):
            data.clear()
            yield {"type": "done"} if text == "[DONE]" else json.loads(text)


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    """httpx's own lines have no limit, and also end at U+2028, which may stand inside a JSON string."""
    rest, total = b"", 0
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        total += len(chunk)
        if total > STREAM_LIMIT or len(rest) > REPLY_LIMIT:
            raise TooLarge
        for line in lines:
            yield line.removesuffix(b"\r")
    yield b""  # Some servers leave out the blank line after their last event.
