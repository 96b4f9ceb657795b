"""Early warning: a writer hears of a conflict while it can still steer round it."""

import time
from dataclasses import dataclass

from harness.core.errors import GitError
from harness.core.threads import in_thread
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.landing.overlap import Draft, overlaps
from harness.repo.diffs import messages
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.workspace.worktree import Worktree

FRESH_SECONDS = 1
"""How long a look at a writer holds when that writer does not report its own writes."""


@dataclass
class _Watched:
    worktree: Worktree
    draft: Draft | None = None
    tree: str = ""
    until: float = 0


class Lookout:
    def __init__(self, repo: Repository, settings: Settings, state: RunState) -> None:
        self._repo = repo
        self._settings = settings
        self._state = state
        self._writers: dict[str, _Watched] = {}
        self._told: set[tuple[str, str, str]] = set()
        self._compared: dict[tuple[str, str], tuple[Draft, Draft]] = {}

    def watch(self, task: str, worktree: Worktree) -> None:
        self._writers[task] = _Watched(worktree)

    def forget(self, task: str) -> None:
        self._writers.pop(task, None)

    def touched(self, task: str) -> None:
        if task in self._writers:
            self._writers[task].until = 0

    async def warnings(self, task: TaskState) -> list[str]:
        """What this writer is about to collide with, and has not been told."""
        try:
            if not (mine := await self._draft(task)):
                return []
            rivals = [
                other for other in self._state.tasks.values() if other is not task and not other.state.ended
            ]
            drafts = [draft for other in rivals if (draft := await self._draft(other))]
            return await in_thread(self._compare, mine, drafts)
        except GitError:  # A worktree that changes under a look is no reason to fail its writer.
            return []

    async def _draft(self, task: TaskState) -> Draft | None:
        watched = self._writers.get(task.name)
        if watched is None:
            return Draft(task.name, task.base, task.commit) if task.commit else None
        if (started := time.monotonic()) >= watched.until:
            watched.until = started + FRESH_SECONDS
            base, tree = task.base, await watched.worktree.snapshot()
            if tree != watched.tree:
                watched.draft, watched.tree = await in_thread(self._drafted, task.name, base, tree), tree
            # In a large tree or on a busy machine, looking takes at most a twentieth of the time.
            watched.until = max(watched.until, started + 20 * (time.monotonic() - started))
        return watched.draft

    def _drafted(self, task: str, base: str, tree: str) -> Draft | None:
        """None while a writer has changed nothing, since it then collides with nothing."""
        if tree == self._repo.tree(base):
            return None
        return Draft(task, base, self._repo.scratch_commit(tree, [base]))

    def _compare(self, mine: Draft, drafts: list[Draft]) -> list[str]:
        onto = self._state.onto or ""
        texts = []
        for other in (*drafts, Draft(f"refs/heads/{onto}", mine.base, self._repo.tip(onto))):
            if self._compared.get((mine.name, other.name)) == (mine, other):
                continue
            self._compared[mine.name, other.name] = mine, other
            for found in overlaps(self._repo, self._settings, mine, other):
                if (
                    found.conflict
                    and not found.rule
                    and (key := (mine.name, other.name, found.path)) not in self._told
                ):
                    self._told.add(key)
                    texts.append(
                        f"Your change to {found.path} will conflict with {self._describe(other, found.path)}"
                        "\nKeep your change there as small as you can, or make it elsewhere."
                    )
        return texts

    def _describe(self, other: Draft, path: str) -> str:
        if task := self._state.tasks.get(other.name):
            return f"task {task.id!r}, which is under way and is for: {task.spec.prompt[:500]}"
        intent = " ".join(messages(self._repo.git, other.base, other.commit, paths=[path], limit=3))
        return f"what has landed on {self._state.onto}, which is for: {intent[:500]}"
