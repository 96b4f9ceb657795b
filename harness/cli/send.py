from typing import Annotated

from typer import Argument

from harness.cli import options


def command(
    task: options.Task,
    text: Annotated[str, Argument(metavar="TEXT", help="The message.")],
    detach: options.Detach = False,
    json: options.Json = False,
) -> None:
    """Send a message to a task's agent.

    A running agent gets it at its next turn. A task that has ended starts again with it, a landed one gets a
    follow-up, and a branch from elsewhere is given to an implementer, on a copy.

    \b
    Example:
      harness send api "use the existing pagination helper"
    """
    from harness.api.control import Delivered, send
    from harness.cli.looking import here
    from harness.cli.showing import show
    from harness.cli.starting import carry_on
    from harness.cli.streams import print_note
    from harness.ui.page import Page

    repo = here()
    sent = send(repo, task, text, print_note)
    if not isinstance(sent, Delivered):
        carry_on(sent, detached=detach, form="json" if json else "text")
    if json:
        show(sent.run, repo, "json")
        return
    with Page() as page:
        page.command(
            f"Sent to {sent.task.id}. Follow it", ["harness", "log", sent.task.typed_name, "--follow"]
        )
