import sys

from typer import echo

from harness.cli import options


def command(task: options.Task) -> None:
    """Show a task's change, with what it has not committed yet.

    \b
    Example:
      harness diff api
    """
    from harness.cli.lookup import look_up, open_journal
    from harness.repo.diffs import exact_patch
    from harness.repo.trees import changes
    from harness.ui.changes import current_work, print_diff
    from harness.ui.page import open_console

    with open_journal() as (repo, journal):
        _, found = look_up(journal, task)
    work = current_work(repo, found)
    if not changes(repo.git, found.base, work):
        echo(f"Task {task!r} has no changes{'' if found.state.ended else ' yet'}.", err=True)
    elif sys.stdout.isatty():
        print_diff(open_console(), repo.git, found.base, work)
    else:
        for piece in exact_patch(repo.git, found.base, work):
            echo(piece, nl=False)
