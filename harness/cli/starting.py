"""From a verb's arguments to a job, which is attended here or sent to the background."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NoReturn

import typer

from harness.api.calls import prepare
from harness.api.detaching import detach
from harness.cli.attending import attend
from harness.cli.showing import show
from harness.core.clock import run_loop
from harness.core.errors import incompatible
from harness.core.events import RunResumed
from harness.core.options import Command
from harness.journal.runs import observe_run
from harness.journal.store import Journal
from harness.parent.request import RunRequest
from harness.ui.page import Page, open_console
from harness.ui.progress import showing_progress


def start(command: Command, names: Sequence[str] | None, call: dict[str, Any]) -> NoReturn:
    """`call` has the verb's parameters, under the Python API's names."""
    form = str(call.get("format", "text"))
    if call["json"] and form != "text":
        raise incompatible("json", "format")
    # The parser gives a repeatable option that was left out as empty, which would replace `checks` by none.
    given = {name: value for name, value in call.items() if value not in ((), [])}
    request = prepare(command, names or (), given)
    carry_on(request, detached=bool(call.get("detach")), form="json" if call["json"] else form)


def carry_on(request: RunRequest, *, detached: bool, form: str) -> NoReturn:
    """Carry out a request here or in the background, and exit with its status."""
    if not detached:
        attend(request, form=form)
    run_loop(detach(request))
    run = request.state.id
    with showing_progress(request.state) as progress:
        for event in request.events or [RunResumed()]:
            progress(event)
    with Page(open_console(stderr=True)) as page:
        page.command("It runs in the background. See it", f"harness status {run}")
    if form == "text":
        typer.echo(run)
    else:
        with closing(Journal(request.repo.state)) as journal:
            show(observe_run(journal, run), request.repo, form)
    raise typer.Exit
