"""Runs a command in this machine's sandbox, and finds out whether there is one."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from harness.core.clock import run_timed
from harness.core.errors import Unavailable
from harness.core.process_spec import ProcessSpec, Sandbox
from harness.core.text import decode
from harness.process import bubblewrap, checkout_view, logins, pnpm, seatbelt, stand_ins
from harness.process.cache_layer import CacheLayer, remove_logins
from harness.process.caches import state_folders
from harness.process.links import restoring_symlinks
from harness.process.rights import Rights

Kind = Literal["bubblewrap", "landlock", "seatbelt"]

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_LOADER_PREFIXES = ("LD_", "DYLD_")
_REFUSALS: dict[Kind, str] = {
    "bubblewrap": "Read-only file system|EROFS",
    "landlock": r"Permission denied(?! \(publickey)|EACCES",
    "seatbelt": "Operation not permitted|EPERM",
}


class Launch(NamedTuple):
    """A command, its environment, and the file descriptors that it must inherit."""

    argv: list[str]
    variables: dict[str, str]
    descriptors: tuple[int, ...] = ()


def kind() -> Kind:
    """Return the sandbox that commands get here, if they get one. The first call blocks for a moment."""
    if sys.platform == "darwin":
        return "seatbelt"
    return "landlock" if _without_bubblewrap() else "bubblewrap"


def mentions_sandbox_denial(text: str) -> bool:
    """Whether a text contains the error that programs print when this sandbox denies them access."""
    return bool(re.search(_REFUSALS[kind()], text, re.IGNORECASE))


def unavailable() -> str | None:
    """Say why no sandbox starts here, or None when one does. The first call blocks for a moment."""
    if bubblewrap.is_inside():
        return "this command already runs inside the sandbox of another run"
    if sys.platform == "darwin":
        return _probe(_SANDBOX_EXEC)
    if not (reason := _without_bubblewrap()):
        return None
    from harness.process import landlock

    return (further := landlock.unavailable()) and f"{reason}, and {further}"


def require_own_network() -> None:
    """Raise unless this sandbox can take the network from a command."""
    if kind() == "landlock":
        raise Unavailable(
            f"network = false needs bubblewrap, but {_without_bubblewrap()}. "
            "Landlock, the only sandbox here, cannot block the network.",
            f"{remedy()} Or set network = true.",
        )


def landlock_limits() -> str:
    """Say why commands get Landlock, and what that leaves open."""
    from harness.process import landlock

    return (
        f"Landlock, since {_without_bubblewrap()}. It does not guard {'; '.join(landlock.reachable())}. "
        "It cannot block the network, so reviewers run no code."
    )


def remedy() -> str:
    """Say what to do about a sandbox that does not work."""
    if bubblewrap.is_inside() or sys.platform == "darwin":
        return 'A sandbox cannot start inside another. Run this outside the sandbox, or set sandbox = "off".'
    if not shutil.which("bwrap"):
        return "Install your system's bubblewrap package."
    return bubblewrap.remedy()


def rights_of(spec: ProcessSpec, variables: Mapping[str, str]) -> Rights:
    assert spec.sandbox
    return Rights.of(spec.sandbox, variables, seatbelt.shared_folders() if sys.platform == "darwin" else [])


@contextmanager
def confined(command: list[str], spec: ProcessSpec, variables: dict[str, str]) -> Iterator[Launch]:
    """Yield the command wrapped in the process spec's sandbox."""
    rights, chosen = rights_of(spec, variables), kind()
    if spec.sandbox and spec.sandbox.checkouts:
        rights = _without_checkouts(rights, spec.sandbox)
    command, variables = _with_loader_variables_inside(command, variables)
    with ExitStack() as stack:
        stack.enter_context(restoring_symlinks(spec.sandbox.protected if spec.sandbox else ()))
        if chosen != "bubblewrap" and spec.git_dir:
            for file, other in rights.replaced.items():
                stack.enter_context(stand_ins.swapped(file, other, os.fsencode(f"gitdir: {spec.git_dir}\n")))
        rights, variables = stack.enter_context(_private_caches(spec, variables, rights))
        if chosen != "bubblewrap" and not rights.strict:
            variables = variables | pnpm.variables(spec.path, variables)
        if chosen == "landlock":
            yield stack.enter_context(_in_landlock(command, spec, variables, rights))
        else:
            program = _find_bubblewrap() or _SANDBOX_EXEC
            yield stack.enter_context(_wrapped(program, command, spec.path, variables, rights))


