"""Everything that happens in a run. Events are stored by class name, so names and fields only grow."""

from time import time
from typing import Any, ClassVar, Literal

from pydantic import Field

from harness.core.agents import Sides
from harness.core.model import Model
from harness.core.options import Options
from harness.core.results import AgentResult, AgentRole, CheckResult, Review, Usage
from harness.core.tasks import Rung, State, Task

Step = Literal["waiting", "setup", "writing", "reading", "checking", "testing", "reviewing", "held", "queued"]


class Event(Model):
    """Something that happened. `kind` says what."""

    transcript: ClassVar[bool] = False
    """Transcript events are shown by `harness log` and play no part in a run's state."""

    run: str = ""
    task: str | None = None
    time: float = Field(default_factory=time)

    @property
    def kind(self) -> str:
        return type(self).__name__


class RunStarted(Event):
    options: Options
    settings: dict[str, Any]
    onto: str | None
    base: str


class RunResumed(Event):
    pass


class RunEnded(Event):
    head: str


class Notice(Event):
    """Something that the user should know."""

    text: str
    warning: bool = True


class Planned(Event):
    """A goal became tasks."""

    tasks: list[Task]
    decisions: list[str] = []


class Source(Model):
    """Work that exists before its task does: a branch, a worktree or a task of an earlier run."""

    commit: str
    base: str
    files: list[str]
    branch: str | None = None
    run: str | None = None
    """The earlier run that has this task."""
    by_writer: bool = False
    pinned: bool = False
    """`base` is where its change starts, although git would find another merge base."""
    risks: list[str] = []
    stacks_on: list[str] = []
    sides: Sides | None = None
    """Set when the work resolves a conflict."""


class TaskAdded(Event):
    spec: Task
    source: Source | None = None


class StepStarted(Event):
    step: Step
    detail: str = ""


class WorktreeOpened(Event):
    path: str
    branch: str


class WorktreeClosed(Event):
    pass


class SetBack(Event):
    """The work cannot go on as it is. The aggregator decides between rework and this end."""

    state: State
    reason: str
    evidence: str = ""
    check: CheckResult | None = None
    free: bool = False
    """Not the writer's fault, so it does not use up a rework round."""


class Based(Event):
    """The task's change is measured from this commit from now on."""

    base: str
    stacks_on: list[str] = []
    """The unlanded tasks that the commit contains."""
    regenerate: list[str] = []
    """Generated files that both sides touched, to be made anew before the next commit."""
    moved: list[str] = []
    """The leases under which something changed since the base before."""
    tree: str | None = None
    """What the worktree is about to hold. Until `Updated` follows, a resume brings it there."""
    setback: SetBack | None = None
    """Why the task was moved. It is part of this event so that no crash can come between the two."""


class Updated(Event):
    """The worktree stands on its new base."""


class Conflicted(Event):
    """The worktree has conflicts for the writer to resolve."""

    sides: Sides
    marked: str
    """The tree with the markers."""
    trees: list[str]
    """The two sides as they were."""
    paths: list[str]
    """The paths that the finer merge left."""


class AttemptStarted(Event):
    pass


class Answered(Event):
    """An agent's result. Without a stage it ends the attempt."""

    result: AgentResult
    stage: str | None = None
    """Names a step of a workflow or of planning, so that it is not paid for again."""


class Committed(Event):
    commit: str
    base: str
    files: list[str]
    by_writer: bool = False
    """The branch has commits whose messages the writer wrote."""
    setback: SetBack | None = None
    """Why this commit may not go on. It is part of this event so that no crash can come between the two."""


class Checked(Event):
    commit: str
    checks: list[CheckResult]


class Diagnosed(Event):
    text: str


class Reviewed(Event):
    reviews: list[Review]


class SentBack(Event):
    """The writer starts again."""

    feedback: str
    cause: Literal["rework", "redo", "idle", "message"]
    reason: str
    mail: int = 0
    """How many of the user's messages the feedback holds."""


class Combined(Event):
    """More than git's own merge was needed."""

    rung: Rung
    paths: list[str]


class LeaseChanged(Event):
    key: str
    status: Literal["waiting", "held", "released"]


class LandingPart(Model):
    task: str
    base: str
    commit: str
    before: str
    after: str
    """The target's commits on either side of this task."""


class LandingStarted(Event):
    """Written before the target moves, so that a crash in between can be finished or taken back."""

    parts: list[LandingPart]


class LandingEnded(Event):
    moved: bool


class Undone(Event):
    head: str
    reverted: list[LandingPart]
    """Empty when the branch was moved back."""


class Proposed(Event):
    url: str


class TaskEnded(Event):
    state: State
    reason: str | None = None


class TaskReopened(Event):
    pass


class Steered(Event):
    """A person's wish, written by another process and picked up by the run."""


class Told(Steered):
    text: str


class Approved(Steered):
    commit: str


class StopAsked(Steered):
    pass


class MailRead(Event):
    """The writer was given this many of the oldest messages."""

    count: int


class AgentEvent(Event):
    role: AgentRole | None = None


class Spent(AgentEvent):
    """Usage since the agent's last such event."""

    usage: Usage


class Prompted(AgentEvent):
    transcript = True
    agent: str
    text: str


class Said(AgentEvent):
    transcript = True
    text: str


class ToolCalled(AgentEvent):
    transcript = True
    name: str
    arguments: str


class ToolReturned(AgentEvent):
    transcript = True
    name: str
    text: str
    failed: bool = False
