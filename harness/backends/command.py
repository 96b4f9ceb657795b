"""Any program as an agent: the prompt goes to its stdin, and a JSON line of its stdout is the result."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from harness.backends.verdicts import own_result
from harness.core.agents import TaskEnvelope
from harness.core.contract import last_result, result_instructions
from harness.core.errors import HarnessError, NoService, Outage, UsageLimit
from harness.core.events import AgentOutput, Spent
from harness.core.protocols import Emit, Parent
from harness.core.results import AgentResult, AgentRole, Usage
from harness.core.text import encode
from harness.core.wording import uncoloured
from harness.process.children import spawn
from harness.process.logins import for_agent
from harness.process.output import Excerpt, whole_lines
from harness.process.secrets import redactor
from harness.providers.reset_times import reset_in

LIVE_LIMIT = 64 * 2**10
"""Characters of stdout that reach the transcript as they come. Of the rest, an excerpt follows at the end."""
_EXCERPT_LIMIT = 32 * 2**10
_EVENT_COST = 128
"""Counted against that limit for each event, so that slow, tiny lines cannot flood the journal."""
_STDERR_TAIL = 2000
_MIN_ECHO_LENGTH = 16
"""A shorter line may be in both the prompt and the output by chance."""
_NO_SERVICE: dict[str, tuple[type[NoService], str]] = {
    "usage_limit": (UsageLimit, "is at its usage limit"),
    "outage": (Outage, "got no answer from its model"),
}
"""The statuses by which a program says that its model takes no requests."""


class _Reported(BaseModel):
    """The `usage` in a program's result."""

    input_tokens: int | None = Field(None, ge=0, lt=2**48)
    output_tokens: int | None = Field(None, ge=0, lt=2**48)
    cost_usd: float | None = Field(None, ge=0, allow_inf_nan=False)


