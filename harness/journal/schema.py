"""The journal's tables in today's format, and one event as they hold it."""

import json
from dataclasses import dataclass
from typing import Any

FORMAT = 3

EVENTS_TABLE = """CREATE TABLE events (
    seq INTEGER PRIMARY KEY, run TEXT NOT NULL, task TEXT, task_name TEXT, kind TEXT NOT NULL,
    transcript INTEGER NOT NULL, body TEXT NOT NULL
)"""
EVENT_INDEXES = (
    "CREATE INDEX events_of_run ON events (run, transcript, seq)",
    "CREATE INDEX events_of_task ON events (task_name, transcript, seq)",
    "CREATE INDEX events_of_kind ON events (kind, task, seq)",
    """CREATE INDEX reviews_of_task ON events (json_extract(body, '$.subject'), task_name)
    WHERE kind = 'TaskAdded'""",
    """CREATE INDEX landings_of_target ON events (
        json_extract(body, '$.onto'), task_name, json_extract(body, '$.part.after'),
        json_array_length(body, '$.part.checks')
    ) WHERE kind = 'Landed'""",
)
OTHER_TABLES = (
    "CREATE TABLE verdicts (seq INTEGER PRIMARY KEY, commit_id TEXT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX verdicts_of_commit ON verdicts (commit_id)",
    "CREATE TABLE passes (key TEXT PRIMARY KEY, body TEXT NOT NULL)",
)
INSERT_EVENT = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)"

Json = dict[str, Any]


@dataclass
class Row:
    """A stored event. Its run and its task are in its body."""

    kind: str
    body: Json
    transcript: bool = False

    def columns(self) -> tuple[object, ...]:
        """Return the values for `INSERT_EVENT`. `task` is there so that a task can be found by its id."""
        name = self.body.get("task_name")
        task = name.partition("/")[2] if name else None
        return self.body.get("run", ""), task, name, self.kind, self.transcript, json.dumps(self.body)
