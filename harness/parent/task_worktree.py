"""A task's own worktree and leases while a run drives it, and how it is brought up to date.

An update is also how a conflict is handed back: the worktree gets the merge, with its markers.
"""

import asyncio
from dataclasses import dataclass, field, replace

from harness.core import events
from harness.core.agents import Sides
from harness.core.landing import Conflict, MergeResult
from harness.core.tasks import State
from harness.core.threads import in_thread, uncancellable
from harness.journal.task_state import TaskState
from harness.landing.landed import Work, is_built_on
from harness.locks.leases import Holder, lease_key, lease_keys
from harness.merging.resolution import merge_with_rules
from harness.parent import feedback
from harness.parent.checkouts import discard_work, open_worktree, release_worktree
from harness.parent.conflicts import sides_of
from harness.parent.context import Run
from harness.parent.hunks import Hunks, hunks_of
from harness.parent.jobs import JobSlot
from harness.parent.start_point import StartPoint, find_start_point
from harness.repo.diffs import patch
from harness.repo.trees import Change, changes, edit_tree, tracked
from harness.worktrees.worktree import Worktree


@dataclass(frozen=True)
class Update:
    """A task's work, merged with its new base."""

    onto: StartPoint
    work: str
    merge: MergeResult
    stale: set[str] = field(default_factory=set)
    set_aside: str = ""
    sides: Sides | None = None
    """The two changes, where git and the rules could not merge them."""
    hunks: Hunks = field(default_factory=Hunks)

    @property
    def news(self) -> str:
        """What the writer has to know."""
        aside = self.stale and feedback.set_aside(self.stale, self.set_aside)
        news = aside or "Your worktree now has what has landed."
        if self.sides and self.merge.conflicts:
            news += "\n\n" + feedback.conflicts(self.merge.conflicts, self.sides.intent, self.hunks.text)
        return news


