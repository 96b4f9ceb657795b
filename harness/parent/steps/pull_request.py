"""`--pr`: approved work is pushed and becomes a pull request, in place of landing. And `--post`."""

import hashlib
import re
import shlex
from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.events import (
    AttemptFailed,
    BaseChanged,
    BaseChangeRequested,
    Notice,
    Proposed,
    ReviewPosted,
    StepStarted,
    TaskEnded,
)
from harness.core.landing import Conflict, Refusal
from harness.core.permit import Permit
from harness.core.results import first_failure
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal.task_state import PULL_PREFIX, TaskState
from harness.journal.tasks import latest_proposer
from harness.landing import gate
from harness.landing.moves import CheckRun, Merged, Move
from harness.locks.write_lock import holding
from harness.parent import feedback
from harness.parent.context import Run
from harness.parent.task_worktree import TaskWorktree
from harness.pull_requests.declined import declined, declined_below
from harness.pull_requests.description import describe_task
from harness.pull_requests.github import PullRequest, PullRequests
from harness.pull_requests.posting import post_review
from harness.pull_requests.push import Diverged, Remote
from harness.repo.repository import Repository
from harness.summaries.build import Summaries
from harness.worktrees.pre_push import run_pre_push

LOCK = "proposing.lock"


@dataclass(frozen=True)
class Head:
    """The remote's branch for a task."""

    branch: str
    own: bool
    """The harness named it. Otherwise it is the branch that the user asked to merge."""


def requests_of(repo: Repository, task: TaskState) -> PullRequests:
    """Return the pull requests among which a task's is, or would be. Blocking."""
    return PullRequests.into(repo, task.policy.onto or "", task.checkout.branch, task.delivery.pull_request)


def refuse_unusable(repo: Repository, onto: str, start: str | None = None) -> None:
    """Raise unless a pull request onto this branch could be opened, for new work from `start`. Blocking."""
    requests = PullRequests.into(repo, onto)
    requests.of(onto)
    remote = requests.remote
    if not (theirs := remote.tip(onto)):
        raise HarnessError(
            f"{remote.name} has no branch {onto!r} for a pull request to go into.",
            f"Name another with --onto, or push it: {shlex.join(['git', 'push', remote.name, onto])}",
        )
    if start:
        gate.require_published(repo, remote.name, onto, start, theirs)


async def propose(run: Run, task: TaskState) -> AttemptFailed | TaskEnded | None:
    """Push a task and open its pull request. If that fails, it ends `stopped` and can be resumed.

    Return None if the task has to be moved onto the target first.
    """
    assert task.change.commit
    run.record(task, StepStarted(step="queued", detail="for its pull request"))
    commands = run.checker.commands(*task.spec.checks)  # A cached result may be from another environment.
    results = await run.checker.check(task.change.commit, commands, task.change.base)
    if failure := first_failure(results):
        return feedback.check_failed(failure)
    try:
        # One at a time: two runs may have the same task.
        async with holding(run.repo.state / LOCK):
            remote = (await in_thread(requests_of, run.repo, task)).remote
            theirs = await in_thread(remote.tip, run.onto)
            if theirs and (merged := await in_thread(_merged_version, run, task, theirs)):
                run.record(task, BaseChanged(base=merged), BaseChangeRequested(commit=theirs))
                return None
            if warning := await in_thread(_unpushed, run, task, remote, theirs):
                run.emit(warning)
            permit = await _ask_gate(run, task, theirs, CheckRun(task.change.commit, commands, results))
            if isinstance(permit, Refusal):
                return feedback.after_refusal(permit)
            url = await _publish(run, task, permit, [*map(run.task, task.change.stacks_on)])
            if isinstance(url, Refusal):
                return feedback.after_refusal(url)
    except Diverged as error:
        return TaskEnded(state=State.STOPPED, reason=str(error))
    except HarnessError as error:
        return TaskEnded(state=State.STOPPED, reason=f"{error}\nThen run: harness resume {run.state.id}")
    run.record(task, Proposed(url=url))
    return TaskEnded(state=State.READY)


