"""What the parent and a worker hand each other."""

from dataclasses import dataclass

from harness.cluster.memory import Piece
from harness.cluster.replica import State, Update
from harness.core.agents import TaskEnvelope
from harness.settings.model import Settings

WORKER, PARENT = "worker", "parent"
"""The names under which the two serve a line."""


@dataclass(frozen=True)
class Origin:
    """What a clone needs of the user's repository, beside commits."""

    name: str
    object_format: str
    config: dict[str, str]
    files: dict[str, bytes]
    """By their paths in a git folder."""


@dataclass(frozen=True)
class Welcome:
    run: str
    settings: Settings
    origin: Origin


@dataclass(frozen=True)
class Errand:
    """One start of one agent."""

    id: str
    """The name under which the parent serves it."""
    backend: str
    envelope: TaskEnvelope
    """Its site's `env` has only the variables that are the same on every machine."""
    base: str
    state: State
    memory: list[Piece]


@dataclass(frozen=True)
class Save:
    memory: list[Piece]
    files: Update | None
