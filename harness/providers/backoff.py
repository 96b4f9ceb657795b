"""When to ask again."""

import asyncio
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

DELAYS = (0.5, 1, 2, 4, 8, 16)
"""Seconds before each retry, where the server names none."""
LONGEST_WAIT = 300
"""A server that asks for more has not a rate limit to wait out, but a usage limit."""


class Backoff:
    """One provider's pause. When it tells one agent to slow down, all of them wait."""

    def __init__(self) -> None:
        self._until = 0.0

    def pause(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    async def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            await asyncio.sleep(spread(left))


def spread(seconds: float) -> float:
    """A little longer, by chance, so that agents do not all come back in the same instant."""
    return seconds + random.uniform(0, min(seconds / 4, 2))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks for: in milliseconds, in seconds, or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(0.0, mktime_tz(date) - time.time())
    return None
