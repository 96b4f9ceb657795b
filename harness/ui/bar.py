"""A progress bar for a command that works through a list."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.ui.page import open_console


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes how much is done, and the total. Only a terminal on stderr shows it."""
    console = open_console(stderr=True)
    if not (console.is_interactive and console.file.isatty()):
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = (title, BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        console.show_cursor()  # A process that is killed could not give it back.
        row = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(row, completed=done, total=total)
