"""Whether a writer has dealt with a person's comments. All of it blocks."""

from difflib import SequenceMatcher

from harness.core.comments import NEARBY, Comment
from harness.repo import objects
from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits, read_blob, read_file


def is_dealt_with(repo: Repository, comment: Comment, base: str, commit: str) -> bool:
    """Return whether a comment has a reply, or a commit has changed the code that it is about.

    Blank lines and trailing white space are no change, and neither is what a newer base has brought.
    A comment without a line is about its file, and one without a file is about the whole change.
    """
    if comment.reply:
        return True
    untouched = _on_base(repo, comment.commit, base)
    if not (comment.blob and comment.line):
        before = untouched or comment.commit
        return bool(repo.resolve(comment.commit)) and (
            _id_at(repo, commit, comment.path) != _id_at(repo, before, comment.path)
        )
    now = read_file(repo.git, commit, comment.path)
    if not objects.find(repo.git, comment.blob):
        return now is None
    then, line = _between_ends(objects.read(repo.git, comment.blob)), comment.line
    places = [now] if now is not None else _added_since(repo, comment.commit, commit)  # It may have moved.
    versions = [(then, line)]
    if untouched and (merged := read_file(repo.git, untouched, comment.path)):
        lines = _between_ends(merged)
        blocks = SequenceMatcher(None, then, lines).get_matching_blocks()
        versions += [(lines, new + line - old) for old, new, size in blocks if old <= line < old + size]
    return all(_differs(lines, at, _between_ends(one)) for lines, at in versions for one in places)


def _id_at(repo: Repository, version: str, path: str) -> str | None:
    """Return the id of a file or folder in a commit or tree. The empty path is its root."""
    found = objects.find(repo.git, f"{version}:{path}")
    return found.id if found else None


def _on_base(repo: Repository, earlier: str, base: str) -> str | None:
    """Return an earlier commit's tree with a newer base merged in, or None if it has that base."""
    if not repo.resolve(earlier) or repo.merge_base(earlier, base) in (None, base):
        return None
    return merge_commits(repo, earlier, base).tree


def _differs(then: list[bytes | None], line: int, now: list[bytes | None]) -> bool:
    """Return whether a line, or one near it, is no longer as it was."""
    around = _not_blank(then[max(0, line - NEARBY) : line + NEARBY + 1]) or _not_blank(then)
    return _occurrences(around, now) < _occurrences(around, then)


def _added_since(repo: Repository, earlier: str, commit: str) -> list[bytes]:
    """Return the content of each file that is new since an earlier commit."""
    found = changes(repo.git, earlier, commit).values() if repo.resolve(earlier) else ()
    return [read_blob(repo.git, new) for old, new in found if new and new.is_file and not old]


def _between_ends(content: bytes) -> list[bytes | None]:
    """Return a file's lines with a mark at each end, so that adding to an end changes what is near it."""
    return [None, *(line.rstrip() for line in content.removesuffix(b"\n").split(b"\n")), None]


def _not_blank(lines: list[bytes | None]) -> list[bytes | None]:
    return [line for line in lines if line != b""]


def _occurrences(part: list[bytes | None], lines: list[bytes | None]) -> int:
    lines = _not_blank(lines)
    return sum(lines[start : start + len(part)] == part for start in range(len(lines)))
