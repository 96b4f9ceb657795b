import sys

from typer import echo

from harness.cli import options


def command(task: options.Task) -> None:
    """Show a task's change, with what it has not committed yet.

    \b
    Example:
      harness diff api
    """
    from harness.cli.looking import look
    from harness.journal.runs import find_task
    from harness.ui.changes import coloured_diff, task_diff, task_patch
    from harness.ui.page import open_console

    with look() as (repo, journal):
        _, found = find_task(journal, task)
    diff = task_diff(repo, found) if sys.stdout.isatty() else task_patch(repo, found)
    if not diff:
        echo(f"Task {task!r} has no changes{'' if found.state.ended else ' yet'}.", err=True)
    elif isinstance(diff, str):
        open_console().print(coloured_diff(diff), soft_wrap=True)
    else:
        echo(diff, nl=False)
