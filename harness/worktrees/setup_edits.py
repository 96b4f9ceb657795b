"""Keeping what `install` and `setup` did to tracked files out of a writer's change. All calls block.

The content decides, so it makes no difference whether the writer has staged or committed such a file.
"""

import json
from collections.abc import Container, Sequence
from pathlib import Path

from harness.repo.git import Git
from harness.repo.snapshot import Index
from harness.repo.trees import Blob, changes
from harness.worktrees.records import write_json
from harness.worktrees.setup_files import SetupFiles

Versions = dict[str, dict[str, str]]
"""By path, each version that setup left and the one it started from: a mode and an id, or empty for none."""


class SetupEdits:
    """One worktree's record of those edits."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def note(self, files: SetupFiles, index: Index) -> None:
        """Record the files that setup has just edited. That changes the index, so give it a copy."""
        versions, found = self._read(), _entries(index)
        paths = [path for path in files.edited if path in found and files.covers(path)]
        index.update([path for path in paths if not (files.root / path).is_dir()], "--remove")
        left = _entries(index)
        for path in paths:
            if (entry := left.get(path, "")) != found[path]:
                known = versions.setdefault(path, {})
                known[entry] = known.get(found[path], found[path])
        write_json(self._file, versions, durable=True)

    def originals(self, index: Index) -> dict[str, Blob]:
        """Return the files that an index has exactly as setup left them, each as it was before that."""
        versions = self._read()
        entries = _entries(index) if versions else {}
        found = {path: known.get(entries.get(path, "")) for path, known in versions.items()}
        return {path: Blob(*entry.split()) for path, entry in found.items() if entry}

    def forget(self, paths: Container[str]) -> None:
        if versions := self._read():
            kept = {path: known for path, known in versions.items() if path not in paths}
            write_json(self._file, kept, durable=True)

    def __bool__(self) -> bool:
        return self._file.exists()

    def _read(self) -> Versions:
        return json.loads(self._file.read_bytes()) if self else {}


def is_from_other_branch(git: Git, path: str, tree: str, heads: Sequence[str], own: str | None) -> bool:
    """Return whether a tree's version of a file came with a commit of another branch, as by a rebase."""
    for head in (head for head in heads if path not in changes(git, head, tree)):
        commit = git("--literal-pathspecs", "rev-list", "-1", head, "--", path) or head
        asked = ("--format=%(refname)", f"--contains={commit}", "refs/heads", "refs/remotes")
        if set(git("for-each-ref", *asked).split()) - {f"refs/heads/{own}"}:
            return True
    return False


def _entries(index: Index) -> dict[str, str]:
    """Return the mode and id of each path in an index."""
    rows = (row.partition("\t") for row in index("ls-files", "--stage", "-z").split("\0")[:-1])
    return {path: facts.rpartition(" ")[0] for facts, _, path in rows}
