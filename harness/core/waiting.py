"""Waiting for something that sends no signal, such as another process's lock or its events in the journal."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.05


async def wait_until(check: Callable[[], T | None], *, every: float = POLL_SECONDS) -> T:
    """Call `check` until it returns something true, and return that. `asyncio.timeout` can bound it."""
    import asyncio  # `harness lock` waits without it.

    while not (found := check()):
        await asyncio.sleep(every)
    return found


def block_until(check: Callable[[], T], *, timeout: float = math.inf, every: float = POLL_SECONDS) -> T:
    """Poll `check` as `wait_until` does, but blocking. After `timeout` seconds, return its last result."""
    deadline = time.monotonic() + timeout
    while not (found := check()) and time.monotonic() < deadline:
        time.sleep(every)
    return found
