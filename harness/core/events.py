"""The events that the journal stores. Change a class's name or fields only with a migration step."""

from time import time
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, computed_field

from harness.core.agents import Sides
from harness.core.comments import Comment
from harness.core.evidence import Evidence
from harness.core.landing import MergeResult, Outcome, QueueEntry
from harness.core.model import Model
from harness.core.policy import Call, Policy
from harness.core.results import AgentResult, AgentRole, Budget, CheckResult, Review, Usage
from harness.core.tasks import PlanItem, ResolutionMethod, State, Task

Step = Literal[
    "waiting",
    "setup",
    "writing",
    "reading",
    "checking",
    "testing",
    "reviewing",
    "comparing",
    "held",
    "queued",
    "paused",
]


class Event(Model):
    """Something that happened. `kind` says what."""

    transcript: ClassVar[bool] = False
    """Transcript events are shown by `harness log` and play no part in a run's state."""

    run: str = ""
    """The call in which it happened."""
    task_name: str | None = None
    """The task's RUN/ID, which is the same in every run that adopts it."""
    time: float = Field(default_factory=time)

    @property
    def kind(self) -> str:
        return type(self).__name__

    @computed_field  # type: ignore[prop-decorator]
    @property
    def task(self) -> str | None:
        """The task's id, which is the end of its name."""
        return self.task_name.partition("/")[2] if self.task_name else None

    def of(self, task_name: str) -> Self:
        """Return a copy that is an event of this task."""
        return self.model_copy(update={"task_name": task_name})


class RunStarted(Event):
    call: Call
    settings: dict[str, Any]
    onto: str | None
    base: str
    pid: int | None = None


class RunResumed(Event):
    pid: int | None = None
    budgets: dict[str, int | float] = {}
    """The settings that the user has raised since, with their new values."""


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


class Reading(Model):
    """A snapshot of a person's worktree: its HEAD, its files and any merge in progress."""

    head: str
    tree: str
    """Its files, as `git add -A` would have them."""
    branch: str | None = None
    merging: list[str] = []
    """The other parents of a merge in progress."""

    def same_work(self, other: "Reading | None") -> bool:
        return other is not None and self.model_copy(update={"branch": other.branch}) == other


Selected = Literal["named", "glob", "dependency", "latest_run"]
"""How a call selected existing work. A bare `merge` selects the tasks of the `latest_run`."""


class Source(Model):
    """Work that exists already, as a run adopts it: a branch, a worktree or the task's own commit."""

    commit: str
    base: str
    files: list[str]
    branch: str | None = None
    selected: Selected = "named"
    run: str | None = None
    """The run that had this task before."""
    by_writer: bool = False
    pinned: bool = False
    """`base` is where its change starts, although git would find another merge base."""
    risks: list[str] = []
    stacks_on: list[str] = []
    sides: Sides | None = None
    """Set when the work resolves a conflict."""
    edited: bool = False
    """A worktree has changes beyond the commit, which are to be committed first."""
    files_of: str | None = None
    """A commit with those changes, if the worktree is a person's. Its parents are the ones to commit on."""
    reading: Reading | None = None
    """The person's worktree that it was read from."""
    with_copy: bool = False
    """It also holds what was left uncommitted or added by hand on the task's copy."""
    compared_with: str | None = None
    """For a review: the name of its base."""
    landed: bool = False
    """For a review: this commit of the task has landed already."""


class TaskAdded(Event):
    """A run makes a task, or adopts one that exists. From here on the task is that run's to drive."""

    spec: Task
    policy: Policy
    source: Source | None = None
    decisions: list[str] = []
    """What the planner that made it decided for all of its tasks."""
    folder: str = ""
    """Where in the checkout the user asked for it, if not at the root."""
    item: PlanItem | None = None
    after: list[str] = []
    """The names of the tasks that must succeed before it goes on in this run."""
    subject: str | None = None
    """For a review: the name of the task that it is about. An external branch gets that task when merged."""
    follows: str | None = None
    """The landed task that this one is a follow-up to."""
    competes_for: str | None = None
    competitors: list[str] = []
    """Under `--try`: the id of the task that was asked for, and the names of all that compete for it."""


