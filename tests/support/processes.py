"""Real processes that tests start, wait for and look for afterwards."""

import asyncio
import os
import shlex
import sys
import uuid

import psutil
import pytest

from harness.process.sandbox import unavailable

PYTHON = shlex.quote(sys.executable)

_SLEEPER = """
import os, signal, sys, time
if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
ready, tell = os.pipe()
if os.fork():
    os.read(ready, 1)
    sys.exit()
if "detached" in sys.argv:
    os.setsid()
    if os.fork():
        os._exit(0)
os.write(tell, b".")
time.sleep(120)
"""


class Sleepers:
    """Processes that stay behind, and hold the pipes of the command that started them."""

    def __init__(self):
        self.name = uuid.uuid4().hex

    def command(self, *traits):
        """A shell command that returns once its sleeper is there. Traits: detached, stubborn."""
        return shlex.join([sys.executable, "-ISc", _SLEEPER, self.name, *traits])

    def alive(self):
        return [it for it in psutil.process_iter(["cmdline"]) if self.name in (it.info["cmdline"] or [])]


@pytest.fixture
def sleepers():
    sleepers = Sleepers()
    yield sleepers
    for process in sleepers.alive():
        process.kill()


@pytest.fixture
def sandboxed():
    """For a test that needs this system's sandbox."""
    if reason := unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def bwrap():
    """For a test that needs bubblewrap itself."""
    if sys.platform != "linux":
        pytest.skip("is about bubblewrap")
    if reason := unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


async def appears(path):
    async with asyncio.timeout(60):
        while not path.exists():
            await asyncio.sleep(0.005)
