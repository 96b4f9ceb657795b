"""The parts of a task's state. Each applies the events that concern it alone.

What an event means for several parts together is in `TaskState`. The attempts are in `task_attempts.py`.
"""

from dataclasses import dataclass, field

from harness.core import events
from harness.core.comments import Comment
from harness.core.evidence import Evidence
from harness.core.policy import Policy
from harness.core.results import AgentRole, Budget, CheckResult, FindingReply, Review, Usage
from harness.core.tasks import ResolutionMethod, State


@dataclass(slots=True)
class Progress:
    """Which run has the task, what it is doing or waiting for, and what it has spent."""

    run: str = ""
    """The run that has it now. While that is live, no other process drives it."""
    step: events.Step = "waiting"
    detail: str = ""
    timeline: list[tuple[float, events.Step | None]] = field(default_factory=list)
    """When each step began. None marks an end."""
    after: list[str] = field(default_factory=list)
    """The names of the tasks that must succeed before it goes on in this run."""
    leases: dict[events.Lease, str] = field(default_factory=dict)
    budget: Budget | None = None
    """The setting that ran out and ended it."""
    budget_raised: bool = False
    failing_target: str | None = None
    """The target's tip, if the task last ended because that fails a check too."""
    roles: dict[AgentRole, Usage] = field(default_factory=dict)
    review_usage: dict[str, Usage] = field(default_factory=dict)
    """What each review of it has spent, by run."""
    compared: events.Compared | None = None
    """How it did against the tasks that competed with it."""
    own_policy: Policy = field(default_factory=Policy)

    @property
    def usage(self) -> Usage:
        return sum([*self.roles.values(), *self.review_usage.values()], Usage())

    def apply(self, event: events.Event) -> None:
        if isinstance(event, events.TaskAdded) and event.policy.persistent:
            self.own_policy = event.policy
        match event:
            case events.TaskAdded() | events.TaskReopened():
                if isinstance(event, events.TaskAdded):
                    self.after = event.after
                self.run, self.step, self.detail, self.leases = event.run, "waiting", "", {}
                self.budget, self.budget_raised = None, False
            case events.StepStarted():
                self.step, self.detail = event.step, event.detail
                self.timeline.append((event.time, event.step))
            case events.LeaseChanged(status="released"):
                self.leases.pop(event.lease, None)
            case events.LeaseChanged():
                self.leases[event.lease] = event.status
            case events.Spent(role=AgentRole() as role):
                self.roles[role] = self.roles.get(role, Usage()) + event.usage
            case events.ReviewRecorded():
                self.review_usage[event.run] = event.usage
            case events.Compared():
                self.compared = event
            case events.TaskEnded():
                self.budget, self.budget_raised = event.budget, False
                self.failing_target = event.failing_target
                self.timeline.append((event.time, None))


@dataclass(slots=True)
class Change:
    """What the task changes: from which commit, to which, and in which files."""

    base: str = ""
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    message: str = ""
    """The message for the whole change, as the commit hooks left it."""
    by_writer: bool = False
    """It has commits whose messages a writer wrote."""
    pinned: bool = False
    """`base` is where the change starts, although git may find another merge base."""
    stacks_on: list[str] = field(default_factory=list)
    """The names of the unlanded tasks that `base` contains."""
    asked_base: str | None = None
    """The commit that the change is still to be moved onto."""
    as_given: bool = False
    """It is to be judged as it was adopted. A writer changes it only to resolve a conflict."""
    external_commit: str | None = None
    """The external branch's commit when it was last adopted."""
    saved_ref: str | None = None
    """Where the work of a dropped task is kept."""

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TaskAdded(source=events.Source() as source):
                self.base, self.commit, self.files = source.base, source.commit, source.files
                self.by_writer, self.pinned, self.stacks_on = (
                    source.by_writer,
                    source.pinned,
                    source.stacks_on,
                )
                self.as_given, self.asked_base = True, None
            case events.BaseChangeRequested():
                self.asked_base = event.commit
            case events.BaseChanged():
                self.base, self.pinned, self.asked_base = event.base, False, None
                self.stacks_on = event.stacks_on
            case events.Committed():
                self.pinned = self.pinned and event.base == self.base
                self.base, self.commit, self.files = event.base, event.commit, event.files
                self.by_writer = self.by_writer or event.by_writer
                self.message = event.message or self.message
            case events.ReworkRequested(cause="message"):
                self.as_given = False
            case events.WorkSaved():
                self.saved_ref = event.ref


