from typing import Annotated

from typer import Argument, Exit

from harness.cli import options


def command(
    tasks: Annotated[
        list[str], Argument(metavar="TASK...", help="What to give up.", autocompletion=options.complete_tasks)
    ],
) -> None:
    """Give tasks up. Their work is saved, and their worktrees and branches go.

    A task that is running is stopped first. A branch that the harness did not make stays.

    \b
    Example:
      harness drop api
    """
    from harness.api.control import drop
    from harness.cli.lookup import current_repository
    from harness.cli.output import print_note
    from harness.core.clock import run_loop
    from harness.ui.page import Page

    results = run_loop(drop(current_repository(), tasks, print_note))
    with Page() as page:
        for dropped in results:
            page.line(f"Dropped {dropped.task.name}.")
            for ref in dropped.saved[:1]:
                page.command(
                    "Its work is saved. Get it back with", ["git", "switch", "-c", "rescued", ref], indent=2
                )
            for what in dropped.kept:
                page.line(f"Kept {what}", indent=2)
    raise Exit(1 if any(dropped.kept for dropped in results) else 0)
