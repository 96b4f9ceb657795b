"""Changing a file: the lease first, then one read-check-write under the write lock."""

import errno
import os
import secrets
import shutil
from abc import abstractmethod
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.threads import in_thread
from harness.locks.write_lock import holding, lock_file, worktree_lock_file
from harness.loop.output import MAX_LINES, NOTE_BYTES
from harness.loop.tools.reading import contents, fingerprint, page
from harness.loop.tools.replacing import replaced
from harness.loop.workplace import Action, Workplace


class Change(Action):
    path: str

    @abstractmethod
    def changed(self, data: bytes | None) -> tuple[bytes, str]:
        """The file's new bytes, and what to tell the model."""

    async def run(self, place: Workplace) -> str:
        path = place.inside(self.path)
        if path.is_dir() or self.path.endswith("/"):
            raise HarnessError(f"{self.path} is a folder.", "Name a file. Its folders are made for it.")
        refusal = await place.parent.before_write(place.name(path))
        async with holding(await in_thread(_lock_file, place, path)):
            return await in_thread(self._apply, place, path, refusal)

    def _apply(self, place: Workplace, path: Path, refusal: str | None) -> str:
        if place.inside(self.path) != path:
            raise HarnessError(f"{self.path} now leads to another file.", "Read it, then try again.")
        data = contents(path)
        # Both reasons are given at once, so that the next try is not refused for the second.
        if reasons := [reason for reason in (refusal, _stale(place, path, data)) if reason]:
            raise HarnessError("\n\n".join(reasons))
        data, done = self.changed(data)
        _replace(path, data, place.envelope.memory)
        place.shown[place.name(path)] = fingerprint(data)
        return done


class Write(Change):
    """Create a file, or replace all of it. To change a part of a file, use edit."""

    content: str

    def changed(self, data: bytes | None) -> tuple[bytes, str]:
        return self.content.encode(), f"{'Created' if data is None else 'Replaced'} {self.path}."


class Edit(Change):
    """Replace exact text in a file."""

    old: str
    """The text as it stands. It must be in the file exactly once, unless `all` is set."""
    new: str
    all: bool | None = None
    """Replace it everywhere."""

    def changed(self, data: bytes | None) -> tuple[bytes, str]:
        if data is None:
            raise HarnessError(f"There is no file {self.path}.", "Make it with write.")
        data, count = replaced(data, self.old.encode(), self.new.encode(), bool(self.all))
        return data, f"Edited {self.path}{f' at {count} places' if count > 1 else ''}."


def _stale(place: Workplace, path: Path, data: bytes | None) -> str | None:
    name, now = place.name(path), fingerprint(data)
    if place.conversation.seen.get(name, now) == now:
        return None
    place.shown[name] = now
    if data is None:
        return f"Nothing was written: {name} was removed after you last saw it."
    text = page(data, place.output.limit - NOTE_BYTES, count=MAX_LINES - 10)
    return f"Nothing was written: {name} has changed since you last saw it. Work from its text now:\n{text}"


def _lock_file(place: Workplace, path: Path) -> Path:
    trusted = place.git.git_dir and worktree_lock_file(place.git.git_dir, place.name(path))
    return trusted or lock_file(path)


def _replace(path: Path, data: bytes, scratch: Path) -> None:
    """A new file takes the old one's place: no one sees half of it, and a hard link is not written through.

    It is made outside the worktree where that can be, so that no snapshot or crash ever finds it there.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = scratch / f".harness-{secrets.token_hex(8)}"
    try:
        staged.write_bytes(data)
        if path.exists():
            shutil.copymode(path, staged)
        os.replace(staged, path)
    except OSError as error:
        if error.errno != errno.EXDEV or scratch == path.parent:
            raise
        _replace(path, data, path.parent)
    finally:
        staged.unlink(missing_ok=True)
