"""A task's diff, with each finding beside the line that it is about."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from harness.core.errors import GitError
from harness.core.results import Finding, Review
from harness.repo.git import Git

LINE_LIMIT = 2000
"""Lines shown of one file's diff."""
TASK_LIMIT = 10_000
CHARACTER_LIMIT = 2_000_000
"""Lines and characters shown of one task's diff."""
WIDTH = 2000
"""Characters shown of one line."""
FILE_LIMIT = 1000
"""Files listed of one task."""
CONTEXT = 2
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclass
class Line:
    kind: str
    text: str
    old: int | None = None
    new: int | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass
class File:
    path: str
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    left_out: int = 0


@dataclass
class Remarks:
    """A review, and those of its findings that are not beside the diff, each with the lines that it cites."""

    review: Review
    apart: list[tuple[Finding, list[Line]]]


def files_of(pieces: Iterable[str]) -> list[File]:
    """Read a diff as `patch_lines` yields it. Lines past the limits are counted, and not kept."""
    files: list[File] = []
    room, characters = TASK_LIMIT, CHARACTER_LIMIT
    old = new = -1
    for text in _starts_of_lines(pieces):
        if text.startswith("diff --git "):
            files.append(File(_path(text.removeprefix("diff --git "))))
            old = new = -1
            continue
        file = files[-1]
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            line = Line("note", text)
        elif new >= 0 and (kind := _KINDS.get(text[:1])):
            in_old, in_new = kind != "added", kind != "removed"
            line = Line(kind, text[1:].removesuffix("\r"), old if in_old else None, new if in_new else None)
            old, new = old + in_old, new + in_new
        elif text.startswith(("index ", "--- ", "+++ ")):
            continue
        else:
            line = Line("note", text)
            if text.startswith("rename to "):
                file.path = _unquoted(text.removeprefix("rename to "))
        file.added += line.kind == "added"
        file.removed += line.kind == "removed"
        if room > 0 and characters > 0 and len(file.lines) < LINE_LIMIT:
            if len(line.text) > WIDTH:
                line.text = line.text[:WIDTH] + "..."
            file.lines.append(line)
            room, characters = room - 1, characters - len(line.text)
        else:
            file.left_out += 1
    return files


def _starts_of_lines(pieces: Iterable[str]) -> Iterator[str]:
    """Yield each line without its newline, and of a very long one only the first piece."""
    at_start = True
    for piece in pieces:
        if at_start:
            yield piece.removesuffix("\n")
        at_start = piece.endswith("\n")


def _path(header: str) -> str:
    """Return the path in a header, which is `a/PATH b/PATH`. That of a renamed file is mended later."""
    first, second = header[: len(header) // 2], header[len(header) // 2 + 1 :]
    if first.replace("a/", "b/", 1) != second:
        return header
    return _unquoted(second).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git quotes an odd path as C would."""
    return str(ast.literal_eval(name)) if name.startswith('"') else name


def annotate(git: Git, files: list[File], commit: str | None, reviews: list[Review]) -> list[Remarks]:
    """Attach this commit's findings to their lines, and return each review with its other findings."""
    lines = {(file.path, line.new): line for file in files for line in file.lines if line.new}
    remarks = [Remarks(review, []) for review in reviews]
    for one in remarks:
        for finding in one.review.findings:
            if one.review.commit == commit and (line := lines.get((finding.path, finding.line or 0))):
                line.findings.append(finding)
            else:
                one.apart.append((finding, _cited(git, one.review.commit, finding)))
    return remarks


def _cited(git: Git, commit: str, finding: Finding) -> list[Line]:
    if not (finding.verified and finding.line):
        return []
    first = max(1, finding.line - CONTEXT)
    with suppress(GitError), git.stream("cat-file", "blob", f"{commit}:{finding.path}") as content:
        pieces = (piece.decode(errors="replace") for piece in iter(lambda: content.readline(WIDTH), b""))
        texts = islice(_starts_of_lines(pieces), first - 1, finding.line)
        return [Line("same", text.removesuffix("\r"), new=number) for number, text in enumerate(texts, first)]
    return []  # Git may have collected the commits of an old run.
