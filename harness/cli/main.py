"""The `harness` command. A verb imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from harness.cli import ask, lock, merge, resume, review, run
from harness.core.errors import HarnessError
from harness.ui.text import plain

app = typer.Typer(
    help="Run coding agents in parallel git worktrees, then check, review and merge their work.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verb in (run, review, merge, ask, lock, resume):
    app.command(verb.__name__.rpartition(".")[2])(verb.command)


def main() -> None:
    """The one place where an error becomes text."""
    try:
        app(prog_name="harness")
    except HarnessError as error:
        typer.echo(plain(f"error: {error}"), err=True)
        sys.exit(2)
