"""Running a plan file's items: leaving out those that have landed, and telling the others where it is."""

import os
from collections.abc import Sequence
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from harness.api.by_hand import landed_by_hand
from harness.api.plan_history import landed_items
from harness.api.project import Project
from harness.api.reverted import taken_back
from harness.core.errors import HarnessError
from harness.core.events import Notice, TaskAdded
from harness.core.policy import Call
from harness.core.tasks import PlanItem, State, Task
from harness.core.wording import format_names
from harness.journal.queries import tasks_of_plan
from harness.journal.task_state import TaskState
from harness.journal.tasks import observe_task
from harness.landing.landed import Work, holds
from harness.parent.request import RunRequest, SettingFlags, find_target, for_tasks
from harness.pull_requests.push import Remote
from harness.repo import objects
from harness.repo.renames import paths_of
from harness.repo.repository import Repository
from harness.settings.documents import STDIN
from harness.settings.plan_file import PlanFile
from harness.settings.plans import load_plan


def for_plan(
    project: Project, call: Call, flags: SettingFlags, others: Sequence[Task], start: Path, path: Path
) -> RunRequest:
    """Make the request of a `run --plan`, which may have been given other tasks too."""
    warnings: list[str] = []
    plan, repo = load_plan(path, warnings.append), project.repo
    file = _name(repo, path) if plan.reading and path != STDIN and path.is_file() else ""
    done = _done(project, call, plan, file) if file else {}
    tasks = [*others, *_without(plan.tasks, done)]
    if not tasks:
        raise HarnessError(
            f"Every open item of {path} has landed already.",
            "Add an item, or change the words of one to have it done again.",
        )
    request = for_tasks(project, call, flags, tasks, start)
    notes = [f"{path if path != STDIN else 'stdin'} is read as {plan.reading}."] if plan.reading else []
    if done:
        notes.append(f"Left out, since an earlier run has done them: {format_names(list(done))}")
    documents = _documents(repo, request.state.base, path, plan) if file else []
    if plan.ordered and (outside := [name for name in documents if os.path.isabs(name)]):
        warnings.append(
            f"Only an agent with a shell on this machine can read {format_names(outside)}. "
            "To give them to every agent, commit them."
        )
    for event in request.events:
        if isinstance(event, TaskAdded) and (name := event.competes_for or event.spec.id) in plan.keys:
            event.item = PlanItem(
                file=file,
                key=plan.keys[name],
                documents=documents,
                ordered=plan.ordered,
                may_change_nothing=name in plan.may_change_nothing,
            )
    request.events += [Notice(text=text, warning=False) for text in notes]
    request.events += [Notice(text=text) for text in dict.fromkeys(warnings)]
    return request


def _name(repo: Repository, path: Path) -> str:
    """Return a file's path from the checkout's root, or its absolute path if it is elsewhere."""
    path = path.resolve()
    name = path.relative_to(repo.root) if path.is_relative_to(repo.root) else path
    return os.fsencode(name).decode(errors="replace")


def _documents(repo: Repository, commit: str, path: Path, plan: PlanFile) -> list[str]:
    """List the plan and the documents beside it. A path is absolute unless a worktree has the same file."""
    found = []
    for file in filter(Path.exists, [path, *(path.parent / name for name in plan.beside)]):
        name = _name(repo, file)
        stored = None if os.path.isabs(name) else objects.find(repo.git, f"{commit}:{name}")
        # Git may have converted the line ends.
        same = stored and (
            file.is_dir() or objects.read(repo.git, stored.id).split() == file.read_bytes().split()
        )
        found.append(name if same else str(repo.root / name))
    return found


def _done(project: Project, call: Call, plan: PlanFile, file: str) -> dict[str, list[str]]:
    """Return the ids of the items that earlier runs have done, each with the tasks yet to be pulled."""
    files = paths_of(project.repo.git, file)
    earlier, policy = tasks_of_plan(project.journal, files), call.policy
    onto, tip = find_target(project.repo, policy.onto, needed=False, push=policy.delivery.push)
    after = {task.id: task.after for task in plan.tasks}
    in_history = landed_items(project.repo, tip, files, set(plan.keys.values()))
    remote_tip = cache(lambda: Remote.of(project.repo, onto).tip(onto) if onto and policy.proposes else None)
    done: dict[str, list[str]] = {}
    for name in TopologicalSorter(after).static_order():
        tried = [observe_task(project.journal, one) for one in earlier.get(plan.keys[name], [])]
        if plan.keys[name] in in_history and not any(task.delivery.landings for task in tried):
            done[name] = []
            continue
        for task in tried:
            if task.state == State.ANSWERED:  # What it has verified must not have changed since.
                if (
                    task.attempts.count
                    and task.policy.onto == onto
                    and all(other in done for other in after[name])
                ):
                    done[name] = []
            elif _has_landed(project, task, onto, tip):
                done[name] = []
            elif task.delivery.pull_request and task.policy.onto == onto:
                theirs = remote_tip() if task.state == State.READY else None  # `sync` may not have run.
                if task.state == State.MERGED or (theirs and holds(project.repo, theirs, Work.of(task))):
                    done[name] = [task.name]
            if name in done:
                break
    return done


def _has_landed(project: Project, task: TaskState, onto: str | None, tip: str) -> bool:
    was_proposed = task.delivery.pull_request and Work.of(task).commit
    if task.state != State.MERGED and not (was_proposed or landed_by_hand(project, [task])):
        return False
    if task.delivery.landed and task.delivery.landings[-1].onto == onto:
        return not taken_back(project.repo, [task])
    return holds(project.repo, tip, Work.of(task))


def _without(tasks: list[Task], done: dict[str, list[str]]) -> list[Task]:
    """Leave out the tasks that are done. What came after one of them still comes after all before it."""
    after = {task.id: task.after for task in tasks}
    if done:
        for name in TopologicalSorter(dict(after)).static_order():
            inherited = ([*done[one], *after[one]] if one in done else [one] for one in after[name])
            after[name] = list(dict.fromkeys(one for names in inherited for one in names))
    return [task.model_copy(update={"after": after[task.id]}) for task in tasks if task.id not in done]
