"""Reading, editing and merging trees without a checkout."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from harness.core.errors import GitError
from harness.repo import objects
from harness.repo.git import Git
from harness.repo.repository import Repository

BASE, OURS, THEIRS = 1, 2, 3
EXECUTABLE, SYMLINK, GITLINK = "100755", "120000", "160000"
MOST_KNOWN = 512
"""How many tree comparisons are cached."""
_listing = threading.Lock()


class Blob(NamedTuple):
    """A tree's entry for one path."""

    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode in ("100644", "100755")


class Change(NamedTuple):
    """One path's entry before and after. None where it does not exist."""

    old: Blob | None
    new: Blob | None


_Key = tuple[Git, str]
"""A repository, and the ids of two trees with a space between them."""
_known_changes: dict[_Key, Mapping[str, Change]] = {}


def changes(git: Git, old: str, new: str) -> Mapping[str, Change]:
    """Return what differs between two object ids, by path. A rename is a deletion and an addition."""
    if old == new:
        return {}
    key = _key(git, old, new)
    found = _known_changes.get(key)
    return _compare([key])[key] if found is None else found


def preload_changes(git: Git, pairs: Sequence[tuple[str, str]]) -> None:
    """Compare many pairs of commits in one process, to fill the cache of `changes`."""
    keys = dict.fromkeys(_key(git, old, new) for old, new in pairs[:MOST_KNOWN] if old != new)
    if wanted := [key for key in keys if key not in _known_changes]:
        _compare(wanted)


def _key(git: Git, old: str, new: str) -> _Key:
    return objects.object_store(git), f"{objects.tree_of(git, old)} {objects.tree_of(git, new)}"


def _compare(keys: list[_Key]) -> dict[_Key, dict[str, Change]]:
    """Compare each pair of one repository's trees in one git process, and cache the results."""
    git, asked = keys[0][0], "".join(f"{trees}\n" for _, trees in keys)
    options = ("--stdin", "-r", "-z", "--no-renames", "--ignore-submodules=none")
    fields = iter(os.fsdecode(git.run("diff-tree", *options, stdin=asked.encode()).stdout).split("\0"))
    found: dict[_Key, dict[str, Change]] = {}
    for field in fields:
        *headings, record = field.split("\n")  # A line with both trees comes before their changes.
        for trees in headings:
            changed = found[git, trees] = {}
        if record:
            old_mode, new_mode, old_id, new_id, _ = record[1:].split()
            changed[next(fields)] = Change(_blob(old_mode, old_id), _blob(new_mode, new_id))
    if missing := [trees for _, trees in keys if (git, trees) not in found]:
        raise objects.unreadable(missing[0].replace(" ", " or "))
    _known_changes.update(found)
    for key in list(_known_changes)[:-MOST_KNOWN]:
        _known_changes.pop(key, None)
    return found


def _blob(mode: str, name: str) -> Blob | None:
    return Blob(mode, name) if int(mode) else None


class Listing(NamedTuple):
    """What a tree holds."""

    paths: list[str]
    special: dict[str, Blob]
    """Its symlinks and submodules."""


def listing(git: Git, tree: str) -> Listing:
    """List a tree or a commit, given by its id."""
    with _listing:  # Tasks that share a base ask at the same moment.
        return _list(objects.object_store(git), tree)


@lru_cache(maxsize=8)
def _list(git: Git, tree: str) -> Listing:
    found = Listing([], {})
    for entry in git.fields("ls-tree", "-r", "-z", "--full-tree", tree):
        facts, _, path = entry.partition("\t")
        found.paths.append(path)
        if facts.startswith((SYMLINK, GITLINK)):
            mode, _, name = facts.split()
            found.special[path] = Blob(mode, name)
    return found


def tracked(git: Git, commit: str) -> list[str]:
    """Return the paths in a commit, given by its id."""
    return listing(git, commit).paths


