"""A model behind an HTTP API: the `Provider` that the built-in agent talks to."""

import json
from functools import cached_property

from harness.core.conversation import DEFAULT_WINDOW, Message, Reply, Request
from harness.core.errors import AgentError, ContextOverflow
from harness.core.results import Usage
from harness.providers.connection import Connection
from harness.providers.failures import ReasoningRefused
from harness.providers.prices import Listing, find_listing
from harness.providers.wire import Json, Turn


class RemoteModel:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.service = connection.service
        self.name = name
        self._told_window: int | None = None
        self._refused: set[int] = set()

    @property
    def window(self) -> int | None:
        return self._told_window or self.service.window or self._assumed_window()

    async def complete(self, request: Request) -> Reply:
        try:
            turn = await self._ask(request)
        except ContextOverflow as overflow:
            self._told_window = overflow.window or self._told_window
            raise
        if turn.declined:
            raise AgentError(
                f"{self.service} declined to answer, under its content policy.",
                "Reword the task, or use another model.",
            )
        cost = self._listing.cost(turn) if turn.cost_usd is None and self._listing else turn.cost_usd
        usage = Usage(input_tokens=turn.input_tokens, output_tokens=turn.output_tokens, cost_usd=cost)
        return Reply(message=_well_formed(turn.message), usage=usage, cut=turn.cut)

    async def _ask(self, request: Request) -> Turn:
        try:
            return await self.connection.ask(self._body(request))
        except ReasoningRefused:
            # Signed reasoning is bound to its model, its account and all that came before it, so it can
            # go stale by a compaction, a fork or a new key. The conversation is valid without it.
            sent = {_mark(message) for message in request.messages if message.blocks}
            if not sent:
                raise
            self._refused |= sent
            return await self.connection.ask(self._body(request))

    def _body(self, request: Request) -> Json:
        if self._refused:
            messages = [
                message.model_copy(update={"blocks": []}) if _mark(message) in self._refused else message
                for message in request.messages
            ]
            request = request.model_copy(update={"messages": messages})
        return self.service.wire.body(self.name, request)

    def _assumed_window(self) -> int | None:
        return (self._listing and self._listing.window) or DEFAULT_WINDOW

    @cached_property
    def _listing(self) -> Listing | None:
        return find_listing(self.service, self.name)


def _mark(message: Message) -> int:
    return hash(json.dumps(message.blocks, sort_keys=True))


def _well_formed(message: Message) -> Message:
    """Joins a surrogate pair that two deltas split, and replaces a lone half, which could not be saved."""
    text = json.dumps(message.model_dump(), ensure_ascii=False)
    return Message.model_validate(
        json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    )