@dataclass(slots=True)
class Checkout:
    """The task's branch, and the worktree that it has from the pool."""

    branch: str | None = None
    own_branches: list[str] = field(default_factory=list)
    """The branches that the harness made for it. Its worktree is on the last."""
    worktree: str | None = None
    """Where a person has the task's own worktree, this is the copy."""
    regenerate: list[str] = field(default_factory=list)
    """The generated files to make again before the next commit."""
    moved_leases: set[str] = field(default_factory=set)
    """The leases whose paths have changed under the writer since it began."""
    placed_tree: str | None = None
    """What the latest update put into the worktree."""
    placed_base: str | None = None
    """The base that this update merged in, until a commit has it."""
    pending_tree: str | None = None
    """What an unfinished update is to put there."""

    @property
    def on_own_branch(self) -> bool:
        return self.branch in self.own_branches

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TaskAdded(source=events.Source() as source):
                self.branch, self.pending_tree = source.branch, None
            case events.BaseChanged():
                self.regenerate = sorted({*self.regenerate, *event.regenerate})
                self.moved_leases |= set(event.moved_leases)
                self.pending_tree = self.placed_tree = event.tree
                self.placed_base = event.base if event.tree else None
            case events.WorktreeClosed():
                self.worktree = None
            case events.WorktreeUpdated():
                self.pending_tree = None
            case events.Committed():
                self.regenerate, self.placed_base = [], None


@dataclass(slots=True)
class Inbox:
    """The user's messages to the task's writer."""

    messages: list[str] = field(default_factory=list)
    """Those that are still to be delivered, the oldest first."""
    delivered: list[str] = field(default_factory=list)
    has_unread_messages: bool = False
    """A message came after the task last started or was stopped, so the task should start for it."""
    first_words: str = ""
    """The first message as the user gave it, without what the writer is told about a comment."""

    def apply(self, event: events.Event) -> None:
        match event:
            case events.UserMessage():
                self.messages.append(event.text)
                self.first_words = self.first_words or (
                    event.comment.message if event.comment else event.text
                )
                self.has_unread_messages = True
            case events.MessagesDelivered():
                self._deliver(event.count)
            case events.ReworkRequested():
                self._deliver(event.messages)
            case (
                events.TaskAdded()
                | events.TaskReopened()
                | events.TaskEnded(state=State.STOPPED | State.DROPPED)
            ):
                self.has_unread_messages = False

    def _deliver(self, count: int) -> None:
        self.delivered += self.messages[:count]
        del self.messages[:count]
        if not self.messages:
            self.has_unread_messages = False


@dataclass(slots=True)
class Verdicts:
    """What checks, reviewers and the user have said of the task's commits."""

    checks: list[CheckResult] = field(default_factory=list)
    """The latest."""
    checked_alone: events.Checked | None = None
    """The latest checks of the task without its target. A later run that adopts the task keeps them."""
    reviews: list[Review] = field(default_factory=list)
    """All of them, the oldest first."""
    last_round: dict[str, Review] = field(default_factory=dict)
    """Each reviewer's latest verdict on the work that has not landed."""
    refused_merges: dict[str, Review] = field(default_factory=dict)
    """Each reviewer's latest refusal of the guesses in a merge of that work."""
    replies: list[FindingReply] = field(default_factory=list)
    """What the writer has said to the findings of that round."""
    approved: str | None = None
    """The commit that a person approved."""
    comments: list[Comment] = field(default_factory=list)
    """A person's, since the work last landed or was approved by a person."""
    evidence: Evidence | None = None
    """The latest, which may be of an earlier commit."""

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TaskAdded(source=events.Source()):
                self.checks = []
            case events.Checked():
                self.checks = event.checks
                if not event.combined:
                    self.checked_alone = event
            case events.EvidenceGathered():
                self.evidence = event.evidence
            case events.Reviewed():
                self.reviews += event.reviews
                if event.merge is None:
                    self._end_round(event.reviews)
                else:
                    refusals = (one for one in event.reviews if one.status == "ok" and not one.approved)
                    self.refused_merges |= {one.reviewer: one for one in refusals}
            case events.ReviewRecorded():
                self.reviews += event.reviews
                self._end_round(event.reviews)
            case events.Answered():
                self.replies += event.result.replies
                said = {one.finding: one.text.strip() for one in event.result.replies}
                self.comments = [
                    one.model_copy(update={"reply": said.get(one.number) or one.reply})
                    for one in self.comments
                ]
            case events.UserMessage(comment=Comment() as comment):
                self.comments.append(comment)
            case events.Approved():
                self.approved, self.comments = event.commit, []
            case events.Landed():
                self.last_round, self.refused_merges, self.comments = {}, {}, []

    def _end_round(self, reviews: list[Review]) -> None:
        """Keep what the next round of review is told."""
        self.last_round |= {one.reviewer: one for one in reviews if one.status == "ok"}
        if all(one.status == "ok" for one in reviews):
            self.replies = []


