"""A task's diff as it stands."""

from rich.text import Text

from harness.journal.task_state import TaskState
from harness.repo.diffs import exact_patch, patch
from harness.repo.repository import Repository
from harness.ui.text import plain

STYLES = {"+++ ": "bold", "--- ": "bold", "diff ": "bold", "@@": "cyan", "+": "green", "-": "red"}


def task_diff(repo: Repository, task: TaskState) -> str:
    """Blocks."""
    return patch(repo.git, task.base, work) if (work := _work(repo, task)) else ""


def task_patch(repo: Repository, task: TaskState) -> bytes:
    """The same, as `git apply` needs it."""
    return b"".join(exact_patch(repo.git, task.base, work)) if (work := _work(repo, task)) else b""


def _work(repo: Repository, task: TaskState) -> str | None:
    """With what is uncommitted in its worktree, while it has one."""
    from harness.workspace import inventory

    return (task.worktree and inventory.snapshot(repo, task.worktree)) or task.commit


def coloured_diff(diff: str) -> Text:
    lines = plain(diff).removesuffix("\n").split("\n")
    return Text("\n").join(
        Text(line, next((style for start, style in STYLES.items() if line.startswith(start)), ""))
        for line in lines
    )
