"""The verbs that act on tasks which exist: send, approve, stop and resume.

The command line, the dashboard and MCP all call these. Each appends an event. Where no process drives the
task any more, it returns the request that does, and the client carries that out or detaches it.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from harness.api.by_hand import record_landings, record_undoing, show_as_git_has_them
from harness.api.comments import comment_on_line, finding_sent_back
from harness.api.project import Project
from harness.core import events
from harness.core.clock import run_loop
from harness.core.errors import HarnessError, incompatible
from harness.core.policy import Call, Policy
from harness.core.results import Review
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.waiting import block_until
from harness.journal import tasks
from harness.journal.recorder import Recorder
from harness.journal.run_state import RunState
from harness.journal.runs import (
    RunIsLive,
    catch_up,
    has_died,
    hold_run,
    is_live,
    observe_run,
    read_run,
    run_ids,
)
from harness.journal.store import Journal
from harness.journal.task_state import PULL_PREFIX, TaskState
from harness.journal.verdicts import PERSON, Verdict, record_verdict, standing_refusals, verdicts_on
from harness.landing.transaction import recover_landings
from harness.parent.aggregator import should_reopen
from harness.parent.branches import RefResolver, ResolvedRef
from harness.parent.existing_work import adopt_again, for_branches
from harness.parent.request import RunRequest, for_follow_up, for_resume
from harness.process.children import end_strays
from harness.repo.repository import Repository
from harness.worktrees.personal import PersonalWorktree

MESSAGE_LIMIT = 100_000
POLL_SECONDS = 0.1
SILENT_WAIT_SECONDS = 2
"""How long a verb waits for another process before it says so."""


def named_task(project: Project, given: str) -> TaskState:
    """Return the current state of the task that a person named."""
    journal = project.journal
    if not (name := tasks.name_of(journal, given)):
        raise tasks.unknown_task(journal, given)
    if note := tasks.ambiguous_id_note(journal, given, name):
        project.say(note)
    return tasks.observe_task(journal, name)


@dataclass(frozen=True)
class Delivered:
    """A message that a live run has taken."""

    run: RunState
    task: TaskState


def send(
    project: Project,
    given: str,
    text: str,
    *,
    at: str | None = None,
    finding: int | None = None,
    in_diff: bool = False,
) -> Delivered | RunRequest:
    """Get a message to a task's writer. Blocking.

    With `at`, a PATH:LINE, or the number of a reviewer's `finding`, the writer must fix or answer it.
    `in_diff` says that the line was chosen in the task's diff.
    """
    repo, journal = project.repo, project.journal
    text = os.fsencode(text).decode(errors="replace")
    if at is not None and finding is not None:
        raise incompatible("at", "finding")
    if (finding is None and not text.strip()) or len(text) > MESSAGE_LIMIT:
        raise HarnessError(f"A message must have between 1 and {MESSAGE_LIMIT:,} characters.")
    task = named_task(project, given) if tasks.name_of(journal, given) else None
    if not task and ("\0" in given or not (given.startswith(PULL_PREFIX) or repo.resolve(given))):
        raise tasks.unknown_task(journal, given, "task or branch", repo.branches())
    message = events.UserMessage(text=text)
    if at is not None:
        message = comment_on_line(project, given, task, text, at, in_diff=in_diff)
    elif finding is not None:
        message = finding_sent_back(project, given, task, text, finding)
    if task:
        sent = _send_to_task(project, task.name, message)
    else:
        sent = for_branches(
            project, Call(policy=Policy(command="merge"), adopts=True), {}, [given], message.text
        )
    for event in sent.events if isinstance(sent, RunRequest) else []:
        if isinstance(event, events.UserMessage):
            event.comment = message.comment
    return sent


def _send_to_task(project: Project, name: str, message: events.UserMessage) -> Delivered | RunRequest:
    repo, journal, text = project.repo, project.journal, message.text
    while True:
        task = tasks.observe_task(journal, name)
        changed = task.state.ended and bool(task.person.worktree or _has_moved(repo, task))
        if task.state == State.MERGED and not changed:
            follow_up = tasks.latest_follow_up(journal, name)
            if follow_up == name and not record_undoing(project, name):
                return for_follow_up(repo, task, text)
            name = follow_up
        elif changed or not (task.has_writer and task.policy.persistent):
            if not task.state.ended and not task.policy.only_reviews:
                _stop_and_wait(project, task)
            else:
                return _with_a_writer(project, task, text)
        elif _append_message(journal, task, message):
            request = _claim_for_messages(project, task.progress.run, [name])
            return request or Delivered(run := observe_run(journal, task.progress.run), run.tasks[name])
        else:
            _await_landing(project, task.progress.run)


def _has_moved(repo: Repository, task: TaskState) -> bool:
    """Return whether a task is an external branch that has moved since it was adopted, or lost its copy."""
    tip = repo.resolve(task.external_branch) if task.external_branch else None
    return tip is not None and (tip != task.change.external_commit or task.copy_was_dropped)


def _with_a_writer(project: Project, task: TaskState, text: str) -> RunRequest:
    """Make the request that adopts a task with an implementer, which acts on a message."""
    policy = task.policy_for_message("merge")
    if task.policy.only_reviews:  # The writer is to satisfy those who reviewed it.
        policy = task.policy.overridden_by(policy)
    return for_branches(project, Call(policy=policy, adopts=True), policy.as_flags, [task.name], text)


def _append_message(journal: Journal, task: TaskState, message: events.UserMessage) -> bool:
    """Append a message, which takes the task out of the queue. False if it is landing, or has changed."""
    recorder = Recorder(journal, state := read_run(journal, task.progress.run))

    def listens() -> bool:
        now = state.tasks[task.name]
        if now is state.plan.planner and state.plan.planned:
            raise HarnessError(
                f"Run {state.id} has its plan already.",
                f"Send the message to one of its tasks. See them: harness status {state.id}",
            )
        landing = state.landing and any(part.task_name == task.name for part in state.landing.parts)
        return now.progress.run == task.progress.run and now.state != State.MERGED and not landing

    return recorder.emit(message.of(task.name), provided=listens)


def _await_landing(project: Project, run: str) -> None:
    """Wait until a landing that is under way has ended, and end one that a crash interrupted."""
    run_loop(recover_landings(project.repo, project.recorder(run)))


def _claim_for_messages(project: Project, run: str, names: Sequence[str]) -> RunRequest | None:
    """Return the request that delivers these tasks' messages, or None once another process has them.

    A run that is just ending no longer listens, so this waits until it has either reopened them or gone.
    """
    journal = project.journal
    state = read_run(journal, run)
    while True:
        tasks_now = [state.tasks[name] for name in names]
        if not (
            unread := [
                task for task in tasks_now if task.inbox.has_unread_messages and task.progress.run == run
            ]
        ):
            return None
        try:
            lock = hold_run(journal, run, timeout=POLL_SECONDS)
        except RunIsLive:
            catch_up(journal, state)
            # `clean` and `undo` hold a dead run's lock too, and deliver nothing.
            died = state.process.pid is not None and not psutil.pid_exists(state.process.pid)
            if state.process.ended is None and not died and not any(task.state.ended for task in unread):
                return None
        else:
            request = for_resume(project, run)
            request.lock, request.messages_only = lock, True
            return request


def resume(project: Project, run: str | None, *, messages_only: bool = False) -> RunRequest | RunState:
    """Return the request that goes on with a run, or the run's state if nothing is left to do. Blocking."""
    journal = project.journal
    request = for_resume(project, run)
    state = request.state
    if messages_only:
        claimed = _claim_for_messages(project, state.id, list(state.tasks))
        return claimed or observe_run(journal, state.id)
    own = [task for task in state.tasks.values() if task.progress.run == state.id]
    record_landings(project, {name for task in own for name in task.progress.after})
    catch_up(journal, state)
    unplanned = state.call.goal and not (state.plan.planned or state.tasks)
    goes_on = any(should_reopen(task, lambda name: tasks.observe_task(journal, name)) for task in own)
    has_more = any(task.progress.budget in request.raised for task in own)
    if state.process.ended is not None and not (unplanned or goes_on or has_more):
        state = observe_run(journal, state.id)
        show_as_git_has_them(
            project, [task for task in state.tasks.values() if task.progress.failing_target], []
        )
        return state
    request.lock = hold_run(journal, state.id)
    for task in own:
        is_theirs = task.person.worktree or (task.external_branch and not task.policy.only_reviews)
        if is_theirs and should_reopen(task, lambda name: tasks.observe_task(journal, name)):
            _read_again(project, task)
    return request


