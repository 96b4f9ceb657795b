"""What a summary needs from a task's diff: the line counts, and a few of the lines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness.core.evidence import Evidence, LineRange
from harness.core.summary import ChangedFile
from harness.core.usual_tests import is_test
from harness.repo.patches import PatchLine, named_path

KEPT_LINES = 200
PROSE = (".md", ".markdown", ".rst", ".adoc")
_KINDS = ("source", "test", "docs")


@dataclass
class DiffFacts:
    """A change's files, and the lines that a person should see first."""

    files: list[ChangedFile] = field(default_factory=list)
    removed_from_tests: list[str] = field(default_factory=list)
    """The lines that the existing tests lose, and those that replace them, each after a `-` or `+`."""
    added_to_tests: list[str] = field(default_factory=list)
    """The other lines that the existing tests gain."""
    untested_lines: list[str] = field(default_factory=list)
    """The changed lines that no test notices, in the same form."""


def is_prose(path: str) -> bool:
    return path.lower().endswith(PROSE)


def untested_spans(ranges: Sequence[LineRange], path: str) -> list[range]:
    """Return the numbers that a file's untested lines have in a diff. A removed line has that of the next."""
    own = (one for one in ranges if one.path == path)
    return [
        range(one.first - 1, one.last + 2) if one.removed else range(one.first, one.last + 1) for one in own
    ]


def read_diff(
    lines: Iterable[PatchLine], evidence: Evidence | None, tests: Sequence[str] | None
) -> DiffFacts:
    """Count a diff's lines by file. `tests` is the setting of that name."""
    facts = DiffFacts()
    known_tests = {*evidence.tests_changed, *evidence.tests_added} if evidence else set()
    untested = (evidence and evidence.untested.ranges) or []
    file, replacing = ChangedFile(path=""), False
    spans: list[range] = []
    for line in lines:
        if line.kind == "file":
            facts.files.append(file := ChangedFile(path="", added=0, removed=0))
        if path := named_path(line):
            file.path = path
            if path in known_tests or is_test(path, tests):
                file.kind = "test"
            else:
                file.kind = "docs" if is_prose(path) else "source"
            spans = untested_spans(untested, path)
        if line.kind == "header":
            _read_header(file, line.text)
        if line.kind not in ("added", "removed"):
            replacing = False
            continue
        if line.kind == "added":
            file.added = (file.added or 0) + 1
        else:
            file.removed, replacing = (file.removed or 0) + 1, True
        if file.kind == "test" and file.status in ("edited", "moved"):
            _keep(facts.removed_from_tests if replacing else facts.added_to_tests, line)
        elif any(line.new in span for span in spans):
            _keep(facts.untested_lines, line)
    facts.files = _once_each(facts.files)
    facts.files.sort(key=lambda one: (_KINDS.index(one.kind), -(one.added or 0) - (one.removed or 0)))
    return facts


def _once_each(files: list[ChangedFile]) -> list[ChangedFile]:
    """Join the deletion and the addition as which git shows a file that becomes a symlink, or the reverse."""
    found: dict[str, ChangedFile] = {}
    for file in files:
        if (first := found.setdefault(file.path, file)) is not file:
            first.status, first.added = "edited", file.added
    return list(found.values())


def _read_header(file: ChangedFile, text: str) -> None:
    if text.startswith(("new file", "Not shown: added")):
        file.status = "new"
    elif text.startswith(("deleted file", "Not shown: deleted")):
        file.status = "deleted"
    elif text.startswith("rename to"):
        file.status = "moved"
    if text.startswith("Not shown"):
        file.added = file.removed = None


def _keep(kept: list[str], line: PatchLine) -> None:
    if len(kept) < KEPT_LINES and (text := line.text[1:].strip()):
        kept.append(f"{line.text[0]} {text[:500]}")
