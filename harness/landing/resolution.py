"""The fourth rung's evidence: both sides of a conflict, and whether a resolution merely picked one."""

import re

from harness.core.agents import Sides
from harness.repo.diffs import messages, patch
from harness.repo.repository import Repository
from harness.repo.trees import read_file

SIDE_LIMIT = 40_000
_CONFLICT = re.compile(
    rb"^<{7} [^\n]*\n(?P<tip>.*?)(?:^\|{7} [^\n]*\n.*?)?^={7}\r?\n(?P<work>.*?)^>{7} [^\n]*\n",
    re.DOTALL | re.MULTILINE,
)


def sides_of(repo: Repository, base: str, work: str, tip: str, paths: list[str]) -> Sides:
    intent = "\n\n".join(messages(repo.git, base, tip, paths=paths, limit=10))
    ours, theirs = (_within_limit(patch(repo.git, base, side, paths)) for side in (work, tip))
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
