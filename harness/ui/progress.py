"""A run's progress on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness.core import events
from harness.core.protocols import Emit
from harness.journal.run_state import RunState
from harness.ui.text import plain


@contextmanager
def progress(state: RunState) -> Iterator[Emit]:
    def show(event: events.Event) -> None:
        match event:
            case events.RunStarted():
                line = f"Run {event.run} starts from {event.onto} at {event.base[:8]}."
            case events.Notice():
                line = event.text
            case events.StepStarted():
                line = f"{event.task}: {event.step} {event.detail}"
            case events.SentBack():
                line = f"{event.task}: back to the writer: {event.reason}"
            case _:
                return
        print(plain(line), file=sys.stderr)  # noqa: T201

    yield show
