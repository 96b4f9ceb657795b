"""Where a task starts: the target's tip, with the unlanded work that it builds on."""

import shlex
from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.journal.landings import landing_history
from harness.journal.task_state import TaskState
from harness.landing.landed import lost_landings
from harness.landing.regeneration import regenerated
from harness.locks.leases import lease_keys
from harness.merging.resolution import merge_with_rules
from harness.parent.context import Run
from harness.repo.repository import Repository


class StackConflict(HarnessError):
    """The unlanded work that a task needs cannot be combined."""


@dataclass(frozen=True)
class StartPoint:
    commit: str
    stacks_on: list[str]


async def find_start_point(run: Run, task: TaskState, keys: set[str]) -> StartPoint:
    repo = run.repo
    named = [*map(run.task, [*task.change.stacks_on, *task.progress.after])]
    for other in named:
        if other.changed_nothing:  # It has no commit that would bring along what it came after.
            named += [one for one in map(run.task, other.progress.after) if one not in named]
    holders = [other for other in run.state.tasks.values() if keys and other.state == State.READY]
    holders = [other for other in holders if keys & lease_keys(run.settings.locked, other.change.files)]
    later = _built_on(run, task) if holders else set()
    holders = [other for other in holders if other.name not in later]  # Else each would wait for the other.
    unlanded = {other.name: other for other in (*named, *holders) if other.state == State.READY}
    commit = task.change.asked_base or await in_thread(run.tip)
    if unlanded and task.change.commit:
        # In a base that has the task's own undone landing, that change would no longer count as its work.
        history = landing_history(run.recorder.journal, run.onto)
        gone = await in_thread(lost_landings, repo, history, commit, task.name)
        unlanded = {
            name: other
            for name, other in unlanded.items()
            if not await in_thread(_comes_after, repo, other, gone)
        }
    stacks_on = dict.fromkeys(
        name for other in unlanded.values() for name in (*other.change.stacks_on, other.name)
    )
    # A pull request may stand on commits of the remote's that the user has not pulled yet.
    if (
        task.delivery.pull_request
        and not stacks_on
        and await in_thread(repo.contains, task.change.base, commit)
    ):
        commit = task.change.base
    checked = bool(unlanded and run.checker.commands(*task.spec.checks))
    # The highest of a stack first: it brings the others along.
    for other in sorted(unlanded.values(), key=lambda other: -len(other.change.stacks_on)):
        assert other.change.commit
        shared = await in_thread(repo.merge_base, commit, other.change.commit)
        if shared == commit:
            commit = other.change.commit
        elif shared != other.change.commit:
            base, advice = shared or other.change.base, _advice(task, list(unlanded.values()))
            commit = await _merged(run, commit, base, other, advice, checked=checked)
    return StartPoint(commit, [name for name in stacks_on if run.task(name).state == State.READY])


def _built_on(run: Run, task: TaskState) -> set[str]:
    """Return the names of the run's tasks that build on this one, also through others."""
    found: set[str] = set()
    level = {task.name}
    while level:
        level = {one.name for one in run.state.tasks.values() if level.intersection(one.builds_on)} - found
        found |= level
    return found


def _comes_after(repo: Repository, task: TaskState, commits: list[str]) -> bool:
    """Whether a task's work has one of these commits in its history."""
    return any(repo.still_contains(task.change.commit or task.change.base, one) for one in commits)


def _advice(task: TaskState, unlanded: list[TaskState]) -> str:
    """Say how a task can go on when the work that it builds on does not combine. All of that has to land."""
    if all(one.delivery.pull_request for one in unlanded):
        names = format_names([one.typed_name for one in unlanded])
        first = f"Merge the pull request of each of {names}, and run `harness sync` after each. Then pull."
    else:
        first = "Land what it builds on: " + shlex.join(
            ["harness", "merge", *(one.typed_name for one in unlanded)]
        )
    return f"{first}\nThen continue it: {shlex.join(['harness', 'send', task.typed_name, 'Go on'])}"


async def _merged(run: Run, tip: str, base: str, task: TaskState, advice: str, *, checked: bool) -> str:
    """Merge a task into a start point. `checked` says that checks will confirm a certain merge."""
    name, work = run.state.label(task.name), task.change.commit
    assert work
    result = await in_thread(
        merge_with_rules, run.repo, run.settings, tip, work, base, pinned=False, syntax_aware=checked
    )
    if result.conflicts:
        raise StackConflict(
            f"it builds on {name!r}, which conflicts with the rest of its base in "
            f"{format_names(result.conflicts)}",
            advice,
        )
    tree = result.tree
    if result.regenerate:
        tree = await regenerated(run.repo, run.settings, run.pool, tree, tip, result.regenerate)
    return await in_thread(run.repo.commit, tree, [tip, work], f"Merge {name}")
