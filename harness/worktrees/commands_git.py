"""Which repository the commands in a worktree use, and when the private one is synced. All calls block.

- `lend` seeds the private repository before an agent or checks start, and `take_back` collects afterwards.
- Work under a running writer, such as a lease's update or a child's merge, is `synced`.
- Setup and hooks get a state of their own by `use_private_git`, of which nothing is collected.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.repo.snapshot import stamp
from harness.repo.worktrees import GitDir, Head, point
from harness.worktrees.private_git import PrivateGit
from harness.worktrees.records import Record


class CommandsGit:
    """Switches the commands in one worktree between the real and the private git repository."""

    def __init__(self, record: Record, git_dir: GitDir, private: PrivateGit, sandboxed: bool) -> None:
        self._record = record
        self._real = git_dir
        self._private = private
        self._sandboxed = sandboxed
        self.lock = threading.Lock()
        """Held from collecting a writer's git state to the end of the work that needs it."""
        self.lent = False
        """Whether an agent or a check may be running here, whose private git must then be current."""

    def use_private_git(
        self, head: Head | None = None, merging: Sequence[str] = (), index: Path | None = None
    ) -> None:
        """Make setup or a hook use the private repository, with this HEAD and index or else the real ones.

        Nothing that they do there is collected. `restore_git` ends this.
        """
        with self.lock:
            self.collect()
            self._private.configure()
            if head and index:
                self._private.seed(head, list(merging), index)
            else:
                self._private.seed(self._real.head(), self._real.merging(), self._real.path / "index")
            if not self._sandboxed:  # A sandbox shows its commands another `.git` file.
                self._point(self._private.path)

    def restore_git(self) -> None:
        """Use the private repository if sandboxed, else the real one."""
        if not self._sandboxed:
            self.use_real_git()
        elif self.lent:
            with self.lock:
                self.collect()
                self._private.configure()
                self.seed()

    def lend(self) -> None:
        """Prepare git for an agent or for checks, until `take_back`."""
        self.lent = True
        self.restore_git()

    def take_back(self) -> None:
        """Copy a writer's git state into the real repository, and use only that from now on."""
        self.use_real_git()
        with self.lock:
            self.collect()
            self._private.stop_collecting()
            self.lent = False

    def seed(self) -> None:
        """Copy the real HEAD and index into the private repository, if sandboxed commands are using it."""
        if self._sandboxed and self.lent and self._private.common.is_dir():
            self._private.seed(self._real.head(), self._real.merging(), self._real.path / "index")
            if self._record.holds_work:  # What a reviewer or a check does is thrown away.
                self._private.start_collecting(self._record.branch)

    def collect(self) -> None:
        """Bring a sandboxed writer's commits, HEAD and index into the real repository."""
        self._private.collect(self._record.branch)

    @contextmanager
    def synced(self) -> Iterator[None]:
        """Sync with the private repository around a change that is made while a writer is running."""
        with self.lock:
            self.collect()
            before = self._git_state() if self._sandboxed and self.lent else None
            yield
            if before and self._git_state() != before:
                self.seed()

    def _git_state(self) -> tuple[Head, list[str], list[int]]:
        return self._real.head(), self._real.merging(), stamp(self._real.path / "index")

    def use_real_git(self) -> None:
        """Point the worktree's `.git` file at the user's repository again."""
        if self._private.common.is_dir():
            self._point(self._real.path)

    def mounts(self) -> dict[Path, Path]:
        """Return the files that a sandbox is to replace, each with what it shows instead."""
        return {self._real.worktree / ".git": self._private.pointer}

    def _point(self, git_dir: Path) -> None:
        if (
            self._real.worktree / ".git"
        ).is_file():  # A folder there is an agent's repository, which may hold work.
            point(self._real.worktree, git_dir)
