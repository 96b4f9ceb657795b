"""Putting a command in this machine's sandbox, and finding out whether it has one."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from harness.core.clock import run_timed
from harness.core.errors import Unavailable
from harness.core.process_spec import ProcessSpec
from harness.process import bubblewrap, seatbelt
from harness.process.rights import Rights

Launch = tuple[list[str], dict[str, str]]
"""A command and its variables."""
DENIED = re.compile(
    "Operation not permitted|EPERM" if sys.platform == "darwin" else "Read-only file system|EROFS",
    re.IGNORECASE,
)
"""How programs tell of a write that the sandbox refused."""


def unavailable() -> str | None:
    """Say why no sandbox starts here, or None when one does. The first call blocks for a moment."""
    if bubblewrap.is_inside():
        return "this command already runs inside the sandbox of another run"
    try:
        return _probe(_program())
    except Unavailable as error:
        return error.message


def remedy() -> str:
    """Say what to do about a sandbox that does not work."""
    if bubblewrap.is_inside() or sys.platform == "darwin":
        return 'No sandbox starts inside another. Run this outside any, or set sandbox = "off".'
    if not shutil.which("bwrap"):
        return "Install your system's bubblewrap package."
    return bubblewrap.remedy()


def rights_of(site: ProcessSpec, variables: Mapping[str, str]) -> Rights:
    assert site.sandbox
    return Rights.of(site.sandbox, variables, seatbelt.shared_folders() if sys.platform == "darwin" else [])


@contextmanager
def confined(command: list[str], site: ProcessSpec, variables: dict[str, str]) -> Iterator[Launch]:
    """Give the same command, in the site's sandbox."""
    with _wrapped(_program(), command, site.path, variables, rights_of(site, variables)) as launch:
        yield launch


def _program() -> str:
    if sys.platform == "darwin":
        return "/usr/bin/sandbox-exec"
    if found := shutil.which("bwrap"):
        return os.path.abspath(found)
    raise Unavailable("bubblewrap (bwrap) is not installed", "Install your system's bubblewrap package.")


@contextmanager
def _wrapped(
    program: str, command: list[str], folder: Path, variables: dict[str, str], rights: Rights
) -> Iterator[Launch]:
    if sys.platform == "darwin":
        # In /tmp, since a socket's whole path has 104 bytes, and the user's own folder takes half of them.
        with tempfile.TemporaryDirectory(prefix="harness-", dir="/tmp", ignore_cleanup_errors=True) as name:
            temporary = Path(name).resolve()
            options = seatbelt.options(rights, temporary)
            yield [program, *options, "--", *command], variables | seatbelt.variables(rights, temporary)
    else:
        options = bubblewrap.options(rights, folder, [*command, *variables.values()])
        # No hard link can cross from a cache's mount to the worktree's, and uv would warn at each install.
        yield [program, *options, "--", *command], {"UV_LINK_MODE": "copy"} | variables


@cache
def _probe(program: str) -> str | None:
    rights = Rights(paths={}, hidden=[], network=True)
    try:
        with _wrapped(program, ["/bin/sh", "-c", ":"], Path("/"), {}, rights) as (argv, variables):
            done = run_timed(argv, cwd=Path("/"), env=variables, timeout=20)
    except subprocess.TimeoutExpired:
        return f"{program} hangs"
    except OSError as error:
        return f"{program} cannot be started: {error}"
    if done.returncode == 0:
        return None
    said = done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
    return f"{program} does not work here: {said}"
