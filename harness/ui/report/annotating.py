"""A task's diff, with each finding beside the line that it is about."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.core.results import Finding, Review
from harness.repo.git import Git
from harness.repo.trees import read_file

LINE_LIMIT = 2000
"""Lines shown of one file's diff."""
TASK_LIMIT = 10_000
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
    lines: list[Line]
    added: int
    removed: int
    left_out: int


@dataclass
class Remarks:
    """A review, and those of its findings that are not beside the diff, each with the lines that it cites."""

    review: Review
    apart: list[tuple[Finding, list[Line]]]


def files_of(patch: str) -> list[File]:
    files, room = [], TASK_LIMIT
    for section in re.split(r"(?m)^diff --git ", patch)[1:]:
        header, *rest = section.removesuffix("\n").split("\n")
        lines = list(_lines(rest))
        shown, kinds = lines[: min(room, LINE_LIMIT)], [line.kind for line in lines]
        counts = kinds.count("added"), kinds.count("removed"), len(lines) - len(shown)
        files.append(File(_path(header, rest), shown, *counts))
        room -= len(shown)
    return files


def _path(header: str, lines: list[str]) -> str:
    """Unless the file was renamed, the header is `a/PATH b/PATH`. Git quotes an odd path as C would."""
    renamed = next((line.removeprefix("rename to ") for line in lines if line.startswith("rename to ")), None)
    name = renamed or header[len(header) // 2 + 1 :]
    name = ast.literal_eval(name) if name.startswith('"') else name
    return name if renamed else name.removeprefix("b/")


def _lines(lines: list[str]) -> Iterator[Line]:
    old = new = -1
    for line in lines:
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            yield Line("note", line)
        elif new >= 0 and (kind := _KINDS.get(line[:1])):
            in_old, in_new = kind != "added", kind != "removed"
            yield Line(kind, line[1:].removesuffix("\r"), old if in_old else None, new if in_new else None)
            old, new = old + in_old, new + in_new
        elif not line.startswith(("index ", "--- ", "+++ ")):
            yield Line("note", line)


def annotate(git: Git, files: list[File], commit: str | None, reviews: list[Review]) -> list[Remarks]:
    """Only a finding on this very commit goes into the diff: in another, the same number is another line."""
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
    if not (finding.verified and finding.line and (content := read_file(git, commit, finding.path))):
        return []
    first = max(1, finding.line - CONTEXT)
    texts = content.splitlines()[first - 1 : finding.line]
    return [Line("same", text.decode(errors="replace"), new=n) for n, text in enumerate(texts, first)]
