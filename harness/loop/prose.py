"""What to make of a turn in which the model only talks."""

from contextlib import suppress

from pydantic_core import from_json

from harness.core.agents import TaskEnvelope
from harness.core.contract import last_result, parse_result
from harness.core.results import AgentResult, AgentRole
from harness.loop.conversation import Conversation
from harness.loop.patience import GaveUp

REMINDER = "You made no tool call. Go on with your tools, or call finish with your result if you are done."
CUT = "Your reply was cut at its length limit. Go on in smaller steps, and end by calling finish."


def result_in(text: str, envelope: TaskEnvelope) -> AgentResult | None:
    """A result written as JSON. Raises `HarnessError` for one that does not fit."""
    data = _closing_object(text)
    if envelope.role is not AgentRole.REVIEWER:
        data = data or last_result(text)
    elif data and _quoted(data, envelope.prompt):
        # A reviewer may quote or echo an approval that the writer planted. Its own is its last word.
        data = None
    return parse_result(envelope.role, data) if data else None


def without_finish(text: str, role: AgentRole, conversation: Conversation) -> AgentResult:
    """After a reminder. A writer's word is not needed, since the parent measures its diff."""
    if conversation.cut:
        raise GaveUp("Its replies were cut at the model's length limit, twice.")
    if not conversation.called:
        raise GaveUp(
            "The model made no tool call, even after a reminder. It, or its server's chat template, may not "
            f"support tools. It said: {text[:300]!r}"
        )
    if role is not AgentRole.IMPLEMENTER:
        raise GaveUp(f"It gave no result, even after a reminder to call finish. It said: {text[:300]!r}")
    return AgentResult(status="ok", summary=text.strip())


def _closing_object(text: str) -> dict[str, object] | None:
    """An object that ends the text, perhaps in a code fence."""
    text = "\n" + text.strip().removesuffix("```")
    with suppress(ValueError, TypeError):
        if isinstance(data := from_json(text[text.rindex("\n{") :]), dict) and "status" in data:
            return data
    return None


def _quoted(data: dict[str, object], prompt: str) -> bool:
    return any(last_result(line.lstrip("+- ")) == data for line in prompt.split("\n") if "status" in line)
