"""Upgrading a journal of an earlier format, in one transaction.

Each format has a file with its step from the one before. A step maps JSON to JSON and imports no model, so
that it means the same however the models change.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from harness.journal import format_2, format_3
from harness.journal.lock_files import is_held
from harness.journal.schema import EVENT_INDEXES, EVENTS_TABLE, FORMAT, INSERT_EVENT, Row

CLOSE_TIMEOUT_SECONDS = 2
"""How long an older release gets to close the journal, as a quick command does."""


class StillInUse(Exception):
    """An older release has the journal open, and would go on writing its own format. The message names it."""


def upgrade(file: Path, found: int) -> None:
    """Bring a journal from format `found` to today's, after keeping a copy of it. Raises `StillInUse`.

    The caller holds the lock that every release takes to open the journal, and has no connection to it.
    """
    if live := [lock.parent.name for lock in file.parent.glob("runs/*/live") if is_held(lock)]:
        raise StillInUse(f"Run {live[0]}")
    with closing(sqlite3.connect(file, timeout=CLOSE_TIMEOUT_SECONDS, isolation_level=None)) as database:
        _lock_out_others(database)
        with closing(sqlite3.connect(file.with_name(f"journal-format-{found}.sqlite"))) as copy:
            database.backup(copy)
        database.execute("PRAGMA synchronous = FULL")
        with database:
            database.execute("BEGIN IMMEDIATE")
            _rewrite_events(database, found)
            _rewrite_verdicts(database, found)
            database.execute(f"PRAGMA user_version = {FORMAT}")


def _lock_out_others(database: sqlite3.Connection) -> None:
    """Lock the file until it is closed. In WAL mode, even an idle connection makes that fail."""
    try:
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise StillInUse("A command") from error
        raise


def _rewrite_events(database: sqlite3.Connection, found: int) -> None:
    database.execute("ALTER TABLE events RENAME TO old_events")
    database.execute(EVENTS_TABLE)
    rows = _old_rows(database)
    if found < 2:
        rows = format_2.upgrade_events(rows)
    if found < 3:
        rows = format_3.upgrade_events(rows)
    database.executemany(INSERT_EVENT, (row.columns() for row in rows))
    database.execute("DROP TABLE old_events")
    for statement in EVENT_INDEXES:
        database.execute(statement)


def _old_rows(database: sqlite3.Connection) -> Iterator[Row]:
    stored = database.execute("SELECT run, kind, transcript, body FROM old_events ORDER BY seq")
    for run, kind, transcript, body in stored:
        yield Row(kind, json.loads(body) | {"run": run}, bool(transcript))


def _rewrite_verdicts(database: sqlite3.Connection, found: int) -> None:
    if found < 3:
        for seq, body in database.execute("SELECT seq, body FROM verdicts").fetchall():
            upgraded = json.dumps(format_3.upgrade_verdict(json.loads(body)))
            database.execute("UPDATE verdicts SET body = ? WHERE seq = ?", (upgraded, seq))
