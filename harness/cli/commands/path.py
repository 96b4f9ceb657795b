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

    from harness.cli.lookup import look_up, open_journal
    from harness.journal.tasks import read_task

    with open_journal() as (_, journal):
        found = read_task(journal, look_up(journal, task)[1].name)
    if not (found.worktree and os.path.isdir(found.worktree)):
        raise HarnessError(
            f"Task {task!r} is {found.state}, and has no worktree.",
            f"See its change with: harness diff {shlex.quote(found.typed_name)}",
        )
    echo(os.fsencode(found.worktree))
