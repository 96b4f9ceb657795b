"""A conversation with a model, in a form that is independent of any one API."""

from typing import Any, Literal

from harness.core.model import Model
from harness.core.results import Usage

DEFAULT_WINDOW = 128_000
"""Tokens, for a model of unknown size. A server with less refuses the request, and most say their size."""


class ToolSpec(Model):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class ToolCall(Model):
    id: str
    name: str
    arguments: str
    """JSON as the model wrote it, which may be broken."""


class Message(Model):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list[ToolCall] = []
    call_id: str = ""
    """The call that a tool message answers."""
    failed: bool = False
    blocks: list[dict[str, Any]] = []
    """An assistant's turn as its API sent it, where that API wants it back unchanged (thinking)."""


class Request(Model):
    system: str
    messages: list[Message]
    tools: list[ToolSpec] = []


class Reply(Model):
    message: Message
    usage: Usage = Usage()
    cut: bool = False
    """The model reached its output limit, so the last call may be incomplete."""
