"""Real processes that tests start, wait for and look for afterwards."""

import asyncio
import os
import shlex
import sys
import uuid

import psutil
import pytest

from harness.process import sandbox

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


def _require(reason):
    if reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def break_bubblewrap(folder, monkeypatch):
    """Put a bubblewrap on PATH that fails as it does without user namespaces."""
    (folder / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"
    )
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def limit_landlock(version, folder, monkeypatch):
    """Have the kernel seem to offer no later Landlock than this, here and in each `harness` command."""
    from landlockpy import _syscall

    version = min(version, _syscall.abi_version()) if version else 0
    monkeypatch.setattr(_syscall, "abi_version", lambda: version)
    patch = f"from landlockpy import _syscall\n_syscall.abi_version = lambda: {version}\n"
    (folder / "sitecustomize.py").write_text(patch)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def use_sandbox(name, tmp_path_factory, monkeypatch):
    """Give commands the "usual" sandbox of this system, "landlock", or "landlock 4" as in Ubuntu 24.04."""
    if name != "usual":
        if sys.platform != "linux":
            pytest.skip("is about Landlock")
        break_bubblewrap(folder := tmp_path_factory.mktemp("bin"), monkeypatch)
        if version := name.partition(" ")[2]:
            limit_landlock(int(version), folder, monkeypatch)
    _require(sandbox.unavailable())
    return sandbox.kind()


@pytest.fixture
def sandboxed(tmp_path_factory, monkeypatch):
    """For a test that needs this system's sandbox at its best, with or without the network."""
    kind = use_sandbox("usual", tmp_path_factory, monkeypatch)
    _require(kind == "landlock" and "bubblewrap does not work here")


@pytest.fixture(params=["usual", "landlock"])
def each_sandbox(request, tmp_path_factory, monkeypatch):
    """Run a test in each sandbox, and give its kind."""
    return use_sandbox(request.param, tmp_path_factory, monkeypatch)


@pytest.fixture
def no_sandbox(tmp_path_factory, monkeypatch):
    """A machine where neither bubblewrap nor Landlock works."""
    if sys.platform != "linux":
        pytest.skip("macOS always has a sandbox")
    break_bubblewrap(folder := tmp_path_factory.mktemp("bin"), monkeypatch)
    limit_landlock(0, folder, monkeypatch)


@pytest.fixture
def bwrap():
    """For a test that needs bubblewrap itself."""
    if sys.platform != "linux":
        pytest.skip("is about bubblewrap")
    _require(sandbox.unavailable() or (sandbox.kind() != "bubblewrap" and "bubblewrap does not work here"))


async def appears(path):
    async with asyncio.timeout(60):
        while not path.exists():
            await asyncio.sleep(0.005)
