"""From journal format 2 to format 3.

To change an event, add a function to `STEPS`. It gets every event in order, as the step before left it, and
yields what takes their place, so it can also remember, add and drop events. A field with a default may be
missing from a body, since older releases did not write it. Import no model here.
"""

from collections.abc import Callable, Iterator

from harness.journal.schema import Json, Row

RENAMED_KINDS = {
    "SetBack": "AttemptFailed",
    "Based": "BaseChanged",
    "Updated": "WorktreeUpdated",
    "SentBack": "ReworkRequested",
    "Combined": "ConflictRungReached",
    "Told": "UserMessage",
    "Said": "AgentOutput",
}
RENAMED_FIELDS = {
    "BaseChanged": {"setback": "failure"},
    "Committed": {"setback": "failure"},
}
BUILT_IN_REVIEWER_HASH = "e888e140dfee8c30449eb825c71de710bb27221b783cb3503a92682570dca3d5"


def _rename_kinds(rows: Iterator[Row]) -> Iterator[Row]:
    """Name each kind as its class is named."""
    for row in rows:
        row.kind = RENAMED_KINDS.get(row.kind, row.kind)
        yield row


def _drop_task_ids(rows: Iterator[Row]) -> Iterator[Row]:
    """Remove `task`, which is the end of `task_name`."""
    for row in rows:
        row.body.pop("task", None)
        if nested := row.body.get("setback"):
            nested.pop("task", None)
        yield row


def _rename_fields(rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        for old, new in RENAMED_FIELDS.get(row.kind, {}).items():
            if old in row.body:
                row.body[new] = row.body.pop(old)
        yield row


STEPS: list[Callable[[Iterator[Row]], Iterator[Row]]] = [
    _rename_kinds,
    _drop_task_ids,
    _rename_fields,
]


def upgrade_events(rows: Iterator[Row]) -> Iterator[Row]:
    for step in STEPS:
        rows = step(rows)
    return rows


def upgrade_verdict(verdict: Json) -> Json:
    """Name the built-in reviewer, in place of a hash of its first prompt."""
    if verdict.get("prompt") == BUILT_IN_REVIEWER_HASH:
        return verdict | {"prompt": "built-in"}
    return verdict
