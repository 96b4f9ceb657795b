"""What a task stands on: the tip, plus the unlanded work that it comes after or takes a lease from."""

from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import listed
from harness.journal.task_state import TaskState
from harness.landing.ladder import merge_with_rules
from harness.landing.regeneration import regenerated
from harness.locks.keys import lease_keys
from harness.parent.context import Run


class NoFoundation(HarnessError):
    """The unlanded work that a task needs cannot be combined."""


@dataclass(frozen=True)
class Foundation:
    commit: str
    stacks_on: list[str]


async def foundation_of(run: Run, task: TaskState, keys: set[str]) -> Foundation:
    repo = run.repo
    named = map(run.task, [*task.stacks_on, *task.after])
    holders = [other for other in run.state.tasks.values() if keys and other.state == State.READY]
    holders = [other for other in holders if keys & lease_keys(run.settings.locked, other.files)]
    holders = [other for other in holders if task.name not in other.stacks_on]  # Those came after this one.
    unlanded = {other.name: other for other in (*named, *holders) if other.state == State.READY}
    stacks_on = dict.fromkeys(name for other in unlanded.values() for name in (*other.stacks_on, other.name))
    commit = await in_thread(run.tip)
    # The highest of a stack first: it brings the others along.
    for other in sorted(unlanded.values(), key=lambda other: -len(other.stacks_on)):
        assert other.commit
        shared = await in_thread(repo.merge_base, commit, other.commit)
        if shared == commit:
            commit = other.commit
        elif shared != other.commit:
            commit = await _merged(run, commit, other.commit, shared or other.base, other)
    return Foundation(commit, [name for name in stacks_on if run.task(name).state == State.READY])


async def _merged(run: Run, tip: str, work: str, base: str, task: TaskState) -> str:
    name = run.state.label(task.name)
    result = await in_thread(
        merge_with_rules, run.repo, run.settings, tip, work, base, pinned=False, finer=False
    )
    if result.conflicts:
        raise NoFoundation(
            f"it builds on {name!r}, which conflicts with the rest of its base in {listed(result.conflicts)}",
            f"Land that first: harness merge {task.typed_name}",
        )
    tree = result.tree
    if result.regenerate:
        tree = await regenerated(run.repo, run.settings, run.pool, tree, tip, result.regenerate)
    return await in_thread(run.repo.commit, tree, [tip, work], f"Merge {name}")
