"""One agent's conversation: an append-only file that a later start continues, kept inside the window.

Compaction calls no model: it costs nothing, cannot fail and cannot misreport what happened. The requests and
the latest turns stay, and the turns between become a list of steps and a file that the agent can read.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path

from harness.agent.output import NOTE_BYTES, Output, clip
from harness.core.conversation import DEFAULT_WINDOW, Message, Request, ToolCall
from harness.core.errors import ContextOverflow
from harness.core.git_folder import make_folder
from harness.core.model import Model
from harness.core.protocols import Provider
from harness.core.results import AgentResult

BYTES_PER_TOKEN = 4
SPARE = 0.2
FULL = 0.9
"""The rest of a window is for the reply."""
LEAST = NOTE_BYTES + 200
HEADING = "\n\n# Earlier steps\n"


class Record(Model):
    """One line of the file. It counts whole or not at all."""

    messages: list[Message] = []
    replaces: bool = False
    """These messages stand for all earlier ones."""
    asked: list[str] = []
    """What the user or the parent said in them, which outlasts compaction."""
    prompt: str = ""
    """The fingerprint of the request that this start was given."""
    reply: bool = False
    cut: bool = False
    seen: dict[str, str] = {}
    """Fingerprints of files as the agent now knows them."""
    result: AgentResult | None = None


class Conversation:
    """The fold of the records. It only changes through `add`, so a live one equals a loaded one."""

    def __init__(self, file: Path, redact: Callable[[str], str]) -> None:
        self.file = file
        self.redact = redact
        self.messages: list[Message] = []
        self.asked: list[str] = []
        self.seen: dict[str, str] = {}
        self.prompt = ""
        self.replied = False
        self.called = False
        """The model has made a tool call."""
        self.cut = False
        """The model's last turn reached its length limit."""
        self.last = Record()

    def load(self) -> None:
        """Read up to the first line that a crash left torn, and go on from there."""
        make_folder(self.file.parent)
        self.file.touch(0o600)
        with self.file.open("r+b") as stream:
            whole = 0
            for line in stream:
                if not (record := _parsed(line)):
                    break
                self._fold(record)
                whole += len(line)
            stream.truncate(whole)

    def add(self, record: Record) -> None:
        line = json.dumps(self._without_keys(record.model_dump(mode="json", exclude_defaults=True)))
        with self.file.open("ab") as stream:
            stream.write(f"{line}\n".encode())
        self._fold(record)

    def sync(self) -> None:
        with self.file.open("ab") as stream:
            os.fsync(stream.fileno())

    @property
    def turns(self) -> list[list[Message]]:
        """Each message of the user or the model, with the tool results that answer it."""
        turns: list[list[Message]] = []
        for message in self.messages:
            if message.role == "tool" and turns:
                turns[-1].append(message)
            else:
                turns.append([message])
        return turns

    @property
    def dangling(self) -> list[ToolCall]:
        """The last turn's calls that have no result. Results come in order, and ids may repeat."""
        asking, *answers = self.turns[-1]
        return asking.calls[len(answers) :]

    def _fold(self, record: Record) -> None:
        if record.replaces:
            self.messages = []
            if record.prompt and not self.replied:
                self.asked = []
        self.messages += record.messages
        self.asked += record.asked
        self.seen |= record.seen
        self.prompt = record.prompt or self.prompt
        if record.reply:
            self.replied, self.cut = True, record.cut
            self.called |= bool(record.messages[0].calls)
        self.last = record

    def _without_keys(self, value: object) -> object:
        if isinstance(value, dict):
            kept = {name: self._without_keys(part) for name, part in value.items()}
            # An API refuses signed blocks that were altered, and accepts a turn without them.
            if "role" in value and kept.get("blocks") != value.get("blocks"):
                del kept["blocks"]
            return kept
        if isinstance(value, list):
            return [self._without_keys(part) for part in value]
        return self.redact(value) if isinstance(value, str) else value


def _parsed(line: bytes) -> Record | None:
    try:
        return Record.model_validate(json.loads(line)) if line.endswith(b"\n") else None
    except ValueError:
        return None


def weight(messages: list[Message]) -> int:
    """Count the bytes that messages take in a request. Blocks repeat the text and the calls."""
    return sum(
        max(len(_spelled(message).encode()), len(json.dumps(message.blocks, ensure_ascii=False)))
        for message in messages
    )


class Window:
    """Estimates how much of the model's window a conversation takes."""

    def __init__(self, provider: Provider, request: Request) -> None:
        self._provider = provider
        self._fixed = len(request.model_dump_json(exclude={"messages"}).encode())
        self._density: float = BYTES_PER_TOKEN
        self._refused: int | None = None

    @property
    def stated(self) -> int | None:
        """The window that the provider states. It may learn that from its server at any time."""
        return getattr(self._provider, "window", None)

    @property
    def tokens(self) -> int:
        return min(filter(None, (self.stated or DEFAULT_WINDOW, self._refused)))

    def used(self, messages: list[Message]) -> int:
        return int((self._fixed + weight(messages)) / self._density)

    def room(self, messages: list[Message]) -> int:
        """Count the bytes that can be added before most of what the first message leaves is taken."""
        spare = (self.tokens - self.used(messages[:1])) * SPARE
        return int((self.tokens - self.used(messages) - spare) * self._density)

    def require_fit(self, messages: list[Message]) -> None:
        """Raise `ContextOverflow` for a prompt that is too long. Some servers cut one without a word."""
        if self.stated and (used := self.used(messages)) > self.stated * FULL:
            raise ContextOverflow(
                f"The prompt has about {used:,} tokens, too many for the model's window of {self.stated:,}.",
                "Use a model with a larger window, or make the task smaller.",
            )

    def calibrate(self, messages: list[Message], tokens: int) -> None:
        """Adjust the estimate to the server's count.

        A count can only make the estimate more careful: some servers leave out what they had cached.
        """
        if tokens:
            self._density = min(max((self._fixed + weight(messages)) / tokens, 1), BYTES_PER_TOKEN)

    def overflowed(self, messages: list[Message], tokens: int | None) -> None:
        """Note that these messages were refused, so that the window is smaller, whatever is stated."""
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
    """Keep as many whole turns as fit.

    The model has not seen the last one's results, so it stays if it can.
    """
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
    """List each thing that was said, called or returned, after those of the last compaction."""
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