async def move_on(run: Run, task: TaskState, task_worktree: TaskWorktree) -> None:
    """Merge into a task the base that was asked for, which has what it built on in a later form."""
    assert task.change.commit
    update, failure = await task_worktree.merge_base_in(task.change.commit), None
    if update.stale:
        failure = feedback.stale(update.stale, update.news)
    elif update.merge.conflicts:
        conflict = Conflict(tip=update.onto.commit, merge=update.merge, paths=update.merge.conflicts)
        failure = feedback.merge_conflict(conflict, run.onto, update.news)
    await task_worktree.record_update(update, failure)


async def post(run: Run, task: TaskState) -> ReviewPosted | TaskEnded:
    """Put a task's reviews on its pull request. If that fails it ends `stopped`, and keeps them."""
    assert task.change.commit
    number, reviews = int(task.id.removeprefix(PULL_PREFIX)), task.attempts.current.reviews or []
    try:
        async with holding(run.repo.state / LOCK):
            requests = await in_thread(PullRequests.here, run.repo)
            url = await in_thread(post_review, requests, number, task.change.commit, reviews)
    except HarnessError as error:
        return TaskEnded(state=State.STOPPED, reason=f"its review was not posted. {error}")
    text = f"The review is posted: {url}" if url else f"{task.id} has this review already, so none is posted."
    run.emit(Notice(text=text, warning=False))
    return ReviewPosted()


async def _ask_gate(run: Run, task: TaskState, theirs: str | None, checks: CheckRun) -> Refusal | Permit:
    """Ask the gate about the push. The move starts at the remote's tip, since the task's base goes along."""
    history = await run.history(task)
    assert history
    work = run.submission(task, theirs or task.change.base, Merged(history.commit))
    move = Move("propose", run.onto, work.tip, history.commit, [work], checks)
    return await in_thread(gate.decide, run.repo, move)


async def _publish(run: Run, task: TaskState, permit: Permit, stack: list[TaskState]) -> str | Refusal:
    requests = await in_thread(requests_of, run.repo, task)
    head = await in_thread(_head, run, requests, task)
    earlier = await in_thread(requests.of, head.branch)
    commit = permit.new
    if url := await in_thread(_merged_as, run, requests, earlier, commit):
        return url
    found = next((one for one in earlier if one.is_open), None)
    below = await in_thread(lambda: [one for one in stack if _is_open(run, one)])
    base = await in_thread(_base, run, requests, below)
    if found and found.base != base and await in_thread(_keeps_its_base, run, task, stack, requests, found):
        base = found.base
    if not (found and found.base == base):  # Otherwise its diff gains only the task's own new work.
        closed = await in_thread(_declined_in, run, task, requests, earlier, base)
        if refusal := await in_thread(gate.brings_declined_work, run.repo, task, closed):
            return refusal
    remote = requests.source
    try:
        push = await in_thread(remote.plan, commit, head.branch, own=head.own)
    except Diverged as error:
        pull = shlex.join(["git", "pull", "--no-rebase", remote.name, head.branch])
        raise Diverged(
            f"{error.message}, so it was left as it is.",
            f"On {task.checkout.branch or task.id}, run `{pull}`. "
            f"Then run: harness merge --pr {shlex.quote(task.typed_name)}",
        ) from None
    if push:
        await run_pre_push(run.pool, push)

    def push_and_open() -> str:
        if push:
            remote.push(push, permit, own=head.own)
        description = describe_task(task, Summaries(run.repo).full(task, run.state), below)
        if found:
            requests.update(found, base, description)
            return found.url
        return requests.open(head.branch, base, task.title.replace("\0", ""), description)

    return await in_thread(push_and_open)


def _merged_version(run: Run, task: TaskState, theirs: str) -> str | None:
    """Return the task's earlier commit, if its pull request was merged and git cannot see that.

    After a squash, the next pull request would repeat that commit's change, and miss what was deleted since.
    """
    repo, proposed, commit = run.repo, task.delivery.proposed, task.change.commit
    if task.external or not (proposed and commit) or proposed == commit or not repo.resolve(proposed):
        return None
    was_moved_since = repo.contains(commit, theirs) or not repo.contains(proposed, task.change.base)
    if was_moved_since or (repo.contains(theirs, proposed) and repo.contains(commit, proposed)):
        return None
    requests = requests_of(repo, task)
    earlier = requests.of(_head(run, requests, task).branch)
    last = next((one for one in earlier if one.url == task.delivery.pull_request), None)
    return proposed if last and requests.reached(last, run.onto) else None


