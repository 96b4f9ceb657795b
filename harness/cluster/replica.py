"""One worktree that exists on two machines. Each side sends its changes and merges the other's."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from harness.cluster.bundles import bundle, unbundle
from harness.landing.ladder import merge_with_rules
from harness.repo.snapshot import Index, snapshot_tree
from harness.repo.worktrees import GitDir
from harness.settings.model import Settings
from harness.workspace.files import WorktreeFiles


@dataclass(frozen=True)
class State:
    head: str
    merging: tuple[str, ...]
    tree: str
    """The files, committed or not."""
    carrier: str = field(default="", compare=False)
    """A commit of that tree, from which all the rest can be reached."""


@dataclass(frozen=True)
class Update:
    before: State
    after: State
    bundle: bytes


class Replica:
    """All calls block."""

    def __init__(self, git_dir: GitDir, settings: Settings) -> None:
        self._git_dir = git_dir
        self._repo = git_dir.repo
        self._settings = settings
        self.shared = State("", (), "")
        """The latest state that both sides know."""

    def start(self, base: str) -> State:
        """The state to make the other replica from."""
        self.shared = self._carried(self._read(), base)
        return self.shared

    def become(self, state: State) -> None:
        self._write(self._read(), state)
        self.shared = state

    def changes(self, known: Iterable[str] = ()) -> Update | None:
        """What has happened here since the shared state. The other side must be given it."""
        before, now = self.shared, self._read()
        if now == before:
            return None
        # With the last carrier as a parent, a file that has not changed since is not sent again.
        after = self._carried(now, before.carrier)
        update = Update(before, after, bundle(self._repo.git, after.carrier, [before.carrier, *known]))
        self.shared = after
        return update

    def absorb(self, update: Update) -> None:
        """Whatever has changed on this side meanwhile is kept."""
        unbundle(self._repo.git, update.bundle)
        now, before, after = self._read(), update.before, update.after
        moved = (now.head, now.merging) != (before.head, before.merging)
        tree = after.tree if now.tree == before.tree else self._merged(now, update)
        self._write(now, replace(now if moved else after, tree=tree))
        self.shared = after

    def _merged(self, now: State, update: Update) -> str:
        sides = (now.tree, update.after.tree, update.before.carrier)
        return merge_with_rules(self._repo, self._settings, *sides, pinned=True, finer=False).tree

    def _carried(self, state: State, parent: str) -> State:
        parents = list(filter(None, [state.head, *state.merging, parent]))
        return replace(state, carrier=self._repo.scratch_commit(state.tree, parents))

    def _read(self) -> State:
        head = self._git_dir.head().commit or self.shared.head
        return State(head, tuple(self._git_dir.merging()), self._snapshot())

    def _write(self, now: State, state: State) -> None:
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


class ReaderReplica(Replica):
    """The parent's side for a read-only agent. A file that it adds stays untracked: that is no tampering."""

    def _restore(self, now: str, tree: str) -> None:
        super()._restore(now, tree)
        self._index("read-tree", "--reset", "HEAD")


class WorkerReplica(Replica):
    """The side that has been set up. What setup made is neither sent nor removed."""

    def __init__(self, files: WorktreeFiles, settings: Settings) -> None:
        super().__init__(files.git_dir, settings)
        self._files = files

    def _snapshot(self) -> str:
        return self._files.snapshot().tree

    def _restore(self, now: str, tree: str) -> None:
        self._files.reset_to_tree(tree)