def _read_again(project: Project, task: TaskState) -> None:
    """Adopt an interrupted task again from its person's worktree or branch, if that has changed since."""
    journal = project.journal
    _await_landing(project, task.progress.run)
    task = tasks.read_task(journal, task.name)
    worktree = PersonalWorktree.find(project.repo, task.person.worktree)
    changed = (
        not worktree.read().same_work(task.person.reading) if worktree else _has_moved(project.repo, task)
    )
    if task.state == State.MERGED or not changed:
        return
    policy, message = task.policy, None
    # A writer was to act on a message, which lands nothing.
    if task.inbox.messages or not task.change.as_given:
        policy = policy.model_copy(update={"delivery": policy.delivery.withheld()})
        message = task.inbox.delivered[-1] if task.inbox.delivered and not task.inbox.messages else None
    journal.append(*adopt_again(project.repo, journal, task, policy, message))


@dataclass(frozen=True)
class Approval:
    """What came of approving one commit."""

    ref: ResolvedRef
    run: RunState | None = None
    """The run that has its task, if the commit is a task's."""
    landed: bool = False
    """It has landed, so nothing was recorded."""


def approve(project: Project, given: str, *, commit: str | None = None) -> list[Approval]:
    """Record a person's approval of the present commit, or of the one that they were shown. Blocking.

    It covers that commit and no later one, and overrides any reviewer's verdict. Checks still count.
    """
    journal = project.journal
    name = tasks.name_of(journal, given)
    task = tasks.observe_task(journal, name) if name else None
    # The task's commit wins over a branch of the same name, and over later pushes to a pull request.
    if task and task.change.commit and (task.held or commit or task.is_pull_request):
        refs = [
            ResolvedRef(
                task.id,
                commit or task.change.commit,
                task.checkout.branch,
                named_task(project, given),
            )
        ]
    else:
        resolver = RefResolver(project.repo, journal)
        refs = resolver.find([given])
        for note in resolver.notes:
            project.say(note)
    return [_approve(project.create_journal(), ref, shown=commit is not None) for ref in refs]


