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
    from harness.cli.lookup import open_project
    from harness.cli.output import show
    from harness.cli.runner import run_and_exit
    from harness.ui.page import Page

    with open_project() as project:
        sent = send(project, task, text)
    if not isinstance(sent, Delivered):
        run_and_exit(sent, detached=detach, form="json" if json else "text")
    if json:
        show(sent.run, project.repo, "json")
        return
    with Page() as page:
        page.command(
            f"Sent to {sent.task.id}. Follow it", ["harness", "log", sent.task.typed_name, "--follow"]
        )
