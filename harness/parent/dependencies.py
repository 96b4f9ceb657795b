"""Giving a writer what its task builds on: the target, and the earlier tasks in their latest version."""

import shlex
from itertools import takewhile

from harness.core.events import ReworkRequested, TaskEnded
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.queries import tasks_of_plan
from harness.journal.task_state import TaskState
from harness.journal.tasks import observe_task
from harness.landing.landed import Work, holds
from harness.parent.context import Run
from harness.parent.start_point import StackConflict
from harness.parent.task_worktree import TaskWorktree
from harness.repo.diffs import Diff
from harness.repo.renames import paths_of
from harness.repo.repository import Repository


async def blocked_by_target(run: Run, task: TaskState) -> TaskEnded | None:
    """Return a `blocked` ending for an unstarted task if the target lacks a landed task that it needs.

    That one may have landed on another branch, or been reverted.
    """
    if task.change.commit or task.checkout.worktree:
        return None
    for earlier in map(run.task, task.progress.after):
        if earlier.state != State.MERGED:
            continue
        if not await in_thread(holds, run.repo, await in_thread(run.tip), Work.of(earlier)):
            merge = shlex.join(["harness", "merge", earlier.typed_name, "--onto", run.onto])
            advice = "Pull it" if earlier.delivery.pull_request else f"Land it there with `{merge}`"
            reason = f"it comes after {run.state.label(earlier.name)!r}, which {run.onto} does not have"
            return TaskEnded(
                state=State.BLOCKED, reason=f"{reason}. {advice}, then run: harness resume {run.state.id}"
            )
    return None


async def done_by_later_run(run: Run, task: TaskState) -> TaskEnded | None:
    """Return the ending of a plan item that a later run of the same plan has landed, begun or not.

    It goes on if the user has asked for this very task, by a `merge` or a message.
    """
    item, journal = task.origin.item, run.recorder.journal
    if not item or task.source or task.inbox.messages or task.inbox.delivered:
        return None
    if task.delivery.pull_request or task.delivery.landings or task.person.worktree:
        return None
    newest_first = tasks_of_plan(journal, [""]).get(item.key, [])  # The plan may have been moved since.
    for name in takewhile(lambda name: name != task.name, newest_first):
        later = observe_task(journal, name)
        if later.state != State.MERGED or not later.origin.item:
            continue
        file = later.origin.item.file
        if (
            item.file
            and file not in ("", item.file)
            and item.file not in await in_thread(paths_of, run.repo.git, file)
        ):
            continue
        if await in_thread(holds, run.repo, await in_thread(run.tip), Work.of(later)):
            return TaskEnded(state=State.ANSWERED, reason=f"it has landed already, as {name}")
    return None


async def update_for_message(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rework: ReworkRequested
) -> ReworkRequested:
    """Bring the worktree up to date before its writer acts on a message, and tell the writer so.

    A conflict is left for the queue, unless the writer cannot do right without the update.
    """
    failure = task.attempts.current.failure
    begun = task.change.commit or task.checkout.worktree
    if not begun or task.delivery.pull_request:
        return rework
    if not all(other.state in (State.READY, State.MERGED) for other in task_worktree.below()):
        return rework  # A new base would lack that one.
    try:
        if (await task_worktree.start_point()).commit == task.change.base:
            return rework
        needed = bool(failure and failure.check) or await task_worktree.builds_on_old_version()
        # Someone else's commits, and those for a pull request, get no merge that they can do without.
        if not needed and (task.external or task.person.reading or task.policy.proposes):
            return rework
        tree = await (await task_worktree.open()).snapshot()
        if await in_thread(_has_markers, run.repo, task.change.base, tree):
            return rework  # The writer has an earlier update to resolve first.
        update = await task_worktree.merge_base_in(tree, syntax_aware=False)
    except StackConflict:  # The check or the landing meets it again, and reports it.
        return rework
    if not needed and (update.stale or update.merge.conflicts):
        return rework
    await task_worktree.record_update(update, failure)
    return rework.model_copy(update={"feedback": f"{rework.feedback}\n\n{update.news}"})


def _has_markers(repo: Repository, base: str, tree: str) -> bool:
    return bool(Diff.of(repo.git, base, tree).marked_files)
