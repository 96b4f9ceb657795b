"""Task Master's `tasks.json` as a plan: its pending tasks, each after its dependencies."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from harness.core.errors import HarnessError
from harness.core.model import Model, Texts
from harness.core.tasks import Task
from harness.core.wording import format_names
from harness.settings.documents import STDIN, parse_json, read_text
from harness.settings.ids import FreshIds
from harness.settings.plan_file import PlanFile, item_keys
from harness.settings.validation import validated

TO_DO = ("pending", "in-progress")
DONE = ("done", "completed")
PRIORITIES = {"critical": 0, "high": 1, "low": 3}


class _Entry(Model):
    """The fields of a task or a subtask that the harness reads."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    title: str
    description: str | None = None
    details: str | None = None
    testStrategy: str | None = None
    status: str | None = None
    priority: str | None = None
    dependencies: Texts = []
    subtasks: "list[_Entry] | None" = None

    @property
    def state(self) -> str:
        return _state(self.status)

    @property
    def text(self) -> str:
        testing = self.testStrategy and f"How to test it: {self.testStrategy}"
        return "\n\n".join(filter(None, [self.title, self.description, self.details, testing]))


def task_master_plan(data: object, path: Path, source: str, warn: Callable[[str], None]) -> PlanFile | None:
    """Read Task Master's tasks, with or without tags. Return None for any other data."""
    if not isinstance(data, dict):
        return None
    tags = {tag: one for tag, one in data.items() if isinstance(one, dict) and "tasks" in one}
    if any(map(_has_entries, tags.values())):
        tag = _current_tag(list(tags), path, source)
        data, reading = tags[tag], f"Task Master's plan, with the tag {tag!r}"
    elif _has_entries(data):
        tag, reading = "master", "Task Master's plan"
    else:
        return None
    listed = data["tasks"] if isinstance(data["tasks"], list) else []
    entries = [validated(_Entry, one, f"{source}, task {n}") for n, one in enumerate(listed, 1)]
    needs = _runnable(entries, source, warn)
    keys = item_keys(
        "\n".join([tag, entry.title, str(entry.description), *(sub.title for sub in entry.subtasks or [])])
        for entry in entries
    )
    ids = FreshIds([])
    names = {entry.id: ids.make(entry.title, entry.id) for entry in entries}
    plan = PlanFile([], f"{reading}: each pending task after its dependencies", True, ["../docs"])
    plan.keys = dict(zip(names.values(), keys, strict=True))
    for entry in sorted(entries, key=lambda entry: PRIORITIES.get(entry.priority or "", 2)):
        if entry.id in needs:
            after = [names[other] for other in needs[entry.id]]
            plan.tasks.append(Task(id=names[entry.id], prompt=_prompt(entry), after=after))
    if not plan.tasks and (others := [name for name in tags if name != tag and _has_work(tags[name])]):
        warn(f"Other tags have open tasks: {format_names(others)}. Choose one: task-master use-tag NAME")
    return plan


def _has_work(table: dict[str, Any]) -> bool:
    return _has_entries(table) and any(
        isinstance(one, dict) and _state(str(one.get("status") or "")) in TO_DO for one in table["tasks"]
    )


def _state(status: str | None) -> str:
    return (status or "pending").strip().lower().replace("_", "-")


def _has_entries(table: dict[str, Any]) -> bool:
    entries = table.get("tasks")
    return isinstance(entries, list) and any(
        isinstance(one, dict)
        and "title" in one
        and "prompt" not in one
        and bool(one.keys() & {"status", "dependencies"})
        for one in entries
    )


def _current_tag(tags: list[str], path: Path, source: str) -> str:
    """Return the tag that Task Master itself would work on, or else the only one."""
    file = path.resolve().parent.parent / "state.json"
    state = parse_json(read_text(file), str(file)) if path != STDIN and file.is_file() else None
    tag = str((isinstance(state, dict) and state.get("currentTag")) or "master")
    if tag in tags or len(tags) == 1:
        return tag if tag in tags else tags[0]
    raise HarnessError(
        f"{source} has no tag {tag!r}, only {format_names(tags)}.", "Choose one: task-master use-tag NAME"
    )


def _runnable(entries: list[_Entry], source: str, warn: Callable[[str], None]) -> dict[str, list[str]]:
    """Return the ids of the tasks that can run, each with its dependencies that are still to do."""
    for name, count in Counter(entry.id for entry in entries).items():
        if count > 1:
            raise HarnessError(f"{source}: {count} tasks have the id {name}.", "Give each an id of its own.")
    owners = {f"{one.id}.{part.id}": (one, part) for one in entries for part in one.subtasks or []}
    owners |= {one.id: (one, one) for one in entries}

    def awaited(entry: _Entry, label: str, names: list[str]) -> Iterator[str]:
        for name in names:
            if name not in owners:
                raise HarnessError(
                    f"{source}: task {label} depends on the unknown task {name}.",
                    "Correct it, or run: task-master fix-dependencies",
                )
            owner, needed = owners[name]
            is_own_part = owner is entry and needed is not entry
            if not (is_own_part or owner.state in DONE or needed.state in DONE):
                yield owner.id

    to_do = [one for one in entries if one.state in TO_DO]
    needs = {one.id: list(awaited(one, one.id, one.dependencies)) for one in to_do}
    for entry in to_do:
        for part in (one for one in entry.subtasks or [] if one.state in TO_DO):
            label = f"{entry.id}.{part.id}"
            # A number without a dot means a subtask of the same task.
            for other in awaited(entry, label, [name for name in part.dependencies if "." in name]):
                if _comes_after(needs, other, entry.id):
                    warn(
                        f"{source}: subtask {label} needs a part of task {other}, which comes after task "
                        f"{entry.id}. Each task runs whole, so {entry.id} runs first."
                    )
                elif other not in needs[entry.id]:
                    needs[entry.id].append(other)
    left_out = [f"{one.id} ({one.state})" for one in entries if one.state not in (*TO_DO, *DONE)]
    while waiting := {name: one for name, others in needs.items() for one in others if one not in needs}:
        for name, other in waiting.items():
            del needs[name]
            left_out.append(f"{name} (depends on {other})")
    if left_out:
        warn(f"{source}: these tasks are left out: {format_names(left_out)}.")
    return needs


def _comes_after(needs: dict[str, list[str]], later: str, earlier: str) -> bool:
    """Return whether one task depends on another, also through others."""
    found: set[str] = set()
    level = {later}
    while level:
        level = {other for name in level for other in needs.get(name, [])} - found
        found |= level
    return earlier in found


def _prompt(entry: _Entry) -> str:
    paragraphs = [entry.text]
    for part in entry.subtasks or []:
        label = f"Subtask {entry.id}.{part.id}"
        if part.state in TO_DO:
            paragraphs.append(f"{label}: {part.text}")
        else:
            paragraphs.append(f"{label} is {part.state}, so leave it: {part.title}")
    return "\n\n".join([*paragraphs, f"It is task {entry.id} of the plan."])
