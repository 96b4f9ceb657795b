"""What a CLI says, does and spends, as events."""

import json

from harness.backends.clis.models import lacking
from harness.core.agents import TaskEnvelope
from harness.core.events import Said, Spent, ToolCalled, ToolReturned
from harness.core.protocols import Emit
from harness.core.results import Usage
from harness.process.secrets import redactor

TEXT_LIMIT = 20_000
"""Characters of one call or result that are kept."""


class TurnLimit(Exception):
    """The agent went on after its last turn."""


class Transcript:
    def __init__(self, envelope: TaskEnvelope, emit: Emit) -> None:
        self.redacted = redactor(envelope.site.secrets)
        self._emit = emit
        self._turns_left = envelope.max_turns
        self._running: dict[str, str] = {}
        self._seen: set[str] = set()

    @property
    def idle(self) -> bool:
        """No tool is running, so the next call belongs to a new turn."""
        return not self._running

    def knows(self, call: str) -> bool:
        return call in self._seen

    def turn(self) -> None:
        if self._turns_left == 0:
            raise TurnLimit
        self._turns_left -= 1

    def said(self, text: str) -> None:
        if text.strip():
            self._emit(Said(text=self.redacted(text)))

    def called(self, call: str, name: str, arguments: object) -> None:
        self._seen.add(call)
        self._running[call] = name
        self._emit(ToolCalled(name=name, arguments=self._excerpt(json.dumps(arguments, ensure_ascii=False))))

    def returned(self, call: str, content: object, *, failed: bool) -> None:
        if name := self._running.pop(call, None):
            self._emit(ToolReturned(name=name, text=self._excerpt(text_of(content)), failed=failed))

    def spent(self, usage: Usage) -> None:
        if usage.tokens or usage.cost_usd:
            self._emit(Spent(usage=usage))

    def lacks(self, cli: str, model: str) -> None:
        self.said(f"[{lacking(cli, model)}]")

    def restarted(self) -> None:
        """A new process may use the ids of an earlier one."""
        self._seen.clear()
        self._running.clear()

    def _excerpt(self, text: str) -> str:
        text = self.redacted(text)
        return text if len(text) <= TEXT_LIMIT else f"{text[:TEXT_LIMIT]}\n[... the rest is left out]"


def text_of(content: object) -> str:
    """The text in content blocks, which every CLI nests in much the same way."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content"))
    return content if isinstance(content, str) else ""
