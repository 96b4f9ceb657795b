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
    from harness.journal.runs import find_task, read_run

    with look() as (_, journal):
        _, latest = find_task(journal, task)
        found = latest
        while not found.worktree and found.source and found.source.run:
            found = read_run(journal, found.source.run).tasks[task]
    if not (found.worktree and os.path.isdir(found.worktree)):
        raise HarnessError(
            f"Task {task!r} is {latest.state}, and has no worktree.",
            f"See its change with: harness diff {shlex.quote(task)}",
        )
    echo(os.fsencode(found.worktree))
