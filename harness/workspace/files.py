"""Reading, saving and changing the files, the index and HEAD of a worktree of ours. All calls block."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from harness.core.patterns import matches
from harness.repo.git import Git
from harness.repo.snapshot import Index, StatusEntry, copied_index
from harness.repo.submodules import fill_submodules, submodule_git
from harness.repo.worktrees import GitDir, erase
from harness.workspace.records import Record, Records, digest
from harness.workspace.setup_files import SetupFiles, children, stamp

SAVED = "refs/harness/saved/"


@dataclass(frozen=True)
class Snapshot:
    tree: str
    left_out: list[str]
    """Changed submodules and nested repositories, whose files no tree of this repository can hold."""


class WorktreeFiles:
    def __init__(self, records: Records, record: Record) -> None:
        self.records = records
        self.record = record
        self.repo = records.repo
        self.path = Path(record.path)
        self.git_dir = GitDir(self.repo, self.path)
        self.git = self.git_dir.git

    @cached_property
    def setup_files(self) -> SetupFiles:
        return SetupFiles.read(self.path, self.records.file(self.record.name, "products"))

    def head(self) -> str:
        return self.git_dir.head().commit or self.record.base

    def snapshot(self) -> Snapshot:
        with self.index() as index:
            changes = self._changes(index)
            index.stage(changes)
            if self.setup_files.made and self.index_was_touched():
                added = index(
                    "diff-index", "--cached", "--name-only", "-z", "--diff-filter=A", self.record.base
                )
                index.drop([path for path in added.split("\0")[:-1] if self.setup_files.covers(path)])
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
        return self.git_dir.head().commit != commit or any(change.tracked for change in changes)

    def unsaved(self, tree: str) -> bool:
        """Whether a snapshot holds anything that neither our branch nor the base has."""
        head = self.git_dir.head()
        commit = head.commit or self.record.base
        held = commit == self.record.base or (head.branch and head.branch == self.record.branch)
        return not held or tree != self.repo.tree(commit)

    def save(self, tree: str) -> str | None:
        if not self.unsaved(tree):
            return None
        parents = [self.head(), *self.git_dir.merging()]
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
        return stamp(self.git_dir.path / "index") != self.record.index

    def trusted(self, index: Index) -> Index:
        if self.index_was_touched():
            index.unflag(sparse=(self.git_dir.path / "info" / "sparse-checkout").exists())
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

    def _changes(self, index: Index, prefix: str = "") -> list[StatusEntry]:
        changes = (replace(change, path=prefix + change.path) for change in index.changes())
        return [
            change
            for change in changes
            if not self.setup_files.covers(change.path) and (change.gone or not self._as_filled(change.path))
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

    def _submodule_changes(self) -> dict[str, list[StatusEntry]]:
        found = {}
        for path, git in self._submodules().items():
            with copied_index(git) as index:
                found[path] = self._changes(index, f"{path}/")
            if not self._as_filled(path):
                found[path].append(StatusEntry(path, tracked=True))
        for path in self._unfilled():
            files = children(self.path, f"{path}/")
            found[path] = [
                StatusEntry(file, tracked=False) for file in files if not self.setup_files.covers(file)
            ]
        return {path: changes for path, changes in found.items() if changes}

    def switch(self, *target: str) -> None:
        """`git checkout` a commit or a branch, over whatever is there."""
        self.git_dir.clear_state()
        index, attributes = self._own_index(), stamp(self.path / ".gitattributes")
        used = index.file.exists()
        index("checkout", "-q", "-f", *target, "--")
        if used and attributes != stamp(self.path / ".gitattributes"):
            index.file.unlink()  # Git would not write the files again whose filter or line endings changed.
            index("checkout", "-q", "-f")
        self._record_index_stamp()
        before, self.record.submodules = self.record.submodules, fill_submodules(self.git, self.repo.root)
        for path in before.keys() - self.record.submodules.keys():
            if self._is_folder(path):
                erase(self.path / path / ".git")

    def sweep(self, keep: Sequence[str]) -> None:
        """Remove all that is untracked, except what setup made and the ignored files that `keep` names."""
        for path in self.untracked():
            self._sweep(path, keep)
        for path in self.listed("ls-files", "--others", "--exclude-standard") if keep else []:
            self._sweep(path, ())

    def parents(self) -> list[str]:
        """Of the next commit: HEAD, unless the agent took that to another line of work, and a merge's."""
        head = self.git_dir.head()
        tip = head.commit or self.record.base
        if self.record.branch and head.branch != self.record.branch:
            ours = self.repo.resolve(f"refs/heads/{self.record.branch}") or self.record.base
            if not self.repo.contains(tip, ours):
                self.save(self.repo.tree(tip))
                tip = ours
        return [tip, *self.git_dir.merging()]

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        """Commit a tree if it or a merge is new. The branch and the index follow, and the files stay."""
        commit = parents[0]
        if parents[1:] or tree != self.repo.tree(commit):
            commit = self.repo.commit(tree, parents, message)
        index = self._own_index()
        self._attach()
        index("reset", "-q", commit, "--")
        self.git_dir.clear_state()
        self._record_index_stamp()
        return commit

    def reset_to_tree(self, tree: str) -> None:
        """Save, then make the files and the index equal a tree. What setup made stays."""
        now = self.snapshot()
        if self.record.holds_work:
            self.save(now.tree)
        index = self._own_index()
        # Only from an index that has the untracked files does git know which of them must go.
        index("read-tree", "--reset", now.tree)
        index("read-tree", "--reset", "-u", now.tree, tree)
        self._record_index_stamp()
        if self.setup_files.made:
            added = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", now.tree, tree)
            self.setup_files.disown(self.git.fields(*added))
            self.setup_files.write(self.records.file(self.record.name, "products"))
        changed = {path: commit for path, commit in self.record.submodules.items() if path in now.left_out}
        self.record.submodules |= fill_submodules(self.git, self.repo.root, leave=changed)
        self.records.write(self.record, durable=self.record.holds_work)

    def merge_in(self, onto: str, tree: str) -> None:
        """`onto` joins the branch: at once where that is a fast-forward, else with the next commit."""
        tip, *others = self.parents()
        self.reset_to_tree(tree)
        others = [other for other in others if not self.repo.contains(onto, other)]
        if self.repo.contains(onto, tip):
            tip = onto
        elif not self.repo.contains(tip, onto):
            others.append(onto)
        self._attach()
        self.git_dir.clear_state()
        self.git("update-ref", "HEAD", tip)
        if others:
            self.git_dir.start_merge(others)

    def _sweep(self, path: str, keep: Sequence[str]) -> None:
        made = path in self.setup_files.made
        if (keep and matches(keep, path)) or (made and not path.endswith("/")):
            return
        if not (path.endswith("/") and (made or keep)):
            erase(self.path / path)
            return
        for child in children(self.path, path):
            self._sweep(child, keep)
        if not made:
            with suppress(OSError):  # It holds something that is kept.
                (self.path / path).rmdir()

    def _attach(self) -> None:
        if self.git_dir.head().branch == self.record.branch:
            return
        if self.record.branch:
            self.git("symbolic-ref", "HEAD", f"refs/heads/{self.record.branch}")
        else:
            self.git_dir.detach(self.head())

    def _own_index(self) -> Index:
        self.git_dir.clear_locks(self.record.branch)
        index = Index(self.git, self.git_dir.path / "index")
        return self.trusted(index) if index.file.exists() else index

    def _record_index_stamp(self) -> None:
        self.record.index = stamp(self.git_dir.path / "index")
