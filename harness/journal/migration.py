"""From journal format 1, where a task lived inside one run, to format 2, where it has one name for life.

In format 1, `review` and `merge` made a copy of a task and noted the run that it came from, and a landing
or an undo was an event of its run alone. Here the copies get their original's name, each task gets its
policy, and each landing gets its tasks' events. Every stored event stays.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.core import events
from harness.core.options import Options, Policy
from harness.core.tasks import State
from harness.journal.landings import landing_end
from harness.journal.runs import is_held
from harness.journal.store import EVENTS_TABLE, INSERT_EVENT, JournalError

Body = dict[str, Any]


def upgrade(database: sqlite3.Connection, file: Path) -> None:
    """Rewrite the events inside the caller's transaction, after keeping a copy of the file as it is."""
    if live := [lock.parent.name for lock in file.parent.glob("runs/*/live") if is_held(lock)]:
        raise JournalError(
            f"Run {live[0]} of an older worktree-harness is still running, and the journal {file} has to be "
            "upgraded for this one. It was left as it is.",
            "Let that run end, or stop it with Ctrl-C or the older `harness stop`. This one can resume it.",
        )
    copy = file.with_name("journal-format-1.sqlite")
    with closing(sqlite3.connect(file)) as old, closing(sqlite3.connect(copy)) as kept:
        old.backup(kept)
    for statement in (
        "DROP INDEX events_of_run",
        "DROP INDEX events_of_kind",
        "ALTER TABLE events RENAME TO old_events",
        *EVENTS_TABLE,
    ):
        database.execute(statement)
    rows = database.execute("SELECT run, task, kind, transcript, body FROM old_events ORDER BY seq")
    database.executemany(INSERT_EVENT, _Upgrade().rows(rows))
    database.execute("DROP TABLE old_events")


@dataclass
class _Upgrade:
    """What the earlier events say about those that follow."""

    policies: dict[str, Policy] = field(default_factory=dict)
    names: dict[tuple[str, str], str] = field(default_factory=dict)
    """By run and id."""
    branches: dict[str, str] = field(default_factory=dict)
    """The names of the tasks that are branches from elsewhere, by id."""
    checks: dict[str, list[str]] = field(default_factory=dict)
    landings: dict[str, events.LandingStarted] = field(default_factory=dict)
    landed: dict[str, list[events.LandingPart]] = field(default_factory=dict)

    def rows(self, old: Iterator[tuple[str, str | None, str, int, str]]) -> Iterator[tuple[object, ...]]:
        for run, task, kind, transcript, text in old:
            body = json.loads(text)
            added = self._upgrade(run, kind, body)
            name = self._name(run, task) if task else None
            yield run, task, name, kind, transcript, json.dumps(body | {"task_name": name})
            for event in added:
                fields = event.model_dump() | {"time": body["time"]}
                yield run, event.task, event.task_name, event.kind, False, json.dumps(fields)

    def _name(self, run: str, task: str) -> str:
        return self.names.get((run, task), f"{run}/{task}")

    def _upgrade(self, run: str, kind: str, body: Body) -> list[events.Event]:
        """Complete an event's body, and return the events that format 2 has after it."""
        match kind:
            case "RunStarted":
                options = Options.model_validate(body["options"])
                self.policies[run] = Policy.of(options, body["settings"], body["onto"])
            case "TaskAdded":
                self._add_task(run, body)
            case "Based":
                self._name_references(run, body["task"], body, "stacks_on")
            case "LandingStarted":
                parts = [self._part(run, part) for part in body["parts"]]
                body |= {"onto": self.policies[run].onto, "move": [parts[0]["before"], parts[-1]["after"]]}
                self.landings[run] = events.LandingStarted.model_validate(body)
            case "LandingEnded" if body["moved"] and run in self.landings:
                landing = self.landings.pop(run)
                self.landed.setdefault(run, []).extend(landing.parts)
                return landing_end(landing, moved=True)[1:]
            case "Undone":
                body["reverted"] = [self._part(run, part) for part in body["reverted"]]
                undone = events.TaskEnded(run=run, state=State.READY, reason="its landing was undone")
                return [
                    event.of(part.task_name)
                    for part in self.landed.pop(run, [])
                    for event in (events.LandingUndone(run=run, part=part), undone)
                ]
        return []

    def _add_task(self, run: str, body: Body) -> None:
        task, source = body["task"], body["source"]
        if source and source["run"]:
            self.names[run, task] = self._name(source["run"], task)
        elif source and source["branch"]:
            self.names[run, task] = self.branches.setdefault(task, f"{run}/{task}")
        body["policy"] = self.policies[run].model_dump()
        self.checks[self._name(run, task)] = body["spec"]["checks"]
        if source:
            self._name_references(run, task, body["spec"], "after")
            self._name_references(run, task, source, "stacks_on")

    def _name_references(self, run: str, task: str, holder: Body, key: str) -> None:
        """An id there meant a task of the same run. Now it means one that was made with this task."""
        home = self._name(run, task).partition("/")[0]
        names = (self._name(run, other) for other in holder[key])
        holder[key] = [name.removeprefix(f"{home}/") if name.count("/") == 1 else name for name in names]

    def _part(self, run: str, part: Body) -> Body:
        name = self._name(run, part["task"])
        part |= {"task_name": name, "checks": self.checks.get(name, [])}
        return part