def _approve(journal: Journal, ref: ResolvedRef, *, shown: bool) -> Approval:
    task = ref.task
    if task and task.state == State.MERGED and task.change.commit == ref.commit:
        return Approval(ref, landed=True)
    review = Review(status="ok", verdict="approve", reviewer=PERSON, commit=ref.commit)
    record_verdict(journal, Verdict(review=review))
    if ref.edits and standing_refusals(verdicts_on(journal, ref.edits)):  # A hook kept them from a commit.
        record_verdict(journal, Verdict(review=review.model_copy(update={"commit": ref.edits})))
    if not task or not (shown or ref.own or task.change.commit == ref.commit):
        return Approval(ref)
    journal.append(events.Approved(run=task.progress.run, commit=ref.commit).of(task.name))
    return Approval(ref, observe_run(journal, task.progress.run))


@dataclass
class Stopping:
    """What came of asking a run, or one of its tasks, to stop."""

    run: RunState
    task: TaskState | None
    asked: bool = False
    """False when there was nothing to stop."""
    strays: int = 0
    """How many processes of a dead run were ended."""


def stop(project: Project, run: str | None, given: str | None, *, wait: bool) -> Stopping:
    """Stop a task, or else a run: by default the latest that is running. Blocking."""
    journal = project.journal
    if given and not run:
        named = named_task(project, given)
        reviews = (tasks.read_task(journal, name) for name in tasks.reviews_of(journal, named.shown_name))
        going = [one for one in reviews if not one.state.ended and is_live(journal, one.progress.run)]
        chosen = going[-1] if going else named
        run, given = chosen.progress.run, chosen.name
    run = run or next((one for one in run_ids(journal) if is_live(journal, one)), None)
    state = observe_run(journal, run)
    task = next((one for one in state.tasks.values() if given in (one.name, one.shown_name, one.id)), None)
    if given and not task:
        raise tasks.unknown_task(journal, given, f"task in run {state.id} named")
    stopping = Stopping(state, task)
    if state.process.died:
        stopping.strays = end_strays(state.id)
    elif state.live and not (task and task.state.ended):
        asking = events.StopAsked(run=state.id)
        journal.append(asking.of(task.name) if task else asking)
        stopping.asked = True
        if wait:
            _wait_until_stopped(project, state, task)
    return stopping


