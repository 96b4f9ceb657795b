"""Bits of text that the messages of several layers share."""

import re
from collections.abc import Iterable


def format_names(names: Iterable[str], most: int = 8) -> str:
    """Return the first few names in order, and how many more there are."""
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")


def uncoloured(output: str) -> str:
    """Return a program's output without the codes for colours, links and progress lines."""
    return re.sub(r"\x1b(\[[0-9;:]*[mKG]|\[\?25[hl]|\]8;[^\x07\x1b\n]*(\x07|\x1b\\)|\(B)", "", output)
