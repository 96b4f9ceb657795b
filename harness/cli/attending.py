"""Carrying out a request: progress, questions, Ctrl-C, the report and the exit status."""

import asyncio
import os
import resource
import signal
import sys
import time
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from typing import Any, NoReturn

import typer

from harness.api.detaching import carry_out
from harness.cli.confirming import Confirmer
from harness.cli.planning import edit_plan, save_plan
from harness.cli.showing import show
from harness.cli.streams import can_ask, complain
from harness.core.clock import run_loop
from harness.core.errors import HarnessError, KeyRefused
from harness.core.protocols import Emit
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.store import JournalError
from harness.parent.request import RunRequest
from harness.process.children import kill_all
from harness.ui.page import Page, open_console
from harness.ui.progress import Progress, showing_progress

INTERRUPTED = 130


def attend(request: RunRequest, *, form: str = "text") -> NoReturn:
    _allow_many_files()
    state, status, failure = request.state, None, None
    with showing_progress(state) as onlooker:
        try:
            status = INTERRUPTED if run_loop(_attend(request, onlooker)) else None
        except (HarnessError, OSError) as error:
            if not onlooker.began:
                raise
            status, failure = 2 if isinstance(error, KeyRefused) else 1, error
    if onlooker.began:
        _close(state)
        _report(request, form, onlooker.notices)
    if failure:
        complain(failure)
        if "harness resume" not in str(failure):
            typer.echo(f"Then run: harness resume {state.id}", err=True)
    raise typer.Exit(status or (0 if state.ok else 1))


async def _attend(request: RunRequest, onlooker: Progress) -> bool:
    """True when it was interrupted."""
    options, asking = request.state.options, can_ask()
    confirmer = Confirmer(request.repo, request.state, onlooker)
    onlookers: list[Emit] = [onlooker, confirmer] if asking else [onlooker]
    edit = partial(edit_plan, onlooker) if asking and not options.plan_only else None
    work = asyncio.create_task(carry_out(request, onlookers, edit=edit))
    questions = asyncio.create_task(confirmer.ask_each())

    def interrupt() -> None:
        if work.cancelling():
            kill_all()
            os._exit(INTERRUPTED)
        questions.cancel()
        work.cancel()
        onlooker.say("Stopping and saving every worktree. Ctrl-C again ends at once.")

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_stray_error)
    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                loop.add_signal_handler(number, interrupt)
                # The loop would close their pipe first, and a signal in between would print a traceback.
                handlers.callback(loop.remove_signal_handler, number)
        await asyncio.wait([work])
    if not work.cancelled():
        work.result()
    return work.cancelled()


def _stray_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A journal that fails does so for every task at once, and the run itself ends with that error."""
    if not isinstance(context.get("exception"), JournalError):
        loop.default_exception_handler(context)


def _report(request: RunRequest, form: str, notices: Collection[str]) -> None:
    state, repo = request.state, request.repo
    one_reader = os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    if one_reader and form == "text":
        typer.echo()
    show(state, repo, form, seen=notices if one_reader else ())
    if state.options.plan_only and state.planned:
        with Page(open_console(stderr=form != "text")) as page:
            save_plan(page, state, repo)


def _close(state: RunState) -> None:
    """An error can leave the run without the events that end it."""
    state.ended = state.ended or time.time()
    for task in state.tasks.values():
        if not task.state.ended:
            task.state, task.reason = State.STOPPED, "its run was cut short"


def _allow_many_files() -> None:
    """Each agent at work needs about ten descriptors, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
