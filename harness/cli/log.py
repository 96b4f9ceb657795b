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
    from harness.cli.looking import POLL_SECONDS, look
    from harness.cli.streams import reader_left
    from harness.journal.runs import catch_up, find_task, is_live, observe_run
    from harness.ui.log import log_earlier_runs, log_events, log_standing

    with look() as (_, journal):
        run, found = find_task(journal, task)
        log_earlier_runs(journal, found)
        seq = log_events(journal, run.id, task)
        while follow and not found.state.ended and not reader_left():
            time.sleep(POLL_SECONDS)
            run = catch_up(journal, run) if is_live(journal, run.id) else observe_run(journal, run.id)
            found = run.tasks[task]
            seq = log_events(journal, run.id, task, after=seq)
        log_standing(found)
