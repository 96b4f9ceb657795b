"""Opening a conversation, or picking it up where an earlier start left it."""

import hashlib

from harness.core.agents import TaskEnvelope
from harness.core.conversation import Message
from harness.loop.conversation import Record
from harness.loop.toolbox import FINISH
from harness.loop.workplace import Workplace

INTERRUPTED = (
    "Interrupted: you were stopped during this call. It may have done none, part or all of its work, so look "
    "before you repeat it."
)
NOT_RUN = "Interrupted: you were stopped before this call, so it was not run."


def system_prompt(envelope: TaskEnvelope) -> str:
    return (
        f"{envelope.system}\n\nYou work in {envelope.site.path}, and paths are relative to it. "
        "End by calling the finish tool with your result. If you need an answer from a person, "
        "finish with the status blocked and your question."
    )


def pick_up(place: Workplace) -> bool:
    """Add what this start brings. True when the model's last turn may be a result that was not heard."""
    envelope, conversation = place.envelope, place.conversation
    prompt = place.output.clean(envelope.prompt)
    mark = hashlib.sha256(prompt.encode()).hexdigest()[:32]
    if not conversation.replied:
        opening = [*envelope.history, Message(role="user", text=prompt)]
        conversation.add(Record(messages=opening, replaces=True, asked=[prompt], prompt=mark))
        return False
    news = place.output.clean(envelope.followup)
    names = [call.name for call in conversation.dangling]
    if conversation.last.result:
        # A result answers only the request that it was given for.
        news = news or (prompt if mark != conversation.prompt else "")
    elif not news and (names == [FINISH] or (conversation.last.reply and not names)):
        return True
    # Calls run in order, so only the first can have started.
    messages = [
        Message(role="tool", call_id=call.id, text=NOT_RUN if at else INTERRUPTED, failed=True)
        for at, call in enumerate(conversation.dangling)
    ]
    if news and conversation.messages[-1] != (request := Message(role="user", text=news)):
        conversation.add(Record(messages=[*messages, request], asked=[news], prompt=mark))
    elif messages:
        conversation.add(Record(messages=messages))
    return False
