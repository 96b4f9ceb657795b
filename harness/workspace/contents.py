"""Reading and saving what a worktree of ours holds. Nothing here changes it, and all calls block."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness.repo.git import Git
from harness.repo.snapshot import Change, Index, copied_index
from harness.repo.submodules import submodule_git
from harness.repo.worktrees import Linked
from harness.workspace.products import Products, children, stamp
from harness.workspace.records import Record, Records, digest

SAVED = "refs/harness/saved/"


@dataclass(frozen=True)
class Snapshot:
    tree: str
    left_out: list[str]
    """Changed submodules and nested repositories, whose files no tree of this repository can hold."""


class Contents:
    def __init__(self, records: Records, record: Record) -> None:
        self.records = records
        self.record = record
        self.repo = records.repo
        self.path = Path(record.path)
        self.linked = Linked(self.repo, self.path)
        self.git = self.linked.git

    @cached_property
    def products(self) -> Products:
        return Products.read(self.path, self.records.file(self.record.name, "products"))

    def head(self) -> str:
        return self.linked.head().commit or self.record.base

    def snapshot(self) -> Snapshot:
        with self.index() as index:
            changes = self._changes(index)
            index.stage(changes)
            if self.products.made and self.index_was_touched():
                added = index(
                    "diff-index", "--cached", "--name-only", "-z", "--diff-filter=A", self.record.base
                )
                index.drop([path for path in added.split("\0")[:-1] if self.products.covers(path)])
                tree = index.tree()
            else:
                tree = index.tree() if changes else self.repo.tree(self.head())
        nested = [change.path.removesuffix("/") for change in changes if change.repository]
        replaced = ["."] if (self.path / ".git").is_dir() else []
        return Snapshot(tree, [*replaced, *nested, *self._submodule_changes()])

    def tampered(self, commit: str) -> bool:
        with self.index() as index:
            changes = self._changes(index)
        changes += [change for inner in self._submodule_changes().values() for change in inner]
        return self.linked.head().commit != commit or any(change.tracked for change in changes)

    def unsaved(self, tree: str) -> bool:
        """Whether a snapshot holds anything that neither our branch nor the base has."""
        head = self.linked.head()
        commit = head.commit or self.record.base
        held = commit == self.record.base or (head.branch and head.branch == self.record.branch)
        return not held or tree != self.repo.tree(commit)

    def save(self, tree: str) -> str | None:
        if not self.unsaved(tree):
            return None
        parents = [self.head(), *self.linked.merging()]
        label = re.sub(r"[^A-Za-z0-9_]+", "-", self.record.branch or self.record.name)[-100:].strip("-")
        # Named after its contents, so that it never takes the place of other work.
        ref = f"{SAVED}{label}-{digest(tree, parents)[:12]}"
        saved = self.repo.scratch_commit(tree, parents, f"Work saved from {self.record.branch or self.path}")
        self.repo.set_own_ref(ref, saved)
        return ref

    def listed(self, *command: str) -> list[str]:
        """The paths that a git command lists, here and in the submodules."""
        trees = {"": self.git} | {f"{path}/": git for path, git in self._submodules().items()}
        return [prefix + path for prefix, git in trees.items() for path in git.fields(*command, "-z")]

    def untracked(self) -> list[str]:
        """The topmost untracked files and folders, ignored or not."""
        hidden = [path for empty in self._unfilled() for path in children(self.path, f"{empty}/")]
        return self.listed("ls-files", "--others", "--directory") + hidden

    def index_was_touched(self) -> bool:
        return stamp(self.linked.git_dir / "index") != self.record.index

    def trusted(self, index: Index) -> Index:
        if self.index_was_touched():
            index.unflag(sparse=(self.linked.git_dir / "info" / "sparse-checkout").exists())
            # A nested repository that the agent has staged no longer shows as untracked.
            self.record.submodules = dict.fromkeys(index.gitlinks()) | self.record.submodules
        return index

    @contextmanager
    def index(self) -> Iterator[Index]:
        """A copy of the index that overlooks no edit."""
        with copied_index(self.git) as index:
            if not index.file.exists():
                index("read-tree", self.head())  # Else tracked files that are ignored would seem deleted.
            yield self.trusted(index)

    def _changes(self, index: Index, prefix: str = "") -> list[Change]:
        changes = (replace(change, path=prefix + change.path) for change in index.changes())
        return [
            change
            for change in changes
            if not self.products.covers(change.path) and (change.gone or not self._as_filled(change.path))
        ]

    def _as_filled(self, path: str) -> bool:
        """Whether this is a submodule that stands where the harness put it."""
        git = self._submodules().get(path)
        return git is not None and git("rev-parse", "HEAD") == self.record.submodules[path]

    def _submodules(self) -> dict[str, Git]:
        filled = (path for path, commit in self.record.submodules.items() if commit and self._is_folder(path))
        return {path: submodule_git(self.git, path) for path in filled}

    def _unfilled(self) -> list[str]:
        return [
            path for path, commit in self.record.submodules.items() if not commit and self._is_folder(path)
        ]

    def _is_folder(self, path: str) -> bool:
        folder = self.path / path
        return folder.is_dir() and folder.resolve() == folder

    def _submodule_changes(self) -> dict[str, list[Change]]:
        found = {}
        for path, git in self._submodules().items():
            with copied_index(git) as index:
                found[path] = self._changes(index, f"{path}/")
            if not self._as_filled(path):
                found[path].append(Change(path, tracked=True))
        for path in self._unfilled():
            files = children(self.path, f"{path}/")
            found[path] = [Change(file, tracked=False) for file in files if not self.products.covers(file)]
        return {path: changes for path, changes in found.items() if changes}
