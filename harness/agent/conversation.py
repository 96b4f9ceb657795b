"""One agent's conversation: an append-only file, compacted to fit the model's context window.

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
MIN_MESSAGE_BYTES = NOTE_BYTES + 200
HEADING = "\n\n# Earlier steps\n"


class Record(Model):
    """One line of the conversation file. A partly written line is ignored."""

    messages: list[Message] = []
    replaces: bool = False
    """These messages replace all earlier ones."""
    asked: list[str] = []
    """The requests of the user or the parent in these messages. Compaction keeps them."""
    prompt: str = ""
    """The hash of the prompt that the agent was started with."""
    reply: bool = False
    cut: bool = False
    seen: dict[str, str] = {}
    """The hash of each file, as the agent last saw it."""
    result: AgentResult | None = None


class Conversation:
    """The state built from the records. It only changes through `add`, so a live one equals a loaded one."""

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
        """Load the file, and truncate it at the first line that a crash left incomplete."""
        make_folder(self.file.parent)
        self.file.touch(0o600)
        with self.file.open("r+b") as stream:
            whole = 0
            for line in stream:
                if not (record := _parsed(line)):
                    break
                self._apply(record)
                whole += len(line)
            stream.truncate(whole)

    def add(self, record: Record) -> None:
        line = json.dumps(self._redacted(record.model_dump(mode="json", exclude_defaults=True)))
        with self.file.open("ab") as stream:
            stream.write(f"{line}\n".encode())
        self._apply(record)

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
        """The last turn's tool calls that have no result yet. Results come in order, and ids may repeat."""
        asking, *answers = self.turns[-1]
        return asking.calls[len(answers) :]

    def _apply(self, record: Record) -> None:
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

    def _redacted(self, value: object) -> object:
        if isinstance(value, dict):
            kept = {name: self._redacted(part) for name, part in value.items()}
            # An API refuses signed blocks that were altered, and accepts a turn without them.
            if "role" in value and kept.get("blocks") != value.get("blocks"):
                del kept["blocks"]
            return kept
        if isinstance(value, list):
            return [self._redacted(part) for part in value]
        return self.redact(value) if isinstance(value, str) else value


def _parsed(line: bytes) -> Record | None:
    try:
        return Record.model_validate(json.loads(line)) if line.endswith(b"\n") else None
    except ValueError:
        return None


def byte_size(messages: list[Message]) -> int:
    """Count the bytes that messages take in a request. Blocks repeat the text and the calls."""
    return sum(
        max(len(_as_text(message).encode()), len(json.dumps(message.blocks, ensure_ascii=False)))
        for message in messages
    )


class Window:
    """Estimates how much of the model's window a conversation takes."""

    def __init__(self, provider: Provider, request: Request) -> None:
        self._provider = provider
        self._fixed = len(request.model_dump_json(exclude={"messages"}).encode())
        self._bytes_per_token: float = BYTES_PER_TOKEN
        self._refused: int | None = None

    @property
    def stated(self) -> int | None:
        """The window that the provider states. It may learn that from its server at any time."""
        return getattr(self._provider, "window", None)

    @property
    def tokens(self) -> int:
        return min(filter(None, (self.stated or DEFAULT_WINDOW, self._refused)))

    def used(self, messages: list[Message]) -> int:
        return int((self._fixed + byte_size(messages)) / self._bytes_per_token)

    def room(self, messages: list[Message]) -> int:
        """Return how many bytes can be added before the conversation must be compacted."""
        spare = (self.tokens - self.used(messages[:1])) * SPARE
        return int((self.tokens - self.used(messages) - spare) * self._bytes_per_token)

    def require_fit(self, messages: list[Message]) -> None:
        """Raise `ContextOverflow` for a prompt that is too long. Some servers truncate one silently."""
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
            self._bytes_per_token = min(max((self._fixed + byte_size(messages)) / tokens, 1), BYTES_PER_TOKEN)

    def overflowed(self, messages: list[Message], tokens: int | None) -> None:
        """Lower the assumed window after the server refused these messages as too long."""
        self._refused = min(self.tokens, tokens or self.tokens, self.used(messages))


def compact(conversation: Conversation, window: Window, output: Output) -> bool:
    """Shorten the conversation to about half of the available window. Return False if it cannot shrink."""
    task, *later = conversation.asked
    opening = Message(role="user", text=task)
    if conversation.messages == [opening]:
        return False
    room = max(window.room([opening]) // 2, 0)
    kept = _latest(conversation.turns[1:], room * 2 // 3, output) if conversation.replied else []
    dropped = conversation.messages[: len(conversation.messages) - len(kept)]
    later = [text for text in later if not any(text in message.text for message in kept)]
    requests = "".join(f"\n\n# Said later\n{_truncated(text, room // len(later), output)}" for text in later)
    whole = output.save("\n\n".join(map(_as_text, dropped)))
    steps = f"{HEADING}Shortened to save room. Their full text is in {whole}\n{_steps(dropped, room // 4)}"
    messages = [Message(role="user", text=task + requests + steps), *kept]
    if byte_size(messages) >= byte_size(conversation.messages):
        return False
    conversation.add(Record(messages=messages, replaces=True))
    return True


def _latest(turns: list[list[Message]], room: int, output: Output) -> list[Message]:
    """Keep as many whole turns as fit.

    The model has not seen the last one's results, so it stays if it can.
    """
    kept: list[Message] = []
    for turn in reversed(turns):
        if (room := room - byte_size(turn)) < 0:
            return kept or _shortened(turn, room + byte_size(turn), output)
        kept[:0] = turn
    return kept


def _shortened(turn: list[Message], room: int, output: Output) -> list[Message]:
    asking, *answers = turn
    if not answers or byte_size([asking]) > max(room, MIN_MESSAGE_BYTES):
        return []
    room -= byte_size([asking])
    return [
        asking,
        *(
            one.model_copy(update={"text": _truncated(one.text, room // len(answers), output)})
            for one in answers
        ),
    ]


def _truncated(text: str, size: int, output: Output) -> str:
    return output.fit(text, max(size, MIN_MESSAGE_BYTES))


def _steps(messages: list[Message], size: int) -> str:
    """Summarize each message and tool call in one line, after the lines from the last compaction."""
    lines = messages[0].text.rpartition(HEADING)[2].split("\n")[1:] if HEADING in messages[0].text else []
    for message in messages[1:]:
        lines += [" ".join(part[:300].split()) for part in _parts(message, 80)]
    return clip("\n".join(lines), size)


def _as_text(message: Message) -> str:
    return "\n".join(_parts(message))


def _parts(message: Message, result_size: int | None = None) -> list[str]:
    if message.role == "tool":
        return [f"{'failed' if message.failed else 'result'}: {message.text[:result_size]}"]
    said = [f"{message.role}: {message.text}"] if message.text else []
    return said + [f"call: {call.name} {call.arguments}" for call in message.calls]
