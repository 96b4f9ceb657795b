"""Recording a live run's events: first to the journal, then into its state, and only then to listeners."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from harness.core import events
from harness.core.events import Event
from harness.core.protocols import Emit
from harness.journal.run_state import RunState
from harness.journal.runs import catch_up
from harness.journal.store import Journal


class Recorder:
    """Keeps a run's state in step with the journal, whichever process wrote to that."""

    def __init__(
        self,
        journal: Journal,
        state: RunState,
        listeners: Sequence[Emit] = (),
        unpolled: Sequence[Event] = (),
    ) -> None:
        self.journal = journal
        self.state = state
        self._listeners = listeners
        self._unpolled = list(unpolled)
        self._changed: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def start(self, *batch: Event, check: Callable[[], None] = lambda: None) -> None:
        """Write a run's first events, unless `check` raises. Its tasks' earlier events are loaded too."""
        stored = [self._stored(event) for event in batch]
        with self.journal.transaction():
            check()
            self.journal.append(*stored)
            self.state.seq, self.state.process.started = 0, 0
            catch_up(self.journal, self.state)
        self._notify(stored)

    def emit(self, *batch: Event, provided: Callable[[], bool] = lambda: True) -> bool:
        """Write events, all or none, if a condition holds. No other process writes between the two.

        An event that names no run is this one's.
        """
        stored = [self._stored(event) for event in batch]
        durable = any(isinstance(event, events.LandingStarted | events.Undone) for event in stored)
        with self.journal.transaction(durable=durable):
            news = catch_up(self.journal, self.state)
            self._unpolled += news
            if written := provided():
                self.journal.append(*stored)
            latest = self.journal.latest()
        self.state.seq = latest
        if written:
            for event in stored:
                if event.run == self.state.id or event.task_name in self.state.tasks:
                    self.state.apply(event)
            news += stored
        self._notify(news)
        return written

    def refresh(self) -> None:
        """Apply the events that other processes have written."""
        news = catch_up(self.journal, self.state)
        self._unpolled += news
        self._notify(news)

    def poll(self) -> list[Event]:
        """Return what other processes have written about this run and its tasks since the last poll."""
        self.refresh()
        news, self._unpolled = self._unpolled, []
        return news

    async def until(self, task_name: str, condition: Callable[[], object]) -> None:
        """Wait for a condition that only an event of this task can change."""
        while not condition():
            self._changed[task_name].clear()
            await self._changed[task_name].wait()

    def _stored(self, event: Event) -> Event:
        fields = self.journal.cleaned(event.model_dump())
        return type(event).model_validate(fields | {"run": event.run or self.state.id})

    def _notify(self, news: Sequence[Event]) -> None:
        for event in news:
            if changed := self._changed.get(event.task_name or ""):
                changed.set()
            if event.run == self.state.id:
                for listener in self._listeners:
                    listener(event)
