"""Carrying out a job in the foreground: progress, Ctrl-C, the report and the exit status."""

import asyncio
import os
import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import typer

from harness.api.calls import Job, prepare
from harness.api.wiring import carry_out
from harness.core.options import Command
from harness.journal.run_state import RunState
from harness.process.children import kill_all
from harness.ui.progress import progress
from harness.ui.summary import print_summary

INTERRUPTED = 130


def start(command: Command, names: Sequence[str] | None, call: dict[str, Any]) -> NoReturn:
    """`call` has the verb's parameters, under the Python API's names."""
    attend(prepare(command, names or (), call), as_json=call["json"])


def attend(job: Job, *, as_json: bool) -> NoReturn:
    _allow_many_files()
    interrupted = asyncio.run(_attend(job))
    if job.state.started:
        show(job.state, as_json=as_json)
    raise typer.Exit(INTERRUPTED if interrupted else 0 if job.state.ok else 1)


def show(state: RunState, *, as_json: bool) -> None:
    if as_json:
        typer.echo(state.report().model_dump_json(indent=2))
    else:
        print_summary(state)


async def _attend(job: Job) -> bool:
    """True when it was interrupted."""
    with progress(job.state) as onlooker:
        work = asyncio.create_task(carry_out(job, [onlooker]))

        def interrupt() -> None:
            if work.cancelling():
                kill_all()
                os._exit(INTERRUPTED)
            work.cancel()
            with suppress(OSError):
                typer.echo("Stopping and saving every worktree. Ctrl-C again ends at once.", err=True)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, interrupt)
        await asyncio.wait([work])
    if not work.cancelled():
        work.result()
    return work.cancelled()


def _allow_many_files() -> None:
    """Each agent at work needs about ten descriptors, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
