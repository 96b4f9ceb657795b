import sys
import time
from itertools import takewhile
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from harness.core.errors import HarnessError


def command(
    words: Annotated[
        list[str], typer.Argument(metavar="PATH... -- CMD...", help="What to lock, and what to run.")
    ],
    timeout: Annotated[
        float | None, typer.Option(metavar="S", min=0, help="Give up after this many seconds.")
    ] = None,
) -> None:
    """Run a command while holding the write lock on paths.

    A path inside a worktree means that path in every worktree. Exits with the command's status, or with 1
    when the time runs out.

    \b
    Example:
      harness lock CHANGELOG.md -- sh -c 'echo "- Faster start" >> CHANGELOG.md'
    """
    # The parser drops the `--` that parts the paths from the command.
    program = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    hold(words[: len(words) - len(program)], program, timeout)


def hold_if_plain(words: list[str]) -> None:
    """Carry out a call that has no options. That skips the parser, which is slow to load."""
    paths = list(takewhile(lambda word: not word.startswith("-"), words))
    if words[len(paths) :][:1] == ["--"]:
        hold(paths, words[len(paths) + 1 :], None)


def hold(paths: list[str], program: list[str], timeout: float | None) -> NoReturn:
    """Take the locks, run the program, and exit with its status."""
    from harness.locks.write_lock import POLL_SECONDS, lock_file, try_lock

    if not (paths and program):
        raise HarnessError(
            "Name the paths, then `--`, then the command.", "For example: harness lock a.txt -- make"
        )
    started, announced = time.monotonic(), False
    held = []
    # Everyone takes them in one order, so no two can wait for each other.
    for file, path in sorted({lock_file(Path(path)): path for path in paths}.items()):
        while not (lock := try_lock(file)):
            if timeout is not None and time.monotonic() >= started + timeout:
                typer.echo(
                    f"{path!r} is still locked after {timeout:g} s. Try again, or raise --timeout.", err=True
                )
                sys.exit(1)
            if not announced and time.monotonic() > started + 1 and sys.stderr.isatty():
                typer.echo(f"Waiting for the lock on {path!r}.", err=True)
                announced = True
            time.sleep(POLL_SECONDS)
        held.append(lock)
    sys.exit(_run(program))


def _run(program: list[str]) -> int:
    """Run the command and return its status. Signals are passed on, so the lock outlasts it."""
    import signal
    import subprocess

    try:
        child = subprocess.Popen(program)
    except OSError as error:
        raise HarnessError(
            f"{program[0]!r} cannot be run: {error.strerror}.", "Check its name and your PATH."
        ) from None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: child.send_signal(number))
    status = child.wait()
    return 128 - status if status < 0 else status
