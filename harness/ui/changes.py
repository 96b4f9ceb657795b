"""A task's diff as it stands."""

from rich.text import Text

from harness.journal.task_state import TaskState
from harness.repo.diffs import patch
from harness.repo.repository import Repository
from harness.ui.text import plain

STYLES = {"+++ ": "bold", "--- ": "bold", "diff ": "bold", "@@": "cyan", "+": "green", "-": "red"}


def task_diff(repo: Repository, task: TaskState) -> str:
    """With what is uncommitted in its worktree, while it has one. Blocks."""
    from harness.workspace import inventory

    work = (task.worktree and inventory.snapshot(repo, task.worktree)) or task.commit
    return patch(repo.git, task.base, work) if work else ""


def coloured_diff(diff: str) -> Text:
    lines = plain(diff).removesuffix("\n").split("\n")
    return Text("\n").join(
        Text(line, next((style for start, style in STYLES.items() if line.startswith(start)), ""))
        for line in lines
    )
