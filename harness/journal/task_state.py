"""One task's state, as a fold of its events in all the runs that have had it."""

from dataclasses import dataclass, field

from harness.core import events
from harness.core.agents import Sides
from harness.core.landing import Outcome
from harness.core.options import Policy
from harness.core.results import (
    AgentResult,
    AgentRole,
    Budget,
    CheckResult,
    FindingReply,
    Review,
    TaskReport,
    Usage,
)
from harness.core.tasks import Rung, State, Task

PULL_PREFIX = "pr:"


def reference(name: str, other: str) -> str:
    """Return what stands for the other task in this one's `after` and `stacks_on`: a sibling's id will do."""
    sibling = other.removeprefix(f"{name.partition('/')[0]}/")
    return other if "/" in sibling else sibling


@dataclass(frozen=True)
class MadeFrom:
    """A commit that later readings of a person's worktree build on, and the reading that it was made from."""

    commit: str
    reading: events.Reading
    landed_as: str | None = None
    """The target's commit after it landed."""
    onto: str | None = None


@dataclass(slots=True)
class Attempt:
    """How far the latest attempt has come. Each field is None until its step is done."""

    feedback: str = ""
    result: AgentResult | None = None
    commit: str | None = None
    checks: list[CheckResult] | None = None
    reviews: list[Review] | None = None
    setback: events.AttemptFailed | None = None
    diagnosis: str | None = None
    edited: bool = False
    """A person, not a writer, left what is to be committed."""
    queued: bool = False
    outcome: Outcome | None = None
    """Why the queue gave the commit back."""
    approved_merge: str | None = None
    posted: bool = False
    for_conflict: bool = False
    """It was started to resolve a conflict, and for nothing else."""