@dataclass(slots=True)
class Resolution:
    """How the task's change was combined with what landed before it."""

    conflict: events.Conflicted | None = None
    """The latest conflict that was left to a writer."""
    method: ResolutionMethod | None = None
    paths: list[str] = field(default_factory=list)
    """The files for which git's own merge was not enough."""
    guesses: list[str] = field(default_factory=list)
    """The lines, as `path:first-last`, where an automatic merge is a guess."""
    by_writer: list[str] = field(default_factory=list)
    """The files that were left to a writer since the task last landed."""
    met_at: str | None = None
    """The task's commit when files were last left to a writer. Empty if it had none."""

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Conflicted():
                self.conflict = event
                self.by_writer = list(dict.fromkeys([*self.by_writer, *event.paths]))
            case events.ResolutionChosen():
                # A later merge that needs no writer does not undo what a writer resolved.
                self.method = "writer" if self.by_writer else event.method
                self.paths, self.guesses = self.by_writer or event.paths, event.guesses
            case events.Landed():
                self.by_writer, self.met_at = [], None


@dataclass(slots=True)
class Delivery:
    """Where the task's change has gone: onto a branch, or into a pull request."""

    landings: list[events.Landed] = field(default_factory=list)
    """Those that were not undone. An external branch may land many times."""
    undone: bool = False
    """The landing of its present commit was undone, and no run has had the task since."""
    by_hand: bool = False
    """It is `merged` because a person landed it with git."""
    pull_request: str | None = None
    proposed: str | None = None
    """Its commit when it was last pushed to the pull request."""
    seen_news: set[str] = field(default_factory=set)

    @property
    def landed(self) -> events.LandingPart | None:
        """The latest landing that was not undone."""
        return self.landings[-1].part if self.landings else None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TaskAdded() | events.TaskReopened():
                self.undone = self.by_hand = False
            case events.Landed():
                self.landings.append(event)
            case events.LandingUndone():
                self.landings = [one for one in self.landings if one.part.after != event.part.after]
            case events.Proposed():
                self.pull_request = event.url
            case events.NewsSeen():
                self.seen_news |= set(event.keys)
            case events.TaskEnded():
                self.by_hand = event.by_hand


@dataclass(frozen=True)
class MadeFrom:
    """A commit that was made from a person's worktree, and that worktree's `Reading` at the time."""

    commit: str
    reading: events.Reading
    landed_as: str | None = None
    """The target's commit after it landed."""
    onto: str | None = None


@dataclass(slots=True)
class Person:
    """A person's own work on the task."""

    has_task: bool = False
    """A person has the task open now."""
    worktree: str | None = None
    """Where `open` handed the person its worktree. That is only read from then on."""
    branch: str | None = None
    """The branch that this worktree was handed out on."""
    reading: events.Reading | None = None
    """The person's worktree when the task was last adopted from it."""
    made: MadeFrom | None = None

    def apply(self, event: events.Event) -> None:
        match event:
            case events.HandedToPerson():
                self.has_task = True
            case events.TaskAdded() | events.UserMessage():
                self.has_task = False
            case events.PersonalWorktreeRemoved():
                self.worktree = None
