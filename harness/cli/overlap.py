from typing import Annotated

from typer import Argument

from harness.cli import completion, options


def command(
    refs: Annotated[
        list[str] | None,
        Argument(
            metavar="[REF|TASK|PATH]...",
            help="Default: the latest run's unlanded tasks, and the other worktrees.",
            autocompletion=completion.tasks_and_branches,
        ),
    ] = None,
    onto: options.Onto = None,
    json: options.Json = False,
) -> None:
    """Show which files several branches, tasks or worktrees change.

    Each is merged in memory with each other and with the target's tip, uncommitted changes included.

    \b
    Example:
      harness overlap 'codex/*' ../hotfix
    """
    from dataclasses import asdict

    from harness.cli.looking import look
    from harness.cli.showing import print_json
    from harness.parent.comparing import survey
    from harness.ui.overlaps import print_survey

    with look() as (repo, journal):
        found = survey(repo, journal, refs or [], onto)
    if json:
        print_json(asdict(found))
    else:
        print_survey(found)
