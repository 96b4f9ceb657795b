"""Phrases that the messages of several layers share."""

from collections.abc import Iterable


def listed(names: Iterable[str], most: int = 8) -> str:
    """The first few in order, and how many more there are."""
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")
