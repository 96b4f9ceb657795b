"""Getting the model's next turn, for a conversation that may have outgrown its window."""

from harness.core.conversation import Reply, Request
from harness.core.errors import ContextOverflow
from harness.core.events import Said, Spent
from harness.core.protocols import Provider
from harness.core.threads import in_thread
from harness.loop.conversation import Record
from harness.loop.window import compact
from harness.loop.workplace import Workplace


async def ask(provider: Provider, request: Request, place: Workplace) -> Reply:
    """The turn is on disk before any of its calls runs."""
    reply = await _complete(provider, request, place)
    place.conversation.add(Record(messages=[reply.message], reply=True, cut=reply.cut))
    place.parent.emit(Spent(usage=reply.usage))
    if reply.message.text.strip():
        place.parent.emit(Said(text=place.output.clean(reply.message.text)))
    await in_thread(place.conversation.sync)
    return reply


async def _complete(provider: Provider, request: Request, place: Workplace) -> Reply:
    conversation, window = place.conversation, place.window
    if window.room(conversation.messages) < 0:
        compact(conversation, window, place.output)
    while True:
        messages, reply = list(conversation.messages), None
        try:
            window.require_fit(messages)
            reply = await provider.complete(request.model_copy(update={"messages": messages}))
            window.require_fit(messages)  # Ollama tells its window only once the model is loaded.
        except ContextOverflow as overflow:
            if reply:
                place.parent.emit(Spent(usage=reply.usage))
            overflow.window = overflow.window or window.stated
            window.overflowed(messages, overflow.window)
            if not compact(conversation, window, place.output):
                raise
        else:
            window.calibrate(messages, reply.usage.input_tokens)
            return reply
