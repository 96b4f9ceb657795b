"""A task's diff as it stands."""

from harness.journal.task_state import TaskState
from harness.repo.diffs import patch
from harness.repo.repository import Repository
from harness.workspace import inventory


def task_diff(repo: Repository, task: TaskState) -> str:
    """With what is uncommitted in its worktree, while it has one. Blocks."""
    work = (task.worktree and inventory.snapshot(repo, task.worktree)) or task.commit
    return patch(repo.git, task.base, work) if work else ""
