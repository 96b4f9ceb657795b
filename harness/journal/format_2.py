"""From journal format 1, where a task lived inside one run, to format 2, where it has one name for life.

In format 1, `review` and `merge` made a copy of a task and noted the run that it came from, and a landing
or an undo was an event of its run alone. Here the copies get their original's name, each task gets its
policy, and each landing gets its tasks' events. Every stored event stays.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.journal.schema import Json, Row

POLICY_SETTINGS = ("checks", "backend", "review_backend", "model", "review_model")
"""The settings of a run that format 2 copies into each of its tasks' policies."""


def upgrade_events(rows: Iterator[Row]) -> Iterator[Row]:
    upgrade = _Upgrade()
    for row in rows:
        run, task = row.body["run"], row.body.get("task")
        added = upgrade.complete(run, row.kind, row.body)
        row.body["task_name"] = upgrade.name(run, task) if task else None
        yield row
        for kind, name, fields in added:
            whose = {"run": run, "task": name.partition("/")[2], "task_name": name}
            yield Row(kind, whose | {"time": row.body["time"]} | fields)


@dataclass
class _Upgrade:
    """What the earlier events say about those that follow."""

    policies: dict[str, Json] = field(default_factory=dict)
    names: dict[tuple[str, str], str] = field(default_factory=dict)
    """By run and id."""
    branches: dict[str, str] = field(default_factory=dict)
    """The names of the tasks that are external branches, by id."""
    checks: dict[str, list[str]] = field(default_factory=dict)
    landing: dict[str, list[Json]] = field(default_factory=dict)
    """The parts of each run's latest landing, until it has moved the target."""
    landed: dict[str, list[Json]] = field(default_factory=dict)

    def name(self, run: str, task: str) -> str:
        return self.names.get((run, task), f"{run}/{task}")

    def complete(self, run: str, kind: str, body: Json) -> list[tuple[str, str, Json]]:
        """Complete an event's body. Returns the events that follow it in format 2: kind, task and fields."""
        match kind:
            case "RunStarted":
                chosen = {key: value for key, value in body["settings"].items() if key in POLICY_SETTINGS}
                self.policies[run] = body["options"] | chosen | {"onto": body["onto"]}
            case "TaskAdded":
                self._add_task(run, body)
            case "Based":
                self._name_references(run, body["task"], body, "stacks_on")
            case "LandingStarted":
                parts = self.landing[run] = [self._part(run, part) for part in body["parts"]]
                body |= {"onto": self.policies[run]["onto"], "move": [parts[0]["before"], parts[-1]["after"]]}
            case "LandingEnded" if body["moved"] and run in self.landing:
                parts = self.landing.pop(run)
                self.landed.setdefault(run, []).extend(parts)
                return _for_each(parts, "Landed", {"onto": self.policies[run]["onto"]}, {"state": "merged"})
            case "Undone":
                body["reverted"] = [self._part(run, part) for part in body["reverted"]]
                ending = {"state": "ready", "reason": "its landing was undone"}
                return _for_each(self.landed.pop(run, []), "LandingUndone", {}, ending)
        return []

    def _add_task(self, run: str, body: Json) -> None:
        task, source = body["task"], body["source"]
        if source and source["run"]:
            self.names[run, task] = self.name(source["run"], task)
        elif source and source["branch"]:
            self.names[run, task] = self.branches.setdefault(task, f"{run}/{task}")
        body["policy"] = self.policies[run]
        self.checks[self.name(run, task)] = body["spec"]["checks"]
        if source:
            self._name_references(run, task, body["spec"], "after")
            self._name_references(run, task, source, "stacks_on")

    def _name_references(self, run: str, task: str, holder: Json, key: str) -> None:
        """An id there meant a task of the same run. Now it means one that was made with this task."""
        home = self.name(run, task).partition("/")[0]
        names = (self.name(run, other) for other in holder[key])
        holder[key] = [name.removeprefix(f"{home}/") if name.count("/") == 1 else name for name in names]

    def _part(self, run: str, part: Json) -> Json:
        name = self.name(run, part["task"])
        part |= {"task_name": name, "checks": self.checks.get(name, [])}
        return part


def _for_each(parts: list[Json], kind: str, fields: Json, ending: Json) -> list[tuple[str, str, Json]]:
    """Return two events for the task of each part: one of this kind, and the task's end."""
    added = []
    for part in parts:
        added.append((kind, part["task_name"], fields | {"part": part}))
        added.append(("TaskEnded", part["task_name"], ending))
    return added
