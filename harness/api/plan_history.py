"""Finding the plan items that have landed from another clone, by the trailers of their commits. It blocks."""

import re
from collections.abc import Collection

from harness.core.tasks import PlanItem
from harness.landing.landed import Work, holds
from harness.repo.commit_message import ITEM_TRAILER
from harness.repo.repository import Repository

MOST_COMMITS = 10_000
"""How many of the target's latest commits are read."""
# Anywhere in the message, since GitHub puts the messages of squashed commits in a row.
_MARK = re.compile(rf"^\s*{ITEM_TRAILER}: (?P<mark>(?P<key>\w+)-\w+)\s*$", re.MULTILINE)


def landed_items(repo: Repository, tip: str, files: Collection[str], keys: Collection[str]) -> set[str]:
    """Return the keys of the items whose commits a tip has, unless those were reverted.

    `files` are the paths that the plan has had.
    """
    found: set[str] = set()
    options = ("-z", f"-{MOST_COMMITS}", "--encoding=UTF-8", "--format=%H%x00%P%x00%B")
    fields = iter(repo.git.fields("log", *options, tip, "--"))
    merges: dict[str, tuple[str, str]] = {}
    for commit, listed, message in zip(fields, fields, fields, strict=True):
        if not (parents := listed.split()):
            continue
        merges |= dict.fromkeys(parents[1:], (parents[0], commit))
        before, after = merges.get(commit, (parents[0], commit))  # A revert names the merge.
        for mark, key in _MARK.findall(message):
            is_same_file = any(mark == PlanItem(file=file, key=key).mark for file in files)
            if key in keys and is_same_file and holds(repo, tip, Work(key, before, after)):
                found.add(key)
    return found
