"""The fourth rung's evidence: both sides of a conflict, and whether a resolution merely picked one."""

import re
from itertools import pairwise

from harness.core.agents import Sides
from harness.repo.diffs import messages, patch
from harness.repo.repository import Repository
from harness.repo.trees import read_file

SIDE_LIMIT = 40_000
_CONFLICT = re.compile(
    rb"^<{7} [^\n]*\n(?P<tip>.*?)(?:^\|{7} [^\n]*\n.*?)?^={7}\r?\n(?P<work>.*?)^>{7} [^\n]*\n",
    re.DOTALL | re.MULTILINE,
)
_MARKER = re.compile(rb"([<|>])\1+ \S.*|==+")


def sides_of(repo: Repository, base: str, work: str, tip: str, paths: list[str]) -> Sides:
    intent = "\n\n".join(messages(repo.git, base, tip, paths=paths, limit=10))
    ours, theirs = (patch(repo.git, base, side, paths, SIDE_LIMIT) for side in (work, tip))
    return Sides(paths=paths, ours=ours, theirs=theirs, intent=_within_limit(intent))


def _within_limit(text: str) -> str:
    rest = len(text) - SIDE_LIMIT
    return (
        f"{text[:SIDE_LIMIT]}\n[{rest} more characters: see `git log -p` for these paths]"
        if rest > 0
        else text
    )


def one_sided(repo: Repository, marked: str, resolved: str, sides: list[str], paths: list[str]) -> list[str]:
    """The paths that are now one side's file, or where every conflict went to the same side."""
    found = []
    for path in paths:
        before, after, *whole = (
            read_file(repo.git, tree, path) or b"" for tree in (marked, resolved, *sides)
        )
        picks = [*whole, *(_CONFLICT.sub(side, before) for side in (rb"\g<tip>", rb"\g<work>"))]
        if after.split() in [pick.split() for pick in picks]:
            found.append(path)
    return found


def markers_kept(
    repo: Repository, marked: str, resolved: str, sides: list[str], paths: list[str]
) -> list[str]:
    """Return the paths that still hold a marker of the merge that made `marked`, of whatever length."""
    found = []
    for path in paths:
        before, after, *whole = (
            [line.strip() for line in (read_file(repo.git, tree, path) or b"").split(b"\n")]
            for tree in (marked, resolved, *sides)
        )
        if any(_is_kept(line, before, after, whole) for line in set(before) if _MARKER.fullmatch(line)):
            found.append(path)
    return found


def _is_kept(marker: bytes, before: list[bytes], after: list[bytes], sides: list[list[bytes]]) -> bool:
    if not marker.startswith(b"="):  # It names a commit, so it is ours even inside a comment.
        return not any(marker in side for side in sides) and any(marker in line for line in after)
    # The same line underlines a heading, which one of the sides then has.
    most = max(side.count(marker) for side in sides)
    known = {above for side in sides for above, line in pairwise([b"", *side]) if line == marker}
    new = [above for above, line in pairwise([b"", *after]) if line == marker and above not in known]
    return bool(new) and before.count(marker) > most and after.count(marker) > most
