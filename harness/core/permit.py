"""The gate's permit, which all code that moves or pushes a user's branch requires."""

from dataclasses import dataclass
from typing import Literal

MoveKind = Literal["land", "push", "propose", "undo"]
"""A `push` lands on the target's upstream, and `propose` pushes the branch of a pull request."""


@dataclass(frozen=True)
class Permit:
    """Allows one move between two exact commits. Only `harness.landing.gate.decide` makes one."""

    kind: MoveKind
    branch: str
    """The target."""
    old: str
    new: str
