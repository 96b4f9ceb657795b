"""One task's state, computed from its events in all the runs that have had it."""

from dataclasses import dataclass, field

from harness.core import events
from harness.core.agents import Sides
from harness.core.evidence import Evidence
from harness.core.policy import Command, Policy
from harness.core.results import CheckResult, EvidenceReport, Review, TaskReport
from harness.core.tasks import State, Task
from harness.journal.task_attempts import Attempts
from harness.journal.task_parts import (
    Change,
    Checkout,
    Delivery,
    Inbox,
    MadeFrom,
    Person,
    Progress,
    Resolution,
    Verdicts,
)

PULL_PREFIX = "pr:"


def review_name(run: str, subject: str) -> str:
    """Return the name of the task in which a run reviews another. It has the same id as that one."""
    return f"{run}:{subject}"


@dataclass(slots=True, eq=False)
class TaskState:
    """All that is known of one task."""

    origin: events.TaskAdded
    """The event that made it."""
    spec: Task = field(init=False)
    policy: Policy = field(init=False)
    source: events.Source | None = None
    """The work as its present run adopted it. None in the run that wrote it."""
    state: State = State.WAITING
    reason: str | None = None

    progress: Progress = field(default_factory=Progress)
    change: Change = field(default_factory=Change)
    checkout: Checkout = field(default_factory=Checkout)
    attempts: Attempts = field(default_factory=Attempts)
    inbox: Inbox = field(default_factory=Inbox)
    verdicts: Verdicts = field(default_factory=Verdicts)
    resolution: Resolution = field(default_factory=Resolution)
    delivery: Delivery = field(default_factory=Delivery)
    person: Person = field(default_factory=Person)

    def __post_init__(self) -> None:
        self.policy = self.origin.policy
        self.apply(self.origin)

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def name(self) -> str:
        """The name of its events: RUN/ID, where RUN is the run that made it, or a `review_name`."""
        return self.origin.task_name or self.id

    @property
    def subject(self) -> str | None:
        """For a review, the name of the task that it is about."""
        return self.origin.subject

    @property
    def shown_name(self) -> str:
        """The RUN/ID that people know it by. A review goes by its subject's."""
        return self.subject or self.name

    @property
    def typed_name(self) -> str:
        """What a printed command calls it. An external branch goes by its own name, as no other can."""
        own_name = self.checkout.branch == self.id or (self.checkout.branch is None and self.policy.dry_run)
        return (
            self.id
            if own_name or (self.is_pull_request and not self.checkout.on_own_branch)
            else self.shown_name
        )

    @property
    def is_pull_request(self) -> bool:
        """Whether it began as a `pr:N`. No branch has a colon in its name."""
        return self.external and self.id.startswith(PULL_PREFIX)

    @property
    def external(self) -> bool:
        """Whether it began as a branch, a commit or a worktree that the harness did not make."""
        return self.origin.source is not None

    @property
    def external_branch(self) -> str | None:
        return self.origin.source.branch if self.origin.source else None

    @property
    def made_branches(self) -> list[str]:
        """All the branches that the harness made for it, also the one that a person was handed."""
        return [*filter(None, [self.person.branch]), *self.checkout.own_branches]

    @property
    def copy_was_dropped(self) -> bool:
        """Whether it is external work whose copy was given up, so that only the original counts."""
        dropped = self.external and self.state == State.DROPPED and not self.person.worktree
        return dropped and self.checkout.branch in self.made_branches

    def is_own(self, branch: str | None) -> bool:
        """Whether work on this branch continues the task, and is not the external branch as it stands."""
        return not self.external or branch in self.made_branches

    @property
    def open(self) -> bool:
        """Whether something is left to do about it. A branch that was only reviewed is not open."""
        return not self.state.closed and not self.policy.only_reviews

    @property
    def unlanded(self) -> bool:
        """Whether it has a change that is still to land."""
        return bool(self.change.files) and self.state not in (State.MERGED, State.DROPPED)

    @property
    def competing(self) -> bool:
        """Whether it is one of several competing tasks, of which none has been chosen yet."""
        return bool(self.origin.competitors) and not self.progress.compared and self.source is None

    @property
    def lost(self) -> bool:
        """Whether a competing task was chosen in its place."""
        return self.progress.compared is not None and not self.progress.compared.won and self.source is None

    @property
    def succeeded(self) -> bool:
        """Whether the tasks that come after it may start. A task that lost to a competitor counts."""
        return self.state.succeeded or self.changed_nothing or (self.lost and self.state == State.DROPPED)

    @property
    def changed_nothing(self) -> bool:
        """Whether later tasks go on without a change from it.

        In an ordered plan an earlier item has often done the work of an `empty` one.
        """
        ordered = self.origin.item is not None and self.origin.item.ordered
        return self.state == State.ANSWERED or (self.state == State.EMPTY and ordered)

    @property
    def blocked_behind_another(self) -> bool:
        """Whether it is `blocked` by a task that it comes after, and not by its agent's question."""
        return self.state == State.BLOCKED and self.progress.step == "waiting"

    @property
    def writer_backend(self) -> str:
        return self.spec.backend or self.policy.writer.backend or self.policy.reviewer_backend

    @property
    def has_writer(self) -> bool:
        """Whether its policy has an agent that can act on a message."""
        return not self.policy.only_reviews and bool(self.spec.backend or self.policy.writer.backend)

    @property
    def builds_on(self) -> list[str]:
        """The names of the tasks whose changes it needs."""
        first = [] if self.external else self.origin.after
        return list(dict.fromkeys([*reversed(self.change.stacks_on), *self.progress.after, *first]))

    @property
    def own_policy(self) -> Policy:
        """The policy of the task's own run, which later calls inherit. The default for an external branch."""
        return self.progress.own_policy

    def policy_for_message(self, command: Command) -> Policy:
        """Return the policy of a new run in which a writer acts on a message.

        The result is delivered only as the task's own run asked, and only if no call has since sent the task
        elsewhere. A person's worktree may hold unfinished files, so nothing is delivered from that.
        """
        own, latest = self.own_policy.delivery, self.policy.delivery
        if self.person.worktree or (own.kind, own.onto) != (latest.kind, latest.onto):
            own = own.withheld().model_copy(update={"onto": latest.onto})
        return self.own_policy.going_on(command, own, persistent=True)

    def merge_command(self, current_branch: str | None) -> list[str]:
        """Return the command that lands it as its policy says."""
        # A task of the harness's own brings the flags of its run along. An external branch does not.
        flags = self.policy.flag_words(
            self.own_policy if self.checkout.branch in self.made_branches else None
        )
        return ["harness", "merge", self.typed_name, *self.policy.landing_words(current_branch), *flags]

    @property
    def held(self) -> bool:
        """It waits for the yes of `--confirm`."""
        return self.progress.step == "held" and not self.state.ended

    @property
    def shown_reason(self) -> str | None:
        """Why it ended, or the usage limit or outage that it waits for."""
        paused = self.progress.step == "paused" and not self.state.ended
        return f"it waits {self.progress.detail}" if paused else self.reason

    @property
    def risks(self) -> list[str]:
        if self.attempts.result:
            return self.attempts.result.risks
        return self.source.risks if self.source else []

    @property
    def evidence(self) -> Evidence | None:
        """The evidence about its present commit. None where none was gathered."""
        latest = self.verdicts.evidence
        return latest if latest and latest.commit == self.change.commit else None

    @property
    def own_checks(self) -> list[CheckResult]:
        """The latest checks of its present commit alone, also where an earlier review ran them."""
        alone = self.verdicts.checked_alone
        if alone and alone.commit == self.change.commit:
            return alone.checks
        return self.evidence.own_checks if self.evidence else []

    @property
    def title(self) -> str:
        """The subject of its whole change. An external branch keeps its own, whoever has added to it."""
        return ("" if self.external else self.change.message.partition("\n")[0]) or self.spec.title

    @property
    def in_conflict(self) -> bool:
        """Whether it has a conflict that no commit resolves yet, whatever it stopped for."""
        return self.state == State.CONFLICT or self.resolution.met_at == (self.change.commit or "")

    @property
    def sides(self) -> Sides | None:
        if self.resolution.conflict:
            return self.resolution.conflict.sides
        return self.source.sides if self.source else None

    def apply(self, event: events.Event) -> None:
        """Apply one of the task's events."""
        for part in (
            self.progress,
            self.change,
            self.checkout,
            self.attempts,
            self.inbox,
            self.verdicts,
            self.resolution,
            self.delivery,
            self.person,
        ):
            part.apply(event)
        self._apply_across_parts(event)

    def _apply_across_parts(self, event: events.Event) -> None:
        """Apply an event's effect on `state`, and the effects that involve several parts."""
        attempt = self.attempts.current
        match event:
            case events.TaskAdded():
                self.state, self.reason = State.WAITING, None
                self.spec, self.policy, self.source = event.spec, event.policy, event.source
                if event.source:
                    self._adopt(event.source)
            case events.TaskReopened():
                self.state, self.reason = State.WAITING, None
            case events.StepStarted():
                waits = event.step == "waiting" and not self.attempts.count
                self.state = State.WAITING if waits else State.RUNNING
            case events.Landed():
                self.state, self.reason = State.MERGED, None
                self._build_on(event.part.commit, event.part.after)
            case events.TaskEnded():
                self.state, self.reason = event.state, event.reason
            case events.Conflicted() if event.paths:
                self.resolution.met_at = self.change.commit or ""
            case events.Queued() if self.resolution.met_at == self.change.commit:
                # Nothing was resolved. If the conflict is still there, the queue meets it again.
                self.resolution = Resolution(conflict=self.resolution.conflict, met_at=self.change.commit)
            case events.WorktreeOpened():
                self._open_worktree(event)
            case events.Committed() if self.person.branch and self._has_more_than_was_read():
                self._build_on(event.commit)
            case events.ReviewRecorded(comments_stand=False):
                self._take_verdict(event.reviews)
            case events.Approved() if event.commit == self.change.commit:
                if attempt.failure and attempt.failure.state == State.REJECTED:
                    attempt.failure = None
                if self.state == State.REJECTED:
                    self.state, self.reason = State.READY, None
            case events.LandingUndone():
                self._undo_landing(event)
            case events.Proposed():
                self.delivery.proposed = self.change.commit
                self._build_on(self.change.commit)

    def _adopt(self, source: events.Source) -> None:
        """Continue from existing work, and forget what was done on a copy that it does not hold."""
        if source.reading and self.person.reading and not source.with_copy:
            self._forget_conflict()
        self.person.reading = source.reading or self.person.reading
        if source.with_copy and not source.edited:
            self._build_on(source.commit)
        if not self.is_own(source.branch):
            self._forget_conflict()
            files = source.files_of or source.commit
            self.person.reading = source.reading or events.Reading(
                head=source.commit, tree=files, branch=source.branch
            )
            self.attempts.result = self.attempts.finished = None
            self.attempts.commit_message = ""
            self.change.external_commit = source.commit

    def _undo_landing(self, event: events.LandingUndone) -> None:
        if event.reopens:
            self.state, self.reason = State.READY, "its landing was undone"
        if event.part.commit != self.change.commit:
            return
        self.change.base, self.change.pinned = event.part.base, True
        self.delivery.undone = True
        if self.resolution.method != "writer":  # A writer's resolution is in the commit, and stays.
            self.resolution = Resolution(conflict=self.resolution.conflict)

    def _forget_conflict(self) -> None:
        self.resolution = Resolution()
        self.checkout.regenerate = []
        self.attempts.resolving = False

    def _open_worktree(self, event: events.WorktreeOpened) -> None:
        """Give a worktree to the person, if it is theirs, and else to the task."""
        checkout, person = self.checkout, self.person
        checkout.branch = event.branch
        if person.has_task or event.branch == person.branch:
            self.person = Person(person.has_task, event.path, event.branch)
            checkout.own_branches = [one for one in checkout.own_branches if one != event.branch]
            checkout.worktree = checkout.pending_tree = None
        else:
            checkout.worktree = event.path
            if not checkout.on_own_branch:
                checkout.own_branches.append(event.branch)

    def _has_more_than_was_read(self) -> bool:
        """Whether the latest commit has work that was done on the copy, by a writer or by hand."""
        source = self.source
        return bool(self.attempts.current.result or (source and source.with_copy))

    def _build_on(self, commit: str | None, landed_as: str | None = None) -> None:
        if commit and self.person.reading:
            self.person.made = MadeFrom(commit, self.person.reading, landed_as, self.policy.onto)

    def _take_verdict(self, reviews: list[Review]) -> None:
        """Switch the task between `ready` and `rejected` after a `review` of its current commit."""
        commit, attempt = self.change.commit, self.attempts.current
        judged = all(review.status == "ok" and review.commit == commit for review in reviews)
        if not judged or self.state not in (State.READY, State.REJECTED) or self.verdicts.approved == commit:
            return
        attempt.reviews, attempt.failure = reviews, None
        if not all(review.approved for review in reviews):
            self.state, self.reason = State.REJECTED, "a later review asks for changes"
        elif self.state == State.REJECTED:
            self.state, self.reason = State.READY, None

    def report(self) -> TaskReport:
        return TaskReport(
            id=self.id,
            state=self.state,
            reason=self.shown_reason,
            branch=self.checkout.branch,
            commit=self.change.commit,
            worktree=self.checkout.worktree or self.person.worktree,
            attempts=self.attempts.count,
            result=self.attempts.result,
            reviews=self.verdicts.reviews,
            checks=self.verdicts.checks or (self.own_checks if self.policy.only_reviews else []),
            evidence=self.evidence.report() if self.evidence else EvidenceReport(),
            rung=self.resolution.method,
            guesses=self.resolution.guesses,
            orders=self.resolution.guesses,
            pull_request=self.delivery.pull_request,
            usage=self.progress.usage,
        )
