"""A task's own worktree and leases: opening them, keeping them up to date, and letting them go."""

import asyncio
import re
from dataclasses import dataclass

from harness.core import events
from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.landing.ladder import MergeResult, merge_with_rules
from harness.landing.resolution import sides_of
from harness.locks.keys import lease_key, lease_keys
from harness.locks.leases import Holder
from harness.parent import feedback
from harness.parent.context import Run
from harness.parent.foundation import Foundation, foundation_of
from harness.repo.diffs import patch
from harness.repo.trees import changes, edit_tree
from harness.workspace.worktree import Worktree


@dataclass(frozen=True)
class Update:
    """A task's work, merged with what it should now stand on."""

    onto: Foundation
    work: str
    merge: MergeResult
    moved: set[str]
    stale: set[str]
    set_aside: str

    @property
    def news(self) -> str:
        """What the writer has to know."""
        aside = self.stale and feedback.set_aside(self.stale, self.set_aside)
        texts = (aside or "Your worktree now has what has landed.", feedback.conflicts(self.merge.conflicts))
        return "\n\n".join(filter(None, texts))


class Desk:
    def __init__(self, run: Run, task: TaskState) -> None:
        self._run = run
        self._task = task
        self._worktree: Worktree | None = None
        self.holder = Holder(task.id)
        self.busy = asyncio.Lock()
        """Held while the worktree is changed under a running agent."""

    async def worktree(self, *, setup: bool = True) -> Worktree:
        """Opened on first use: the one that was kept, a copy of the source, or a new one on the tip."""
        run, task = self._run, self._task
        if self._worktree:
            return self._worktree
        if task.copied and task.branch:
            self._worktree = await run.pool.reopen(
                task.worktree or "", task.branch, commit=task.commit or task.base, setup=setup
            )
        else:
            if not task.base:  # Stored once, before the branch exists, so a resume judges by the same one.
                onto = await self.foundation()
                run.emit(events.Based(task=task.id, base=onto.commit, stacks_on=onto.stacks_on))
            name = re.sub(r"[^\w-]+", "-", task.id).strip("-")[:80] if task.source else task.id
            number = f"{list(run.state.tasks).index(task.id) + 1}-" if name != task.id else ""
            branch = f"{run.settings.branch_prefix}{run.state.id}/{number}{name}"
            self._worktree = await run.pool.open(task.commit or task.base, branch=branch, setup=setup)
        run.emit(
            events.WorktreeOpened(
                task=task.id, path=str(self._worktree.path), branch=self._worktree.branch or ""
            )
        )
        return self._worktree

    async def close(self) -> None:
        """A worktree goes away when its task has landed, and stays otherwise."""
        run, task = self._run, self._task
        run.leases.release(self.holder)
        if task.worktree and task.state in (State.MERGED, State.ANSWERED):
            if await put_away(run, task, self._worktree):
                run.emit(events.WorktreeClosed(task=task.id))
        elif self._worktree:
            await run.pool.keep(self._worktree)

    async def foundation(self) -> Foundation:
        return await foundation_of(self._run, self._task, set(self.holder.held))

    async def prepare(self, work: str, *, finer: bool = True, give_up: bool = False) -> Update:
        """Merge the work, a commit or a tree, with its foundation. Stale changes to locked paths are left
        out, and with `give_up` all changes to them."""
        return await in_thread(self._prepare, work, await self.foundation(), finer, give_up)

    async def apply(
        self, update: Update, setback: events.SetBack | None = None, *, setup: bool = True
    ) -> None:
        """Bring the worktree up to date. It is recorded first, so that a resume can finish it."""
        run, task, result, onto = self._run, self._task, update.merge, update.onto
        await self.worktree(setup=setup)
        if met := [*result.conflicts, *result.finer]:
            sides = await in_thread(sides_of, run.repo, task.base, update.work, onto.commit, met)
            trees, left = [onto.commit, update.work], result.conflicts
            run.emit(
                events.Conflicted(task=task.id, sides=sides, marked=result.tree, trees=trees, paths=left)
            )
            run.emit(events.Combined(task=task.id, rung=result.rung, paths=left or result.finer))
        based = events.Based(
            task=task.id,
            base=onto.commit,
            stacks_on=onto.stacks_on,
            regenerate=result.regenerate,
            moved=sorted(update.moved),
            tree=result.tree,
            setback=setback,
        )
        run.emit(based)
        await self.finish_update()

    async def finish_update(self) -> None:
        if tree := self._task.pending_tree:
            await (await self.worktree()).merge_in(self._task.base, tree)
            self._run.emit(events.Updated(task=self._task.id))

    def _prepare(self, work: str, onto: Foundation, finer: bool, give_up: bool) -> Update:
        repo, settings, base = self._run.repo, self._run.settings, self._task.base
        own = changes(repo.git, base, work)
        keys = lease_keys(settings.locked, own)
        moved = lease_keys(settings.locked, changes(repo.git, base, onto.commit))
        stale = (moved & (keys | set(self.holder.held))) | (keys if give_up else set())
        aside = {
            path: change.old for path, change in own.items() if lease_key(settings.locked, path) in stale
        }
        kept = edit_tree(repo.git, work, aside)
        confirmable = (
            bool(self._run.checker.commands(*self._task.spec.checks)) or not self._run.options.no_review
        )
        result = merge_with_rules(
            repo, settings, onto.commit, kept, base, pinned=True, finer=finer and confirmable
        )
        return Update(onto, kept, result, moved, stale, patch(repo.git, kept, work) if aside else "")


async def put_away(run: Run, task: TaskState, worktree: Worktree | None = None) -> bool:
    """Save a task's worktree and give it back to the pool. False when it has to stay."""
    assert task.worktree and task.branch
    try:
        worktree = worktree or await run.pool.reopen(
            task.worktree, task.branch, commit=task.commit or task.base, setup=False
        )
        kept = await run.pool.release(worktree)
    except HarnessError as error:
        kept = error.message
    if kept:
        run.emit(events.Notice(text=f"The worktree of {task.id!r} is kept at {task.worktree}: {kept}"))
    return not kept
