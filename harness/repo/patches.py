"""The one parser of git's unified diffs. It streams, so a diff of any size needs little memory."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

Kind = Literal["file", "header", "hunk", "added", "removed", "same", "note", "rest"]
"""`file` starts a file, and `header` lines follow it. `rest` is a further piece of a very long line."""

_FILE = "diff --git "
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
# With `diff.suppressBlankEmpty`, an unchanged empty line has no space before it.
_IN_HUNK: dict[str, Kind] = {"+": "added", "-": "removed", " ": "same", "\n": "same"}


class PatchLine(NamedTuple):
    """One line of a diff, or one piece of a very long line."""

    kind: Kind
    text: str
    """As it was given, with its newline."""
    old: int = 0
    new: int = 0
    """Its numbers in the old and the new file. For a file that lacks it, the number of the next line."""


def parse_patch(pieces: Iterable[str]) -> Iterator[PatchLine]:
    """Classify and number the lines of a diff."""
    old = new = 0
    in_hunk, at_start = False, True
    for text in pieces:
        if not at_start:
            yield PatchLine("rest", text)
        elif in_hunk and (kind := _IN_HUNK.get(text[:1])):
            yield PatchLine(kind, text, old, new)
            if kind != "added":
                old += 1
            if kind != "removed":
                new += 1
        elif text.startswith(_FILE):
            in_hunk = False
            yield PatchLine("file", text)
        elif hunk := _HUNK.match(text):
            in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
            yield PatchLine("hunk", text)
        else:
            yield PatchLine("note" if in_hunk else "header", text)
        at_start = text.endswith("\n")


def named_path(line: PatchLine) -> str | None:
    """Return the path that a line gives its file, if any. Of a renamed file's lines, the last one counts."""
    text = line.text.removesuffix("\n")
    if line.kind == "header" and text.startswith("rename to "):
        return _unquoted(text.removeprefix("rename to "))
    if line.kind != "file":
        return None
    both = text.removeprefix(_FILE)
    first, second = both[: len(both) // 2], both[len(both) // 2 + 1 :]
    return _unquoted(second).removeprefix("b/") if first.replace("a/", "b/", 1) == second else both


def named_blobs(line: PatchLine) -> tuple[str, str] | None:
    """Return the ids of a file's old and new content, from the line that has them."""
    found = re.match(r"index (\w+)\.\.(\w+)", line.text) if line.kind == "header" else None
    return (found[1], found[2]) if found else None


def _unquoted(name: str) -> str:
    """Read a path, which git quotes as C would if it is odd."""
    return str(ast.literal_eval(name)) if name.startswith('"') else name