def read_blob(git: Git, blob: Blob | None) -> bytes:
    return objects.read(git, blob.id) if blob else b""


@lru_cache(maxsize=16)
def symlinks(git: Git, tree: str) -> Mapping[str, str]:
    """Return the target of each symbolic link in a tree or a commit, given by its id."""
    ids = {path: blob.id for path, blob in listing(git, tree).special.items() if blob.mode == SYMLINK}
    targets = {
        blob.id: os.fsdecode(next(pieces)[:4096]) for blob, pieces in objects.read_each(git, ids.values())
    }
    return {path: targets[name].partition("\0")[0] for path, name in ids.items()}


def read_file(git: Git, tree: str, path: str) -> bytes | None:
    """Return a file of a tree or a commit, given by its id. None if it has no such file."""
    found = objects.find(git, f"{tree}:{path}")
    return objects.read(git, found.id) if found and found.kind == "blob" else None


def write_blob(git: Git, mode: str, content: bytes) -> Blob:
    return Blob(mode, git("hash-object", "-w", "--no-filters", "--stdin", stdin=content))


def edit_tree(git: Git, tree: str, edits: Mapping[str, Blob | None]) -> str:
    """Write a tree like this one, with these paths replaced or, for None, removed."""
    if not edits:
        return tree
    gone = Blob("0", "0" * len(tree))
    lines = "".join(f"{(blob or gone).mode} {(blob or gone).id}\t{path}\0" for path, blob in edits.items())
    plain = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        git(*plain, "read-tree", tree, env=env)
        git(*plain, "update-index", "-z", "--index-info", stdin=os.fsencode(lines), env=env)
        return git(*plain, "write-tree", env=env)


def attribute(git: Git, name: str, paths: list[str]) -> dict[str, str]:
    """Return the paths for which the user's checkout gives a git attribute, with its value."""
    if not paths:
        return {}
    fields = git("check-attr", "-z", "--stdin", name, stdin=os.fsencode("\0".join(paths))).split("\0")
    pairs = zip(fields[::3], fields[2::3], strict=False)
    return {path: value for path, value in pairs if value != "unspecified"}


def uses_filter(git: Git, commit: str, name: str) -> bool:
    """Return whether any .gitattributes of a commit names this filter."""
    where = (commit, "--", ":(glob)**/.gitattributes")
    return git.maybe("grep", "-q", "-w", "-F", "-e", f"filter={name}", *where) is not None


@dataclass(frozen=True)
class Merge:
    """The outcome of git's three-way merge."""

    tree: str
    """With markers in the files that conflict."""
    conflicts: dict[str, dict[int, Blob]]
    """The stages that each conflicting path has."""


def merge_commits(repo: Repository, ours: str, theirs: str, base: str | None = None) -> Merge:
    """Merge two commits in memory. With a `base`, history is ignored and either side may be a tree."""
    if base:
        # `merge-tree --merge-base` needs git 2.40. Two children of the base have it as their merge base.
        ours, theirs = (repo.scratch_commit(f"{side}^{{tree}}", [base]) for side in (ours, theirs))
    options = ("--write-tree", "-z", "--no-messages")
    output = repo.git.run("-c", "merge.conflictStyle=diff3", "merge-tree", *options, ours, theirs, ok=(0, 1))
    tree, *records = os.fsdecode(output.stdout).split("\0")
    if not tree:  # Status 1 also means a bad name, and then no tree is printed.
        raise GitError(f"git merge-tree failed: {output.stderr}")
    conflicts: dict[str, dict[int, Blob]] = {}
    for record in filter(None, records):
        entry, _, path = record.partition("\t")
        mode, blob, stage = entry.split()
        conflicts.setdefault(path, {})[int(stage)] = Blob(mode, blob)
    if output.status and not conflicts:  # A folder that was renamed in two ways blames no one file.
        conflicts["."] = {}
    return Merge(tree, conflicts)
