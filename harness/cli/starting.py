"""From a verb's arguments to a job, which is attended here or sent to the background."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, NoReturn

import typer

from harness.api.calls import Job, prepare, prepare_resume
from harness.api.detaching import detach
from harness.cli.attending import attend
from harness.cli.showing import show
from harness.core.clock import run_loop
from harness.core.errors import incompatible
from harness.core.events import RunResumed
from harness.core.options import Command
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.runs import observe_run
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.ui.page import Page, open_console
from harness.ui.progress import showing_progress


def start(command: Command, names: Sequence[str] | None, call: dict[str, Any]) -> NoReturn:
    """`call` has the verb's parameters, under the Python API's names."""
    form = str(call.get("format", "text"))
    if call["json"] and form != "text":
        raise incompatible("json", "format")
    # The parser gives a repeatable option that was left out as empty, which would replace `checks` by none.
    job = prepare(
        command, names or (), {name: value for name, value in call.items() if value not in ((), [])}
    )
    (_detach if call.get("detach") else attend)(job, form="json" if call["json"] else form)


def resume(run: str | None, *, detached: bool, form: str) -> NoReturn:
    job = prepare_resume(run)
    if _finished(job.state):
        show(job.state, job.order.repo, form)
        raise typer.Exit(0 if job.state.ok else 1)
    (_detach if detached else attend)(job, form=form)


def _detach(job: Job, *, form: str) -> NoReturn:
    order = job.order
    run_loop(detach(job))
    with showing_progress(job.state) as onlooker:
        for event in [RunResumed()] if order.resumed else [order.started(), *order.events]:
            onlooker(event)
    with Page(open_console(stderr=True)) as page:
        page.command("It runs in the background. See it", f"harness status {order.run}")
    if form == "text":
        typer.echo(order.run)
    else:
        with closing(Journal(order.repo.state)) as journal:
            show(observe_run(journal, order.run), order.repo, form)
    raise typer.Exit


def _finished(state: RunState) -> bool:
    def open_ended(task: TaskState) -> bool:
        if task.state == State.MERGED:
            return task.worktree is not None
        overruled = task.state == State.READY and task.approved == task.commit and state.options.lands
        return state.unfinished(task) or bool(task.mail) or overruled

    unplanned = state.options.goal and not (state.planned or state.tasks)
    return state.ended is not None and not (unplanned or any(map(open_ended, state.tasks.values())))
