"""Opening, releasing and discarding a task's worktree and branches, with or without a run that drives it."""

import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from harness.core import events
from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.recorder import Recorder
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.journal.tasks import observe_task
from harness.locks.write_lock import holding, lock_name
from harness.parent.worktree_source import is_behind_its_branch
from harness.repo.repository import Repository
from harness.worktrees import inventory
from harness.worktrees.files import SAVED
from harness.worktrees.personal import remove_personal
from harness.worktrees.pool import Pool
from harness.worktrees.worktree import Worktree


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
        tip = pool.repo.find_branch(task.checkout.branch) or commit
        if tip != commit and task.change.commit:
            files = await worktree.snapshot()
            if await in_thread(is_behind_its_branch, pool.repo, task, tip, files):
                await worktree.restore(await in_thread(pool.repo.tree, tip))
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
            return Discarded(task, kept=["its work: another command is using it again"])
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
        kept = await pool.release(worktree, task.checkout.placed_tree)
    except HarnessError as error:
        kept = error.message
    if kept:
        recorder.emit(
            events.Notice(text=f"The worktree of {task.id!r} is kept at {task.checkout.worktree}: {kept}")
        )
    else:
        recorder.emit(events.WorktreeClosed().of(task.name))
    return kept
