"""A worktree and an agent's conversation, each kept on two machines. All calls block.

Each side sends its changes and merges the other's.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.cluster.clone import bundle, unbundle
from harness.merging.resolution import merge_with_rules
from harness.repo.snapshot import Index, snapshot_tree
from harness.repo.worktrees import GitDir
from harness.settings.model import Settings
from harness.worktrees.files import WorktreeFiles


@dataclass(frozen=True)
class WorktreeState:
    """A worktree's HEAD, the commits that it is merging, and its files."""

    head: str
    merging: tuple[str, ...]
    tree: str
    """The files, committed or not."""
    carrier: str = field(default="", compare=False)
    """A commit of that tree, from which all the rest can be reached."""


@dataclass(frozen=True)
class WorktreeUpdate:
    """A change of a worktree's state, with the objects that it needs."""

    before: WorktreeState
    after: WorktreeState
    bundle: bytes


class WorktreeSync:
    """One side of a worktree that exists on two machines."""

    def __init__(self, git_dir: GitDir, settings: Settings) -> None:
        self._git_dir = git_dir
        self._repo = git_dir.repo
        self._settings = settings
        self.shared = WorktreeState("", (), "")
        """The latest state that both sides know."""

    def start(self, base: str) -> WorktreeState:
        """Return the initial state, from which the other side builds its worktree."""
        self.shared = self._carried(self._read(), base)
        return self.shared

    def become(self, state: WorktreeState) -> None:
        self._write(self._read(), state)
        self.shared = state

    def changes(self, known: Iterable[str] = ()) -> WorktreeUpdate | None:
        """Return the changes on this side since the shared state. They must be sent to the other side."""
        before, now = self.shared, self._read()
        if now == before:
            return None
        # With the last carrier as a parent, a file that has not changed since is not sent again.
        after = self._carried(now, before.carrier)
        update = WorktreeUpdate(
            before, after, bundle(self._repo.git, after.carrier, [before.carrier, *known])
        )
        self.shared = after
        return update

    def absorb(self, update: WorktreeUpdate) -> None:
        """Apply the other side's update. Whatever has changed on this side meanwhile is kept."""
        unbundle(self._repo.git, update.bundle)
        now, before, after = self._read(), update.before, update.after
        moved = (now.head, now.merging) != (before.head, before.merging)
        tree = after.tree if now.tree == before.tree else self._merged(now, update)
        self._write(now, replace(now if moved else after, tree=tree))
        self.shared = after

    def _merged(self, now: WorktreeState, update: WorktreeUpdate) -> str:
        sides = (now.tree, update.after.tree, update.before.carrier)
        return merge_with_rules(self._repo, self._settings, *sides, pinned=True, syntax_aware=False).tree

    def _carried(self, state: WorktreeState, parent: str) -> WorktreeState:
        parents = list(filter(None, [state.head, *state.merging, parent]))
        return replace(state, carrier=self._repo.scratch_commit(state.tree, parents))

    def _read(self) -> WorktreeState:
        head = self._git_dir.head().commit or self.shared.head
        return WorktreeState(head, tuple(self._git_dir.merging()), self._snapshot())

    def _write(self, now: WorktreeState, state: WorktreeState) -> None:
        if state.head != now.head:
            self._git_dir.git("update-ref", "HEAD", state.head)
        if state.tree != now.tree:
            self._restore(now.tree, state.tree)
        elif state.head != now.head:
            self._index("read-tree", "--reset", state.tree)
        if state.merging != now.merging:
            self._git_dir.clear_state()
            if state.merging:
                self._git_dir.start_merge(list(state.merging))

    def _snapshot(self) -> str:
        return snapshot_tree(self._git_dir.git)

    def _restore(self, now: str, tree: str) -> None:
        # Only from an index that has the untracked files does git know which of them must go.
        self._index("read-tree", "--reset", now)
        self._index("read-tree", "--reset", "-u", now, tree)

    @property
    def _index(self) -> Index:
        return Index(self._git_dir.git, self._git_dir.path / "index")


class ReaderSync(WorktreeSync):
    """The parent's side for a read-only agent. A file that it adds stays untracked: that is no tampering."""

    def _restore(self, now: str, tree: str) -> None:
        super()._restore(now, tree)
        self._index("read-tree", "--reset", "HEAD")


class WorkerSync(WorktreeSync):
    """The worker's side, where `setup` has run. The files that it made are neither sent nor removed."""

    def __init__(self, files: WorktreeFiles, settings: Settings) -> None:
        super().__init__(files.git_dir, settings)
        self._files = files

    def _read(self) -> WorktreeState:
        self._files.commands_git.collect()
        return super()._read()

    def _write(self, now: WorktreeState, state: WorktreeState) -> None:
        super()._write(now, state)
        self._files.commands_git.seed()

    def _snapshot(self) -> str:
        return self._files.snapshot().tree

    def _restore(self, now: str, tree: str) -> None:
        self._files.reset_to_tree(tree)


@dataclass(frozen=True)
class FilePiece:
    """A file's new contents, or what was appended to it."""

    name: str
    text: str
    """Text and not bytes, so that secrets are redacted on the way."""
    appended: bool


class FolderSync:
    """One side of the folder that holds an agent's conversation, copied as it grows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shared: dict[str, bytes] = {}

    def changes(self) -> list[FilePiece]:
        """Return what the other side has not been given yet."""
        pieces = []
        for file in sorted(self._folder.rglob("*")):
            name = str(file.relative_to(self._folder))
            before, now = self._shared.get(name), _contents(file)
            if now is not None and now != before:
                kept = len(before) if before and now.startswith(before) else 0
                pieces.append(FilePiece(name, os.fsdecode(now[kept:]), appended=bool(kept)))
                self._shared[name] = now
        return pieces

    def absorb(self, pieces: Iterable[FilePiece]) -> None:
        for piece in pieces:
            file, data = self._folder / piece.name, os.fsencode(piece.text)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)
            with file.open("ab" if piece.appended else "wb") as stream:
                stream.write(data)
            if piece.appended:
                data = self._shared.get(piece.name, b"") + data
            self._shared[piece.name] = data


def _contents(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() and not file.is_symlink() else None
    except FileNotFoundError:  # The agent has just removed it.
        return None
