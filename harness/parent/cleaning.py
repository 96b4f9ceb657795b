"""Removing what finished and dead runs have left. All that is not saved yet is saved first."""

import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from harness.core.errors import GitError, HarnessError
from harness.core.events import WorktreeClosed
from harness.core.protocols import Emit
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.recorder import Recorder
from harness.journal.run_state import RunState
from harness.journal.runs import catch_up, run_ids, running
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.landing.moving import settle
from harness.process.children import end_strays
from harness.repo.orphans import await_orphans
from harness.repo.repository import Repository
from harness.workspace import inventory
from harness.workspace.idle import empty_trash
from harness.workspace.pool import Pool

_STAYS = {
    "live": "a running command uses it",
    "nested": "no ref can hold its changed submodule or nested repository",
    "unknown": "git cannot read it",
}


@dataclass(frozen=True)
class Leftover:
    kind: Literal["worktree", "branch", "conversations", "saved"]
    name: str
    state: str
    size: int | None = None
    kept: str | None = None
    """Why it stays."""
    saved: str | None = None
    """The ref that now has its unsaved work."""


@dataclass
class Cleaning:
    repo: Repository
    journal: Journal
    pool: Pool
    dry_run: bool

    async def leftovers(self) -> AsyncIterator[Leftover]:
        """Each one once it has been dealt with. No run that is being cleared can be resumed meanwhile."""
        with ExitStack() as stack:
            runs = {run: state for run in run_ids(self.journal) if (state := self._claim(run, stack))}
            if not self.dry_run:
                await self._bury([state for state in runs.values() if state.ended is None or state.landing])
            busy, staying = set(run_ids(self.journal)) - set(runs), set()
            for entry in await in_thread(inventory.worktrees, self.repo):
                entry = replace(entry, state="live") if entry.run in busy else entry
                yield (worktree := await self._worktree(entry))
                staying |= {entry.branch} if worktree.kept else set()
            if not self.dry_run:
                await in_thread(empty_trash, self.pool.records.trees, wait=True)
            free = await in_thread(inventory.free_branches, self.repo) - staying
            for state in runs.values():
                self._close_worktrees(state)
                for leftover in (*self._branches(state, free), *self._conversations(state)):
                    yield leftover

    def _claim(self, run: str, stack: ExitStack) -> RunState | None:
        """None for a live run. A finished one with no worktree left need not hold a descriptor."""
        with ExitStack() as claim, suppress(HarnessError):
            claim.enter_context(running(self.journal, run, patience=0.1))
            state = catch_up(self.journal, RunState(id=run))
            if state.ended is None or any(task.worktree for task in state.tasks.values()):
                stack.push(claim.pop_all())
            return state
        return None

    async def _bury(self, dead: list[RunState]) -> None:
        await in_thread(await_orphans)
        for state in dead:
            await in_thread(end_strays, state.id)
            await settle(self.repo, state, self._emit(state))

    async def _worktree(self, entry: inventory.WorktreeInfo) -> Leftover:
        found = Leftover(
            "worktree", str(entry.path), entry.state, entry.size, _STAYS.get(entry.state, entry.stays)
        )
        if self.dry_run or found.kept:
            return found
        retirement = await inventory.remove(self.pool, entry)
        return replace(found, kept=retirement.kept, saved=retirement.saved)

    def _close_worktrees(self, state: RunState) -> None:
        for task in () if self.dry_run else state.tasks.values():
            if task.worktree and not Path(task.worktree).exists():
                self._emit(state)(WorktreeClosed(task=task.id))

    def _branches(self, state: RunState, free: set[str]) -> Iterator[Leftover]:
        """Only those that the harness made and the target contains. A stopped task still needs its own."""
        own = {task.branch for task in state.tasks.values() if task.copied and not _resumable(task)}
        refs = [f"refs/heads/{branch}" for branch in free & own]
        if not (refs and self.repo.resolve(target := f"refs/heads/{state.onto}")):
            return
        for ref, commit in self.repo.refs(f"--merged={target}", *refs).items():
            found = Leftover("branch", ref.removeprefix("refs/heads/"), f"in {state.onto}")
            try:
                if not self.dry_run:
                    self.repo.git("update-ref", "-d", ref, commit)
                    self.pool.records.bookmark(found.name).unlink(missing_ok=True)
            except GitError as error:
                found = replace(found, kept=error.message)
            yield found

    def _conversations(self, state: RunState) -> Iterator[Leftover]:
        """Until a task has landed, `resume` or `send` can still continue its agent."""
        over = (
            task.state == State.MERGED or (task.source and not _resumable(task))
            for task in state.tasks.values()
        )
        if (state.options.goal and state.planned is None) or not all(over):
            return
        run = self.repo.state / "runs" / state.id
        if folders := [folder for folder in run.glob("*") if folder.is_dir()]:
            size = sum(map(inventory.size_of, folders))
            for folder in () if self.dry_run else folders:
                shutil.rmtree(folder)
            yield Leftover("conversations", f"run {state.id}", "finished", size)

    def _emit(self, state: RunState) -> Emit:
        return Recorder(self.journal, state, str, ()).emit


def _resumable(task: TaskState) -> bool:
    return task.state == State.STOPPED or not task.state.ended
