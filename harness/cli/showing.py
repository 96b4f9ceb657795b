"""A run's report on stdout, in the form that was asked for."""

import json
from collections.abc import Collection

import typer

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
