"""What a sandboxed command may read and write, in a form that both sandboxes take."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from harness.core.paths import Resolver, is_inside, parents
from harness.core.process_spec import Checkout, Sandbox
from harness.process import logins
from harness.process.caches import bookkeeping_folders, cache_folders, download_folders, state_folders

_APP = "worktree-harness"


@dataclass(frozen=True)
class Rights:
    """The paths and the network that a sandbox allows. All paths are real and exist."""

    paths: dict[Path, bool]
    """Whether each is writable. Shallow ones come first, so that a later one overrides an earlier."""
    hidden: list[Path]
    network: bool
    strict: bool = False
    refused: list[Path] = field(default_factory=list)
    """Folders that were to be writable, but lie behind a symlink that a command could have made."""
    replaced: dict[Path, Path] = field(default_factory=dict)
    checkouts: list[Checkout] = field(default_factory=list)
    """Where bubblewrap shows the worktree's files as well."""
    private: list[Path] = field(default_factory=list)
    """Cache and state folders. A command can write them, and nobody else sees what it writes."""
    layers: dict[Path, Path] = field(default_factory=dict)
    """For some of those, a folder that bubblewrap shows on top of it."""
    work: Path | None = None
    """If set, writes stay in those layers. It is an empty folder on their disk, which the kernel needs."""

    @classmethod
    def of(cls, sandbox: Sandbox, env: Mapping[str, str], shared: Sequence[Path] = ()) -> "Rights":
        """Work out a sandbox's rights. `shared` are the folders that every sandbox of its kind may write."""
        disk, history = Resolver(), platformdirs.user_state_path(_APP) / "writable.jsonl"
        caches, state, common = (
            [] if sandbox.strict else find(env)
            for find in (cache_folders, state_folders, bookkeeping_folders)
        )
        wanted = [*sandbox.writable, *common]
        opened_before = _opened_before(history)
        refused = _behind_writable_symlinks(
            disk, [*wanted, *caches, *state], [*wanted, *shared], opened_before
        )
        refused += _behind_new_symlinks(disk, [*wanted, *caches], caches, sandbox.keeps_logins)
        for cache in (*caches, *state, *common):
            if cache not in refused and not os.path.isdir(cache):
                with suppress(OSError):  # The tool could not make it from inside.
                    cache.mkdir(parents=True, exist_ok=True)
        protected = disk.existing(sandbox.protected)
        listed = disk.existing(path for path in sandbox.writable if path not in refused)
        _remember(history, set(listed) - set(opened_before), protected)
        opened, private = [*common, *_shared_caches(sandbox, env, caches)], [*caches, *state]
        writable = [*listed, *disk.existing(path for path in opened if path not in refused)]
        overlaid = _topmost(disk.existing(path for path in private if path not in refused), writable)
        paths = dict.fromkeys(writable, True) | dict.fromkeys(protected, False)
        if is_inside(disk.real(history), overlaid):  # A lock that only its holder sees would be no lock.
            paths |= dict.fromkeys(disk.existing([history.parent]), False)
        settings = platformdirs.user_config_path(_APP)
        if is_inside(disk.real(settings), writable):
            settings.mkdir(parents=True, exist_ok=True)  # Or a command could, with settings of its own.
        # The file there may be a symlink into a repository of dotfiles.
        secret = disk.existing([settings, *(file for file in settings.glob("*") if file.is_symlink())])
        # A variable such as KUBECONFIG may name /dev/null, which every command needs.
        present = [path for path in disk.existing(logins.hidden_paths(sandbox)) if path != os.devnull]
        allowed = disk.existing(logins.allowed_paths(sandbox))
        secret += _except(disk, present, allowed)
        secret += _linked_files(disk, present, allowed)
        hidden = _hidden(disk, secret, paths)
        if is_inside(disk.real(history), writable):
            paths |= dict.fromkeys(disk.existing([history]), False)
        network = sandbox.network and (not sandbox.strict or sandbox.own_logins is not None)
        return cls(
            _without_repeats(paths),
            hidden,
            network,
            sandbox.strict,
            refused,
            sandbox.replaced,
            private=[*map(Path, overlaid)],
        )


def _shared_caches(sandbox: Sandbox, env: Mapping[str, str], caches: list[Path]) -> list[Path]:
    """Return the caches that a command really writes. The user and later checks run what is in them."""
    if sandbox.strict or not sandbox.keeps_logins:
        return []
    return caches if sandbox.fills_caches else download_folders(env)


