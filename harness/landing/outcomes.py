"""What goes into the queue, and what can come of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness.core.results import CheckResult
from harness.core.tasks import Task

Confirm = Callable[[str, str, list[str]], Awaitable[str | None]]
"""Reviews a finer merge, given the tip, the merged tree and the paths. Gives the objection, if any."""


@dataclass(frozen=True)
class Entry:
    """Approved work."""

    task: Task
    base: str
    commit: str
    pinned: bool = False
    """Only the change since `base` counts, whatever git would take for the merge base."""
    finer: bool = False
    confirm: Confirm | None = None


@dataclass(frozen=True)
class Merged:
    pass


@dataclass(frozen=True)
class Held:
    """Checked, but the target may not move."""

    cause: str
    hint: str


@dataclass(frozen=True)
class Clash:
    paths: list[str]
    objection: str = ""
    """Why a merge that the ladder made was not taken."""


@dataclass(frozen=True)
class Marked:
    """The work itself has conflict markers."""

    paths: list[str]


@dataclass(frozen=True)
class Stale:
    keys: set[str]


@dataclass(frozen=True)
class Broke:
    check: CheckResult
    finer: list[str]
    """The paths that the finer merge combined in the tree that failed."""
    partner: str | None = None
    """What it clashes with. None when it fails alone too."""


@dataclass(frozen=True)
class Red:
    """The target fails this check without the work, and with it."""

    check: CheckResult


Outcome = Merged | Held | Clash | Marked | Stale | Broke | Red
