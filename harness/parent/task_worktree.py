"""A task's own worktree and leases: where it starts, how it is brought up to date, and its end.

An update is also how a conflict is handed back: the worktree gets the merge, with its markers.
"""

import asyncio
import re
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from harness.core import events
from harness.core.agents import Sides
from harness.core.errors import HarnessError
from harness.core.landing import Conflict, MergeResult
from harness.core.tasks import State
from harness.core.threads import in_thread, uncancellable
from harness.core.wording import format_names
from harness.journal.landings import landing_history
from harness.journal.recorder import Recorder
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.journal.tasks import observe_task
from harness.landing.landed import Work, is_built_on, lost_landings
from harness.landing.regeneration import regenerated
from harness.locks.leases import Holder, lease_key, lease_keys
from harness.locks.write_lock import holding, lock_name
from harness.merging.resolution import merge_with_rules
from harness.parent import feedback
from harness.parent.conflicts import hunks_of, sides_of
from harness.parent.context import Run
from harness.parent.jobs import JobSlot
from harness.repo.diffs import patch
from harness.repo.repository import Repository
from harness.repo.trees import changes, edit_tree, tracked
from harness.worktrees import inventory
from harness.worktrees.files import SAVED
from harness.worktrees.personal import remove_personal
from harness.worktrees.pool import Pool
from harness.worktrees.worktree import Worktree


class StackConflict(HarnessError):
    """The unlanded work that a task needs cannot be combined."""


@dataclass(frozen=True)
class StartPoint:
    commit: str
    stacks_on: list[str]


async def find_start_point(run: Run, task: TaskState, keys: set[str]) -> StartPoint:
    repo = run.repo
    named = map(run.task, [*task.change.stacks_on, *task.progress.after])
    holders = [other for other in run.state.tasks.values() if keys and other.state == State.READY]
    holders = [other for other in holders if keys & lease_keys(run.settings.locked, other.change.files)]
    later = _built_on(run, task) if holders else set()
    holders = [other for other in holders if other.name not in later]  # Else each would wait for the other.
    unlanded = {other.name: other for other in (*named, *holders) if other.state == State.READY}
    commit = task.change.asked_base or await in_thread(run.tip)
    if unlanded and task.change.commit:
        # In a base that has the task's own undone landing, that change would no longer count as its work.
        history = landing_history(run.recorder.journal, run.onto)
        gone = await in_thread(lost_landings, repo, history, commit, task.name)
        unlanded = {
            name: other
            for name, other in unlanded.items()
            if not await in_thread(_comes_after, repo, other, gone)
        }
    stacks_on = dict.fromkeys(
        name for other in unlanded.values() for name in (*other.change.stacks_on, other.name)
    )
    # A pull request may stand on commits of the remote's that the user has not pulled yet.
    if (
        task.delivery.pull_request
        and not stacks_on
        and await in_thread(repo.contains, task.change.base, commit)
    ):
        commit = task.change.base
    # The highest of a stack first: it brings the others along.
    for other in sorted(unlanded.values(), key=lambda other: -len(other.change.stacks_on)):
        assert other.change.commit
        shared = await in_thread(repo.merge_base, commit, other.change.commit)
        if shared == commit:
            commit = other.change.commit
        elif shared != other.change.commit:
            commit = await _merged(run, commit, other.change.commit, shared or other.change.base, other)
    return StartPoint(commit, [name for name in stacks_on if run.task(name).state == State.READY])


def _built_on(run: Run, task: TaskState) -> set[str]:
    """Return the names of the run's tasks that build on this one, also through others."""
    found: set[str] = set()
    level = {task.name}
    while level:
        level = {one.name for one in run.state.tasks.values() if level.intersection(one.builds_on)} - found
        found |= level
    return found


def _comes_after(repo: Repository, task: TaskState, commits: list[str]) -> bool:
    """Whether a task's work has one of these commits in its history."""
    return any(repo.still_contains(task.change.commit or task.change.base, one) for one in commits)


async def _merged(run: Run, tip: str, work: str, base: str, task: TaskState) -> str:
    name = run.state.label(task.name)
    result = await in_thread(
        merge_with_rules, run.repo, run.settings, tip, work, base, pinned=False, syntax_aware=False
    )
    if result.conflicts:
        raise StackConflict(
            f"it builds on {name!r}, which conflicts with the rest of its base in "
            f"{format_names(result.conflicts)}",
            f"Land that first: harness merge {task.typed_name}",
        )
    tree = result.tree
    if result.regenerate:
        tree = await regenerated(run.repo, run.settings, run.pool, tree, tip, result.regenerate)
    return await in_thread(run.repo.commit, tree, [tip, work], f"Merge {name}")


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
    hunks: str = ""

    @property
    def news(self) -> str:
        """What the writer has to know."""
        aside = self.stale and feedback.set_aside(self.stale, self.set_aside)
        news = aside or "Your worktree now has what has landed."
        if self.sides and self.merge.conflicts:
            news += "\n\n" + feedback.conflicts(self.merge.conflicts, self.sides.intent, self.hunks)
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
        return [other for other in earlier if other.state != State.ANSWERED and not other.lost]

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
        return replace(update, sides=sides, hunks=await in_thread(hunks_of, self._run.repo, merge))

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
            await (await self.open()).merge_in(self._task.change.base, tree)
            self._run.record(self._task, events.WorktreeUpdated())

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


