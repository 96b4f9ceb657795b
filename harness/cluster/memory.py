"""The folder that holds an agent's conversation, copied from one machine to another as it grows."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Piece:
    name: str
    text: str
    """Text and not bytes, so that keys are taken out on the way."""
    appended: bool


class Memory:
    """All calls block."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shared: dict[str, bytes] = {}

    def changes(self) -> list[Piece]:
        """What the other side has not been given yet."""
        pieces = []
        for file in sorted(self._folder.rglob("*")):
            name = str(file.relative_to(self._folder))
            before, now = self._shared.get(name), _contents(file)
            if now is not None and now != before:
                kept = len(before) if before and now.startswith(before) else 0
                pieces.append(Piece(name, os.fsdecode(now[kept:]), appended=bool(kept)))
                self._shared[name] = now
        return pieces

    def absorb(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            file, data = self._folder / piece.name, os.fsencode(piece.text)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)
            with file.open("ab" if piece.appended else "wb") as stream:
                stream.write(data)
            self._shared[piece.name] = self._shared.get(piece.name, b"") * piece.appended + data


def _contents(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() and not file.is_symlink() else None
    except FileNotFoundError:  # The agent is at work.
        return None
