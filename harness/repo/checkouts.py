"""The worktrees that git knows of, whoever made them."""

from pathlib import Path
from typing import NamedTuple

from harness.repo.repository import Repository


class Listed(NamedTuple):
    path: Path
    commit: str | None
    """None for a bare repository, and on a branch that has no commit yet."""
    branch: str | None


def list_worktrees(repo: Repository) -> list[Listed]:
    found = []
    for block in repo.git("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
        fields = dict(field.partition(" ")[::2] for field in block.split("\0"))
        head, branch = fields.get("HEAD", ""), fields.get("branch", "").removeprefix("refs/heads/")
        found.append(Listed(Path(fields["worktree"]), head if head.strip("0") else None, branch or None))
    return found
