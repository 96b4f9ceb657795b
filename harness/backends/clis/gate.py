"""What an agent's tools may do, whichever way its CLI asks."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from harness.core.agents import TaskEnvelope
from harness.core.errors import HarnessError
from harness.core.protocols import Parent
from harness.core.results import AgentRole


class Gate:
    """Each question is answered with None, or with why not, for the agent to read."""

    def __init__(self, envelope: TaskEnvelope, parent: Parent) -> None:
        self.writes = not {"write", "edit"}.isdisjoint(envelope.tools)
        self.owed: list[str] = []
        """Refusals whose reasons the agent has not heard, because its protocol carries none."""
        self._envelope = envelope
        self._parent = parent
        self._worktree = envelope.site.path.resolve()
        # Taking a lease may change the worktree's files, so the questions of one agent take turns.
        self._asking = asyncio.Lock()

    async def write(self, paths: Sequence[str]) -> str | None:
        """Takes the leases that the paths need, which may be a long wait."""
        if not self.writes:
            return "Your role may not write files."
        places = [Path(os.path.realpath(self._worktree / path)) for path in paths]
        for path, place in zip(paths, places, strict=True):
            if not place.is_relative_to(self._worktree):
                return f"{path} is outside your worktree. Write only under {self._worktree}."
            if ".git" in (part.lower() for part in place.relative_to(self._worktree).parts):
                return f"{path} is git's own, and may not be written."
        async with self._asking:
            for place in places:
                try:
                    refusal = await self._parent.before_write(place.relative_to(self._worktree).as_posix())
                except HarnessError as error:
                    refusal = error.message
                if refusal:
                    return refusal
        return None

    def run(self, command: str) -> str | None:
        envelope = self._envelope
        if "bash" not in envelope.tools:
            return "Your role may not run commands."
        if envelope.role == AgentRole.TESTER and command.strip() not in envelope.commands:
            return "\n".join(
                ["A tester may run only these commands, exactly as written:", *envelope.commands]
            )
        return None

    async def unheard(self) -> str:
        """All that the agent should be told now. It is handed out once."""
        texts, self.owed = self.owed, []
        return "\n\n".join([*texts, *await self._parent.notices()])
