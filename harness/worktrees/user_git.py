"""The user's refs and config as private repositories get them, read once for all. Calls block."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.core.paths import read_text
from harness.repo.credentials import cleaned, config_text, may_hold_secret
from harness.repo.git import Git
from harness.repo.repository import ConfigEntry, Repository

_FORMAT = "--format=%(if)%(symref)%(then)ref:%(symref)%(else)%(objectname)%(end) %(refname)"
_SORTED = b"# pack-refs with: sorted \n"
_CLOCK_TICK_NS = 20_000_000
"""Two changes to a folder within this time can leave it with the same stamp."""


@dataclass(frozen=True)
class Refs:
    """Refs in the form in which a repository stores them."""

    packed: bytes
    """The lines of a packed-refs file, in order."""
    symbolic: dict[str, str]

    @cached_property
    def by_name(self) -> dict[bytes, bytes]:
        return unpack(self.packed)


def unpack(packed: bytes) -> dict[bytes, bytes]:
    """Return the commits in a packed-refs file, by the names of their refs."""
    lines = (line.partition(b" ") for line in packed.split(b"\n") if not line.startswith(b"#"))
    return {name: commit for commit, _, name in lines if name}


def pack(refs: Mapping[bytes, bytes]) -> bytes:
    return b"".join(b"%s %s\n" % (refs[name], name) for name in sorted(refs))


class _Listing:
    """The refs under some prefixes. Git lists them again only when the folders that store them change."""

    def __init__(self, repo: Repository, prefixes: tuple[str, ...], unwatched: str | None = None) -> None:
        self._repo = repo
        self._prefixes = prefixes
        self._unwatched = unwatched and os.path.join(repo.common, unwatched)
        self._lock = threading.Lock()
        self._times: dict[str, int] = {}
        self._refs: Refs | None = None

    def current(self) -> Refs:
        with self._lock:
            if self._refs and all(_modified(path) == was for path, was in self._times.items()):
                return self._refs
            self._refs, now = None, time.time_ns()
            self._times = {path: _modified(path) for path in self._stores()}
            refs = self._list()
            if all(abs(now - was) > _CLOCK_TICK_NS for was in self._times.values()):
                self._refs = refs
            return refs

    def _stores(self) -> Iterator[str]:
        """Yield the paths to watch: git modifies one of them whenever it changes one of these refs."""
        common = self._repo.common
        yield from (f"{common}/packed-refs", f"{common}/reftable")
        for prefix in self._prefixes:
            yield f"{common}/{prefix}"
            for parent, folders, _ in os.walk(f"{common}/{prefix}"):
                folders[:] = [name for name in folders if f"{parent}/{name}" != self._unwatched]
                yield from (f"{parent}/{name}" for name in folders)

    def _list(self) -> Refs:
        lines = self._repo.git.run("for-each-ref", _FORMAT, *self._prefixes).stdout.splitlines(keepends=True)
        symbolic = (os.fsdecode(line[4:-1]).partition(" ") for line in lines if line.startswith(b"ref:"))
        packed = b"".join(line for line in lines if not line.startswith(b"ref:"))
        return Refs(packed, {name: target for target, _, name in symbolic})


def _modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        return 0


class UserGit:
    """What one command's private repositories copy from the user's."""

    def __init__(self, repo: Repository, own_branches: str | None = None) -> None:
        """`own_branches` is the folder of the command's branches, whose moves need no new listing."""
        self._branches = _Listing(repo, ("refs/heads",), own_branches and f"refs/heads/{own_branches}")
        self._other_refs = _Listing(repo, ("refs/notes", "refs/remotes", "refs/tags"))
        self._configs: dict[str, str] = {}

    def refs(self, moved: Mapping[str, str]) -> Refs:
        """Return a whole packed-refs file and the symbolic refs, with these branches at these commits."""
        branches, others = self._branches.current(), self._other_refs.current()
        own = {os.fsencode(f"refs/heads/{name}"): commit.encode() for name, commit in moved.items()}
        packed = _SORTED + pack(branches.by_name | own) + others.packed
        return Refs(packed, branches.symbolic | others.symbolic)

    def config(self, file: Path, git: Git) -> str:
        """Return the text of a config file with what it includes, without passwords and push URLs.

        `git` is a worktree's, for which the conditions of includes are judged.
        """
        text = read_text(file)
        lowered = text.lower()
        if not (may_hold_secret(text) or "include" in lowered or "pushurl" in lowered):
            return text
        if "includeif" in lowered or text not in self._configs:
            listed = git.fields("config", "--file", str(file), "--includes", "--list", "-z")
            entries = (
                ConfigEntry(key, value if has_value else "true", "local", str(file))
                for key, has_value, value in (entry.partition("\n") for entry in listed)
                if not key.endswith(".pushurl")
            )
            self._configs[text] = clean = config_text(cleaned(entries))
            return clean
        return self._configs[text]