def _topmost(folders: list[str], writable: list[str]) -> list[str]:
    """Return the folders that are not writable already, and that lie in no other of them."""
    found = {folder for folder in folders if not is_inside(folder, writable)}
    return sorted(folder for folder in found if found.isdisjoint(parents(folder)))


def _behind_new_symlinks(disk: Resolver, wanted: list[Path], caches: list[Path], opening: bool) -> list[Path]:
    """Return the wanted paths that pass through a symlink which `install` or `setup` may have put in a cache.

    A link from before the first such command is the user's own, as to a cache on another disk.
    """
    mark = platformdirs.user_state_path(_APP) / "caches-opened"
    if opening and not mark.exists():
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    links = [(path, link) for path in wanted for link in disk.links(path)]
    if not (links and (opening or mark.exists())):
        return []
    since, folders = mark.stat().st_mtime_ns if mark.exists() else 0, disk.existing(caches)
    return [
        path
        for path, link in links
        if is_inside(os.path.dirname(link), folders) and os.lstat(link).st_ctime_ns > since
    ]


def _linked_files(disk: Resolver, folders: list[str], allowed: list[str]) -> list[str]:
    """Return the files that hidden folders have symlinks to, as when logins are kept among dotfiles."""
    links: list[str] = []
    for folder in (one for one in folders if not is_inside(one, allowed)):
        with suppress(OSError), os.scandir(folder) as entries:
            links += [one.path for one in entries if one.is_symlink() and one.is_file()]
    files = disk.existing([link for link in links if not os.access(link, os.X_OK)])
    return [file for file in files if not is_inside(file, allowed)]


def _behind_writable_symlinks(
    disk: Resolver, wanted: list[Path], writable: Sequence[Path], opened_before: list[str]
) -> list[Path]:
    """Return the wanted paths that pass through a symlink in a folder that a command can or could write."""
    links = {path: found for path in wanted if (found := disk.links(path))}
    if not links:
        return []
    open_folders = [*disk.existing(writable), *opened_before]
    return [
        path for path in links if any(is_inside(os.path.dirname(link), open_folders) for link in links[path])
    ]


def _opened_before(history: Path) -> list[str]:
    """Return the folders that any sandbox could ever write. A symlink made then outlasts the setting."""
    folders = []
    with suppress(OSError):
        for line in history.read_bytes().splitlines():
            with suppress(ValueError):
                folders.append(json.loads(line))
    return folders


def _remember(history: Path, writable: set[str], protected: list[str]) -> None:
    """Add writable folders to the history, except worktrees and our temporary folders."""
    ours = {
        path
        for path in writable
        if os.path.basename(path).startswith("harness-") or is_inside(path, protected)
    }
    if new := writable - ours:
        with suppress(OSError):
            history.parent.mkdir(parents=True, exist_ok=True)
            with history.open("a") as file:
                file.writelines(f"{json.dumps(path)}\n" for path in new)


def _without_repeats(paths: dict[str, bool]) -> dict[Path, bool]:
    """Sort by depth, and drop a writable folder inside another: a command could swap it for a symlink."""
    kept: dict[str, bool] = {}
    for path in sorted(paths, key=lambda path: path.rstrip("/").count("/")):
        holder = next((folder for folder in parents(path) if folder in kept), None)
        if not (paths[path] and holder and kept[holder] and holder != "/"):
            kept[path] = paths[path]
    return {Path(path): writable for path, writable in kept.items()}


def _hidden(disk: Resolver, secret: list[str], needed: Iterable[str]) -> list[Path]:
    """Return what to hide. Of a folder that also holds a worktree, that is only its files."""
    found = []
    for path in dict.fromkeys(secret):
        if any(is_inside(other, [path]) for other in needed) and os.path.isdir(path):
            found += disk.existing(file for file in Path(path).iterdir() if not file.is_dir())
        else:
            found.append(path)
    return [Path(path) for path in dict.fromkeys(found) if not any(above in found for above in parents(path))]


def _except(disk: Resolver, paths: list[str], allowed: list[str]) -> Iterator[str]:
    """Yield the paths that are not allowed. A folder that holds an allowed path gives its other entries."""
    for path in paths:
        if is_inside(path, allowed):
            continue
        if any(is_inside(other, [path]) for other in allowed):
            inner = [entry for entry in disk.existing(Path(path).iterdir()) if os.path.dirname(entry) == path]
            yield from _except(disk, inner, allowed)
        else:
            yield path