class TaskWorktree:
    """The worktree and the leases of a task, while a run drives it."""

    def __init__(self, run: Run, task: TaskState) -> None:
        self._run = run
        self._task = task
        self._worktree: Worktree | None = None
        self.holder = Holder(task.name)
        self._busy = asyncio.Lock()
        """Held while the worktree is changed under a running agent."""
        self._asked_about_base = False

    async def open(self, *, setup: bool = True) -> Worktree:
        """Open it on first use: the one that was kept, a copy of the source, or a new one on the tip."""
        run, task = self._run, self._task
        if self._worktree:
            return self._worktree
        if await self._needs_base():  # Stored before the branch exists, so a resume judges by the same.
            onto = await self.start_point()
            run.record(task, events.BaseChanged(base=onto.commit, stacks_on=onto.stacks_on))
        self._worktree = await open_worktree(
            run.pool, run.recorder, task, run.settings.branch_prefix, setup=setup
        )
        return self._worktree

    async def _needs_base(self) -> bool:
        """Whether it has no base, or one that git has pruned since no branch held it yet."""
        task = self._task
        if task.checkout.on_own_branch or (task.change.base and task.change.commit):
            return False
        return not task.change.base or await in_thread(self._run.repo.resolve, task.change.base) is None

    async def recover(self) -> None:
        """Finish an interrupted update, and release the old copy of a branch that was adopted again."""
        task = self._task
        if task.checkout.worktree and not task.checkout.on_own_branch:
            await release_worktree(self._run.pool, self._run.recorder, task)
        await self._checkout_update()

    async def close(self, ending: events.TaskEnded | None) -> None:
        """End the task. Its worktree goes away when it has landed, and stays otherwise."""
        run, task = self._run, self._task
        state = task.state if task.state.ended or not ending else ending.state
        done = state in (State.MERGED, State.ANSWERED)
        try:
            # First, since another command may take the task once it has ended.
            if self._worktree and not done:
                await run.pool.keep(self._worktree)
            if ending:
                run.recorder.emit(ending.of(task.name), provided=lambda: not task.state.ended)
        finally:
            run.leases.release(self.holder)
        if task.checkout.worktree and task.state in (State.MERGED, State.ANSWERED):
            await release_worktree(run.pool, run.recorder, task, self._worktree if done else None)
        elif task.lost and task.state == State.DROPPED:
            await discard_work(run.pool, run.recorder, task)

    async def start_point(self) -> StartPoint:
        return await find_start_point(self._run, self._task, self.holder.paths)

    def below(self) -> list[TaskState]:
        """Return the tasks whose changes this one needs."""
        earlier = map(self._run.task, self._task.builds_on)
        return [other for other in earlier if not (other.changed_nothing or other.lost)]

    async def base_is_outdated(self) -> bool:
        """Whether the task has to be moved before it is judged. It is asked once a run."""
        task = self._task
        asked, self._asked_about_base = self._asked_about_base, True
        if not asked and await self._follows_squashed_pull_request():
            return True
        if asked or task.external or task.delivery.pull_request or task.policy.only_reviews:
            return False
        return await self.builds_on_old_version()

    async def _follows_squashed_pull_request(self) -> bool:
        """Whether the task's next pull request would show the change of its last one again."""
        task, change = self._task, self._task.change
        if task.external or not (task.policy.proposes and task.delivery.pull_request):
            return False
        if not change.pinned or change.stacks_on:
            return False
        repo, tip = self._run.repo, await in_thread(self._run.tip)
        if await in_thread(repo.contains, tip, change.base):
            return False
        # Moving onto unpushed commits would keep it from being proposed at all.
        return not await in_thread(repo.git, "rev-list", "-1", tip, "--not", "--remotes", "--")

    async def builds_on_old_version(self) -> bool:
        """Whether the task's base has an earlier attempt of one that it builds on."""
        below, base = self.below(), self._task.change.base
        if not below or not all(other.state in (State.READY, State.MERGED) for other in below):
            return False
        works, tip = [Work.of(other) for other in below], await in_thread(self._run.tip)
        return await in_thread(lambda: not all(is_built_on(self._run.repo, tip, base, one) for one in works))

    async def merge_base_in(self, work: str, *, syntax_aware: bool = True, give_up: bool = False) -> Update:
        """Merge the work, a commit or a tree, with the base that it should have now.

        Stale changes to locked paths are left out, and with `give_up` all changes to them.
        """
        update = await in_thread(self._merge_base_in, work, await self.start_point(), syntax_aware, give_up)
        return await self._described(update)

    async def update_from(self, conflict: Conflict) -> Update:
        """Return the update that a conflict from the queue has made already."""
        assert self._task.change.commit
        update = Update(StartPoint(conflict.tip, []), self._task.change.commit, conflict.merge)
        return await self._described(update)

    async def _described(self, update: Update) -> Update:
        merge = update.merge
        if not (merge.conflicts or merge.by_syntax):
            return update
        sides = await sides_of(self._run, self._task.change.base, update.work, update.onto.commit, merge)
        hunks = await in_thread(hunks_of, self._run.repo.git, merge.tree, merge.conflicts)
        return replace(update, sides=sides, hunks=hunks)

    async def record_update(
        self, update: Update, failure: events.AttemptFailed | None = None, *, setup: bool = True
    ) -> None:
        """Bring the worktree up to date. It is recorded first, so that a resume can finish it."""
        run, task, result, onto = self._run, self._task, update.merge, update.onto
        worktree = await self.open(setup=setup)
        # Git prunes what only the journal names.
        await in_thread(worktree.files.save_commit, result.tree, [onto.commit])
        conflict: list[events.Event] = []
        if sides := update.sides:
            trees, left = [onto.commit, update.work], result.conflicts
            conflict.append(events.Conflicted(sides=sides, marked=result.tree, trees=trees, paths=left))
            conflict.append(events.ResolutionChosen.from_merge(result))
        if failure and failure.conflict and update.hunks.complete and not (failure.check or update.stale):
            failure = failure.model_copy(update={"hunks_suffice": True})
        based = events.BaseChanged(
            base=onto.commit,
            stacks_on=onto.stacks_on,
            regenerate=result.regenerate,
            moved_leases=sorted(await in_thread(self._moved_keys, onto.commit)),
            tree=result.tree,
            failure=failure,
        )
        run.record(task, *conflict, based)  # Together, or the old commit would pass for a resolution.
        await self._checkout_update()

    async def _checkout_update(self) -> None:
        if tree := self._task.checkout.pending_tree:
            unmerged = await in_thread(self._conflicts_without_markers, tree)
            await (await self.open()).merge_in(self._task.change.base, tree, unmerged)
            self._run.record(self._task, events.WorktreeUpdated())

    def _conflicts_without_markers(self, tree: str) -> dict[str, Change]:
        """Return both sides of each conflict where the tree just has one side's file, such as an image."""
        git, conflict = self._run.repo.git, self._task.resolution.conflict
        if not (conflict and conflict.paths and conflict.marked == tree):
            return {}
        target, work = conflict.trees
        sides, merged = changes(git, target, work), changes(git, target, tree)
        found = {}
        for path in filter(sides.__contains__, conflict.paths):
            kept = merged[path].new if path in merged else sides[path].old
            if kept and kept in sides[path] and all(one.is_file for one in sides[path] if one):
                found[path] = sides[path]
        return found

    async def before_write(self, path: str, slot: JobSlot) -> str | None:
        """Take the lease for a write that the harness sees, and bring the worktree up to date.

        Return a text for the writer if the path has changed, so that the write may not be made.
        """
        run, key = self._run, lease_key(self._run.settings.locked, path)
        async with self._busy:
            if key is None or key in self.holder.paths or self._task.competing:
                return None
            run.record(self._task, events.StepStarted(step="waiting", detail=f"for the lease on {key}"))
            async with slot.paused():
                gave_way = await run.leases.take(self.holder, {key})
                refusal = await uncancellable(self._catch_up(key, gave_way))
            run.record(self._task, events.StepStarted(step="writing"))
            return refusal

    async def _catch_up(self, key: str, gave_way: bool) -> str | None:
        worktree = await self.open()
        update = await self.merge_base_in(await worktree.snapshot(), give_up=gave_way)
        stale = bool(update.stale or gave_way)
        # Where the locked path is current, conflicts elsewhere can wait until the writer is done.
        if stale or (update.onto.commit != self._task.change.base and update.merge.method in ("git", "rule")):
            await self.record_update(update)
        # An earlier update, made for another reason, may have changed the path since the writer looked.
        if not (stale or key in self._task.checkout.moved_leases):
            return None
        news = update.news if stale else feedback.set_aside([key], "")
        cause = feedback.GAVE_WAY if gave_way else ""
        there = await in_thread(self._describe_locked, worktree, key)
        return f"{cause}This write was not made. {news}\n\n{there}"

    def _describe_locked(self, worktree: Worktree, key: str) -> str:
        path = worktree.path / key
        if key.endswith("/"):
            names = [
                name for name in tracked(self._run.repo.git, self._task.change.base) if name.startswith(key)
            ]
            return f"{key} now has{' these last' if len(names) > 50 else ''}:\n" + "\n".join(names[-50:])
        if not path.is_file() or path.is_symlink() or path.stat().st_size > feedback.LONG_OUTPUT:
            return f"Read {key} again."
        return f"{key} now reads:\n{path.read_text(errors='replace')}"

    def _moved_keys(self, onto: str) -> set[str]:
        """Return the leases under which something differs between the task's base and this commit."""
        locked = self._run.settings.locked
        return (
            lease_keys(locked, changes(self._run.repo.git, self._task.change.base, onto)) if locked else set()
        )

    def _merge_base_in(self, work: str, onto: StartPoint, syntax_aware: bool, give_up: bool) -> Update:
        repo, settings, base = self._run.repo, self._run.settings, self._task.change.base
        own = changes(repo.git, base, work)
        keys = lease_keys(settings.locked, own)
        stale = (self._moved_keys(onto.commit) & (keys | self.holder.paths)) | (keys if give_up else set())
        aside = {
            path: change.old for path, change in own.items() if lease_key(settings.locked, path) in stale
        }
        kept = edit_tree(repo.git, work, aside)
        syntax_aware = syntax_aware and self._run.may_merge_by_syntax(self._task)
        result = merge_with_rules(
            repo, settings, onto.commit, kept, base, pinned=True, syntax_aware=syntax_aware
        )
        return Update(onto, kept, result, stale, patch(repo.git, kept, work) if aside else "")
