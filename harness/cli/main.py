"""The `harness` command. Only the named verb is loaded, and it imports what it needs when it runs."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from harness.cli.lock import hold_if_plain
from harness.cli.streams import complain, harden_streams
from harness.cli.usage import Verb
from harness.core.errors import HarnessError

VERBS = (
    *("run", "review", "merge", "ask", "lock"),
    *("list", "status", "diff", "log", "path", "overlap", "report"),
    *("send", "approve", "stop", "resume", "drop", "undo", "clean"),
    *("init", "doctor", "agents", "demo", "mcp"),
)
"""Each is a module here with a function `command`. The help lists them in this order."""


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"harness {version('worktree-harness')}")
        raise typer.Exit


def _harness(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Run coding agents in parallel git worktrees, then check, review and merge their work.

    \b
    Example:
      harness demo
      harness init
      harness run "add a --quiet flag" "document the cache"
    """


def application(verbs: Sequence[str] = VERBS) -> typer.Typer:
    app = typer.Typer(
        callback=_harness,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for verb in verbs:
        app.command(verb, cls=Verb)(import_module(f"harness.cli.{verb}").command)
    return app


def main() -> None:
    # Searching the freshly imported modules for garbage, and again at exit, is a third of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        harden_streams()
        named = [word for word in sys.argv[1:2] if word in VERBS]
        if named == ["lock"]:
            hold_if_plain(sys.argv[2:])
        application(named or VERBS)(prog_name="harness")
    except (HarnessError, OSError) as error:
        complain(error)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
