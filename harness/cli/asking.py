"""Questions on the terminal. The run goes on while one is open, and Ctrl-C can end it."""

import asyncio
import os
import sys
from collections.abc import Sequence

from harness.ui.text import one_line


async def choose(question: str, answers: Sequence[str]) -> str | None:
    """One of the answers, or None at the end of input. There is no default for a stray Enter to take."""
    choices = ", ".join(f"[{answer[0]}]{answer[1:]}" for answer in answers)
    while True:
        sys.stderr.write(f"{one_line(question)} {choices}: ")
        sys.stderr.flush()
        line = b""
        try:
            line = await _read_line()
        finally:
            sys.stderr.write("" if line else "\n")
        if not line:
            return None
        typed = line.decode(errors="replace").strip().lower()
        if typed and (found := [answer for answer in answers if answer.startswith(typed)]):
            return found[0]


async def _read_line() -> bytes:
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
        return os.read(0, 4096)  # A terminal gives one line at a time.
    except OSError:
        return b""
    finally:
        loop.remove_reader(0)