def _merged_as(run: Run, requests: PullRequests, earlier: list[PullRequest], commit: str) -> str | None:
    """Return the address of a pull request that has brought this commit to the target, or is bringing it."""
    for one in earlier:
        if one.merged_at and one.commit == commit:
            on_its_way = one.base != run.onto and any(lower.is_open for lower in requests.of(one.base))
            if on_its_way or requests.reached(one, run.onto):
                return one.url
    return None


def _declined_in(
    run: Run, task: TaskState, requests: PullRequests, earlier: list[PullRequest], base: str
) -> dict[str, str]:
    """Return the closed pull requests whose work the task would bring into `base`, each with its task."""
    below = declined_below(requests, task.change.base, run.onto, base)
    own = declined(requests, earlier)
    names = {one.url: latest_proposer(run.recorder.journal, one.url) or one.branch for one in below}
    return names | ({own.url: task.name} if own else {})


def _keeps_its_base(
    run: Run, task: TaskState, stack: list[TaskState], requests: PullRequests, pull: PullRequest
) -> bool:
    """Whether a person chose the pull request's base, or another would add declined work to its diff."""
    is_ours = (
        pull.base == run.onto
        or any(pull.base == _head(run, requests, one).branch for one in stack)
        # As `_head` names them. An earlier run may have stacked it on another task.
        or re.search(re.escape(run.settings.branch_prefix) + r"[\w-]+-[0-9a-f]{8}$", pull.base)
    )
    return not is_ours or requests.builds_on_declined(pull, run.onto, task.change.commit or task.change.base)


def _is_open(run: Run, task: TaskState) -> bool:
    """Whether a task has a pull request that is still open."""
    if not task.delivery.pull_request:
        return False
    requests = requests_of(run.repo, task)
    return any(found.is_open for found in requests.of(_head(run, requests, task).branch))


def _base(run: Run, requests: PullRequests, below: list[TaskState]) -> str:
    """Return the pull request's base branch: that of the one task below it, or else the target.

    A base cannot be in a fork.
    """
    tops = [task for task in below if not any(task.name in other.change.stacks_on for other in below)]
    if len(tops) != 1 or requests_of(run.repo, tops[0]).fork:
        return run.onto
    return _head(run, requests, tops[0]).branch


def _head(run: Run, requests: PullRequests, task: TaskState) -> Head:
    """Return a task's remote branch. It is stable across runs, and differs for a task with the same id."""
    if task.external and not task.checkout.on_own_branch and (branch := task.checkout.branch):
        if not run.repo.resolve(f"refs/heads/{branch}"):
            branch = branch.removeprefix(f"{requests.source.name}/")
        elif branch != run.onto:
            branch = requests.source.branch_for(branch)
        if branch != run.onto:
            return Head(branch, own=False)
    digest = hashlib.sha256(f"{run.onto}\0{task.id}\0{task.origin.spec.prompt}".encode()).hexdigest()[:8]
    name = re.sub(r"[^\w-]+", "-", task.id).strip("-")[:60] or "task"
    return Head(requests.source.branch_for(f"{run.settings.branch_prefix}{name}-{digest}"), own=True)


def _unpushed(run: Run, task: TaskState, remote: Remote, theirs: str | None) -> Notice | None:
    """Name the target's commits that would go along. Raise if that would be their first push."""
    assert task.change.commit
    start = run.repo.merge_base(task.change.commit, run.tip())
    if start and theirs and not run.repo.contains(theirs, start):
        if not gate.proposes_the_target(task):
            gate.require_published(run.repo, remote.name, run.onto, start, theirs)
        return Notice(text=f"The pull requests also hold the commits of {run.onto} that {remote.name} lacks.")
    return None
