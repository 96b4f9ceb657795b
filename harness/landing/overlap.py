"""Which pieces of unlanded work would collide, found by merging them in memory."""

from dataclasses import dataclass

from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits
from harness.settings.model import Settings


@dataclass(frozen=True)
class Draft:
    """Work as it stands, committed or not."""

    name: str
    base: str
    commit: str


@dataclass(frozen=True)
class Overlap:
    one: str
    other: str
    path: str
    conflict: bool
    """Git alone cannot merge the two changes."""
    rule: str | None
    """The `[shared]` rule that deals with the path."""


def overlaps(repo: Repository, settings: Settings, one: Draft, other: Draft) -> list[Overlap]:
    """The paths that both change."""
    both = changes(repo.git, one.base, one.commit).keys() & changes(repo.git, other.base, other.commit).keys()
    if not both or repo.merge_base(one.commit, other.commit) in (None, one.commit, other.commit):
        return []
    conflicts = merge_commits(repo, one.commit, other.commit).conflicts
    rules = {path: settings.rule_for(path) for path in sorted(both)}
    return [
        Overlap(
            one.name,
            other.name,
            path,
            path in conflicts,
            rule if isinstance(rule, str | None) else "regenerate",
        )
        for path, rule in rules.items()
    ]
