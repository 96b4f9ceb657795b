"""Queries over the events, so that the layers above write no SQL of their own."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.core.events import Event
from harness.core.results import AgentRole
from harness.journal.store import Journal, placeholders
from harness.journal.tasks import REVIEW_TASKS, reviews_of

_OPENING = "+kind IN ('TaskAdded', 'TaskReopened', 'LandingUndone')"


class Opening(NamedTuple):
    """A run made, adopted or reopened a task, or undid its landing."""

    task_name: str
    task: str
    run: str
    undone: bool


def openings_since(journal: Journal, seq: int) -> list[Opening]:
    """Return the openings after an event, apart from those by a review, which takes no task over."""
    rows = journal.query(
        "SELECT task_name, task, run, kind FROM events "
        f"WHERE seq > ? AND {_OPENING} AND +task_name NOT IN ({REVIEW_TASKS})",
        seq,
    )
    return [Opening(name, task, run, kind == "LandingUndone") for name, task, run, kind in rows]


def any_opening_since(journal: Journal, seq: int) -> bool:
    """Return whether any run, even a review, has opened a task after an event."""
    return bool(journal.query(f"SELECT 1 FROM events WHERE seq > ? AND {_OPENING} LIMIT 1", seq))


def names_active_since(journal: Journal, start: float) -> list[str]:
    """Return the tasks that began, ended or were reviewed at this time or later. A name may repeat."""
    rows = journal.query(
        "SELECT (SELECT coalesce(json_extract(body, '$.subject'), task_name) FROM events "
        "WHERE task_name = active.task_name AND transcript = 0 AND +kind = 'TaskAdded' LIMIT 1) "
        "FROM events AS active "
        "WHERE kind IN ('TaskAdded', 'TaskEnded', 'Landed', 'LandingUndone') "
        "AND json_extract(body, '$.time') >= ?",
        start,
    )
    return [name for (name,) in rows]


def undecided_reviews(journal: Journal) -> dict[str, str]:
    """Return the latest review of each subject that no run has taken up or ended since, the newest first."""
    rows = journal.query(
        "SELECT subject, review FROM ("
        "SELECT json_extract(body, '$.subject') AS subject, task_name AS review, max(seq) AS latest "
        "FROM events INDEXED BY reviews_of_task "
        "WHERE kind = 'TaskAdded' AND json_extract(body, '$.subject') > '' GROUP BY 1"
        ") WHERE NOT EXISTS (SELECT 1 FROM events WHERE task_name = subject AND transcript = 0 "
        "AND seq > latest AND +kind IN ('TaskAdded', 'TaskEnded', 'Landed')) ORDER BY latest DESC"
    )
    return dict(rows)


def tasks_of_plan(journal: Journal, files: Sequence[str]) -> dict[str, list[str]]:
    """Return the names of the tasks made from a plan file, by their item's key, the newest first.

    `files` are the paths that it has had. An empty one is a plan from a pipe, which may have been any file.
    """
    names = [*files, ""]
    rows = journal.query(
        "SELECT json_extract(body, '$.item.key'), task_name FROM events "
        "WHERE kind = 'TaskAdded' AND json_extract(body, '$.item.key') IS NOT NULL "
        f"AND (? OR json_extract(body, '$.item.file') IN {placeholders(names)}) ORDER BY seq DESC",
        *("" in files, *names),
    )
    found: dict[str, list[str]] = {}
    for key, name in rows:
        found.setdefault(key, []).append(name)
    return found


def first_writer(journal: Journal, task_name: str) -> str | None:
    """Return the name of the first agent that was asked to write for a task."""
    rows = journal.query(
        "SELECT json_extract(body, '$.agent') FROM events WHERE task_name = ? AND transcript = 1 "
        "AND +kind = 'Prompted' AND json_extract(body, '$.role') = ? ORDER BY seq LIMIT 1",
        *(task_name, AgentRole.IMPLEMENTER),
    )
    return rows[0][0] if rows else None


def last_event_time(journal: Journal, run: str) -> float:
    """Return the time of a run's latest event."""
    ((_, event),) = journal.select("run = ? ORDER BY seq DESC LIMIT 1", run)
    return event.time


def latest_events(journal: Journal, task_name: str, *, after: int, up_to: int, limit: int) -> list[Event]:
    """Return the last `limit` events of a task and its reviews between two numbers, the oldest first."""
    names = [task_name, *reviews_of(journal, task_name)]
    found = journal.select(
        f"task_name IN {placeholders(names)} AND transcript IN (0, 1) AND seq > ? AND seq <= ? "
        "ORDER BY seq DESC LIMIT ?",
        *(*names, after, up_to, limit),
    )
    return [event for _, event in reversed(found)]


def run_to_undo(journal: Journal, latest_run: str) -> str:
    """Return the run that landed last, if it did so after this one began. Otherwise return this one."""
    rows = journal.query(
        "SELECT run FROM events WHERE kind = 'Landed' "
        "AND seq > (SELECT min(seq) FROM events WHERE run = ?) ORDER BY seq DESC LIMIT 1",
        latest_run,
    )
    return str(rows[0][0]) if rows else latest_run
