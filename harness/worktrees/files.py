"""Reading, saving and changing the files, the index and HEAD of a worktree of ours. All calls block."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from harness.core.patterns import matches
from harness.core.wording import format_names
from harness.process import sandbox
from harness.repo.git import Git
from harness.repo.snapshot import Index, StatusEntry, copied_index, stamp
from harness.repo.submodules import fill_submodules, has_own_objects, submodule_git
from harness.repo.trees import BASE, OURS, THEIRS, Change, changes, edit_tree
from harness.repo.worktrees import GitDir, erase
from harness.worktrees.commands_git import CommandsGit
from harness.worktrees.private_git import PrivateGit
from harness.worktrees.records import Record, Records, digest
from harness.worktrees.setup_edits import SetupEdits, is_from_other_branch
from harness.worktrees.setup_files import SetupFiles, children
from harness.worktrees.user_git import UserGit

SAVED = "refs/harness/saved/"


@dataclass(frozen=True)
class Snapshot:
    """A worktree's files as a tree, and what that tree lacks."""

    tree: str
    left_out: list[str] = field(default_factory=list)
    """Changed submodules and nested repositories, whose files no tree of this repository can hold."""
    unreadable: list[str] = field(default_factory=list)
    staged: str | None = None
    """The tree with the staged versions that no file or commit has, if there are any."""
    ignored: list[str] = field(default_factory=list)
    """The topmost paths that an ignore rule matches, outside submodules."""


