"""The one way that a live run's events go: to the journal, into the fold, and only then to onlookers."""

from collections.abc import Callable, Sequence

from harness.core import events
from harness.core.events import Event
from harness.core.protocols import Emit
from harness.journal.run_state import RunState
from harness.journal.store import Journal


class Recorder:
    def __init__(
        self, journal: Journal, state: RunState, redact: Callable[[str], str], onlookers: Sequence[Emit]
    ) -> None:
        self._journal = journal
        self._state = state
        journal.redact = redact
        self._onlookers = onlookers

    def emit(self, *batch: Event) -> None:
        """A crash keeps all of a batch, or none."""
        run = {"run": self._state.id}
        clean = [type(one).model_validate(self._journal.cleaned(one.model_dump()) | run) for one in batch]
        durable = any(isinstance(event, events.LandingStarted | events.Undone) for event in clean)
        self._journal.append(*clean, durable=durable)
        for event in clean:
            self._show(event)

    def steering(self) -> list[Event]:
        """What people have asked of the run since the last look."""
        kinds = events.Steered.__subclasses__()
        ((latest,),) = self._journal.query("SELECT max(seq) FROM events")
        found = self._journal.events(self._state.id, after=self._state.seq, kinds=kinds)
        self._state.seq = max([latest, *(seq for seq, _ in found)])
        for _, event in found:
            self._show(event)
        return [event for _, event in found]

    def _show(self, event: Event) -> None:
        self._state.apply(event)
        for onlooker in self._onlookers:
            onlooker(event)