class StepStarted(Event):
    step: Step
    detail: str = ""


class WorktreeOpened(Event):
    path: str
    branch: str


class WorktreeClosed(Event):
    pass


class AttemptFailed(Event):
    """The work cannot go on as it is. The aggregator decides between rework and this end."""

    state: State
    reason: str
    evidence: str = ""
    check: CheckResult | None = None
    free: bool = False
    """Not the writer's fault, so it does not use up a rework round."""
    conflict: bool = False
    """The work is fine alone, but conflicts with what has landed. Such failures have their own limit."""
    hunks_suffice: bool = False
    """`evidence` shows all of the conflict, so the writer first tries it in a fresh conversation."""
    message_refused: bool = False
    """A hook refused the commit's message."""
    ignored: list[str] = []
    """New source files that the work lacks, because git ignores them."""
    failing_target: str | None = None
    """The target's tip, where the cause is that the target fails a check too."""


class BaseChanged(Event):
    """The task's change is measured from this commit from now on."""

    base: str
    stacks_on: list[str] = []
    """The names of the unlanded tasks that the commit contains."""
    regenerate: list[str] = []
    """Generated files that both sides touched, to be made again before the next commit."""
    moved_leases: list[str] = []
    """The leases under which something changed since the base before."""
    tree: str | None = None
    """What the worktree is about to hold. Until `WorktreeUpdated` follows, a resume brings it there."""
    failure: AttemptFailed | None = None
    """Why the task was moved. It is part of this event so that no crash can come between the two."""


class WorktreeUpdated(Event):
    """The worktree has been updated to its new base."""


class Conflicted(Event):
    """The worktree has conflicts for the writer to resolve."""

    sides: Sides
    marked: str
    """The tree with the markers."""
    trees: list[str]
    """The two sides as they were."""
    paths: list[str]
    """The paths that the syntax-aware merge left."""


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
    message: str = ""
    """For the whole change, as the hooks have accepted it. Empty where the commits' own have to do."""
    failure: AttemptFailed | None = None
    """Why this commit may not go on. It is part of this event so that no crash can come between the two."""


class Checked(Event):
    commit: str
    checks: list[CheckResult]
    combined: bool = False
    """The queue ran them, on the task's change together with the target."""


class EvidenceGathered(Event):
    """All that is known of a commit's tests so far. A later event adds the parts that no test notices."""

    evidence: Evidence
    only_shown: bool = False
    """It comes from a review or adds the untested parts, so the gate does not decide by it."""


class Diagnosed(Event):
    text: str


class Reviewed(Event):
    reviews: list[Review]
    merge: str | None = None
    """The digest of the guesses that were reviewed, where it was not the task's commit."""


class ReviewRecorded(Event):
    """A review of this task has reached its verdicts. It is all that a review writes to its subject."""

    reviews: list[Review]
    usage: Usage = Usage()
    """What that review has spent in all."""
    comments_stand: bool = False
    """A person's comment on that commit is neither fixed nor answered."""


class ReworkRequested(Event):
    """The writer starts again."""

    feedback: str
    cause: Literal["rework", "redo", "conflict", "full_round", "idle", "message"]
    """A `full_round` follows when a conflict was not resolved from its hunks alone."""
    reason: str
    messages: int = 0
    """How many of the user's messages the feedback holds."""


class ResolutionChosen(Event):
    """Git's own merge was not enough. This records which method resolves the conflict."""

    method: ResolutionMethod
    paths: list[str]
    guesses: list[str] = []
    """The lines, as `path:first-last`, where the merge is a guess."""

    @classmethod
    def from_merge(cls, merge: MergeResult) -> Self:
        paths = merge.conflicts or merge.by_syntax or merge.by_rule
        return cls(method=merge.method, paths=paths, guesses=[guess.place for guess in merge.guesses])


