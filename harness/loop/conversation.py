"""One agent's conversation, kept as an append-only file so that a later start can continue it."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from harness.core.conversation import Message, ToolCall
from harness.core.model import Model
from harness.core.results import AgentResult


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
        self.file.parent.mkdir(parents=True, exist_ok=True)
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
            self.asked = self.asked if self.replied or not record.prompt else []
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
