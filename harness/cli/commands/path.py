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

    from harness.cli.lookup import look_up, open_project
    from harness.journal.tasks import read_task
    from harness.worktrees.personal import PersonalWorktree

    with open_project() as project:
        found = read_task(project.journal, look_up(project.journal, task)[1].shown_name)
    if personal := PersonalWorktree.find(project.repo, found.person.worktree):
        echo(os.fsencode(personal.path))
        return
    if not (found.checkout.worktree and os.path.isdir(found.checkout.worktree)):
        raise HarnessError(
            f"Task {task!r} is {found.state}, and has no worktree.",
            f"See its change with: harness diff {shlex.quote(found.typed_name)}",
        )
    echo(os.fsencode(found.checkout.worktree))
