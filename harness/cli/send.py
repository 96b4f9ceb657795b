import time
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

    A running agent gets it at its next turn. A task that has ended starts again with it, and when its run
    has ended too, the run is resumed.

    \b
    Example:
      harness send api "use the existing pagination helper"
    """
    import os

    from harness.cli.looking import POLL_SECONDS, look
    from harness.cli.showing import show
    from harness.core.tasks import State
    from harness.journal.runs import catch_up, find_task, is_live
    from harness.journal.steering import tell
    from harness.parent.sources import behind_reviews
    from harness.ui.page import Page

    with look() as (repo, journal):
        run, found = behind_reviews(journal, *find_task(journal, task))
        tell(journal, run, found, os.fsencode(text).decode(errors="replace"))
        # A run that is just ending no longer listens, so wait until it has either reopened the task or gone.
        while (live := is_live(journal, run.id)) and catch_up(journal, run) and found.mail:
            if run.ended is None and found.state in (
                State.WAITING,
                State.RUNNING,
                State.STOPPED,
                State.MERGED,
            ):
                break
            time.sleep(POLL_SECONDS)
    if not live:
        from harness.cli.starting import resume

        resume(run.id, detached=detach, form="json" if json else "text")
    if json:
        show(run, repo, "json")
        return
    with Page() as page:
        if found.state == State.STOPPED:
            page.command(
                f"{task} is stopped. It gets this once the run has ended, with", f"harness resume {run.id}"
            )
        elif found.state == State.MERGED:
            page.command(f"{task} landed before it heard this. Start a new task", 'harness run "..."')
        else:
            page.command(f"Sent to {task}. Follow it", ["harness", "log", task, "--follow"])
