import os

from typer import echo

from harness.cli import options
from harness.core.errors import HarnessError


def command(task: options.Task) -> None:
    """Print the folder of a task's worktree.

    \b
    Example:
      cd "$(harness path api)"
    """
    import shlex

    from harness.cli.looking import look
    from harness.journal.runs import find_task, lineage

    with look() as (_, journal):
        _, latest = find_task(journal, task)
        found = next((one for one in lineage(journal, latest) if one.worktree), latest)
    if not (found.worktree and os.path.isdir(found.worktree)):
        raise HarnessError(
            f"Task {task!r} is {latest.state}, and has no worktree.",
            f"See its change with: harness diff {shlex.quote(task)}",
        )
    echo(os.fsencode(found.worktree))
