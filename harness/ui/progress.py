"""A run's progress on stderr: a live table on a terminal, and plain lines elsewhere."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from rich.live import Live

from harness.core import events
from harness.journal.run_state import RunState
from harness.ui.narration import Line, news, steps
from harness.ui.page import Page, open_console
from harness.ui.table import live_table

REFRESH_SECONDS = 0.25


class Progress:
    """An onlooker of a run. A thread of its own does the writing, so a slow reader holds up no agent."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._console = open_console(stderr=True)
        self._tabular = self._console.is_interactive and self._console.file.isatty()
        self._lines: SimpleQueue[Line] = SimpleQueue()
        self._done = threading.Event()
        self._painter: threading.Thread | None = None
        self.began = False
        """The run has started or resumed in this process."""
        self.notices: set[str] = set()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            if event.text in self.notices:
                return
            self.notices.add(event.text)
        self.began |= isinstance(event, events.RunStarted | events.RunResumed)
        for line in news(self._state, event) or ([] if self._tabular else steps(self._state, event)):
            self._lines.put(line)

    def say(self, text: str) -> None:
        self._lines.put([text])

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the terminal to a question. What happens meanwhile is told afterwards."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def start(self) -> None:
        self._done.clear()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._painter.start()

    def stop(self) -> None:
        self._done.set()
        if self._painter:
            self._painter.join()

    def _paint(self) -> None:
        console = self._console
        live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        while not self._done.wait(REFRESH_SECONDS if self._tabular else REFRESH_SECONDS / 5):
            self._tell()
            if self._tabular and self.began:
                if not live.is_started:
                    live.start()
                    console.show_cursor()  # A process that is killed could not give it back.
                with suppress(RuntimeError):  # The state changed while it was read. The next frame has it.
                    live.update(live_table(self._state, *console.size), refresh=True)
        live.stop()
        self._tell()

    def _tell(self) -> None:
        with Page(self._console) as page:
            for _ in range(self._lines.qsize()):
                page.line(*self._lines.get())


@contextmanager
def showing_progress(state: RunState) -> Iterator[Progress]:
    onlooker = Progress(state)
    onlooker.start()
    try:
        yield onlooker
    finally:
        onlooker.stop()
