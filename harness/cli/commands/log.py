import time
from typing import Annotated

from typer import Option

from harness.cli import options


def command(
    task: options.Task,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the task ends.")] = False,
) -> None:
    """Show a task's steps, and what its agents were sent and said.

    \b
    Example:
      harness log api --follow
    """
    from harness.cli.lookup import POLL_SECONDS, look_up, open_journal
    from harness.cli.output import reader_left
    from harness.journal.runs import catch_up, is_live, observe_run
    from harness.ui.log import log_events, log_standing

    with open_journal() as (_, journal):
        run, found = look_up(journal, task)
        seq = log_events(journal, found.name)
        while follow and not found.state.ended and not reader_left():
            time.sleep(POLL_SECONDS)
            if is_live(journal, run.id):
                catch_up(journal, run)
            else:
                run = observe_run(journal, run.id)
            found = run.tasks[found.name]
            seq = log_events(journal, found.name, after=seq)
        log_standing(found)
