"""Keeping a conversation inside the model's window.

Compaction calls no model: it costs nothing, cannot fail and cannot misreport what happened. The requests and
the latest turns stay, and the turns between become a list of steps and a file that the agent can read.
"""

import json

from harness.core.conversation import DEFAULT_WINDOW, Message, Request
from harness.core.errors import ContextOverflow
from harness.core.protocols import Provider
from harness.loop.conversation import Conversation, Record
from harness.loop.output import NOTE_BYTES, Output, clip

BYTES_PER_TOKEN = 4
SPARE = 0.2
FULL = 0.9
"""The rest of a window is for the reply."""
LEAST = NOTE_BYTES + 200
HEADING = "\n\n# Earlier steps\n"


def weight(messages: list[Message]) -> int:
    """Bytes that messages take in a request. Blocks repeat the text and the calls."""
    return sum(
        max(len(_spelled(message).encode()), len(json.dumps(message.blocks, ensure_ascii=False)))
        for message in messages
    )


class Window:
    def __init__(self, provider: Provider, request: Request) -> None:
        self._provider = provider
        self._fixed = len(request.model_dump_json(exclude={"messages"}).encode())
        self._density: float = BYTES_PER_TOKEN
        self._refused: int | None = None

    @property
    def stated(self) -> int | None:
        """Asked for each time, since a provider may learn it from its server."""
        return getattr(self._provider, "window", None)

    @property
    def tokens(self) -> int:
        return min(filter(None, (self.stated or DEFAULT_WINDOW, self._refused)))

    def used(self, messages: list[Message]) -> int:
        return int((self._fixed + weight(messages)) / self._density)

    def room(self, messages: list[Message]) -> int:
        """Bytes that can be added before most of what the first message leaves is taken."""
        spare = (self.tokens - self.used(messages[:1])) * SPARE
        return int((self.tokens - self.used(messages) - spare) * self._density)

    def require_fit(self, messages: list[Message]) -> None:
        """Some servers cut a long prompt without a word, so the check is not left to them."""
        if self.stated and (used := self.used(messages)) > self.stated * FULL:
            raise ContextOverflow(
                f"The prompt has about {used:,} tokens, too many for the model's window of {self.stated:,}.",
                "Use a model with a larger window, or make the task smaller.",
            )

    def calibrate(self, messages: list[Message], tokens: int) -> None:
        """A count can only make the estimate more careful: some servers leave out what they had cached."""
        if tokens:
            self._density = min(max((self._fixed + weight(messages)) / tokens, 1), BYTES_PER_TOKEN)

    def overflowed(self, messages: list[Message], tokens: int | None) -> None:
        """These messages were refused, so the window is smaller than they are, whatever is stated."""
        self._refused = min(self.tokens, tokens or self.tokens, self.used(messages))


def compact(conversation: Conversation, window: Window, output: Output) -> bool:
    """Free about half of the room that the task leaves. False when nothing can be freed."""
    task, *later = conversation.asked
    opening = Message(role="user", text=task)
    if conversation.messages == [opening]:
        return False
    room = max(window.room([opening]) // 2, 0)
    kept = _latest(conversation.turns[1:], room * 2 // 3, output) if conversation.replied else []
    dropped = conversation.messages[: len(conversation.messages) - len(kept)]
    later = [text for text in later if not any(text in message.text for message in kept)]
    requests = "".join(f"\n\n# Said later\n{_share(text, room // len(later), output)}" for text in later)
    whole = output.save("\n\n".join(map(_spelled, dropped)))
    steps = f"{HEADING}Shortened to save room. Their full text is in {whole}\n{_steps(dropped, room // 4)}"
    messages = [Message(role="user", text=task + requests + steps), *kept]
    if weight(messages) >= weight(conversation.messages):
        return False
    conversation.add(Record(messages=messages, replaces=True))
    return True


def _latest(turns: list[list[Message]], room: int, output: Output) -> list[Message]:
    """As many whole turns as fit. The model has not seen the last one's results, so it stays if it can."""
    kept: list[Message] = []
    for turn in reversed(turns):
        if (room := room - weight(turn)) < 0:
            return kept or _shortened(turn, room + weight(turn), output)
        kept[:0] = turn
    return kept


def _shortened(turn: list[Message], room: int, output: Output) -> list[Message]:
    asking, *answers = turn
    if not answers or weight([asking]) > max(room, LEAST):
        return []
    room -= weight([asking])
    return [
        asking,
        *(one.model_copy(update={"text": _share(one.text, room // len(answers), output)}) for one in answers),
    ]


def _share(text: str, size: int, output: Output) -> str:
    return output.fit(text, max(size, LEAST))


def _steps(messages: list[Message], size: int) -> str:
    """One line for each thing that was said, called or returned, after those of the last compaction."""
    lines = messages[0].text.rpartition(HEADING)[2].split("\n")[1:] if HEADING in messages[0].text else []
    for message in messages[1:]:
        lines += [" ".join(part[:300].split()) for part in _parts(message, 80)]
    return clip("\n".join(lines), size)


def _spelled(message: Message) -> str:
    return "\n".join(_parts(message))


def _parts(message: Message, result_size: int | None = None) -> list[str]:
    if message.role == "tool":
        return [f"{'failed' if message.failed else 'result'}: {message.text[:result_size]}"]
    said = [f"{message.role}: {message.text}"] if message.text else []
    return said + [f"call: {call.name} {call.arguments}" for call in message.calls]
