"""What is to be done, and how it can end."""

import zlib
from enum import StrEnum
from typing import Literal

from harness.core.model import Model, StrictModel, Texts

Strategy = Literal["merge", "squash", "rebase"]
ResolutionMethod = Literal["git", "rule", "finer", "writer"]
"""The method that combined a task with the target. `finer` is the syntax-aware merge."""


class Task(StrictModel):
    """One piece of work for one agent."""

    prompt: str
    """What to do."""
    id: str = ""
    """The task's name; made from the prompt when left out."""
    after: Texts = []
    """The tasks that must succeed first, by id or as RUN/ID. This one starts from a tip that has them."""
    writes: Texts = []
    """Gitignore patterns for the task's scope. A change outside it goes back to the writer."""
    accept: Texts = []
    """Acceptance criteria, for the writer and the reviewer."""
    checks: Texts = []
    """Shell commands that must pass, beside the repository's own."""
    agent: str | None = None
    """The role file to use."""
    tools: Texts | None = None
    """Narrows the role's tools."""
    backend: str | None = None
    """The backend that writes this task."""

    @property
    def title(self) -> str:
        """The prompt's first line, short enough for a commit's subject."""
        line = " ".join(self.prompt.strip().partition("\n")[0].split()).removesuffix(".")
        return line if len(line) <= 72 else line[:69].rsplit(" ", 1)[0] + "..."


def prompt_for_unexplained(name: str) -> str:
    """Return the prompt of existing work whose author has not said what it is for."""
    return f"The changes of {name}"


class PlanItem(Model):
    """The item of a checklist, or of another tool's plan, that a task was made from."""

    file: str
    """The plan's path from the checkout's root, or else absolute. Empty if it came through a pipe."""
    key: str
    """Identifies the item when the file is run again."""
    documents: list[str] = []
    """Where an agent finds the plan, and then the documents that belong to it."""
    ordered: bool = False
    may_change_nothing: bool = False
    """It only verifies, or its parts may cover it, so it can succeed without a change."""

    @property
    def mark(self) -> str:
        """What names the item in a commit. It has only a digest of the path, which may be private."""
        return f"{self.key}-{zlib.crc32(self.file.encode()):08x}"


class State(StrEnum):
    """A task's state. All but the first two mean that it has ended."""

    WAITING = "waiting"
    RUNNING = "running"
    MERGED = "merged"
    READY = "ready"
    ANSWERED = "answered"
    REJECTED = "rejected"
    FAILED = "failed"
    CONFLICT = "conflict"
    EMPTY = "empty"
    BLOCKED = "blocked"
    STOPPED = "stopped"
    DROPPED = "dropped"

    @property
    def ended(self) -> bool:
        return self not in (State.WAITING, State.RUNNING)

    @property
    def closed(self) -> bool:
        """Whether nothing is left to do about the task. Until then it is open."""
        return self in (State.MERGED, State.ANSWERED, State.EMPTY, State.DROPPED)

    @property
    def succeeded(self) -> bool:
        """Whether the tasks that come after this one may start."""
        return self in (State.MERGED, State.READY, State.ANSWERED)
