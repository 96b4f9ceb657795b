"""What the three wire formats have in common."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Protocol

from harness.core.conversation import Message, Request

Json = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    """A model's whole answer, before it is priced."""

    message: Message
    cut: bool = False
    declined: bool = False
    """The provider's content policy ended it."""
    input_tokens: int = 0
    """Including those read from and written to the cache."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """Where the server itself says what it charged."""


class Wire(Protocol):
    """One API's format. Each is a module."""

    PATH: str

    def headers(self, key: str) -> dict[str, str]: ...

    def body(self, model: str, request: Request) -> Json: ...

    async def read(self, events: AsyncIterator[Json]) -> Turn | None:
        """Assemble a turn from its events. None when they end before the turn does."""


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def as_object(arguments: str) -> Json:
    """Parse a past call's arguments. Servers refuse a history with broken ones, so those become {}."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