class Lease(NamedTuple):
    """What one task at a time may have: a locked path, or the turn to resolve a conflict in a file."""

    path: str
    for_conflict: bool = False

    def __str__(self) -> str:
        return f"the conflict in {self.path}" if self.for_conflict else self.path


class LeaseChanged(Event):
    key: str
    status: Literal["waiting", "held", "released"]
    for_conflict: bool = False

    @property
    def lease(self) -> Lease:
        return Lease(self.key, self.for_conflict)


class TaskEnded(Event):
    state: State
    reason: str | None = None
    budget: Budget | None = None
    """The setting whose limit ended it."""
    asked_for: bool = False
    """A person stopped it."""
    failing_target: str | None = None
    """The target's tip, where the cause is that the target fails a check too."""
    by_hand: bool = False
    """It is `merged` because a person landed it with git."""


class Queued(Event):
    """The task joins its target's queue. Its next event of a kind in `LEAVES_QUEUE` takes it out."""

    entry: QueueEntry


class Dequeued(Event):
    """The task leaves the queue without landing."""

    outcome: Outcome | None = None
    """None when its own run took it out."""


class LandingPart(Model):
    task: str
    task_name: str
    checks: list[str] = []
    """The task's own checks, which the other tasks of its run must not break."""
    base: str
    commit: str
    before: str
    after: str
    """The target's commits on either side of this task."""


class LandingStarted(Event):
    """Written before the target moves, so that a crash in between can be finished or taken back."""

    parts: list[LandingPart]
    """Those of this run. Each other run with a task in the batch gets such an event too."""
    onto: str
    move: tuple[str, str]
    """The target's commits before and after the whole batch."""
    push: bool = False
    """The move is of the target's upstream."""


class LandingEnded(Event):
    moved: bool


class Landed(TaskEnded):
    """The task ends, since its change is on this branch."""

    state: State = State.MERGED
    onto: str
    part: LandingPart


class Undone(Event):
    """Landings of this run were taken back. Each one's task gets a `LandingUndone`."""

    head: str
    reverted: list[LandingPart]
    """Empty when the branch was moved back."""


class LandingUndone(Event):
    part: LandingPart
    reopens: bool = False
    """The task is `ready` again. False if it has changed since that landing."""


class Proposed(Event):
    url: str


class NewsSeen(Event):
    """These comments and CI jobs of the task's pull request were passed on, or shown."""

    keys: list[str]


class BaseChangeRequested(Event):
    """The task is to be moved onto this commit, since what it built on has changed or has landed."""

    commit: str


class ReviewPosted(Event):
    """The latest review is on the pull request that was reviewed."""


class Compared(Event):
    """One of the competing tasks was chosen, or the task itself."""

    won: bool
    lines: int
    """The size of its diff."""


class WorkSaved(Event):
    """A dropped task's work is under this ref."""

    ref: str


class HandedToPerson(Event):
    """No agent works on the task until it is merged or sent a message."""


class PersonalWorktreeRemoved(Event):
    """The worktree that `open` handed out is gone."""


class TaskReopened(Event):
    pass


class UserCommand(Event):
    """What a person asks for, written by another process and picked up by the run."""


class UserMessage(UserCommand):
    text: str
    comment: Comment | None = None
    """What the writer must fix or answer. The text tells it so."""


class Approved(UserCommand):
    commit: str


class StopAsked(UserCommand):
    pass


class MessagesDelivered(Event):
    """The writer was given this many of the oldest messages."""

    count: int


LEAVES_QUEUE = (Dequeued, UserMessage, TaskEnded, Landed, TaskReopened, TaskAdded)


class AgentEvent(Event):
    role: AgentRole | None = None


class Spent(AgentEvent):
    """Usage since the agent's last such event."""

    usage: Usage


class Prompted(AgentEvent):
    transcript = True
    agent: str
    text: str


class AgentOutput(AgentEvent):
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


KINDS = {
    one.__name__: one for one in list(globals().values()) if isinstance(one, type) and issubclass(one, Event)
}
"""Every class of event, by its kind."""
