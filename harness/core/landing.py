"""What goes into the queue, and what can come of it. All of it is plain data, kept in the journal."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from harness.core.model import Model
from harness.core.results import CheckResult
from harness.core.tasks import ResolutionMethod, State, Strategy, Task


class QueueEntry(Model):
    """Approved work that waits to land."""

    task: Task
    name: str
    """The task's RUN/ID."""
    run: str
    """The run that waits for it."""
    onto: str
    base: str
    commit: str
    history: str = ""
    """The commit that lands in its place, where attempts were squashed away."""
    reviewers: list[str] = []
    strategy: Strategy = "merge"
    message: str = ""
    """For the whole change. Without one, its commits' own messages are used."""
    conditions: str = ""
    """A digest of all that its checks run under. Only entries with the same one are checked together."""
    pinned: bool = False
    """Only the change since `base` counts, whatever git would take for the merge base."""
    syntax_aware: bool = False
    """Checks will confirm a syntax-aware merge, so a certain one needs no reviewer."""
    review_merge: bool = False
    """A reviewer is there to judge the guesses of a merge. Otherwise they are conflicts."""
    approved_merge: str | None = None
    """The digest of the guesses that were approved, if any."""


@dataclass(frozen=True)
class Guess:
    """A place where an automatic merge is not certain: each version of it, with the lines around it."""

    path: str
    first_line: int
    last_line: int
    base: str
    target: str
    task: str
    result: str

    @property
    def size(self) -> int:
        return len(self.path + self.base + self.target + self.task + self.result)

    @property
    def place(self) -> str:
        lines = f"{self.first_line}-{self.last_line}" if self.last_line > self.first_line else self.first_line
        return f"{self.path}:{lines}"


@dataclass(frozen=True)
class MergeResult:
    """The result of merging work with a tip by the automatic methods, which need no model."""

    tree: str
    """Holds markers while conflicts are left, and the target's version of what is to be regenerated."""
    by_rule: list[str]
    by_syntax: list[str]
    regenerate: list[str]
    conflicts: list[str]
    lock_files_without_rule: list[str]
    """Lock files that both sides touched and no rule covers. A clean merge of one can still be wrong."""
    guesses: list[Guess] = field(default_factory=list)
    """Empty where the merge is certain. A merge with conflicts has none."""

    @property
    def guessed_paths(self) -> list[str]:
        return list(dict.fromkeys(guess.path for guess in self.guesses))

    @property
    def method(self) -> ResolutionMethod:
        if self.conflicts:
            return "writer"
        if self.by_syntax:
            return "finer"
        return "rule" if self.by_rule else "git"


Question = Literal["asked", "whole", "refused", "seen", "passed"]
_ANSWERS: dict[Question, str] = {
    "asked": "not asked for",
    "whole": "not whole",
    "refused": "refused",
    "seen": "not seen",
    "passed": "not passed",
}


class Refusal(Model):
    """A refusal by the gate: which of its questions failed, why, and what to type."""

    kind: Literal["refusal"] = "refusal"
    question: Question
    reason: str
    next_step: str
    task_name: str | None = None
    """None where it is about the move as a whole."""
    state: State = State.FAILED
    """The state in which the task ends if nothing fixes this."""
    for_writer: str = ""
    """What the task's writer is told. Empty where there is nothing that it could do."""
    waits_for_approval: bool = False

    def __str__(self) -> str:
        return f"{_ANSWERS[self.question]}: {self.reason.removesuffix('.')}.\n{self.next_step}"


class AlreadyMerged(Model):
    """The target has the change, so there is nothing to land."""

    kind: Literal["already-merged"] = "already-merged"


class TargetBlocked(Model):
    """The work is checked, but the target may not move."""

    kind: Literal["target-blocked"] = "target-blocked"
    cause: str
    hint: str


class NeedsReview(Model):
    """Combining the work with this tip took guesses, which a reviewer has to judge."""

    kind: Literal["needs-review"] = "needs-review"
    tip: str
    merge: MergeResult
    digest: str
    """A hash of the guesses. An approval holds while they stay the same."""


class Conflict(Model):
    """The work cannot be combined with this tip without a writer."""

    kind: Literal["conflict"] = "conflict"
    tip: str
    merge: MergeResult
    paths: list[str]
    objection: str = ""
    """Why an automatic merge was not taken."""


class Stale(Model):
    """The work changed locked paths that have changed since its base."""

    kind: Literal["stale"] = "stale"
    keys: list[str]


class CheckFailed(Model):
    """A check passes on the target, and fails with the work."""

    kind: Literal["check-failed"] = "check-failed"
    check: CheckResult
    tip: str
    """The commit on which it was tried."""
    by_syntax: list[str]
    """The paths that the syntax-aware merge combined in the tree that failed."""


class TargetFailing(Model):
    """The target fails this check without the work, and with it."""

    kind: Literal["target-failing"] = "target-failing"
    check: CheckResult


Outcome = Annotated[
    AlreadyMerged | TargetBlocked | NeedsReview | Conflict | Refusal | Stale | CheckFailed | TargetFailing,
    Field(discriminator="kind"),
]
"""Why the queue gives an entry back without landing it."""
