"""What is read from a plan file: its tasks, and how they relate to its items."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.core.tasks import Task

_TICK = "[✅✔☑✓🚧⏳🔄]\ufe0f?"
_STATUS = "(?:done|completed?|in progress|wip)"
_COUNT = r"\d+(?:%| ?/ ?\d+| of \d+)(?: (?:tasks|items))?"
# A bare "(1/2)" is none: it may be all that tells two items apart.
_PROGRESS = rf"(?:{_COUNT} {_STATUS}|{_STATUS}(?::? {_COUNT})?)"
PROGRESS_MARK = re.compile(
    rf"(?im)(?:{_TICK} *| [-\u2013\u2014:] ){_PROGRESS} *$|{_TICK}|[(\[]{_PROGRESS}[)\]]"
)
"""What people add to a heading or an item as the work goes on."""


@dataclass
class PlanFile:
    """A plan file's tasks. The other fields are for a list whose items are ticked off over time."""

    tasks: list[Task]
    reading: str = ""
    """What the file was taken for, in words. Empty for the harness's own format."""
    ordered: bool = False
    beside: list[str] = field(default_factory=list)
    """The documents that this kind of plan refers to, relative to its folder."""
    keys: dict[str, str] = field(default_factory=dict)
    """For each task's id, what identifies its item in a later version of the file."""
    may_change_nothing: set[str] = field(default_factory=set)
    """The ids of the tasks that only verify, or whose parts may cover them."""


def item_keys(texts: Iterable[str]) -> list[str]:
    """Make a key from each item's words. Items with the same words are told apart by their order."""
    seen: Counter[str] = Counter()
    keys = []
    for text in texts:
        seen[words := " ".join(PROGRESS_MARK.sub("", text).split())] += 1
        keys.append(hashlib.sha256(f"{seen[words]} {words}".encode(errors="replace")).hexdigest()[:16])
    return keys