async def open_worktree(
    pool: Pool, recorder: Recorder, task: TaskState, prefix: str, *, setup: bool = True
) -> Worktree:
    """Open the worktree that a task kept, or a new one at its commit, on a branch of its own."""
    commit = task.change.commit or task.change.base
    if task.checkout.on_own_branch and task.checkout.branch:
        async with holding(_discard_lock(pool.repo, task)):
            worktree = await pool.reopen(
                task.checkout.worktree or "", task.checkout.branch, commit=commit, setup=setup
            )
    else:
        worktree = await pool.open(commit, branch=prefix + _branch_name(recorder.state, task), setup=setup)
        if task.source and task.source.files_of:
            asked = (f"{task.source.files_of}^{{tree}}", f"{task.source.files_of}^@")
            tree, _, *merging = (await in_thread(pool.repo.git, "rev-parse", *asked)).split()
            if merging:
                await worktree.call(worktree.files.git_dir.start_merge, merging)
            await worktree.restore(tree)
            await worktree.refresh()
    recorder.emit(events.WorktreeOpened(path=str(worktree.path), branch=worktree.branch or "").of(task.name))
    return worktree


def _branch_name(run: RunState, task: TaskState) -> str:
    """Name a task's branch, without the prefix. The id of an external branch can be any text."""
    name = task.id
    if task.external or task.origin.follows:
        name = re.sub(r"[^\w-]+", "-", task.id).strip("-")[:80]
    ids = [one.id for one in run.tasks.values()] if task.source else [task.id]
    if name != task.id or ids.count(name) > 1:
        name = f"{list(run.tasks).index(task.name) + 1}-{name}"
    # One run may need a second copy, or a copy of the worktree that it made and a person now has.
    names = (f"{run.id}/{name}+{number}" if number else f"{run.id}/{name}" for number in count())
    return next(one for one in names if not any(made.endswith(one) for made in task.made_branches))


@dataclass
class Discarded:
    """What became of a dropped task's worktree and branches."""

    task: TaskState
    saved: list[str] = field(default_factory=list)
    """The refs that have its work."""
    kept: list[str] = field(default_factory=list)
    """What had to stay, and why."""


async def discard_work(pool: Pool, recorder: Recorder, task: TaskState, *, force: bool = False) -> Discarded:
    """Save a dropped task's work under refs, and remove its worktree and the branches that we made."""
    async with holding(_discard_lock(pool.repo, task)):
        if observe_task(recorder.journal, task.name).state not in (State.DROPPED, State.MERGED):
            return Discarded(task, kept=["its work: another command has taken it up again"])
        return await _discard(pool, recorder, task, force)


def _discard_lock(repo: Repository, task: TaskState) -> Path:
    """Return the lock that keeps a dropped task from being reopened while its worktree is being removed."""
    return repo.state / "runs" / task.name.partition("/")[0] / lock_name(task.name)


async def _discard(pool: Pool, recorder: Recorder, task: TaskState, force: bool) -> Discarded:
    done = Discarded(task)
    if task.checkout.worktree:
        result = await inventory.remove_of_branch(
            pool, Path(task.checkout.worktree), task.checkout.own_branches[-1]
        )
        done.saved += [result.saved] if result.saved else []
        if result.kept:
            done.kept.append(f"its worktree {task.checkout.worktree}: {result.kept}")
            return done
        recorder.emit(events.WorktreeClosed().of(task.name))
    if path := task.person.worktree:
        result = await remove_personal(pool, path, task.name, force=force)
        done.saved[:0] = [result.saved] if result.saved else []
        if result.kept:
            done.kept.append(f"your worktree {path}: {result.kept}")
            return done
        recorder.emit(events.PersonalWorktreeRemoved().of(task.name))
    await in_thread(_discard_branches, pool.repo, done)
    if done.saved:
        recorder.emit(events.WorkSaved(ref=done.saved[0]).of(task.name))
    return done


def _discard_branches(repo: Repository, done: Discarded) -> None:
    tips, free = repo.branches(), inventory.free_branches(repo)
    for branch in (one for one in done.task.made_branches if one in tips):
        if branch not in free:
            done.kept.append(f"its branch {branch}: it is checked out")
            continue
        # A commit of its own, since saved work expires by its date.
        keeper = repo.scratch_commit(repo.tree(tips[branch]), [tips[branch]], f"{branch} when it was dropped")
        ref = f"{SAVED}dropped-{branch.replace('/', '-')}-{tips[branch][:12]}"
        repo.set_own_ref(ref, keeper)
        repo.git("update-ref", "-d", f"refs/heads/{branch}", tips[branch])
        done.saved.append(ref)


async def release_worktree(
    pool: Pool, recorder: Recorder, task: TaskState, worktree: Worktree | None = None
) -> str | None:
    """Save a task's worktree and give it back to the pool. Return the reason if it has to stay."""
    assert task.checkout.worktree
    try:
        worktree = worktree or await pool.reopen(
            task.checkout.worktree,
            task.checkout.own_branches[-1],
            commit=task.change.commit or task.change.base,
            setup=False,
        )
        kept = await pool.release(worktree)
    except HarnessError as error:
        kept = error.message
    if kept:
        recorder.emit(
            events.Notice(text=f"The worktree of {task.id!r} is kept at {task.checkout.worktree}: {kept}")
        )
    else:
        recorder.emit(events.WorktreeClosed().of(task.name))
    return kept
