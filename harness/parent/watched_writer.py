"""Following what a running writer has changed, with as few git processes as its backend allows."""

import time

from harness.core.agents import READ_TOOLS
from harness.core.events import ToolCalled, ToolReturned
from harness.merging.changed_paths import ChangedPaths
from harness.worktrees.worktree import Worktree

FRESH_SECONDS = 1
"""How long a scan of a worktree stays valid when nothing reports the writes there."""
_READING_TOOLS = (*READ_TOOLS, "glob")
_NAMING_TOOLS = ("write", "edit")
"""These announce their path before they write."""


def fresh_until(started: float) -> float:
    """Return when a scan that has just ended expires, so that scanning takes at most 5% of the time."""
    return started + max(FRESH_SECONDS, 20 * (time.monotonic() - started))


class WatchedWriter:
    """A writer's changed paths and its files as a tree, each read again only when it may have changed.

    A write that was announced needs no `git status`, and a tool that only reads needs nothing. A backend that
    reports no tools is polled on a timer.
    """

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._paths = ChangedPaths(worktree.unused_at, {})
        self._tree: str | None = None
        self._until = 0.0
        self._reports_tools = False
        self._running = 0
        """How many tools that can write are running."""
        self._wrote = False
        """Whether any has begun since the last scan."""
        self._wrote_anywhere = False
        self._unannounced = 0
        self._announced: dict[str, bool] = {}

    def note_tool(self, event: ToolCalled | ToolReturned) -> None:
        name = event.name.lower()
        if isinstance(event, ToolReturned):
            if name not in _READING_TOOLS:
                # A backend may report only the end of a call.
                self._wrote_anywhere |= not self._running
                self._wrote |= not self._running
                self._running = max(0, self._running - 1)
            return
        self._reports_tools = True
        if name in _READING_TOOLS:
            return
        self._running += 1
        self._wrote = True
        if name in _NAMING_TOOLS:
            self._unannounced += 1
        else:
            self._wrote_anywhere = True

    def note_write(self, path: str) -> None:
        self._announced[path] = False
        self._unannounced -= 1
        self._wrote = True

    async def paths(self, base: str, *, asking: bool) -> ChangedPaths:
        """Return the paths that it may have changed. A writer asks after a tool, before reporting its end."""
        started = time.monotonic()
        expired = started >= self._until
        unknown = base != self._paths.base or (expired and not self._reports_tools)
        finished = self._wrote and not self._running
        due = (self._wrote or self._running > 0) if asking else (finished and expired)
        if not (unknown or due):
            return self._paths
        unknown = unknown or self._wrote_anywhere or self._unannounced > 0
        self._wrote, self._unannounced, self._tree = False, 0, None
        self._wrote_anywhere = self._wrote_anywhere and self._running > 1
        self._paths = ChangedPaths(base, self._announced | dict(self._paths.gone))
        if unknown:
            self._until = fresh_until(started)
            try:
                found = await self._worktree.changed_paths(base)
            except BaseException:
                self._wrote = self._wrote_anywhere = True
                raise
            self._paths, self._until = ChangedPaths(base, self._announced | found), fresh_until(started)
        return self._paths

    async def tree(self) -> str:
        """Return its files as a tree, no older than the last scan of its paths."""
        if tree := self._tree:
            return tree
        started, paths = time.monotonic(), self._paths
        tree = await self._worktree.snapshot()
        if paths is self._paths:
            self._tree = tree
        self._until = max(self._until, fresh_until(started))
        return tree
