"""Shared text helpers: formatting names and numbers, and escaping text for a terminal."""

import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def format_names(names: Iterable[str], most: int = 8) -> str:
    """Return the first few names in order, and how many more there are."""
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")


def uncoloured(output: str) -> str:
    """Return a program's output without the codes for colours, hyperlinks and progress lines."""
    return re.sub(r"\x1b(\[[0-9;:]*[mKG]|\[\?25[hl]|\]8;[^\x07\x1b\n]*(\x07|\x1b\\)|\(B)", "", output)


def plain(text: str) -> str:
    """Show control characters as escapes, so that they cannot move the cursor or reverse the text."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escape control characters, and replace newlines and tabs with spaces."""
    return re.sub(r"[\n\t]\s*", " ", plain(text))


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
