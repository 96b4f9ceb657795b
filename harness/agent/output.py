"""Redacts and truncates text for the model, and saves the full text where the `read` tool finds it."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from harness.core.git_folder import make_folder
from harness.core.text import encode
from harness.core.wording import uncoloured
from harness.process.redaction import known

MAX_LINES = 2000
MAX_BYTES = 50_000
NOTE_BYTES = 600
"""Room for the note that says what was cut."""
MAX_FILE_BYTES = 32 * 2**20
WRAP = 1000


def clip(text: str, size: int) -> str:
    """Keep the start and the end of a text, in about `size` bytes and at most MAX_LINES lines."""
    data = text.encode()
    if len(data) <= size and data.count(b"\n") <= MAX_LINES:
        return text
    half, lines = max(size // 2, 1), MAX_LINES // 2 - 5
    head = b"\n".join(data[:half].split(b"\n")[:lines])
    tail = b"\n".join(data[-half:].split(b"\n")[-lines:])
    return head.decode(errors="ignore") + "\n[...]\n" + tail.decode(errors="ignore")


@dataclass
class Output:
    """Prepares text for the model, and saves the full version of what it truncates."""

    folder: Path
    """The one place outside the worktree that the agent can read."""
    redact: Callable[[str], str]
    limit: int = MAX_BYTES

    def clean(self, text: str) -> str:
        """Redact secrets, and replace invalid Unicode, which no API accepts."""
        return encode(self.redact(text)).decode()

    def fit(self, text: str, limit: int | None = None, source: Path | None = None) -> str:
        """Clean a text and cut it to the limit.

        `source` is a file with the whole of a text that is already an excerpt.
        """
        text, limit = self.clean(text), limit or self.limit
        if clip(text, limit) == text:
            return text
        whole = self.save(text, source)
        return f"{clip(text, limit - NOTE_BYTES)}\n[Cut. Use read or grep on the whole text: {whole}]"

    def save(self, text: str, source: Path | None = None) -> Path:
        """Save a text where `read` finds it.

        The same text gives the same name, so that a repeated call still has the same result.
        """
        make_folder(self.folder)
        file = self.folder / f"{hashlib.sha256(encode(text)).hexdigest()[:12]}.txt"
        with source.open(errors="replace", encoding="utf-8") if source else io.StringIO(text) as stream:
            self._write(file, stream)
        return file

    def _write(self, file: Path, stream: TextIO) -> None:
        """Write a text with its long lines wrapped, because `read` pages by lines."""
        with file.open("wb") as saved:
            pieces = iter(lambda: stream.read(2**18) + stream.readline(2**18), "")
            for piece in known().redact_pieces(map(uncoloured, pieces)):
                lines = self.clean(piece).split("\n")
                parts = (line[at : at + WRAP] for line in lines for at in range(0, len(line) or 1, WRAP))
                data = "\n".join(parts).encode()
                if saved.tell() + len(data) > MAX_FILE_BYTES - NOTE_BYTES:
                    saved.write(b"[The rest is too long to keep.]")
                    return
                saved.write(data)
