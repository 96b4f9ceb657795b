from typing import Annotated

from typer import Argument

from harness.cli import completion


def command(
    ref: Annotated[
        str,
        Argument(metavar="REF|TASK", help="What you approve.", autocompletion=completion.tasks_and_branches),
    ],
) -> None:
    """Approve a task or a branch yourself, over any reviewer.

    This is also the yes that --confirm waits for. It covers the present commit and no later one, and the
    checks still have to pass.

    \b
    Example:
      harness approve api
    """
    from harness.cli.approving import approve

    approve(ref)
