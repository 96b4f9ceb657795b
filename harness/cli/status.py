from typing import Annotated

from typer import Option, echo

from harness.cli import options
from harness.core.errors import HarnessError, incompatible

EARLIER_RUNS = 5


def command(
    run: options.Run = None,
    watch: Annotated[bool, Option("--watch", help="Open the live dashboard.")] = False,
    json: options.Json = False,
) -> None:
    """Show how a run stands, and what to do next.

    \b
    Example:
      harness status --watch
    """
    from harness.cli.looking import look
    from harness.cli.showing import print_json, show
    from harness.cli.streams import can_ask
    from harness.journal.run_state import RunState
    from harness.journal.runs import observe_run, run_ids

    if watch and json:
        raise incompatible("watch", "json")
    with look() as (repo, journal):
        runs = run_ids(journal)
        state = observe_run(journal, run) if runs or run else None
    if state is None and json:
        print_json(RunState().report().model_dump(mode="json") | dict.fromkeys(("run", "base", "head")))
    elif state is None:
        echo('There is no run in this repository yet. Start one: harness run "a task"')
    elif watch and can_ask():
        from harness.ui.dashboard.app import watch as open_dashboard

        open_dashboard(repo, state.id)
    elif watch:
        raise HarnessError("--watch needs a terminal.", "Leave it out, or use: harness log TASK --follow")
    else:
        show(state, repo, "json" if json else "text")
        if runs[1:] and not (run or json):
            echo(f"Earlier runs: {' '.join(runs[1 : 1 + EARLIER_RUNS])}")
