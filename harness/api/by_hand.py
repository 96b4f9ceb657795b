"""Detecting what people have done to tasks with git: landed them, reverted them, or continued them.

All calls block. `list` asks each time, so most tasks are ruled out before the code that reads a branch or a
worktree is even imported.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from harness.api.project import Project
from harness.api.reverted import (
    compare_files,
    landed_on,
    reverted_by_hand,
    taken_back,
    taken_back_after_hand_landing,
)
from harness.core.errors import HarnessError
from harness.core.events import Event, LandingUndone, TaskEnded
from harness.core.tasks import State
from harness.journal.task_state import TaskState
from harness.journal.tasks import observe_task, tasks_with_people
from harness.repo.repository import Repository

BY_HAND = "it was landed by hand"
TAKEN_BACK = "its landing was taken back by hand"


def continued_by_people(project: Project) -> list[str]:
    """Return the names of the finished tasks in whose worktree a person has done more since."""
    finished = [
        task for task in tasks_with_people(project.journal) if task.state in (State.MERGED, State.EMPTY)
    ]
    if not finished:
        return []
    from harness.parent.branches import RefResolver

    return [task.name for task in finished if RefResolver(project.repo, project.journal).has_new_work(task)]


def show_as_git_has_them(
    project: Project, tasks: list[TaskState], continued: list[str], reverted: Collection[str] | None = None
) -> None:
    """Correct the tasks' states for what people have done with git, in memory only.

    `reverted` is the answer of `reverted_by_hand`, if the caller has it.
    """
    repo = project.repo
    gone = taken_back_after_hand_landing(repo, tasks)
    for task in landed_by_hand(project, tasks):
        task.state, task.person.has_task, task.reason = State.MERGED, False, BY_HAND
        task.delivery.by_hand = True
    landed = [task for task in tasks if landed_on(repo, task)]
    if reverted is None:
        reverted = reverted_by_hand(project) if landed else ()
    known = [task for task in landed if task.name in reverted]
    others = [task for task in landed if task.name not in reverted]
    for task in (*known, *taken_back(repo, _with_files_as_before(repo, others))):
        task.apply(_undoing(task))
        task.reason = TAKEN_BACK
    for task in gone:
        task.state, task.reason = State.READY, TAKEN_BACK
        task.delivery.by_hand = False
    for task in tasks:
        if _failing_target_has_moved(repo, task):
            task.reason = f"{task.policy.onto} was failing a check when this was tried, and has moved since"
        if task.name in continued:
            task.state, task.person.has_task, task.reason = State.STOPPED, True, "you have it open"


def _failing_target_has_moved(repo: Repository, task: TaskState) -> bool:
    if task.state != State.FAILED or not (task.progress.failing_target and task.policy.onto):
        return False
    return repo.find_branch(task.policy.onto) not in (None, task.progress.failing_target)


def record_landings(project: Project, names: Iterable[str]) -> None:
    """Record as `merged` the tasks that were landed by hand, unless another command changes one first."""
    journal = project.journal
    seen = journal.latest()
    for task in landed_by_hand(project, [observe_task(journal, name) for name in names]):
        ended = TaskEnded(run=task.progress.run, state=State.MERGED, reason=BY_HAND, by_hand=True)
        journal.append_if_unchanged(task.name, task.progress.run, seen, [ended.of(task.name)])


def record_undoing(project: Project, name: str) -> bool:
    """Treat a task as undone from now on if a person has taken its landing back. Return whether so."""
    journal = project.journal
    seen, task = journal.latest(), observe_task(journal, name)
    if taken_back(project.repo, [task]):
        event: Event = _undoing(task)
    elif taken_back_after_hand_landing(project.repo, [task]):
        event = TaskEnded(run=task.progress.run, state=State.READY, reason=TAKEN_BACK).of(name)
    else:
        return False
    journal.append_if_unchanged(name, task.progress.run, seen, [event])
    return True


def _undoing(task: TaskState) -> LandingUndone:
    landed = task.delivery.landings[-1]
    return LandingUndone(run=landed.run, part=landed.part, reopens=True).of(task.name)


def _with_files_as_before(repo: Repository, tasks: list[TaskState]) -> list[TaskState]:
    """Return the landed tasks whose target has their files as they were before the landing."""
    spans = {
        task: (task.delivery.landings[-1].part.before, tip)
        for task in tasks
        if (tip := landed_on(repo, task))
    }
    changed = {task for task, same in compare_files(repo, spans) if not same}
    return [task for task in spans if task not in changed]


def landed_by_hand(project: Project, tasks: Iterable[TaskState]) -> list[TaskState]:
    """Return the open tasks whose work is all on their target, with no edit left in their worktree."""
    tips = {task: tip for task in tasks if _waits(task) and (tip := _moved_tip(project.repo, task))}
    return [task for task in with_changed_files(project.repo, tips) if _has_landed(project, task, tips[task])]


def _waits(task: TaskState) -> bool:
    """Whether a task has work that waits for a person. `sync` follows those with a pull request."""
    if _is_unfinished(task):
        return False
    at_rest = task.open and task.state.ended and not task.inbox.messages
    return at_rest and bool(task.change.files or task.person.worktree) and not task.delivery.pull_request


def _is_unfinished(task: TaskState) -> bool:
    """Whether its writer stopped halfway. That half may be on the target while the task is still to do."""
    if task.person.worktree or not task.attempts.count:
        return False
    result = task.attempts.current.result
    return result.status != "ok" if result else task.state == State.STOPPED


def _moved_tip(repo: Repository, task: TaskState) -> str | None:
    """Return the tip of the task's target, unless that is still where the task started."""
    try:
        tip = repo.tip(task.policy.onto) if task.policy.onto else None
    except HarnessError:
        return None
    return None if tip == task.change.base else tip


def with_changed_files(repo: Repository, tips: dict[TaskState, str]) -> list[TaskState]:
    """Filter out each task with a changed file that is still the same on its target as in its base."""
    spans = {task: (task.change.base, tip) for task, tip in tips.items() if not task.person.worktree}
    unchanged = {task for task, same in compare_files(repo, spans) if same}
    return [task for task in tips if task not in unchanged]


def _has_landed(project: Project, task: TaskState, tip: str) -> bool:
    repo = project.repo
    from harness.landing.landed import Work, holds_whole, was_target_tip

    branch = task.person.branch if task.person.worktree else task.checkout.branch
    commit = (repo.resolve(f"refs/heads/{branch}") if branch else None) or task.change.commit
    if not commit or (commit != task.change.commit and was_target_tip(repo, tip, commit)):
        return False
    if not holds_whole(repo, tip, replace(Work.of(task), commit=commit)):
        return False
    from harness.parent.branches import RefResolver

    ref = RefResolver(repo, project.journal).of_task(task)
    return ref.commit == commit and not (ref.edits or ref.problem)
