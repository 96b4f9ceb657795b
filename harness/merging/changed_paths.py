"""Telling from their paths alone that two changes cannot conflict."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from harness.core.paths import folders_of
from harness.repo.git import Git
from harness.repo.trees import changes


@dataclass(frozen=True)
class ChangedPaths:
    """The paths at which some work may differ from its base."""

    base: str
    gone: Mapping[str, bool]
    """Each path, and whether it was deleted or renamed."""

    @classmethod
    def between(cls, git: Git, base: str, commit: str) -> "ChangedPaths":
        """Read them from git. Blocking."""
        return cls(base, {path: not change.new for path, change in changes(git, base, commit).items()})

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.gone)

    @cached_property
    def shrunk_folders(self) -> set[str]:
        """The folders that lose a file, which git may take for renamed."""
        return folders_of(path for path, gone in self.gone.items() if gone)

    def meets(self, other: "ChangedPaths") -> bool:
        """Say whether both change a path, or one changes a folder that the other replaces or may move."""
        return not self.gone.keys().isdisjoint(other.gone.keys()) or any(
            not (this.gone.keys().isdisjoint(that.folders) and this.shrunk_folders.isdisjoint(that.folders))
            for this, that in ((self, other), (other, self))
        )
