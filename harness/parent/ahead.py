"""Speculative work: setting up spare worktrees and checking landings while agents are still running."""

from itertools import islice

from harness.core.results import first_failure
from harness.journal.task_state import TaskState
from harness.parent.agents import reviewer_tools
from harness.parent.context import Run
from harness.worktrees.worktree import Worktree

SLOW_CHECK_SECONDS = 1
"""Do not run checks speculatively if they take under a second."""


def prepare_worktrees(run: Run, like: Worktree) -> None:
    """Set up spare worktrees for later steps. While writers wait for setup, count only the running ones."""
    if not run.settings.preparation:
        return
    started = (task for task in run.state.tasks.values() if _has_started(run, task))
    tasks = list(islice(started, run.settings.jobs + run.settings.pool_size))
    if any(task.progress.step == "setup" for task in tasks):
        tasks = [task for task in tasks if task.checkout.worktree and task.progress.step != "setup"]
    run.pool.prepare(like, _usable_at_once(run, tasks))


def _has_started(run: Run, task: TaskState) -> bool:
    return not task.state.ended and all(run.task(name).succeeded for name in task.progress.after)


def _usable_at_once(run: Run, tasks: list[TaskState]) -> int:
    """Return how many worktrees with `setup` these tasks can use at once, beside those that they have."""
    reviewers = sum(_reviewers_with_setup(run, task) for task in tasks)
    writers = sum(not task.checkout.worktree for task in tasks)
    checks = sum(bool(run.checker.commands(*task.spec.checks)) for task in tasks)
    # A `check_jobs` above `jobs` is there for the evidence, which takes up to two more runs for a task.
    checks += min(max(run.settings.checks_at_once - run.settings.jobs, 0), 2 * checks)
    if checks and reviewers:
        checks -= 1  # The first to land is checked before its review, and the others during theirs too.
    return min(run.settings.jobs, reviewers + writers) + min(run.settings.checks_at_once, checks)


def _reviewers_with_setup(run: Run, task: TaskState) -> int:
    if not task.policy.review.required:
        return 0
    panel = run.panel(task)
    if run.checker.commands(*task.spec.checks):
        return len(panel.reviewers)
    return sum("bash" in reviewer_tools(run, task, spec, panel.backend) for spec in panel.reviewers)


def check_ahead(run: Run, task: TaskState, approved_merge: str | None = None) -> None:
    """Start checking a task's landing speculatively, while its change or this merge is being reviewed."""
    if _worth_checking_ahead(run, task):
        run.lookahead.expect(run.queue_entry(task).model_copy(update={"approved_merge": approved_merge}))


def check_ahead_of_evidence(run: Run, task: TaskState) -> None:
    """Start checking the landing of approved work while the old tests run on it.

    Several branches are left to the queue, which checks them in one batch.
    """
    policy = task.policy
    if (
        policy.lands
        and not policy.delivery.confirm
        and task.attempts.current.reviews
        and len(run.state.tasks) == 1
    ):
        run.lookahead.expect(run.queue_entry(task))


def _worth_checking_ahead(run: Run, task: TaskState) -> bool:
    """Return whether a task needs only a review before it is queued, and its checks are slow.

    Its own checks must have passed. So no code runs earlier than it would have: an external branch runs only
    once it is approved.
    """
    policy, checks = task.policy, task.attempts.current.checks
    if not policy.lands or policy.delivery.confirm or not policy.review.required or task.competing:
        return False
    if not checks or first_failure(checks) or any(run.task(name).unlanded for name in task.builds_on):
        return False
    return sum(check.seconds for check in checks) >= SLOW_CHECK_SECONDS