@contextmanager
def _private_caches(
    spec: ProcessSpec, variables: dict[str, str], rights: Rights
) -> Iterator[tuple[Rights, dict[str, str]]]:
    """Yield the rights and environment that give a command its private caches, by overlays or by a mirror."""
    sandbox = spec.sandbox
    assert sandbox
    layer = CacheLayer(sandbox.cache_layer.resolve()) if sandbox.cache_layer else None
    if rights.strict and sandbox.own_logins is not None:
        layer = None  # A reviewer's own program may load code from a cache.
    state = set(map(Path.resolve, state_folders(variables)))
    kept = tuple(path for path in rights.private if path not in state) if sandbox.keeps_logins else ()
    overlaid = kind() == "bubblewrap" and not (layer and layer.mirror.exists())
    overlaid = overlaid and (not rights.private or _can_overlay(tuple(rights.private)))
    with ExitStack() as stack:
        if overlaid and layer and kept and _can_keep_overlays(kept, layer.folder.parent):
            layers = layer.make_overlays(kept)
            stack.callback(remove_logins, layers)
            work = stack.enter_context(_temporary_folder(layer.folder))
            rights = replace(rights, layers=layers, work=work)
        elif overlaid and not (layer and kept):
            layers = layer.overlays() if layer else {}
            rights = replace(rights, layers=layers, private=sorted({*rights.private, *layers}))
        elif rights.private:
            from harness.process import private_caches

            own = sandbox.own_caches or stack.enter_context(_temporary_folder()) / "caches"
            if layer and kept:
                own = layer.mirror
                stack.callback(lambda given: remove_logins(private_caches.copies(own, given)), variables)
            elif layer and layer.mirror.exists():  # A mirror is filled once, so a new layer needs a new one.
                own = own.with_suffix(f".{layer.folder.stat().st_mtime_ns}")
            below = layer.mirror if layer else None
            variables = variables | private_caches.variables(own, spec.path, variables, rights, below)
            rights = replace(rights, private=[], paths=rights.paths | {own.resolve(): True})
        if layer and kept:
            os.utime(layer.folder)
        yield rights, variables


def _without_checkouts(rights: Rights, sandbox: Sandbox) -> Rights:
    """Return rights that keep a command from the tracked files of the user's checkouts."""
    if kind() == "bubblewrap":
        return replace(rights, checkouts=sandbox.checkouts)
    hidden, allowed = list(rights.hidden), [os.path.realpath(path) for path in logins.allowed_paths(sandbox)]
    for checkout in sandbox.checkouts:
        own = [str(path) for path in rights.paths if checkout.root in path.parents]
        hidden += checkout_view.tracked_paths(checkout, allowed + own)
    return replace(rights, hidden=hidden)


