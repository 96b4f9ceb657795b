"""Running commands and agents so that nothing of them is left afterwards."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.core.errors import AgentError, Unavailable
from harness.core.site import Site
from harness.core.threads import finish
from harness.process.child import Child
from harness.process.ending import end_gradually, send
from harness.process.environment import child_variables
from harness.process.machine import check_machine
from harness.process.marks import Mark
from harness.process.output import Excerpt
from harness.process.sandbox import confined

OUTPUT_LIMIT = 64 * 2**10
"""Bytes of a command's output that are kept in memory."""
SPILL_LIMIT = 64 * 2**20
"""Bytes of it that are written to a file."""

_running: set[Child] = set()


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None when it timed out."""
    output: str
    """stdout and stderr together. Past the limit it is the start and the end, with a note in between."""
    seconds: float


async def execute(
    command: str | Sequence[str], site: Site, *, timeout: float, spill: Path | None = None
) -> Finished:
    """Run a command with no input and no model keys. A string is for the shell: bash, or else sh.

    Raises `MachineError` for a failure that is the machine's fault.
    """
    argv = [shutil.which("bash") or "/bin/sh", "-c", command] if isinstance(command, str) else command
    output, start = Excerpt(OUTPUT_LIMIT), time.monotonic()
    if spill:
        with suppress(OSError):
            spill.parent.mkdir(parents=True, exist_ok=True)
            spill.write_bytes(b"")
    async with spawn(argv, site, agent=False) as child:
        reading = asyncio.create_task(_collect(child.stdout, output, spill))
        status = None
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                status = await child.wait()
    await reading
    if status != 0:
        check_machine(site)
    return Finished(status, str(output), time.monotonic() - start)


async def _collect(stream: asyncio.StreamReader, output: Excerpt, spill: Path | None) -> None:
    size = 0
    while data := await stream.read(2**18):
        output.add(data)
        if spill and size < SPILL_LIMIT:
            # The file is a convenience, so a full disk must not stop the reading.
            with suppress(OSError), spill.open("ab") as file:
                file.write(data[: SPILL_LIMIT - size])
        size += len(data)


@asynccontextmanager
async def spawn(
    argv: Sequence[str],
    site: Site,
    *,
    keys: bool = False,
    env: Mapping[str, str] | None = None,
    agent: bool = True,
) -> AsyncIterator[Child]:
    """Start a program in a session of its own. Leaving the block in any way ends all that it started.

    Only an `agent` has a stdin, and a stderr apart from its stdout. Raises `AgentError` if it cannot start.
    """
    mark = Mark(site.run)
    variables = child_variables(site, keys=keys) | dict(env or {}) | mark.variables()
    with ExitStack() as stack:
        try:
            # A PATH that was turned to the worktree must not choose the agent's own program.
            search = os.environ if agent and "PATH" in site.command_env else variables
            command = [_locate(argv[0], site.path, search), *argv[1:]]
            if site.sandbox:
                command, variables = stack.enter_context(confined(command, site, variables))
            process = subprocess.Popen(
                [*mark.launcher(), *command],
                cwd=site.path,
                env=variables,
                stdin=subprocess.PIPE if agent else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if agent else subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            bad_command = isinstance(error, ValueError) or error.errno == errno.E2BIG
            kind = AgentError if bad_command else Unavailable
            raise kind(f"Could not start {argv[0]!r}: {error}.") from error
        child = Child(process, mark, enclosed=bool(site.sandbox) and sys.platform == "linux")
        _running.add(child)
        stack.callback(_running.discard, child)
        try:
            await finish(child.connect())
            yield child
        finally:
            await finish(child.end())


def _locate(program: str, folder: Path, variables: Mapping[str, str]) -> str:
    """Looked up first, because behind a launcher a missing program is only an exit status."""
    if not folder.is_dir():
        raise Unavailable(f"Could not start {program!r}: the folder {folder} is gone.")
    if os.sep in program:
        path = folder / os.path.expanduser(program)
        found = shutil.which(str(path))
        cause = f"{path} is not an executable file" if os.path.exists(path) else f"{path} was not found"
    else:
        search = os.pathsep.join(str(folder / entry) for entry in os.get_exec_path(variables))
        # An agent may be installed in the user's virtualenv, which its own PATH no longer has.
        found = shutil.which(program, path=search) or shutil.which(program)
        cause = "it was not found on PATH"
    if found:
        return os.path.abspath(found)
    hint = "Install it, or give the full path of a file that you may execute."
    if " " in program:
        hint = 'Give each word of the command apart, as in ["my-agent", "--headless"].'
    raise Unavailable(f"Could not start {program!r}: {cause}.", hint)


def end_strays(run: str) -> int:
    """End what a dead run left, and say how many processes that was. This blocks."""
    seen: set[psutil.Process] = set()

    def find() -> list[psutil.Process]:
        found = Mark(run, None).bearers() if run else []
        seen.update(found)
        return found

    for pause in end_gradually(find):
        time.sleep(pause)
    return len(seen)


def kill_all() -> None:
    """Kill every child and all that it started, without waiting. Safe in a signal handler."""
    for child in tuple(_running):
        # The second round gets what was forked during the first.
        for _ in range(2):
            send(signal.SIGKILL, child.processes())
