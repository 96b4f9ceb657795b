"""A task's work as git has it now, which may be newer than what the journal knows. All calls block."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.core.errors import HarnessError
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository


def current_work(repo: Repository, task: TaskState) -> str:
    """Return a task's commit, or while it has a worktree, the tree with what is uncommitted there."""
    from harness.worktrees import inventory
    from harness.worktrees.personal import PersonalWorktree

    if personal := PersonalWorktree.find(repo, task.person.worktree):
        now = personal.read()
        if not (task.checkout.on_own_branch and now.same_work(task.person.reading)):
            return now.tree
    return (
        (task.checkout.worktree and inventory.snapshot(repo, task.checkout.worktree))
        or task.change.commit
        or task.change.base
    )


def branch_has_moved(repo: Repository, task: TaskState, branches: Mapping[str, str]) -> bool:
    """Whether a branch that `merge` would take for the task is no longer where the task last saw it.

    If uncommitted files were reviewed, the branch's worktree must still have those very files.
    """
    reading = task.person.reading
    seen = {task.checkout.branch: task.change.commit}
    if task.external_branch:
        seen[task.external_branch] = task.change.external_commit
    if reading and reading.branch:
        seen[reading.branch] = reading.head
    for branch, commit in seen.items():
        tip = branches.get(branch or "")
        if not (tip and commit) or tip in (commit, task.change.commit):
            continue
        if not (reviews_uncommitted_files(repo, task, commit, tip) and _is_in_worktree(repo, branch, commit)):
            return True
    return False


def _is_in_worktree(repo: Repository, branch: str | None, commit: str) -> bool:
    """Whether a branch is checked out somewhere, with the files of this commit."""
    from harness.worktrees.personal import read_checkout

    if folder := worktree_of(repo, branch):
        with suppress(HarnessError):
            git = Repository.find(folder).git
            return read_checkout(git, Path(git("rev-parse", "--absolute-git-dir"))).tree == repo.tree(commit)
    return False


def worktree_of(repo: Repository, branch: str | None) -> Path | None:
    """Return the folder that has a branch checked out, unless it has been deleted."""
    from harness.repo.fast_forward import checkout_of

    folder = checkout_of(repo, branch) if branch else None
    return folder if folder and folder.is_dir() else None


def reviews_uncommitted_files(repo: Repository, task: TaskState, commit: str | None, tip: str) -> bool:
    """Whether a review's commit was made of a worktree's files, on top of its branch's present tip."""
    return task.policy.only_reviews and repo.resolve(f"{commit}^") == tip and _never_had_commit(repo, task)


def _never_had_commit(repo: Repository, task: TaskState) -> bool:
    """Whether the task's branch never had its commit, as far as git's reflog tells."""
    log = repo.git.maybe("rev-list", "--walk-reflogs", "-100", f"refs/heads/{task.checkout.branch}", "--")
    return task.change.commit not in (log or "").split()


def has_other_files(repo: Repository, task: TaskState) -> bool:
    """Whether the task's worktree holds other files than its commit."""
    if not (task.change.commit and (task.checkout.worktree or task.person.worktree)):
        return False
    same = [task.change.commit, repo.tree(task.change.commit), task.checkout.placed_tree]
    if task.person.reading:
        same.append(task.person.reading.tree)
    return current_work(repo, task) not in same
