"""Running one subagent: envelope in, result out, within its budgets."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from harness.core.agents import AgentSpec, Brief, TaskEnvelope
from harness.core.conversation import Message
from harness.core.errors import (
    ContextOverflow,
    HarnessError,
    KeyRefused,
    MachineError,
    Unavailable,
    UsageLimit,
)
from harness.core.events import Prompted
from harness.core.protocols import Backend, Parent
from harness.core.results import AgentResult, AgentRole
from harness.journal.run_state import RunState
from harness.journal.store import JournalError
from harness.journal.task_state import TaskState
from harness.parent.jobs import JobSlot
from harness.process.machine import check_machine
from harness.process.redaction import redact
from harness.roles.catalog import Catalog
from harness.roles.router import route
from harness.settings.model import Settings
from harness.worktrees.hints import agent_obstacle
from harness.worktrees.worktree import Worktree


@dataclass(frozen=True)
class Assignment:
    """One agent to run: its task, role, brief and backend."""

    task: TaskState
    role: AgentRole
    spec: AgentSpec
    brief: Brief
    backend: str
    memory: str
    """Names the conversation, among those of the task. The same name continues it."""
    depth: int = 0
    """How many levels of delegation are above it in this run."""
    tools: Mapping[str, bool] | None = None
    """The caller's tools, for a delegated child."""
    history: list[Message] = field(default_factory=list)


@dataclass
class Subagents:
    """Starts a run's agents, and holds them to its time and its budget."""

    settings: Settings
    state: RunState
    backend: Callable[[str], Backend]
    tools: Mapping[str, bool]
    """The parent's tools, and whether each only reads."""
    depth: int
    """How many levels of agents are above this process."""
    catalog: Catalog
    paused: dict[tuple[str, str | None], KeyRefused | UsageLimit] = field(default_factory=dict)
    _working: set[JobSlot] = field(default_factory=set)

    def envelope(self, assignment: Assignment, worktree: Worktree, conversations: Path) -> TaskEnvelope:
        task, depth = assignment.task, self.depth + assignment.depth
        tools = dict(self.tools if assignment.tools is None else assignment.tools)
        if depth >= self.settings.max_depth:
            tools.pop("delegate", None)
        process_spec = worktree.process_spec(
            assignment.brief.base,
            HARNESS_TASK=task.id,
            HARNESS_TASK_NAME=task.name,
            HARNESS_ROLE=assignment.role.value,
            HARNESS_ATTEMPT=str(max(task.attempts.count, 1)),
            HARNESS_DEPTH=f"{depth + 1}/{self.settings.max_depth}",
        )
        envelope = route(
            assignment.role,
            assignment.spec,
            assignment.brief,
            tools,
            site=process_spec,
            memory=conversations / quote(assignment.memory, safe=""),
            model=task.policy.model_for(assignment.role, assignment.backend),
            max_turns=self.settings.max_turns,
        )
        roles = self.catalog.offered_to(assignment.role) if "delegate" in envelope.tools else {}
        texts = {name: redact(getattr(envelope, name)) for name in ("system", "prompt", "followup")}
        return envelope.model_copy(update={"history": assignment.history, "roles": roles, **texts})

    async def run(
        self, assignment: Assignment, parent: Parent, envelope: TaskEnvelope, slot: JobSlot
    ) -> AgentResult:
        """Run one agent to its result. Trouble that is the task's own is a `failed` result.

        Raises `MachineError`, `KeyRefused` and `UsageLimit`, and for a reviewer `ContextOverflow`.
        """
        source = (assignment.backend, envelope.model if assignment.backend == "builtin" else None)
        if source in self.paused:
            raise self.paused[source]
        try:
            result = await self._timed(assignment, parent, envelope, slot)
        except (KeyRefused, UsageLimit) as error:
            self.paused[source] = error
            raise
        except (JournalError, MachineError):  # The step is done again on resume.
            raise
        except HarnessError as error:
            if isinstance(error, ContextOverflow) and envelope.role is AgentRole.REVIEWER:
                raise
            result = AgentResult(status="failed", summary=str(error))
        check_machine(envelope.site)  # Even one that says it is done may have left half a file.
        if result.status == "failed" and (obstacle := agent_obstacle(envelope.site, result.summary)):
            raise MachineError(result.summary, obstacle.advice)
        # Before the journal does it, since a commit's subject is cut from these.
        texts = {name: redact(getattr(result, name)) for name in ("summary", "commit_message")}
        return result.model_copy(update={"role": envelope.role, **texts})

    def enforce_budgets(self) -> None:
        if self._exhausted():
            for slot in self._working:
                slot.end()

    async def _timed(
        self, assignment: Assignment, parent: Parent, envelope: TaskEnvelope, slot: JobSlot
    ) -> AgentResult:
        if spent := self._exhausted():
            return spent
        parent.emit(Prompted(agent=assignment.spec.name, text=envelope.prompt))
        backend = self.backend(assignment.backend)
        self._working.add(slot)
        try:
            async with asyncio.timeout(self.settings.timeout) as slot.clock:
                return AgentResult.model_validate(await backend.run(envelope, parent))
        except TimeoutError as error:
            if not (slot.clock and slot.clock.expired()):
                raise Unavailable(
                    f"The backend timed out by a limit of its own: {str(error) or 'TimeoutError'}",
                    "Check what it was waiting for, then run: harness resume",
                ) from error
            late = f"it timed out: `timeout` is {self.settings.timeout:g} s"
            return self._exhausted() or AgentResult(status="failed", summary=late, budget="timeout")
        finally:
            slot.clock = None
            self._working.discard(slot)

    def _exhausted(self) -> AgentResult | None:
        """Return every agent's result once a budget of the run has run out."""
        usage, settings = self.state.usage, self.settings
        if settings.max_tokens and usage.tokens >= settings.max_tokens:
            summary = f"the run's budget of {settings.max_tokens:,} tokens (`max_tokens`) ran out"
            return AgentResult(status="failed", summary=summary, budget="max_tokens")
        if settings.max_cost and (usage.cost_usd or 0) >= settings.max_cost:
            summary = f"the run's budget of ${settings.max_cost:g} (`max_cost`) ran out"
            return AgentResult(status="failed", summary=summary, budget="max_cost")
        return None