class CommandBackend:
    """Runs a program for an agent's request, and once more if its result is invalid."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._argv = list(argv)

    async def run(self, envelope: TaskEnvelope, parent: Parent) -> AgentResult:
        complaint = ""
        for _ in range(2):
            data, printed = await self._start(envelope, _prompt(envelope, complaint), parent.emit)
            if data is None:
                return _without_result(envelope.role, printed)
            try:
                return await own_result(envelope, data, printed)
            except HarnessError as error:
                complaint = error.message
            finally:  # Last, so that a budget which this uses up does not throw the result away.
                _count_usage(data, parent.emit)
        return AgentResult(status="failed", role=envelope.role, summary=complaint)

    async def _start(
        self, envelope: TaskEnvelope, prompt: str, emit: Emit
    ) -> tuple[dict[str, Any] | None, str]:
        """Run the program, and return its result, if it gave one, and an excerpt of its stdout."""
        spec = for_agent(envelope.site, " ".join([*self._argv, envelope.model or ""]), known=False)
        if spec.sandbox:  # An agent must reach its model.
            spec.sandbox.network = True
        redact, answer, transcript = redactor(spec.secrets), _Answer(prompt), _Transcript(emit)
        async with spawn(self._argv, spec, keys=True) as child:
            try:
                await child.send(prompt)
                async for block in whole_lines(child.stdout):
                    answer.add(block)
                    transcript.add(redact(block))
                status = await child.wait()
            finally:
                stderr = redact(child.stderr).strip()
                transcript.close(stderr)
        said, result = stderr or str(transcript.printed).strip(), answer.result or {}
        if status == os.EX_TEMPFAIL and str(result.get("status")) not in _NO_SERVICE:
            result = {"status": "usage_limit", "usage": result.get("usage")}
        if str(result.get("status")) in _NO_SERVICE:
            _count_usage(result, emit)
            raise _no_service(self._argv[0], result, redact(str(result.get("summary") or said)))
        if status:
            ending = f":\n{said[-_STDERR_TAIL:]}" if said else "."
            summary = f"{self._argv[0]} {_cause(status)}{ending}"
            return {"status": "failed", "summary": summary, "usage": result.get("usage")}, ""
        return answer.result, str(transcript.printed).strip()


def _no_service(program: str, result: dict[str, Any], said: str) -> NoService:
    """Return the error for a reported limit or outage. It ends at `retry_after`, or when its text says."""
    kind, what = _NO_SERVICE[result["status"]]
    said, now = uncoloured(said)[-_STDERR_TAIL:], time.time()
    try:
        until: float | None = now + float(result["retry_after"])
    except (KeyError, TypeError, ValueError, OverflowError):
        until = reset_in(said, now)
    message = f"{program} {what}: {said}" if said else f"{program} {what}."
    return kind(message, "When it is over, run: harness resume").ending_at(until)


def _count_usage(result: dict[str, Any], emit: Emit) -> None:
    if result.get("usage") is None:
        return
    try:
        reported = _Reported.model_validate(result["usage"])
    except ValidationError:
        text = "[Its `usage` is not counted: give input_tokens, output_tokens and cost_usd, from 0 up.]"
        emit(AgentOutput(text=text))
    else:
        emit(Spent(usage=Usage(**reported.model_dump(exclude_none=True))))


def _prompt(envelope: TaskEnvelope, complaint: str) -> str:
    parts = [envelope.system, envelope.prompt]
    if complaint:
        parts.append(f"You were run on this before, and your result was refused. {complaint} Give it again.")
    parts.append(result_instructions(envelope.role))
    return "\n\n".join(part.strip("\n") for part in parts if part) + "\n"


def _without_result(role: AgentRole, printed: str) -> AgentResult:
    if role in (AgentRole.REVIEWER, AgentRole.PLANNER):
        summary = f"The {role} gave no result: no line of its own output was a JSON object with a status."
        return AgentResult(status="failed", role=role, summary=summary)
    # A writer's work is its diff. For the other roles it is their output.
    return AgentResult(status="ok", role=role, summary="" if role == AgentRole.IMPLEMENTER else printed)


def _cause(status: int) -> str:
    if status < 0:
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


class _Answer:
    """Finds the last result in a program's output, ignoring results that are echoed from the prompt."""

    def __init__(self, prompt: str) -> None:
        self._prompt = encode(prompt).decode()  # As the program gets it.
        lines = map(str.strip, self._prompt.split("\n")) if '"status"' in prompt else ()
        self._prompt_lines = {line for line in lines if len(line) >= _MIN_ECHO_LENGTH}
        self._repeated: set[str] = set()
        self._last: dict[str, Any] | None = None
        self._last_own: dict[str, Any] | None = None

    def add(self, block: str) -> None:
        self._last = last_result(block) or self._last
        if self._prompt_lines:
            lines = list(map(str.strip, block.split("\n")))
            self._repeated |= self._prompt_lines.intersection(lines)
            own = (line for line in lines if '"status"' in line and line not in self._prompt)
            self._last_own = last_result("\n".join(own)) or self._last_own

    @property
    def result(self) -> dict[str, Any] | None:
        echoed = any(last_result(line) != self._last for line in self._repeated)
        return self._last_own if echoed else self._last


class _Transcript:
    """Turns a program's output into events, within a limit."""

    def __init__(self, emit: Emit) -> None:
        self.printed = Excerpt(_EXCERPT_LIMIT)
        self._emit = emit
        self._room = LIVE_LIMIT
        self._rest = Excerpt(_EXCERPT_LIMIT)

    def add(self, block: str) -> None:
        data = f"{block}\n".encode()
        self.printed.add(data)
        self._room -= len(block) + _EVENT_COST
        if self._room >= 0:
            self._say(block)
        else:
            self._rest.add(data)

    def close(self, stderr: str) -> None:
        self._say(str(self._rest).removesuffix("\n"))
        if stderr:
            self._say(f"stderr:\n{stderr}")

    def _say(self, text: str) -> None:
        if text.strip():
            self._emit(AgentOutput(text=uncoloured(text)))
