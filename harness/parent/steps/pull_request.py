"""`--pr`: approved work is pushed and becomes a pull request, in place of landing."""

import hashlib
import re
import shlex
from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.events import Notice, Proposed, StepStarted, TaskEnded
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.locks.write_lock import holding
from harness.parent.context import Run
from harness.pull_requests.description import describe_task
from harness.pull_requests.github import PullRequests
from harness.pull_requests.push import Diverged, Remote
from harness.repo.history import for_push
from harness.repo.repository import Repository

LOCK = "proposing.lock"


@dataclass(frozen=True)
class Head:
    """The remote's branch for a task."""

    branch: str
    own: bool
    """The harness named it. Otherwise it is the branch that the user asked to merge."""


def refuse_unusable(repo: Repository, onto: str) -> None:
    """Raises unless a pull request onto this branch could be opened. Changes nothing, and blocks."""
    remote = Remote.of(repo, onto)
    PullRequests(remote).of(onto)
    if not remote.tip(onto):
        raise HarnessError(
            f"{remote.name} has no branch {onto!r} for a pull request to go into.",
            f"Name another with --onto, or push it: {shlex.join(['git', 'push', remote.name, onto])}",
        )


async def propose(run: Run, task: TaskState) -> TaskEnded:
    """A task that cannot be proposed ends `stopped`: its work is sound, and it can be resumed."""
    run.record(task, StepStarted(step="queued", detail="for its pull request"))
    try:
        # One at a time: a pre-push hook runs in the user's checkout, and two runs may have the same task.
        async with holding(run.repo.state / LOCK):
            if warning := await in_thread(_unpushed, run, task):
                run.emit(warning)
            url = await in_thread(_publish, run, task, [*map(run.task, task.stacks_on)])
    except Diverged as error:
        return TaskEnded(state=State.STOPPED, reason=str(error))
    except HarnessError as error:
        return TaskEnded(state=State.STOPPED, reason=f"{error}\nThen run: harness resume {run.state.id}")
    run.record(task, Proposed(url=url))
    return TaskEnded(state=State.READY)


def _publish(run: Run, task: TaskState, below: list[TaskState]) -> str:
    assert task.commit
    remote = Remote.of(run.repo, run.onto)
    requests, head = PullRequests(remote), _head(run, remote, task)
    earlier = requests.of(head.branch)
    commit = for_push(run.repo, task.id, task.base, task.commit, run.tip())
    if merged := next((one for one in earlier if one.state == "MERGED" and one.commit == commit), None):
        return merged.url
    try:
        remote.push(commit, head.branch, own=head.own)
    except Diverged as error:
        pull = shlex.join(["git", "pull", "--no-rebase", remote.name, head.branch])
        raise Diverged(
            f"{error.message}, so it was left as it is.",
            f"On {task.branch or task.id}, run `{pull}`. "
            f"Then run: harness merge --pr {shlex.quote(task.typed_name)}",
        ) from None
    below = _open_below(run, requests, below)
    base = _base(run, remote, below)
    description = describe_task(task, task.result.summary if task.result else "", below)
    if found := next((one for one in earlier if one.state == "OPEN"), None):
        requests.update(found, base, description)
        return found.url
    return requests.open(head.branch, base, task.title.replace("\0", ""), description)


def _open_below(run: Run, requests: PullRequests, below: list[TaskState]) -> list[TaskState]:
    """The tasks that this one builds on, as far as their pull requests are still open."""
    return [
        one
        for one in below
        if one.pull_request
        and any(found.state == "OPEN" for found in requests.of(_head(run, requests.remote, one).branch))
    ]


def _base(run: Run, remote: Remote, below: list[TaskState]) -> str:
    """A pull request has one base. One that joins several stacks goes into the target, and so holds them."""
    tops = [task for task in below if not any(task.name in other.stacks_on for other in below)]
    return _head(run, remote, tops[0]).branch if len(tops) == 1 else run.onto


def _head(run: Run, remote: Remote, task: TaskState) -> Head:
    """The same in every run of the same task, and another for a task that shares only its id."""
    if task.foreign and not task.copied and (branch := task.branch):
        if not run.repo.resolve(f"refs/heads/{branch}"):
            branch = branch.removeprefix(f"{remote.name}/")
        if branch != run.onto:
            return Head(branch, own=False)
    digest = hashlib.sha256(f"{run.onto}\0{task.id}\0{task.origin.spec.prompt}".encode()).hexdigest()[:8]
    name = re.sub(r"[^\w-]+", "-", task.id).strip("-")[:60] or "task"
    return Head(f"{run.settings.branch_prefix}{name}-{digest}", own=True)


def _unpushed(run: Run, task: TaskState) -> Notice | None:
    assert task.commit
    remote = Remote.of(run.repo, run.onto)
    start, theirs = run.repo.merge_base(task.commit, run.tip()), remote.tip(run.onto)
    if start and theirs and not run.repo.contains(theirs, start):
        return Notice(text=f"The pull requests also hold the commits of {run.onto} that {remote.name} lacks.")
    return None