@dataclass(slots=True, eq=False)
class TaskState:
    """All that is known of one task."""

    origin: events.TaskAdded
    """The event that made it."""
    spec: Task = field(init=False)
    policy: Policy = field(init=False)
    run: str = ""
    """The run that has it now. While that is live, no other process drives it."""
    source: events.Source | None = None
    """The work as that run took it up. None in the run that wrote it."""
    as_given: bool = False
    """The work is to be judged as it was taken up. A writer changes it only so that it can be combined."""
    review_runs: set[str] = field(default_factory=set)
    """The reviews of it. They do not take it from a run that writes or lands it."""
    state: State = State.WAITING
    reason: str | None = None
    step: events.Step = "waiting"
    detail: str = ""
    timeline: list[tuple[float, events.Step | None]] = field(default_factory=list)
    """When each step began. None marks an end."""

    branch: str | None = None
    foreign_commit: str | None = None
    """Where the branch from elsewhere stood when it was last taken up."""
    own_branches: list[str] = field(default_factory=list)
    """Those that the harness made for it. Its worktree is on the last."""
    worktree: str | None = None
    """The one from the pool. Where a person has the task's own, this is the copy."""
    base: str = ""
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    by_writer: bool = False
    pinned: bool = False
    """`base` is where its change starts, although git may find another merge base."""
    after: list[str] = field(default_factory=list)
    """The names of the tasks that must succeed before it goes on in this run."""
    stacks_on: list[str] = field(default_factory=list)
    """The names of the unlanded tasks that its base contains."""
    regenerate: list[str] = field(default_factory=list)
    moved: set[str] = field(default_factory=set)
    """The leases whose paths have changed under the writer since it began."""
    placed_tree: str | None = None
    """What the latest update put into its worktree."""
    pending_tree: str | None = None
    conflict: events.Conflicted | None = None
    leases: dict[str, str] = field(default_factory=dict)

    attempt: Attempt = field(default_factory=Attempt)
    attempts: int = 0
    reworks: int = 0
    redos: int = 0
    conflicts: int = 0
    resolving: bool = False
    """Its writer's attempts since the last conflict have only been at resolving that."""
    budget: Budget | None = None
    """The setting that ran out and ended it."""
    budget_raised: bool = False
    idled: bool = False
    stages: dict[str, AgentResult] = field(default_factory=dict)
    mail: list[str] = field(default_factory=list)
    heard: list[str] = field(default_factory=list)
    """The mail that has been delivered."""
    woken: bool = False
    """It has mail that no start of it has had the chance to read."""
    approved: str | None = None
    """The commit that a person approved."""

    result: AgentResult | None = None
    finished: AgentResult | None = None
    """The latest `result` with which its agent did not give up."""
    commit_message: str = ""
    """Its writer's latest."""
    reworded: bool = False
    """That has changed since the last commit."""
    accepted_message: str = ""
    """The message for its whole change, as the commit hooks left it."""
    checks: list[CheckResult] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    last_round: dict[str, Review] = field(default_factory=dict)
    """Each reviewer's latest verdict on the work that has not landed."""
    replies: list[FindingReply] = field(default_factory=list)
    """What its writer has said to the findings of that round."""
    rung: Rung | None = None
    combined: list[str] = field(default_factory=list)
    orders: list[str] = field(default_factory=list)
    pull_request: str | None = None
    proposed: str | None = None
    """Its commit when it was last proposed."""
    asked_base: str | None = None
    seen_news: set[str] = field(default_factory=set)
    landings: list[events.Landed] = field(default_factory=list)
    """Those that were not undone. A branch from elsewhere may land many times."""
    undone: bool = False
    with_person: bool = False
    """A person has it open now."""
    personal_worktree: str | None = None
    """Where `open` handed a person its worktree. That is only read from then on."""
    personal_branch: str | None = None
    """The branch that this worktree was handed out on."""
    reading: events.Reading | None = None
    """The person's worktree when the task was last taken up from it."""
    made: MadeFrom | None = None
    saved: str | None = None
    compared: events.Compared | None = None
    roles: dict[AgentRole, Usage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.policy = self.origin.policy
        self.apply(self.origin)

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def name(self) -> str:
        """RUN/ID, where RUN is the run that made it."""
        return self.origin.task_name or self.id

    @property
    def typed_name(self) -> str:
        """What a printed command calls it. A branch from elsewhere goes by its own name, as no other can."""
        own_name = self.branch == self.id or (self.branch is None and self.policy.dry_run)
        return self.id if own_name or (self.is_pull_request and not self.copied) else self.name

    @property
    def is_pull_request(self) -> bool:
        """Whether it began as a `pr:N`. No branch has a colon in its name."""
        return self.foreign and self.id.startswith(PULL_PREFIX)

    @property
    def foreign(self) -> bool:
        """Whether it began as a branch, a commit or a worktree from elsewhere."""
        return self.origin.source is not None

    @property
    def foreign_branch(self) -> str | None:
        return self.origin.source.branch if self.origin.source else None

    @property
    def copied(self) -> bool:
        """Whether `branch` is the harness's own."""
        return self.branch in self.own_branches

    @property
    def made_branches(self) -> list[str]:
        """All the branches that the harness made for it, also the one that a person was handed."""
        return [*filter(None, [self.personal_branch]), *self.own_branches]

    def is_own(self, branch: str | None) -> bool:
        """Whether work on this branch continues the task, and is no branch from elsewhere as that stands."""
        return not self.foreign or branch in self.made_branches

    @property
    def open(self) -> bool:
        """Whether something is left to do about it. A branch that was only reviewed is not open."""
        return not self.state.closed and self.policy.command != "review"

    @property
    def unlanded(self) -> bool:
        """Whether it has a change that is still to land."""
        return bool(self.files) and self.state not in (State.MERGED, State.DROPPED)

    @property
    def rivals(self) -> list[str]:
        """The names of all the tasks of its `--try`, itself among them."""
        return [*map(self.full_name, self.origin.rivals)]

    @property
    def competing(self) -> bool:
        """Whether it is one of several rivals, of which none has been chosen yet."""
        return bool(self.origin.rivals) and not self.compared and self.source is None

    @property
    def lost(self) -> bool:
        """Whether a rival was chosen in its place."""
        return self.compared is not None and not self.compared.won and self.source is None

    @property
    def succeeded(self) -> bool:
        """Whether the tasks that come after it may start. For a rival that lost, the winner stands."""
        return self.state.succeeded or (self.lost and self.state == State.DROPPED)

    @property
    def blocked_behind_another(self) -> bool:
        """Whether it is `blocked` by a task that it comes after, and not by its agent's question."""
        return self.state == State.BLOCKED and self.step == "waiting"

    @property
    def writer_backend(self) -> str:
        return self.spec.backend or self.policy.backend or self.policy.reviewer_backend

    @property
    def has_writer(self) -> bool:
        """Whether its policy has an agent that can act on a message."""
        return self.policy.command != "review" and bool(self.spec.backend or self.policy.backend)

    @property
    def builds_on(self) -> list[str]:
        """The names of the tasks whose changes it needs."""
        first = map(self.full_name, [] if self.foreign else self.origin.spec.after)
        return list(dict.fromkeys([*reversed(self.stacks_on), *self.after, *first]))

    @property
    def landed(self) -> events.LandingPart | None:
        return self.landings[-1].part if self.landings else None

    def full_name(self, given: str) -> str:
        """Return the name of the task that `after` or `stacks_on` means: an id there is a sibling's."""
        return given if "/" in given else f"{self.name.partition('/')[0]}/{given}"

    def merge_command(self, current_branch: str | None) -> list[str]:
        """Return the command that lands it as its policy says."""
        # A task of the harness's own brings its flags along. A branch from elsewhere does not.
        flags = [] if self.branch in self.made_branches else self.policy.flag_words()
        return ["harness", "merge", self.typed_name, *self.policy.landing_words(current_branch), *flags]

    @property
    def held(self) -> bool:
        """It waits for the yes of `--confirm`."""
        return self.step == "held" and not self.state.ended

    @property
    def usage(self) -> Usage:
        return sum(self.roles.values(), Usage())

    @property
    def risks(self) -> list[str]:
        if self.result:
            return self.result.risks
        return self.source.risks if self.source else []

    @property
    def title(self) -> str:
        """The subject of its whole change. A branch from elsewhere keeps its own, whoever has added to it."""
        return ("" if self.foreign else self.accepted_message.partition("\n")[0]) or self.spec.title

    @property
    def sides(self) -> Sides | None:
        if self.conflict:
            return self.conflict.sides
        return self.source.sides if self.source else None

    def apply(self, event: events.Event) -> None:
        """Fold in one of its events."""
        if isinstance(event, events.TaskAdded) and event.policy.command == "review":
            self.review_runs.add(event.run)
        self._follow_rounds(event)
        looking_on = event.run in self.review_runs and self.policy.command != "review"
        if looking_on and not isinstance(event, events.Spent | events.Approved):
            if isinstance(event, events.Reviewed):
                self._take_verdict(event.reviews)
            return
        if isinstance(event, events.LEAVES_QUEUE):
            self.attempt.queued, self.attempt.outcome = False, None
        match event:
            case events.TaskAdded():
                self._take_up(event)
            case events.StepStarted():
                self.state = State.WAITING if event.step == "waiting" and not self.attempts else State.RUNNING
                self.step, self.detail = event.step, event.detail
                self.timeline.append((event.time, event.step))
            case events.WorktreeOpened() if self.with_person or event.branch == self.personal_branch:
                self._hand_over(event)
            case events.WorktreeOpened():
                self.worktree, self.branch = event.path, event.branch
                if not self.copied:
                    self.own_branches.append(event.branch)
            case events.PersonalWorktreeRemoved():
                self.personal_worktree = None
            case events.WorktreeClosed():
                if not self.worktree and not self.reading:  # Earlier releases closed a person's too.
                    self.personal_worktree = None
                self.worktree = None
            case events.BaseChanged():
                self.base, self.pinned, self.asked_base = event.base, False, None
                self.stacks_on = [*map(self.full_name, event.stacks_on)]
                self.regenerate = sorted({*self.regenerate, *event.regenerate})
                self.moved |= set(event.moved)
                self.pending_tree = self.placed_tree = event.tree
                self.attempt.setback = event.setback
            case events.WorktreeUpdated():
                self.pending_tree = None
            case events.Conflicted():
                self.conflict = event
            case events.AttemptStarted():
                self.attempts += 1
            case events.Answered(stage=str(stage)):
                self.stages[stage] = event.result
            case events.Answered():
                self._take_result(event.result)
            case events.Committed():
                self.commit = self.attempt.commit = event.commit
                self.pinned &= event.base == self.base
                self.base, self.files, self.regenerate = event.base, event.files, []
                self.by_writer |= event.by_writer
                self.accepted_message, self.reworded = event.message or self.accepted_message, False
                self.attempt.setback = event.setback
                if self.personal_branch and self._has_more_than_was_read():
                    self._build_on(event.commit)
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
                elif all(review.approved for review in event.reviews):
                    self.attempt.approved_merge = event.merge
            case events.AttemptFailed():
                self.attempt.setback = event
            case events.ReworkRequested():
                self._send_back(event)
            case events.ConflictRungReached():
                self.rung, self.combined, self.orders = event.rung, event.paths, event.orders
            case events.LeaseChanged(status="released"):
                self.leases.pop(event.key, None)
            case events.LeaseChanged():
                self.leases[event.key] = event.status
            case events.Queued():
                self.attempt.queued, self.attempt.outcome = True, None
            case events.Dequeued():
                self.attempt.outcome = event.outcome
            case events.Landed():
                self.landings.append(event)
                self._build_on(event.part.commit, event.part.after)
            case events.LandingUndone():
                self.landings = [one for one in self.landings if one.part.after != event.part.after]
                if event.part.commit == self.commit:
                    self.base, self.pinned, self.undone = event.part.base, True, True
                    if self.rung != "writer":  # A writer's resolution is in the commit, and stays.
                        self.rung, self.combined, self.orders = None, [], []
            case events.Proposed():
                self.pull_request, self.proposed = event.url, self.commit
                self._build_on(self.commit)
            case events.BaseAsked():
                self.asked_base, self.attempt = event.commit, Attempt(edited=True)
            case events.NewsSeen():
                self.seen_news |= set(event.keys)
            case events.ReviewPosted():
                self.attempt.posted = True
            case events.UserMessage():
                self.mail.append(event.text)
                self.woken, self.with_person = True, False
            case events.HandedToPerson():
                self.with_person = True
            case events.WorkSaved():
                self.saved = event.ref
            case events.Compared():
                self.compared = event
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
                self.budget, self.budget_raised = event.budget, False
                self.woken &= event.state not in (State.STOPPED, State.DROPPED)
                self.timeline.append((event.time, None))
            case events.TaskReopened():
                self._forget_cut_step()
                self._start_again(event.run)

    def _hand_over(self, event: events.WorktreeOpened) -> None:
        """Make a worktree and its branch the person's. The task then has none from the pool."""
        self.personal_worktree, self.personal_branch, self.branch = event.path, event.branch, event.branch
        self.own_branches = [one for one in self.own_branches if one != event.branch]
        self.worktree = self.reading = self.made = self.pending_tree = None

    def _has_more_than_was_read(self) -> bool:
        """Whether the latest commit has work that was done on the copy, by a writer or by hand."""
        source = self.source
        return bool(self.attempt.result or (source and source.with_copy))

    def _build_on(self, commit: str | None, landed_as: str | None = None) -> None:
        if commit and self.reading:
            self.made = MadeFrom(commit, self.reading, landed_as, self.policy.onto)

    def _follow_rounds(self, event: events.Event) -> None:
        """Keep what the next round of review is told, whichever run judged the last."""
        match event:
            case events.Reviewed(merge=None):
                self.last_round |= {one.reviewer: one for one in event.reviews if one.status == "ok"}
                if all(one.status == "ok" for one in event.reviews):
                    self.replies = []
            case events.Answered():
                self.replies += event.result.replies
            case events.Landed():
                self.last_round = {}

    def _take_result(self, result: AgentResult) -> None:
        """End an attempt. What a writer says of a resolution does not replace what it said of its change."""
        self.result = self.attempt.result = result
        if self.resolving and self.finished:
            risks = list(dict.fromkeys([*self.finished.risks, *result.risks]))
            kept = self.finished if result.status == "ok" else result
            self.result = kept.model_copy(update={"risks": risks})
        if result.status == "ok":
            self.finished = self.result
        stands = self.attempt.for_conflict and self.finished is not result
        if result.commit_message not in ("", self.commit_message) and not stands:
            self.commit_message, self.reworded = result.commit_message, True

    def _send_back(self, event: events.ReworkRequested) -> None:
        if event.cause == "message":  # A person's word starts each count anew.
            self.reworks = self.redos = self.conflicts = 0
            self.resolving = bool(self.attempt.setback and self.attempt.setback.conflict)
            self.as_given = False
        self.attempt = Attempt(feedback=event.feedback, for_conflict=event.cause == "conflict")
        self.reworks += event.cause == "rework"
        self.redos += event.cause == "redo"
        self.conflicts += event.cause == "conflict"
        self.resolving |= event.cause == "conflict"
        self.idled |= event.cause == "idle"
        self._hear(event.mail)

    def _forget_cut_step(self) -> None:
        """Have the step done again that a budget cut short."""
        now = self.attempt
        if now.result and now.result.budget:
            self.attempt = Attempt(feedback=now.feedback, for_conflict=now.for_conflict)
        elif any(review.budget for review in now.reviews or []):
            now.reviews = None

    def _start_again(self, run: str) -> None:
        self.run, self.state, self.reason = run, State.WAITING, None
        self.step, self.detail, self.leases = "waiting", "", {}
        self.woken = self.undone = self.budget_raised = False
        self.budget = None

    def _take_up(self, event: events.TaskAdded) -> None:
        self._start_again(event.run)
        self.spec, self.policy, self.source = event.spec, event.policy, event.source
        self.after, self.with_person = [*map(self.full_name, event.spec.after)], False
        if not (source := event.source):
            return
        if source.reading and self.reading and not source.with_copy:  # A conflict stays with the old copy.
            self.conflict = self.rung = None
            self.orders, self.regenerate, self.resolving = [], [], False
        self.reading = source.reading or self.reading
        if source.with_copy and not source.edited:
            self._build_on(source.commit)
        if not self.is_own(source.branch):  # What was done on a copy is set aside.
            files = source.files_of or source.commit
            self.reading = source.reading or events.Reading(
                head=source.commit, tree=files, branch=source.branch
            )
            self.result = self.finished = self.conflict = self.rung = None
            self.commit_message, self.resolving = "", False
            self.orders = []
            self.regenerate, self.foreign_commit = [], source.commit
        self.branch, self.base, self.pinned = source.branch, source.base, source.pinned
        self.commit, self.files, self.by_writer = source.commit, source.files, source.by_writer
        self.stacks_on = [*map(self.full_name, source.stacks_on)]
        self.attempt = Attempt(commit=None if source.edited else source.commit, edited=source.edited)
        self.as_given, self.pending_tree, self.checks, self.asked_base = True, None, [], None
        self.reworks = self.redos = self.conflicts = 0

    def _take_verdict(self, reviews: list[Review]) -> None:
        """Let a `review` of its present commit move it between `ready` and `rejected`."""
        self.reviews += reviews
        judged = all(review.status == "ok" and review.commit == self.commit for review in reviews)
        if not judged or self.state not in (State.READY, State.REJECTED) or self.approved == self.commit:
            return
        self.attempt.reviews, self.attempt.setback = reviews, None
        if not all(review.approved for review in reviews):
            self.state, self.reason = State.REJECTED, "a later review asks for changes"
        elif self.state == State.REJECTED:
            self.state, self.reason = State.READY, None

    def _hear(self, count: int) -> None:
        self.heard += self.mail[:count]
        del self.mail[:count]
        self.woken &= bool(self.mail)

    def report(self) -> TaskReport:
        fields = {name: getattr(self, name) for name in TaskReport.model_fields}
        return TaskReport(**fields | {"worktree": self.worktree or self.personal_worktree})
