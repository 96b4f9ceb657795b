"""One task's state, as a fold of its events."""

from dataclasses import dataclass, field

from harness.core import events
from harness.core.agents import Sides
from harness.core.report import TaskReport
from harness.core.results import AgentResult, AgentRole, CheckResult, Review, Usage
from harness.core.tasks import Rung, State, Task


@dataclass(slots=True)
class Attempt:
    """How far the latest attempt has come. Each field is None until its step is done."""

    feedback: str = ""
    result: AgentResult | None = None
    commit: str | None = None
    checks: list[CheckResult] | None = None
    reviews: list[Review] | None = None
    setback: events.SetBack | None = None
    diagnosis: str | None = None


@dataclass(slots=True, eq=False)
class TaskState:
    spec: Task
    source: events.Source | None = None
    state: State = State.WAITING
    reason: str | None = None
    step: events.Step = "waiting"
    detail: str = ""
    timeline: list[tuple[float, events.Step | None]] = field(default_factory=list)
    """When each step began. None marks an end."""

    branch: str | None = None
    copied: bool = False
    """`branch` is the harness's own, not the source's."""
    worktree: str | None = None
    base: str = ""
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    by_writer: bool = False
    stacks_on: list[str] = field(default_factory=list)
    regenerate: list[str] = field(default_factory=list)
    moved: set[str] = field(default_factory=set)
    """The leases whose paths have changed under the writer since it began."""
    pending_tree: str | None = None
    conflict: events.Conflicted | None = None
    leases: dict[str, str] = field(default_factory=dict)

    attempt: Attempt = field(default_factory=Attempt)
    attempts: int = 0
    reworks: int = 0
    redos: int = 0
    idled: bool = False
    stages: dict[str, AgentResult] = field(default_factory=dict)
    mail: list[str] = field(default_factory=list)
    heard: list[str] = field(default_factory=list)
    """The mail that has been delivered."""
    approved: str | None = None
    """The commit that a person approved."""

    result: AgentResult | None = None
    checks: list[CheckResult] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    rung: Rung | None = None
    combined: list[str] = field(default_factory=list)
    pull_request: str | None = None
    roles: dict[AgentRole, Usage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if source := self.source:
            self.branch, self.base, self.by_writer = source.branch, source.base, source.by_writer
            self.commit = self.attempt.commit = source.commit
            self.files, self.stacks_on = source.files, source.stacks_on

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def held(self) -> bool:
        """It waits for the yes of `--confirm`."""
        return self.step == "held" and not self.state.ended

    @property
    def usage(self) -> Usage:
        return sum(self.roles.values(), Usage())

    @property
    def risks(self) -> list[str]:
        return self.result.risks if self.result else self.source.risks if self.source else []

    @property
    def sides(self) -> Sides | None:
        return self.conflict.sides if self.conflict else self.source.sides if self.source else None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.StepStarted():
                self.state = State.WAITING if event.step == "waiting" and not self.attempts else State.RUNNING
                self.step, self.detail = event.step, event.detail
                self.timeline.append((event.time, event.step))
            case events.WorktreeOpened():
                self.worktree, self.branch, self.copied = event.path, event.branch, True
            case events.WorktreeClosed():
                self.worktree = None
            case events.Based():
                self.base, self.stacks_on = event.base, event.stacks_on
                self.regenerate = sorted({*self.regenerate, *event.regenerate})
                self.moved |= set(event.moved)
                self.pending_tree, self.attempt.setback = event.tree, event.setback
            case events.Updated():
                self.pending_tree = None
            case events.Conflicted():
                self.conflict = event
            case events.AttemptStarted():
                self.attempts += 1
            case events.Answered(stage=str(stage)):
                self.stages[stage] = event.result
            case events.Answered():
                self.result = self.attempt.result = event.result
            case events.Committed():
                self.commit = self.attempt.commit = event.commit
                self.base, self.files, self.regenerate = event.base, event.files, []
                self.by_writer |= event.by_writer
                self.attempt.setback = event.setback
            case events.Checked():
                self.checks = event.checks
                if event.commit == self.attempt.commit and self.step != "queued":
                    self.attempt.checks = event.checks
            case events.Diagnosed():
                self.attempt.diagnosis = event.text
            case events.Reviewed():
                self.reviews += event.reviews
                if self.step != "queued":
                    self.attempt.reviews = event.reviews
            case events.SetBack():
                self.attempt.setback = event
            case events.SentBack():
                self.attempt = Attempt(feedback=event.feedback)
                self.reworks += event.cause == "rework"
                self.redos += event.cause == "redo"
                self.idled |= event.cause == "idle"
                self._hear(event.mail)
            case events.Combined():
                self.rung, self.combined = event.rung, event.paths
            case events.LeaseChanged(status="released"):
                self.leases.pop(event.key, None)
            case events.LeaseChanged():
                self.leases[event.key] = event.status
            case events.Proposed():
                self.pull_request = event.url
            case events.Told():
                self.mail.append(event.text)
            case events.MailRead():
                self._hear(event.count)
            case events.Approved():
                self.approved, setback = event.commit, self.attempt.setback
                if setback and setback.state == State.REJECTED and event.commit == self.commit:
                    self.attempt.setback = None
                if self.state == State.REJECTED and event.commit == self.commit:
                    self.state, self.reason = State.READY, None
            case events.Spent(role=AgentRole() as role):
                self.roles[role] = self.roles.get(role, Usage()) + event.usage
            case events.TaskEnded():
                self.state, self.reason = event.state, event.reason
                self.timeline.append((event.time, None))
            case events.TaskReopened():
                self.state, self.reason, self.step, self.leases = State.WAITING, None, "waiting", {}

    def _hear(self, count: int) -> None:
        self.heard += self.mail[:count]
        del self.mail[:count]

    def report(self) -> TaskReport:
        return TaskReport(**{name: getattr(self, name) for name in TaskReport.model_fields})
