"""A run's report on stdout, in the form that was asked for."""

import json
from collections.abc import Collection, Sequence

import typer

from harness.cli.streams import can_ask
from harness.core.errors import HarnessError
from harness.journal.run_state import RunState
from harness.repo.repository import Repository


def show(state: RunState, repo: Repository, form: str, seen: Collection[str] = ()) -> None:
    if form == "text":
        from harness.ui.summary import print_summary

        print_summary(state, repo, seen)
    elif form == "json":
        print_json(state.report().model_dump(mode="json"))
    else:
        from harness.ui.findings import formatted

        typer.echo(formatted(state, "sarif" if form == "sarif" else "github").removesuffix("\n"))


def print_json(document: object) -> None:
    """In ASCII, so that it is the same document in every locale and holds no control character."""
    typer.echo(json.dumps(document, indent=2))


def watch_tasks(repo: Repository, run: str | None, names: Sequence[str] = ()) -> None:
    """Open the dashboard."""
    if not can_ask():
        raise HarnessError("--watch needs a terminal.", "Leave it out, or use: harness log TASK --follow")
    from harness.ui.dashboard.app import watch

    watch(repo, run, names)
