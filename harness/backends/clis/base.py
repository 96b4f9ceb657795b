"""What every CLI's backend does: hold one conversation until it has a result that fits."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from harness.backends.clis.job import Job
from harness.backends.clis.models import MAKERS, translated
from harness.backends.clis.transcript import TurnLimit
from harness.core.agents import TaskEnvelope
from harness.core.contract import last_result, parse_result, result_instructions
from harness.core.errors import AgentError, HarnessError
from harness.core.protocols import Parent
from harness.core.results import AgentResult, AgentRole

Say = Callable[[str], Awaitable[str]]
"""Tells the agent something and returns its reply. A new conversation gets the whole request instead."""


class Cli(ABC):
    name: str

    def __init__(self, root: Path, model: str | None = None) -> None:
        """`root` is the user's checkout, for its settings. `model` is the run's, to fall back on."""
        self._run_model = model

    @abstractmethod
    def converse(self, job: Job) -> AbstractAsyncContextManager[Say]:
        """Set the CLI up for this job."""

    async def run(self, envelope: TaskEnvelope, parent: Parent) -> AgentResult:
        # Not in `memory`: the path of a socket may have only about 100 bytes.
        with tempfile.TemporaryDirectory(prefix="harness-") as kit:
            job = Job(self.name, envelope, parent, Path(kit), self.model_for(envelope))
            if envelope.model and not job.model:
                job.transcript.lacks(self.name, envelope.model)
            try:
                async with self.converse(job) as say:
                    return await _result(job, say)
            except TurnLimit:
                summary = f"{self.name} did not finish within max_turns ({envelope.max_turns})."
                return AgentResult(status="failed", role=envelope.role, summary=summary)
            except OSError as error:
                raise AgentError(f"Could not run {self.name}: {error}.") from error

    def model_for(self, envelope: TaskEnvelope) -> str | None:
        """None leaves the choice to the CLI."""
        if envelope.model is None:
            return None
        maker = MAKERS.get(self.name)
        return translated(envelope.model, maker) or translated(self._run_model, maker)


async def _result(job: Job, say: Say) -> AgentResult:
    envelope = job.envelope
    # The request is repeated, because the interruption may have come before the CLI had saved it.
    news = envelope.followup or f"You were interrupted. Go on with this request:\n\n{envelope.prompt}"
    reply = await _reply(job, say, news)
    try:
        return _parsed(envelope.role, reply)
    except HarnessError as misfit:
        again = await _reply(job, say, f"{misfit.message}\n\n{result_instructions(envelope.role)}")
    if envelope.role == AgentRole.IMPLEMENTER and last_result(f"{reply}\n{again}") is None:
        # The CLI did finish its turn, and what a writer achieved is measured anyway.
        return AgentResult(status="ok", role=envelope.role, summary=reply.strip())
    try:
        return _parsed(envelope.role, again)
    except HarnessError as misfit:
        raise AgentError(
            f"{job.name} was asked twice and gave no valid result. {misfit.message}",
            f"Read what it said with: harness log {envelope.task}",
        ) from misfit


async def _reply(job: Job, say: Say, news: str) -> str:
    """The agent's last reply, once it has heard all that arose while it worked."""
    reply = await say(news)
    while unheard := await job.gate.unheard():
        job.transcript.turn()
        reply = await say(f"{unheard}\n\nGo on with your task, and end with your result.")
    return reply


def _parsed(role: AgentRole, reply: str) -> AgentResult:
    if (data := last_result(reply)) is None:
        raise HarnessError("The reply has no line that is a JSON object with a `status`.")
    return parse_result(role, data)
