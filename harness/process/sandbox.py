"""Putting a command in this machine's sandbox, and finding out whether it has one."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from harness.core.errors import Unavailable
from harness.core.site import Site
from harness.process import bubblewrap, seatbelt
from harness.process.rights import Rights

Launch = tuple[list[str], dict[str, str]]
"""A command and its variables."""


def unavailable() -> str | None:
    """Why no sandbox works here, or None when one does. The first call blocks for a few milliseconds."""
    if bubblewrap.is_inside():
        return "this command already runs inside the sandbox of another run"
    try:
        return _probe(_program())
    except Unavailable as error:
        return error.message


@contextmanager
def confined(command: list[str], site: Site, variables: dict[str, str]) -> Iterator[Launch]:
    """The same command, in the site's sandbox."""
    assert site.sandbox
    with _wrapped(_program(), command, site.path, variables, Rights.of(site.sandbox, variables)) as launch:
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
        with tempfile.TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True) as temporary:
            options = seatbelt.options(rights, Path(temporary).resolve())
            yield [program, *options, "--", *command], variables | {"TMPDIR": temporary}
    else:
        options = bubblewrap.options(rights, folder, [*command, *variables.values()])
        # No hard link can cross from a cache's mount to the worktree's, and uv would warn at each install.
        yield [program, *options, "--", *command], {"UV_LINK_MODE": "copy"} | variables


@cache
def _probe(program: str) -> str | None:
    rights = Rights(paths={}, hidden=[], network=True)
    try:
        with _wrapped(program, ["/bin/sh", "-c", ":"], Path("/"), {}, rights) as (argv, variables):
            done = subprocess.run(
                argv, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
            )
    except subprocess.TimeoutExpired:
        return f"{program} hangs"
    except OSError as error:
        return f"{program} cannot be started: {error}"
    if done.returncode == 0:
        return None
    said = done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
    return f"{program} does not work here: {said}"
