"""Git's own three-way merge, in memory."""

import os
from dataclasses import dataclass

from harness.core.errors import GitError
from harness.repo.repository import Repository
from harness.repo.trees import Blob

BASE, OURS, THEIRS = 1, 2, 3


@dataclass(frozen=True)
class Merge:
    tree: str
    """With markers in the files that conflict."""
    conflicts: dict[str, dict[int, Blob]]
    """The stages that each conflicting path has."""


def merge_commits(repo: Repository, ours: str, theirs: str, base: str | None = None) -> Merge:
    """With a `base`, history is ignored and either side may be a tree."""
    if base:
        # `merge-tree --merge-base` needs git 2.40. Two children of the base have it as their merge base.
        ours, theirs = (repo.scratch_commit(f"{side}^{{tree}}", [base]) for side in (ours, theirs))
    options = ("--write-tree", "-z", "--no-messages")
    output = repo.git.run("-c", "merge.conflictStyle=diff3", "merge-tree", *options, ours, theirs, ok=(0, 1))
    tree, *records = os.fsdecode(output.stdout).split("\0")
    if not tree:  # Status 1 also stands for a bad name, and then no tree is printed.
        raise GitError(f"git merge-tree failed: {output.stderr}")
    conflicts: dict[str, dict[int, Blob]] = {}
    for record in filter(None, records):
        entry, _, path = record.partition("\t")
        mode, blob, stage = entry.split()
        conflicts.setdefault(path, {})[int(stage)] = Blob(mode, blob)
    if output.status and not conflicts:  # A folder that was renamed in two ways blames no one file.
        conflicts["."] = {}
    return Merge(tree, conflicts)
