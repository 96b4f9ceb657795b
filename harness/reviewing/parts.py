"""A diff that is too large for one prompt is read file by file. Nothing is left out."""

import re
from collections.abc import Iterator


def split_diff(diff: str, limit: int) -> list[str]:
    """Parts of about `limit` characters at most. A file stays whole where it fits."""
    parts = [""]
    for file in re.split(r"^(?=diff --git )", diff, flags=re.MULTILINE):
        for piece in _pieces(file, limit):
            if parts[-1] and len(parts[-1]) + len(piece) > limit:
                parts.append("")
            parts[-1] += piece
    return parts


def _pieces(file: str, limit: int) -> Iterator[str]:
    """One file's diff, cut at the ends of lines, with its name on every piece."""
    start = 0
    heading = file.partition("\n")[0][:200] + "\n[continued from the part before]\n"
    while start < len(file):
        end = start + limit
        if end < len(file):
            end = file.rfind("\n", start, end) + 1 or end
        yield (heading if start else "") + file[start:end]
        start = end