def _stop_and_wait(project: Project, task: TaskState) -> None:
    project.journal.append(events.StopAsked(run=task.progress.run).of(task.name))
    state = read_run(project.journal, task.progress.run)
    _wait_until_stopped(project, state, state.tasks[task.name])


def _wait_until_stopped(project: Project, state: RunState, task: TaskState | None) -> None:
    def stopped() -> bool:
        live = is_live(project.journal, state.id)
        catch_up(project.journal, state)
        return not live or bool(task and task.state.ended)

    if not block_until(stopped, timeout=SILENT_WAIT_SECONDS):
        project.say(_why_waiting(state))
        block_until(stopped)


def _why_waiting(state: RunState) -> str:
    with suppress(psutil.Error):
        if state.process.pid and psutil.Process(state.process.pid).status() == psutil.STATUS_STOPPED:
            return (
                f"Waiting for run {state.id}, whose process is suspended. Wake it with `fg` in its terminal, "
                f"or with: kill -CONT {state.process.pid}"
            )
    return f"Waiting for run {state.id} to end its agents and save their work."


async def append_when_stopped(
    project: Project, name: str, decide: Callable[[TaskState], list[events.Event]]
) -> tuple[TaskState, list[events.Event]]:
    """Stop a task and any processes of its dead run, then append the events that `decide` makes for it.

    If another process gets to the task in between, this starts over. Returns the task as `decide` last saw
    it, and the events that were written.
    """
    journal = project.journal
    while True:
        if not (task := tasks.observe_task(journal, name)).state.ended:
            await in_thread(_stop_and_wait, project, task)
            continue
        if has_died(journal, task.progress.run):
            await in_thread(end_strays, task.progress.run)
            await recover_landings(project.repo, project.recorder(task.progress.run))
        seen = journal.latest()
        if (task := tasks.observe_task(journal, name)).state.ended:
            batch = decide(task)
            if journal.append_if_unchanged(name, task.progress.run, seen, batch):
                return task, batch


def merge_as_before(project: Project, task: TaskState) -> RunRequest:
    """Make the request that lands one task on its latest target, with its own run's options. Blocking."""
    own, kind = task.own_policy, "pull_request" if task.policy.proposes else "land"
    push = own.delivery.push and kind == "land" and own.onto == task.policy.onto
    update = {"kind": kind, "onto": task.policy.onto, "push": push, "confirm": False}
    policy = own.going_on("merge", own.delivery.model_copy(update=update), persistent=False)
    return for_branches(project, Call(policy=policy, adopts=True), policy.as_flags, [task.name])
