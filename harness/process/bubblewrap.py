"""The sandbox on Linux."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness.process import checkout_view
from harness.process.rights import Rights

_ROOT = Path("/")
_TMP = Path(os.path.realpath("/tmp"))
_HOST_TMP = _TMP / ".harness-host"
_PRIVATE_TMP = _TMP / ".harness-tmp"
"""For TMPDIR. It starts empty, unlike /tmp, where a name such as pytest-of-USER may be taken."""
_MAX_SYMLINKS = 1000
"""Keeps a crowded /tmp from slowing every command. The newest entries are shown."""
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def is_inside() -> bool:
    return os.path.ismount(_HOST_TMP)


def remedy() -> str:
    """Say how to let bubblewrap make its namespaces on this machine."""
    if any(map(os.path.exists, _CONTAINER_MARKS)):
        return (
            "This is a container. Start it with `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    with suppress(OSError):
        if _APPARMOR_SWITCH.read_text().strip() == "1":
            return (
                "AppArmor forbids it user namespaces. Run: sudo apt install apparmor-profiles && sudo "
                "install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d && "
                "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
            )
    return "Allow user namespaces, by sysctl: user.max_user_namespaces, kernel.unprivileged_userns_clone."


def options(rights: Rights, folder: Path, mentioned: Iterable[str]) -> list[str]:
    """Return bubblewrap's options. `mentioned` are the texts that may name paths under /tmp."""
    words = ["--die-with-parent", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    if not rights.network:
        words.append("--unshare-net")
    # The mounts of the system come after a writable "/", and before all else.
    words += ["--bind" if rights.paths.get(_ROOT) else "--ro-bind", "/", "/"]
    words += ["--dev", "/dev", "--proc", "/proc"]
    # Root needs no capability to write the kernel's settings.
    words += ["--ro-bind", "/proc/sys", "/proc/sys"]
    folder = folder.resolve()
    shared = rights.paths.get(_TMP)
    if not shared:
        words += _private_tmp(
            [str(folder), *map(str, [*rights.paths, *rights.private, *rights.hidden]), *mentioned]
        )
    views = {
        one.root: checkout_view.mounts(one, folder) for one in rights.checkouts if one.root in rights.paths
    }
    mounts = dict.fromkeys(rights.private, False) | rights.paths
    for path, writable in sorted(mounts.items(), key=lambda mount: len(mount[0].parts)):
        if views.get(path):
            words += views[path]
        elif path not in rights.paths:
            words += _overlay(rights, path)
        elif path != _ROOT and (shared or path != _TMP):
            words += ["--bind" if writable else "--ro-bind", str(path), str(path)]
    for path, other in rights.replaced.items():
        if path.is_file() and not path.is_symlink():
            words += ["--ro-bind-try", str(other), str(path)]
    for path in rights.hidden:
        twins = [_HOST_TMP / path.relative_to(_TMP)] if not shared and path.is_relative_to(_TMP) else []
        for place in map(str, [path, *twins]):
            words += ["--tmpfs", place] if path.is_dir() else ["--ro-bind", "/dev/null", place]
    for path in filter(views.get, views):
        words += ["--remount-ro", str(path)]
    if rights.strict:  # The package caches are read-only, and some tools do not start without one.
        words += ["--setenv", "XDG_CACHE_HOME", str(_PRIVATE_TMP / "cache")]
    return [*words, "--chdir", str(folder), *([] if shared else ["--setenv", "TMPDIR", str(_PRIVATE_TMP)])]


def _overlay(rights: Rights, path: Path) -> list[str]:
    """Return the options that let a command write a folder, while the real one stays as it is."""
    words, layer = ["--overlay-src", str(path)], rights.layers.get(path)
    if layer and rights.work:
        (work := rights.work / layer.name).mkdir()
        return [*words, "--overlay", str(layer), str(work), str(path)]
    if layer:
        words += ["--overlay-src", str(layer)]
    return [*words, "--tmp-overlay", str(path)]


def _private_tmp(mentioned: list[str]) -> list[str]:
    """Return the options for a /tmp that takes new files, and shows the machine's own read-only.

    A mount for each entry would be slow, so only those in use get one, which keeps their real path as it is.
    The others are symlinks into one mount of the whole.
    """
    words = ["--tmpfs", str(_TMP), "--ro-bind", str(_TMP), str(_HOST_TMP), "--dir", str(_PRIVATE_TMP)]
    used: set[str] = set()
    # In a shell command or a PATH, a name ends at a space or a colon. In a plain path it does not.
    for name in re.findall(rf"(?={re.escape(str(_TMP))}/([^/\0]+))", "\0".join(mentioned)):
        used |= {name, re.split(r"""[\s:;'")]""", name)[0]}
    host, ours = str(_HOST_TMP), (_HOST_TMP.name, _PRIVATE_TMP.name)
    entries = [entry for entry in os.scandir(_TMP) if entry.name not in ours]
    if len(entries) > _MAX_SYMLINKS:
        entries.sort(key=lambda entry: (entry.name in used, _changed(entry)), reverse=True)
    for entry in entries[: max(_MAX_SYMLINKS, len(used))]:
        if entry.is_symlink():
            words += ["--symlink", os.path.realpath(entry), entry.path]
        elif entry.name in used:
            words += ["--ro-bind-try", entry.path, entry.path]
        else:
            words += ["--symlink", f"{host}/{entry.name}", entry.path]
    return words


def _changed(entry: os.DirEntry[str]) -> float:
    try:
        return entry.stat(follow_symlinks=False).st_mtime
    except OSError:
        return 0