def _with_loader_variables_inside(
    command: list[str], variables: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Move the dynamic loader's environment variables from the sandbox's launcher to the command.

    The launcher starts unconfined, and `LD_LIBRARY_PATH` may well name a folder that a writer has filled.
    """
    inside = [f"{name}={value}" for name, value in variables.items() if name.startswith(_LOADER_PREFIXES)]
    if not inside:
        return command, variables
    outside = {name: value for name, value in variables.items() if not name.startswith(_LOADER_PREFIXES)}
    script = 'while [ "$1" != -- ]; do export "$1"; shift; done; shift; exec "$@"'
    return ["/bin/sh", "-c", script, "sh", *inside, "--", *command], outside


def _find_bubblewrap() -> str | None:
    found = shutil.which("bwrap") if sys.platform == "linux" else None
    return found and os.path.abspath(found)


def _without_bubblewrap() -> str | None:
    """Say why bubblewrap cannot be used, or None when it can."""
    program = _find_bubblewrap()
    return _probe(program) if program else "bubblewrap (bwrap) is not installed"


@contextmanager
def _temporary_folder(parent: Path = Path("/tmp")) -> Iterator[Path]:
    # In /tmp, since a socket's whole path has 104 bytes, and on macOS the user's own folder takes half.
    with tempfile.TemporaryDirectory(prefix="harness-", dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


@contextmanager
def _in_landlock(
    command: list[str], spec: ProcessSpec, variables: dict[str, str], rights: Rights
) -> Iterator[Launch]:
    from harness.process import landlock

    assert spec.sandbox
    if reason := unavailable():
        raise Unavailable(f"There is no sandbox: {reason}.", remedy())
    if rights.strict or not rights.network:
        require_own_network()
    with ExitStack() as stack:
        own = [stack.enter_context(_temporary_folder())]
        # A hard link from a cache would let an edit in the worktree change the cache.
        variables = {"UV_LINK_MODE": "copy"} | variables | seatbelt.variables(rights, own[0])
        # Java ignores TMPDIR. Of two values for one property it takes the last, so the user's own wins.
        java = [f"-Djava.io.tmpdir={own[0]}", *filter(None, [variables.get("JAVA_TOOL_OPTIONS")])]
        variables["JAVA_TOOL_OPTIONS"] = " ".join(java)
        if state := spec.sandbox.state:
            stand_in = stack.enter_context(stand_ins.linked(state, spec.sandbox.protected, spec.path))
            own.append(stand_in.resolve())
            of_all_agents = (state.path / stand_ins.STAND_INS).resolve()
            rights = replace(rights, paths=rights.paths | {of_all_agents: False})
            variables[state.variable] = str(stand_in.parent if state.names_parent else stand_in)
        words, descriptor = stack.enter_context(landlock.launcher(rights, own))
        yield Launch([*words, *command], variables, (descriptor,))


@contextmanager
def _wrapped(
    program: str, command: list[str], folder: Path, variables: dict[str, str], rights: Rights
) -> Iterator[Launch]:
    if sys.platform == "darwin":
        with _temporary_folder() as temporary:
            options = seatbelt.options(rights, temporary)
            variables = variables | seatbelt.java_variables(rights, variables)
            yield Launch(
                [program, *options, "--", *command], variables | seatbelt.variables(rights, temporary)
            )
    else:
        options = bubblewrap.options(rights, folder, [*command, *variables.values()])
        # No hard link can cross from a cache's mount to the worktree's, and uv would warn at each install.
        yield Launch([program, *options, "--", *command], {"UV_LINK_MODE": "copy"} | variables)


def _can_overlay(folders: tuple[Path, ...]) -> bool:
    """Return whether bubblewrap can overlay these folders. That takes its version 0.11, and Linux 5.11."""
    program = _find_bubblewrap()
    return bool(program) and not _probe(program, folders)


@cache
def _can_keep_overlays(folders: tuple[Path, ...], parent: Path) -> bool:
    """Return whether writes to these folders can be kept below `parent`. NFS, for one, cannot hold them."""
    program = _find_bubblewrap()
    parent.mkdir(parents=True, exist_ok=True)
    with _temporary_folder(parent) as trial:
        layers = CacheLayer(trial).make_overlays(folders)
        rights = Rights(paths={}, hidden=[], network=True, private=list(folders), layers=layers)
        return bool(program and not (_try(program, replace(rights, work=trial)) or _try(program, rights)))


@cache
def _probe(program: str, overlaid: tuple[Path, ...] = ()) -> str | None:
    return _try(program, Rights(paths={}, hidden=[], network=True, private=list(overlaid)))


def _try(program: str, rights: Rights) -> str | None:
    """Start a sandbox with these rights, and say why that failed, or None."""
    try:
        with _wrapped(program, ["/bin/sh", "-c", ":"], Path("/"), {}, rights) as (argv, variables, _):
            done = run_timed(argv, cwd=Path("/"), env=variables, timeout=20)
    except subprocess.TimeoutExpired:
        return f"{program} hangs"
    except OSError as error:
        return f"{program} cannot be started: {error}"
    if done.returncode == 0:
        return None
    said = decode(done.stderr).strip() or f"exit status {done.returncode}"
    return f"{program} does not work here: {said}"
