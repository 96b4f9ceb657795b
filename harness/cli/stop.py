import time
from typing import Annotated

from typer import Argument

from harness.cli import completion
from harness.core.errors import HarnessError, nearest


def command(
    name: Annotated[
        str | None,
        Argument(
            metavar="[RUN|TASK]",
            help="Default: the latest run that is running.",
            autocompletion=completion.runs_and_tasks,
        ),
    ] = None,
) -> None:
    """Stop a run or one task, and wait until it has stopped.

    All work is kept, and `harness resume` goes on with it.

    \b
    Example:
      harness stop api
    """
    from harness.cli.looking import POLL_SECONDS, look
    from harness.core.tasks import State
    from harness.journal.runs import catch_up, find_task, is_live, observe_run, run_ids, task_ids
    from harness.journal.steering import ask_to_stop
    from harness.ui.page import Page

    with look() as (_, journal), Page() as page:
        runs, tasks = run_ids(journal), task_ids(journal)
        if name and name not in (*runs, *tasks):
            hint = nearest(name, [*tasks, *runs]) or "Nothing has run in this repository yet."
            raise HarnessError(f"There is no run or task {name!r}.", hint)
        if not runs:
            page.line("Nothing is running.")
            return
        name = name or next((run for run in runs if is_live(journal, run)), runs[0])
        run, task = (observe_run(journal, name), None) if name in runs else find_task(journal, name)
        what = f"Task {task.id}" if task else f"Run {run.id}"
        if run.died:
            from harness.process.children import end_strays

            if left := end_strays(run.id):
                page.line(f"Ended {left} of its processes, which were still running.")
            page.command(f"Run {run.id} has died. Go on with it", f"harness resume {run.id}")
        elif not ask_to_stop(journal, run, task):
            page.line(f"{what} has ended already.")
        else:
            while is_live(journal, run.id) and not (catch_up(journal, run) and task and task.state.ended):
                time.sleep(POLL_SECONDS)
            catch_up(journal, run)
            if task and task.state.ended and task.state != State.STOPPED:
                page.line(f"{what} ended {task.state} before it could be stopped.")
            else:
                page.command(
                    f"{what} has stopped, and its work is kept. Go on with it", f"harness resume {run.id}"
                )
