"""What happens next to a task, decided from its results alone. Pure.

An agent's `next_action` plays no part: it is advice for the person who reads the report.
"""

from dataclasses import dataclass
from typing import Literal

from harness.core.events import SentBack, SetBack, TaskEnded
from harness.core.options import Command
from harness.core.results import AgentResult, AgentRole, first_failure
from harness.core.tasks import State
from harness.journal.task_state import TaskState
from harness.parent import feedback

Action = Literal["work", "commit", "check", "test", "review", "deliver"]
Decision = Action | SetBack | SentBack | TaskEnded
MOST_REDOS = 10
"""A task that holds its lease is stale again only when someone commits past it. That must end too."""


@dataclass(frozen=True)
class Rules:
    command: Command
    max_rework: int
    checks: bool
    review: bool
    read_only: bool = False
    """The task's agent answers, and changes nothing."""
    chain: bool = False
    """Several agents take turns at it."""


def decide(task: TaskState, rules: Rules) -> Decision:
    now = task.attempt
    unanswered = now.result is None and now.commit is None and now.setback is None
    # A chain that has not ended hands each step its own prompt, so its mail waits for the writer's turn.
    if task.mail and rules.command in ("run", "ask") and not (unanswered and rules.chain):
        text = "\n\n".join(filter(None, [now.feedback * unanswered, feedback.messages(task)]))
        return SentBack(feedback=text, cause="message", reason="a message from the user", mail=len(task.mail))
    if unanswered:
        return "work"
    if now.result and rules.read_only:
        return _gave_up(now.result) or TaskEnded(state=State.ANSWERED)
    if now.commit is None and now.setback is None:
        return "commit"
    if now.result and (end := _gave_up(now.result)):
        # A branch from elsewhere is not at fault when its resolver is.
        return end.model_copy(update={"state": State.CONFLICT}) if task.source else end
    if now.setback:
        return _after_setback(task, now.setback, rules)
    if not task.files:
        return _after_no_change(task)
    return _judge(task, rules)


def _judge(task: TaskState, rules: Rules) -> Decision:
    now = task.attempt
    if rules.checks and now.checks is None:
        return "check"
    failure = first_failure(now.checks or [])
    # `harness review` is there for the findings, so it reads a change that fails its checks too.
    if rules.review and task.approved != now.commit and (not failure or rules.command == "review"):
        if now.reviews is None:
            return "review"
        if broken := next((review for review in now.reviews if review.status != "ok"), None):
            return TaskEnded(
                state=State.FAILED, reason=f"the review by {broken.reviewer} failed: {broken.summary}"
            )
        if not failure and not all(review.approved for review in now.reviews):
            return feedback.changes_requested(now.reviews)
    return feedback.check_failed(failure) if failure else "deliver"


def _gave_up(result: AgentResult) -> TaskEnded | None:
    if result.status == "ok":
        return None
    who = result.role or AgentRole.IMPLEMENTER
    if result.status == "blocked":
        return TaskEnded(state=State.BLOCKED, reason=f"the {who} needs an answer: {result.summary}")
    return TaskEnded(state=State.FAILED, reason=f"the {who} failed: {result.summary or 'it gave no reason'}")


def may_rework(task: TaskState, setback: SetBack, rules: Rules) -> bool:
    """Work from elsewhere is changed only so that it can be combined, and never to please a reviewer."""
    if task.source and not (rules.max_rework and (task.attempts or setback.state == State.CONFLICT)):
        return False
    return task.redos < MOST_REDOS if setback.free else task.reworks < rules.max_rework


def _after_setback(task: TaskState, setback: SetBack, rules: Rules) -> Decision:
    if not may_rework(task, setback, rules):
        # A conflict that was being resolved is still a conflict, whatever the resolution died of.
        unresolved = task.conflict and setback.state == State.FAILED
        return TaskEnded(state=State.CONFLICT if unresolved else setback.state, reason=setback.reason)
    if setback.check and len(setback.check.output) > feedback.LONG_OUTPUT and task.attempt.diagnosis is None:
        return "test"
    text = feedback.evidence(setback, task.attempt.diagnosis)
    return SentBack(feedback=text, cause="redo" if setback.free else "rework", reason=setback.reason)


def _after_no_change(task: TaskState) -> Decision:
    if task.conflict:
        return TaskEnded(state=State.CONFLICT, reason="the resolution dropped all of its own change")
    if task.source or task.idled:
        return TaskEnded(
            state=State.EMPTY, reason="it has no changes" if task.source else "it made no changes"
        )
    return SentBack(feedback=feedback.NO_CHANGE, cause="idle", reason="it made no changes")
