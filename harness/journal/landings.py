"""Reading the merge queue and past landings from the events of all runs."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from harness.core import events
from harness.core.events import Event, LandingPart, LandingStarted
from harness.core.landing import QueueEntry
from harness.journal.lock_files import is_held
from harness.journal.store import Journal, placeholders

_LEAVING = [kind.__name__ for kind in (events.Queued, *events.LEAVES_QUEUE)]


def waiting_lock(folder: Path, run: str) -> Path:
    """Return the lock that marks this run's queue entries as live."""
    return folder / "runs" / run / "waiting"


class QueueReader:
    """Tracks the queue of one target branch."""

    def __init__(self, journal: Journal, onto: str) -> None:
        self._journal = journal
        self._onto = onto
        self._entries: dict[str, QueueEntry] = {}
        self._seq = 0

    def waiting(self) -> dict[str, QueueEntry]:
        """Return the queue entries of live processes by task name, the oldest first.

        An entry is the same object for as long as it stays in the queue.
        """
        self._read()
        folder, runs = self._journal.folder, {entry.run for entry in self._entries.values()}
        live = {run for run in runs if folder and is_held(waiting_lock(folder, run))}
        return {name: entry for name, entry in self._entries.items() if entry.run in live}

    def _read(self) -> None:
        journal, latest = self._journal, self._journal.latest()
        leaving = f"+kind IN {placeholders(_LEAVING)}"
        if self._seq:
            condition = f"seq > {self._seq} AND {leaving}"
        else:
            later = "task_name = this.task_name AND transcript = 0 AND seq > this.seq"
            condition = f"kind = 'Queued' AND NOT EXISTS (SELECT 1 FROM events WHERE {later} AND {leaving})"
        rows = journal.query(
            f"SELECT seq, task_name, kind FROM events AS this WHERE {condition} AND seq <= ? ORDER BY seq",
            *(*_LEAVING, latest),
        )
        for seq, name, kind in rows:
            self._entries.pop(name, None)
            for _, event in journal.select("seq = ?", seq) if kind == "Queued" else ():
                if isinstance(event, events.Queued) and event.entry.onto == self._onto:
                    self._entries[name] = event.entry
        self._seq = latest


def unfinished_landings(journal: Journal) -> list[LandingStarted]:
    """Return the landings that have begun and not ended."""
    found = journal.select(
        "seq IN (SELECT seq FROM (SELECT max(seq) AS seq, kind FROM events "
        "WHERE kind IN ('LandingStarted', 'LandingEnded') GROUP BY +run) WHERE kind = 'LandingStarted')"
    )
    return [event for _, event in found if isinstance(event, LandingStarted)]


def landing_end(landing: LandingStarted, *, moved: bool) -> list[Event]:
    """Return the events that end a landing, for its run and for each of its tasks."""
    ending: list[Event] = [events.LandingEnded(run=landing.run, moved=moved)]
    for part in landing.parts if moved else ():
        ending.append(events.Landed(run=landing.run, onto=landing.onto, part=part).of(part.task_name))
    return ending


def active_landings(
    journal: Journal, onto: str, *, with_checks: bool = False, among: Collection[str] | None = None
) -> list[events.Landed]:
    """Return the landings on a branch that were not undone, the oldest first.

    `with_checks` keeps those of tasks with checks of their own, and `among` those that left the branch at
    one of these commits. Both are answered from an index, so they are quick after thousands of landings.
    """
    conditions, values = ["kind = 'Landed'", "json_extract(body, '$.onto') = ?"], [onto]
    if with_checks:
        conditions.append("json_array_length(body, '$.part.checks') > 0")
    if among is not None:
        conditions.append("json_extract(body, '$.part.after') IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(list(among)))
    found = journal.select(
        f"seq IN (SELECT seq FROM events INDEXED BY landings_of_target WHERE {' AND '.join(conditions)}) "
        "AND NOT EXISTS (SELECT 1 FROM events AS later WHERE later.task_name = events.task_name "
        "AND later.transcript = 0 AND later.seq > events.seq AND +later.kind = 'LandingUndone' "
        "AND json_extract(later.body, '$.part.after') = json_extract(events.body, '$.part.after')) "
        "ORDER BY seq",
        *values,
    )
    return [event for _, event in found if isinstance(event, events.Landed)]


class RecentLanding(NamedTuple):
    task_name: str
    onto: str
    before: str
    after: str


def recent_landings(journal: Journal, count: int) -> list[RecentLanding]:
    """Return the latest landings on any branch, the newest first, whatever has become of them."""
    rows = journal.query(
        "SELECT task_name, json_extract(body, '$.onto'), json_extract(body, '$.part.before'), "
        "json_extract(body, '$.part.after') FROM events WHERE seq IN "
        "(SELECT seq FROM events WHERE kind = 'Landed' ORDER BY seq DESC LIMIT ?) ORDER BY seq DESC",
        count,
    )
    return [RecentLanding(*row) for row in rows]


def recently_landed_by_hand(journal: Journal, count: int) -> list[str]:
    """Return the names of the tasks that were landed by hand, among the latest `count` endings."""
    rows = journal.query(
        "SELECT DISTINCT task_name FROM events WHERE json_extract(body, '$.by_hand') AND seq IN "
        "(SELECT seq FROM events WHERE kind = 'TaskEnded' ORDER BY seq DESC LIMIT ?)",
        count,
    )
    return [name for (name,) in rows]


class PastLanding(NamedTuple):
    """A landing that was begun, whatever has become of it."""

    part: LandingPart
    revert: str | None
    """The commit by which `undo` has reverted it."""
    on_target: bool
    """It moved the branch that was asked about. A push does not count, since that branch may be behind."""


History = list[PastLanding]


def landing_history(journal: Journal, onto: str | None) -> History:
    """Return each landing that was begun, newest first. A reverted one comes again, with that commit."""
    history: History = []
    arrived = {
        after
        for (after,) in journal.query(
            "SELECT json_extract(body, '$.part.after') FROM events "
            "WHERE kind = 'Landed' AND json_extract(body, '$.onto') = ?",
            onto or "",
        )
    }
    for _, event in journal.select("kind IN ('LandingStarted', 'Undone') ORDER BY seq DESC"):
        if isinstance(event, LandingStarted):
            parts = reversed(event.parts)
            history += [PastLanding(part, None, part.after in arrived and not event.push) for part in parts]
        elif isinstance(event, events.Undone):
            history += [PastLanding(part, event.head, part.after in arrived) for part in event.reverted]
    return history
