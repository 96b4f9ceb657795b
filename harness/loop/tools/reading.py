"""Looking at files and folders."""

import hashlib
import io
import os
import stat
from itertools import islice
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from harness.core.errors import HarnessError
from harness.core.threads import in_thread
from harness.loop.output import MAX_FILE_BYTES, MAX_LINES, NOTE_BYTES
from harness.loop.workplace import Action, Workplace


class Read(Action):
    """Read a text file. Each line comes after its number and a tab, which are not part of the file."""

    path: str
    offset: NonNegativeInt | None = None
    """The first line, from 1."""
    limit: PositiveInt | None = None
    """How many lines."""

    async def run(self, place: Workplace) -> str:
        return await in_thread(self._read, place)

    def _read(self, place: Workplace) -> str:
        path = place.readable(self.path)
        data = contents(path)
        if data is None:
            place.shown[place.name(path)] = fingerprint(None)
            raise HarnessError(f"There is no file {self.path}.", "Look for it with find or ls.")
        if b"\0" in data[:8000]:  # Git's own test.
            raise HarnessError(f"{self.path} is binary or UTF-16 ({len(data):,} bytes), not UTF-8 text.")
        text = page(data, place.output.limit, self.offset or 1, self.limit or MAX_LINES)
        place.shown[place.name(path)] = fingerprint(data)
        return text


class Ls(Action):
    """List a folder. Folders end in a slash."""

    path: str | None = None

    async def run(self, place: Workplace) -> str:
        return await in_thread(self._list, place.readable(self.path or "."))

    @staticmethod
    def _list(folder: Path) -> str:
        with os.scandir(folder) as entries:
            names = [_listed(entry) for entry in entries if entry.name.casefold() != ".git"]
        return "\n".join(sorted(names)) or "The folder is empty."


def _listed(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"{entry.name} -> {os.readlink(entry)}"
    return f"{entry.name}/" if entry.is_dir() else entry.name


def contents(path: Path) -> bytes | None:
    """A regular file's bytes, or None if it is missing. Opening a pipe would wait for ever."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise HarnessError(f"{path} is a folder.", "List it with ls.")
    if not stat.S_ISREG(status.st_mode):
        raise HarnessError(f"{path} is a pipe, socket or device, not a file.")
    if status.st_size > MAX_FILE_BYTES:
        raise HarnessError(
            f"{path} has {status.st_size:,} bytes, and the limit is {MAX_FILE_BYTES // 2**20} MB.",
            "Search it with grep.",
        )
    return path.read_bytes()


def fingerprint(data: bytes | None) -> str:
    return "missing" if data is None else hashlib.sha256(data).hexdigest()[:32]


def page(data: bytes, size: int, first: int = 1, count: int = MAX_LINES) -> str:
    """Numbered lines that fit in `size` bytes, and at least one. Lines end where git says they do."""
    if not data:
        return "The file is empty."
    total = data.count(b"\n") + (not data.endswith(b"\n"))
    if first > total:
        raise HarnessError(f"The file ends at line {total}, before the offset {first}.")
    lines: list[str] = []
    wanted = islice(io.BytesIO(data), first - 1, first - 1 + min(count, MAX_LINES))
    for number, line in enumerate(wanted, first):
        text = f"{number}\t" + line.removesuffix(b"\n").decode("utf-8-sig", errors="replace")
        if (size := size - len(text.encode()) - 1) < NOTE_BYTES and lines:
            break
        lines.append(text)
    if (last := first + len(lines) - 1) < total:
        lines.append(f"[Lines {first}-{last} of {total}. Read on with offset={last + 1}.]")
    return "\n".join(lines)
