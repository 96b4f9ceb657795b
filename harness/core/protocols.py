"""What the layers know of each other, and what a program can plug in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from harness.core.agents import ChildReport, Delegation, TaskEnvelope
from harness.core.conversation import Reply, Request
from harness.core.events import Event
from harness.core.results import AgentResult, CheckResult

Emit = Callable[[Event], None]
RunChecks = Callable[[str, list[str], str], Awaitable[list[CheckResult]]]
"""Given a commit, commands and the base, runs them in a fresh worktree, here or on another machine."""


class Parent(Protocol):
    """What a running agent can ask of the harness."""

    def emit(self, event: Event) -> None:
        """Record what the agent said, did or spent. The parent fills in the run, task and role."""

    async def before_write(self, path: str) -> str | None:
        """Take the lease for a path, relative to the worktree, if it needs one.

        This may wait long and may change the worktree's files. A text means that the write is refused,
        and is for the agent to read.
        """

    async def notices(self) -> list[str]:
        """Return what the agent should be sent before its next turn. Each text is handed out once."""

    async def delegate(self, request: Delegation) -> list[ChildReport]:
        """Start, continue or wait for children. Raises `HarnessError` for a request that is not allowed."""


class Backend(Protocol):
    """A way to run one subagent.

    One that can run a reviewer's shell in the strict sandbox has a method `supports_strict_sandbox(model)`.
    """

    async def run(self, envelope: TaskEnvelope, parent: Parent) -> AgentResult:
        """Work in `envelope.site.path`. The parent ends an agent by cancelling this call."""


class Provider(Protocol):
    """A model behind an API. An attribute `window` may give its context size in tokens."""

    async def complete(self, request: Request) -> Reply:
        """Return one whole turn, after any retries."""


@dataclass(frozen=True)
class Tool:
    """A further tool for the built-in agent."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of the arguments."""
    call: Callable[[dict[str, Any], Path], str | Awaitable[str]]
    """Gets the arguments and the agent's worktree, and returns the text for the model."""
    read_only: bool = False
    """Only a read-only tool is granted to a reviewer, planner, researcher or tester."""
