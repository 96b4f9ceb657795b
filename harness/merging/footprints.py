"""Predicts whether two changes can conflict from the paths and lines that each touches, without merging.

Git is asked about each change, never about a pair. In doubt, the answer is that they can conflict.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from harness.repo.diffs import Diff
from harness.repo.patches import PatchLine, named_blobs
from harness.repo.repository import Repository
from harness.repo.trees import Change, attribute, changes

Span = tuple[int, int]
"""Lines that an edit replaces, as a slice of the old file. It is empty for an insertion."""

MAX_PATHS = 200
"""Beyond this many shared files, one merge is cheaper than reading their diffs."""


class Footprint:
    """The paths and lines that a change touches. Each part is read lazily and cached. Blocking."""

    def __init__(self, repo: Repository, base: str, commit: str) -> None:
        self.base = base
        self.commit = commit
        self._repo = repo
        self._spans: dict[str, list[Span] | None] = {}

    @cached_property
    def files(self) -> Mapping[str, Change]:
        return changes(self._repo.git, self.base, self.commit)

    @cached_property
    def commits(self) -> set[str]:
        """The commits in `base...commit`. They include the base if the commit does not contain it."""
        if self.base == self.commit:
            return set()
        return set(self._repo.git("rev-list", f"{self.base}...{self.commit}", "--").split())

    @cached_property
    def deleted(self) -> set[str]:
        """The files that it deletes or renames."""
        return {path for path, change in self.files.items() if not change.new}

    @cached_property
    def folders(self) -> set[str]:
        """The folders in which it changes anything."""
        return _folders_of(self.files)

    @cached_property
    def grown_folders(self) -> set[str]:
        """The folders to which it adds a file."""
        return _folders_of(path for path, change in self.files.items() if not change.old)

    @cached_property
    def deleted_folders(self) -> set[str]:
        """The folders that it deletes or renames."""
        if not (shrunk := _folders_of(self.deleted)):
            return set()
        left = self._repo.git.fields("ls-tree", "-r", "-d", "-z", "--name-only", "--full-tree", self.commit)
        return shrunk.difference(left)

    def spans(self, paths: Collection[str]) -> Mapping[str, list[Span] | None]:
        """Return the edited line ranges of each file, or None for one that git does not merge by lines."""
        if unread := [path for path in paths if path not in self._spans]:
            lines = Diff.of(self._repo.git, self.base, self.commit).lines_as_merged(unread)
            found, special = _spans_by_blobs(lines), _paths_with_custom_merge(self._repo, unread)
            for path in unread:
                old, new = self.files[path]
                assert old and new
                if path in special:
                    self._spans[path] = None
                elif old.id == new.id:  # Only its mode has changed.
                    self._spans[path] = []
                else:
                    self._spans[path] = found.get((old.id, new.id))
        return self._spans


def may_conflict(one: Footprint, other: Footprint, target_since: Callable[[str], Footprint]) -> bool:
    """Return whether git's merge of the two changes might conflict.

    `target_since` gives what has changed on the target since a base.
    """
    if not one.commits.isdisjoint(other.commits):  # Git would merge from a later base than ours.
        return True
    if _clash_in_layout(one, other):
        return True
    if one.base != other.base and any(_is_displaced(own, target_since(own.base)) for own in (one, other)):
        return True
    if not (shared := one.files.keys() & other.files.keys()):
        return False
    if len(shared) > MAX_PATHS or not all(_both_edit(one.files[path], other.files[path]) for path in shared):
        return True
    if not _merge_from_own_base(one, other, target_since):
        return True
    differing = [path for path in shared if one.files[path] != other.files[path]]
    ours, theirs = one.spans(differing), other.spans(differing)
    return any(_spans_touch(ours[path], theirs[path]) for path in differing)


def _clash_in_layout(one: Footprint, other: Footprint) -> bool:
    """Say whether one has a file where the other has a folder, or adds to a folder that the other moves."""
    return any(
        not this.folders.isdisjoint(that.files) or not this.deleted_folders.isdisjoint(that.grown_folders)
        for this, that in ((one, other), (other, one))
    )


def _is_displaced(change: Footprint, target: Footprint) -> bool:
    """Whether the target may have moved a change's files, so that newer work has them under other names."""
    return not target.deleted.isdisjoint(change.files) or _clash_in_layout(change, target)


def _both_edit(one: Change, other: Change) -> bool:
    """Say whether both start from the same regular file, and leave it one."""
    return one.old == other.old and all(blob and blob.is_file for blob in (*one, *other))


def _merge_from_own_base(one: Footprint, other: Footprint, target_since: Callable[[str], Footprint]) -> bool:
    """Whether git is sure to use one change's base as the merge base of two that share no commit."""
    if one.base in one.commits or other.base in other.commits:
        return False
    if one.base == other.base:
        return True
    after_one, after_other = target_since(one.base).commits, target_since(other.base).commits
    for change, after in ((one, after_one), (other, after_other)):
        if change.base in after or not change.commits.isdisjoint(after):  # It branched off elsewhere.
            return False
    return one.base not in after_other or other.base not in after_one


def _spans_touch(ours: list[Span] | None, theirs: list[Span] | None) -> bool:
    """Whether any two edits overlap or are adjacent. Git needs an unchanged line between them."""
    if ours is None or theirs is None:
        return True
    return any(start <= last and first <= end for start, end in ours for first, last in theirs)


def _paths_with_custom_merge(repo: Repository, paths: list[str]) -> set[str]:
    """Return the paths that git does not merge as plain text, because of its config or attributes."""
    if "merge.default" in repo.config or "merge.renormalize" in repo.config:
        return set(paths)
    drivers = attribute(repo.git, "merge", paths)
    # A binary file that is shown as text is still merged as binary.
    shown = attribute(repo.git, "diff", paths)
    return {
        *(path for path, driver in drivers.items() if driver != "set"),
        *(path for path, how in shown.items() if how == "set" or f"diff.{how}.binary" in repo.config),
    }


def _spans_by_blobs(lines: Iterable[PatchLine]) -> dict[tuple[str, str], list[Span]]:
    """Return the edits in a patch, by each file's old and new blob. A binary file is left out."""
    found: dict[tuple[str, str], list[Span]] = {}
    spans: list[Span] = []
    for line in lines:
        if blobs := named_blobs(line):
            spans = found[blobs] = []
        elif line.kind in ("added", "removed"):
            start = max(line.old - 1, 0)
            end = start + 1 if line.kind == "removed" else start
            if spans and spans[-1][1] == start:
                start = spans.pop()[0]
            spans.append((start, end))
    return {blobs: spans for blobs, spans in found.items() if spans}


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders
