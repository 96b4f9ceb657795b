from typing import Annotated

from typer import Argument

from harness.cli import options


def command(
    refs: Annotated[
        list[str] | None,
        Argument(
            metavar="[REF|TASK|PATH]...",
            help="Default: the latest run's unlanded tasks, opened tasks, and the other worktrees.",
            autocompletion=options.complete_tasks_and_branches,
        ),
    ] = None,
    onto: options.Onto = None,
    json: options.Json = False,
) -> None:
    """Show which files several branches, tasks or worktrees change.

    Each is compared with each other and with the target's tip, uncommitted changes included.

    \b
    Example:
      harness overlap 'codex/*' ../hotfix
    """
    from dataclasses import asdict

    from harness.cli.lookup import open_project
    from harness.cli.output import print_json
    from harness.parent.overlap import find_overlaps
    from harness.ui.bar import progress_bar
    from harness.ui.overlaps import print_overlaps

    with open_project() as project, progress_bar("Comparing pairs") as progress:
        found = find_overlaps(project.repo, project.journal, refs or [], onto, progress)
    if json:
        print_json(asdict(found))
    else:
        print_overlaps(found)