class WorktreeFiles:
    """The blocking operations on a worktree's files, index and HEAD. `Worktree` is the async wrapper."""

    def __init__(
        self, records: Records, record: Record, sandboxed: bool = False, user: UserGit | None = None
    ) -> None:
        self.records = records
        self.record = record
        self.repo = records.repo
        self.path = Path(record.path)
        self.git_dir = GitDir(self.repo, self.path)
        self.git = self.git_dir.git
        exposed = sandboxed and sandbox.kind() != "bubblewrap"
        self.private = PrivateGit(self.git_dir, user or UserGit(self.repo), exposed=exposed)
        self.commands_git = CommandsGit(record, self.git_dir, self.private, sandboxed)
        self.setup_edits = SetupEdits(records.file(record.name, "setup-edits"))
        self.last_snapshot: Snapshot | None = None
        self.notices: list[str] = []
        """Warnings that have not been shown to the user yet."""

    @cached_property
    def setup_files(self) -> SetupFiles:
        return SetupFiles.read(self.path, self.records.file(self.record.name, "setup-files"))

    def head(self) -> str:
        return self.git_dir.head().commit or self.record.base

    def snapshot(self, deletions: bool = True) -> Snapshot:
        """Write a tree of the files, without ignored ones and those that setup made.

        The worktree stays as is.
        """
        with self.index() as index:
            found, ignored = index.status(ignored=True)
            changes = [change for change in self._work_among(found) if deletions or not change.gone]
            index.stage(changes)
            if self.setup_files.made and self.index_was_touched():
                self.setup_files.unstage(index, self.record.base)
                tree = index.tree()
            elif changes:
                tree = index.tree()
            else:
                tree = self.repo.tree(self.head())
            if self.setup_edits and (changes or self.index_was_touched()):
                tree = self._without_setup_edits(index, tree)
        nested = [change.path.removesuffix("/") for change in changes if change.repository]
        replaced = ["."] if (self.path / ".git").is_dir() else []
        unreadable = [change.path for change in changes if not change.readable]
        staged = {change.path: change.staged_only for change in changes if change.staged_only}
        self.last_snapshot = Snapshot(
            tree,
            [*replaced, *nested, *self._submodule_changes()],
            unreadable,
            edit_tree(self.git, tree, staged) if staged and self.index_was_touched() else None,
            ignored,
        )
        return self.last_snapshot

    def _without_setup_edits(self, index: Index, tree: str) -> str:
        heads = [self.head(), *self.git_dir.merging()]
        originals = {
            path: blob
            for path, blob in self.setup_edits.originals(index).items()
            if not is_from_other_branch(self.repo.git, path, tree, heads, self.record.branch)
        }
        if originals:
            self.notices.append(
                f"What `install` or `setup` changed in {format_names(sorted(originals))} is not the writer's "
                "work, so it is left out. If you want it, run that command in your checkout and commit."
            )
        return edit_tree(self.git, tree, originals)

    def changed_paths(self, base: str) -> dict[str, bool]:
        """Return the paths that may differ from a base, each with whether it is gone. No tree is written."""
        with self.commands_git.lock, self.index() as index:
            committed, edited = changes(self.repo.git, base, self.head()), self._changes(index)
        paths = {path: not change.new for path, change in committed.items()}
        return paths | {change.path: not os.path.lexists(self.path / change.path) for change in edited}

    def tampered(self, commit: str) -> bool:
        """Return whether HEAD or a tracked file differs from a commit, apart from what setup changed."""
        with self.index() as index:
            changes = self._changes(index)
        changes += [change for inner in self._submodule_changes().values() for change in inner]
        return self.git_dir.head().commit != commit or any(change.tracked for change in changes)

    def unsaved(self, tree: str) -> bool:
        """Return whether a snapshot holds anything that neither our branch nor the base has."""
        head = self.git_dir.head()
        commit = head.commit or self.record.base
        held = commit == self.record.base or (head.branch and head.branch == self.record.branch)
        return not held or tree != self.repo.tree(commit)

    def save(self, tree: str) -> str | None:
        """Save a tree under a ref and return the ref, or None if the branch or the base already has it."""
        if not self.unsaved(tree):
            return None
        return self.save_commit(tree, [self.head(), *self.git_dir.merging()])

    def save_commit(self, tree: str, parents: list[str]) -> str:
        label = re.sub(r"[^A-Za-z0-9_]+", "-", self.record.branch or self.record.name)[-100:].strip("-")
        # Named after its contents, so that it never takes the place of other work.
        ref = f"{SAVED}{label}-{digest(tree, parents)[:12]}"
        saved = self.repo.scratch_commit(tree, parents, f"Work saved from {self.record.branch or self.path}")
        self.repo.set_own_ref(ref, saved)
        return ref

    def held_commits(self) -> dict[str, str]:
        """Return the commits that removing this worktree would lose, each with what refers to it."""
        return self._held_by_real_git() | self.private.held_commits(self._kept(), everything=True)

    def save_held_commits(self, real: bool = True, everything: bool = True) -> None:
        """Save under refs the commits that removing this worktree would lose.

        Without `everything`, a stash or a branch in the private repository is left where it is.
        """
        if held := self.private.held_commits(self._kept(), everything):
            self.private.fetch(held, self.record.base)
        if real:
            held |= self._held_by_real_git()
        for commit, what in held.items():
            self.tell_saved(what, self.save_commit(self.repo.tree(commit), [commit]))
        self._save_replaced_commits(real, private=everything)

    def _save_replaced_commits(self, real: bool, private: bool) -> None:
        """Save the commits that an amend or a rebase has replaced. That was meant, so nobody is told."""
        if replaced := self.private.replaced_commits(self._kept()) if private else {}:
            self.private.fetch(replaced, self.record.base)
        if real:
            replaced |= self.git_dir.held_commits().replaced().unreachable(self.repo.git, self._kept())
        for commit in replaced:
            if (tree := self.repo.tree(commit)) != self.repo.tree(self.head()):
                self.save_commit(tree, [commit])

    def _held_by_real_git(self) -> dict[str, str]:
        return self.git_dir.held_commits().unreachable(self.repo.git, self._kept())

    def _kept(self) -> list[str]:
        return [self.record.base, self.head(), *self.git_dir.merging()]

    def _clear_state(self) -> None:
        self.save_held_commits(everything=False)
        self.git_dir.clear_state()
        self.private.clear_state()

    def tell_saved(self, what: str, ref: str) -> None:
        self.notices.append(saved_notice(self.record.branch or str(self.path), what, ref))

    def emptied(self) -> bool:
        """Return whether the files were deleted wholesale, as a cleaner of temporary folders does."""
        names = os.listdir(self.path)
        if ".git" not in names:
            return bool(self.git("ls-files", "--deleted"))
        if any(name[0] != "." for name in names):
            return False
        return any(name[0] != "." for name in self.git.fields("ls-tree", "-z", "--name-only", self.head()))

    def mark_handed_out(self) -> None:
        """Record the time of handing the worktree out, so that later changes to its files can be detected."""
        os.utime(self.path)
        self.record.handed_out = self.path.stat().st_ctime_ns

    def listed(self, *command: str) -> list[str]:
        """Return the paths that a git command lists, here and in the submodules."""
        trees = {"": self.git} | {f"{path}/": git for path, git in self._submodules().items()}
        return [prefix + path for prefix, git in trees.items() for path in git.fields(*command, "-z")]

    def untracked(self) -> list[str]:
        """List the topmost untracked files and folders, ignored or not."""
        hidden = [path for empty in self._unfilled() for path in children(self.path, f"{empty}/")]
        return self.listed("ls-files", "--others", "--directory") + hidden

    def index_was_touched(self) -> bool:
        return stamp(self.git_dir.path / "index") != self.record.index

    def trusted(self, index: Index) -> Index:
        """Clear the index flags that could hide an agent's edits, and record any staged repositories."""
        if self.index_was_touched():
            index.unflag(sparse=(self.git_dir.path / "info" / "sparse-checkout").exists())
            # A nested repository that the agent has staged no longer shows as untracked.
            self.record.submodules = dict.fromkeys(index.gitlinks()) | self.record.submodules
        return index

    @contextmanager
    def index(self) -> Iterator[Index]:
        """Yield a temporary copy of the index, without flags that hide edits."""
        with copied_index(self.git) as index:
            if not index.file.exists():
                index("read-tree", self.head())  # Else tracked files that are ignored would seem deleted.
            yield self.trusted(index)

    def _changes(self, index: Index, prefix: str = "") -> list[StatusEntry]:
        return self._work_among(replace(change, path=prefix + change.path) for change in index.changes())

    def _work_among(self, changes: Iterable[StatusEntry]) -> list[StatusEntry]:
        return [
            change
            for change in changes
            if not self.setup_files.covers(change.path) and (change.gone or not self._as_filled(change.path))
        ]

    def _as_filled(self, path: str) -> bool:
        """Return whether a path is a submodule that is still at the commit that we checked out."""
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
            if has_own_objects(git) or not self._as_filled(path):
                found[path].append(StatusEntry(path, tracked=True))
        for path in self._unfilled():
            files = children(self.path, f"{path}/")
            found[path] = [
                StatusEntry(file, tracked=False) for file in files if not self.setup_files.covers(file)
            ]
        return {path: changes for path, changes in found.items() if changes}

    def switch(self, *target: str) -> None:
        """Check out a commit or a branch, over whatever is there."""
        self.git_dir.clear_state()
        self.private.reset()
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
        if keep:
            for path in self.listed("ls-files", "--others", "--exclude-standard"):
                self._sweep(path, ())

    def remove_untracked(self, path: str) -> None:
        """Remove an untracked file or folder, except what setup made. A folder's path ends in a slash."""
        self._sweep(path, ())

    def parents(self) -> list[str]:
        """Return the next commit's parents: HEAD, unless an agent took it elsewhere, and those of a merge."""
        head = self.git_dir.head()
        tip = head.commit or self.record.base
        if self.record.branch and head.branch != self.record.branch:
            ours = self.repo.resolve(f"refs/heads/{self.record.branch}") or self.record.base
            if not self.repo.contains(tip, ours):
                self.save(self.repo.tree(tip))
                tip = ours
        return [tip, *self.git_dir.merging()]

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        """Commit a tree, unless nothing is new. The branch and the index are updated, and the files stay."""
        commit = parents[0]
        if parents[1:] or tree != self.repo.tree(commit):
            commit = self.repo.commit(tree, parents, message)
        if self.index_was_touched() and (staged := self.snapshot().staged):
            self.save(staged)
        index = self._own_index()
        self._attach()
        index("reset", "-q", commit, "--")
        self._clear_state()
        self._record_index_stamp()
        return commit

    def reset_to_tree(self, tree: str) -> None:
        """Save unsaved work, then reset the files and the index to a tree. Files that setup made stay."""
        now = self.snapshot()
        if self.record.holds_work:
            self.save(now.tree)
            if now.staged:
                self.save(now.staged)
        index = self._own_index()
        # Only from an index that has the untracked files does git know which of them must go.
        index("read-tree", "--reset", now.tree)
        index("read-tree", "--reset", "-u", now.tree, tree)
        self._record_index_stamp()
        if self.setup_edits:
            self.setup_edits.forget(changes(self.repo.git, now.tree, tree))
        if self.setup_files.made:
            added = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", now.tree, tree)
            self.setup_files.disown(self.git.fields(*added))
            self.setup_files.write(self.records.file(self.record.name, "setup-files"))
        changed = {path: commit for path, commit in self.record.submodules.items() if path in now.left_out}
        self.record.submodules |= fill_submodules(self.git, self.repo.root, leave=changed)
        self.records.write(self.record, durable=self.record.holds_work)

    def merge_in(self, onto: str, tree: str) -> None:
        """Merge `onto` into the branch: now if it is a fast-forward, otherwise with the next commit."""
        tip, *others = self.parents()
        self.reset_to_tree(tree)
        others = [other for other in others if not self.repo.contains(onto, other)]
        if self.repo.contains(onto, tip):
            tip = onto
        elif not self.repo.contains(tip, onto):
            others.append(onto)
        self._attach()
        self._clear_state()
        self.git("update-ref", "HEAD", tip)
        if others:
            self.git_dir.start_merge(others)

    def mark_unmerged(self, sides: Mapping[str, Change]) -> None:
        """Put conflicts in the index, so that `git status` lists them and `git checkout --ours` works.

        Each path's `old` is the version that is being merged in, and its `new` is the worktree's own.
        """
        tip, *others = self.parents()
        base = self.repo.merge_base(tip, others[-1]) if others else tip
        since = changes(self.repo.git, base, others[-1]) if base and others else {}
        lines = ""
        for path, (theirs, ours) in sides.items():
            stages = {BASE: since[path].old if path in since else None, OURS: ours, THEIRS: theirs}
            lines += "".join(f"{one.mode} {one.id} {n}\t{path}\0" for n, one in stages.items() if one)
        index = self._own_index()
        index.drop(list(sides))
        index("update-index", "-z", "--index-info", stdin=os.fsencode(lines))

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


def saved_notice(owner: str, what: str, ref: str) -> str:
    return (
        f"The worktree of {owner} held {what}. That is saved. Get it back with: git switch -c rescued {ref}"
    )
