"""Finding a branch's commits in a history that has them squashed, rebased or cherry-picked. All calls block.

Such a copy shares nothing with its original but the lines that it adds and removes. So those are compared,
and a merge confirms the match. Patches are read only for files that both histories have changed.
"""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from harness.repo.repository import Repository
from harness.repo.trees import merge_commits

MOST_MERGED_BRANCHES = 8
"""How many of the branches that were merged into the one in question are searched as well."""
MOST_CONFIRMED = 3
"""How many matches are tried with a merge, the newest first."""
_EACH_COMMIT = ("--first-parent", "--diff-merges=first-parent", "--reverse", "--no-renames", "--no-relative")
_WHOLE_PATCH = ("-p", "-U0", "--full-index", "--no-ext-diff", "--no-textconv", "--submodule=short")

Edit = tuple[int, bool]
"""The hash of a file's name and one of its lines, and whether that line is added."""


def has_change(repo: Repository, commit: str, base: str, work: str) -> bool:
    """Whether applying the change from `base` to `work` would leave a commit as it is."""
    merged = merge_commits(repo, commit, work, base)
    return not merged.conflicts and merged.tree == repo.tree(commit)


def newest_copied(repo: Repository, tip: str, work: str, after: str | None = None) -> str | None:
    """Return the newest commit of `work` that was copied into the tip's history, even if reverted since.

    With `after`, only the commits that descend from that one are looked at.
    """
    bounds = [f"^{tip}", *([f"--ancestry-path={after}", f"^{after}"] if after else [])]
    listed = repo.git("rev-list", "--topo-order", "--parents", work, *bounds, "--").splitlines()
    parents = {commit: others for commit, *others in map(str.split, listed)}
    merged_in = [one for others in parents.values() for one in others[1:] if one in parents]
    found = set()
    for head in [work, *merged_in[:MOST_MERGED_BRANCHES]] if work in parents else []:
        start = head
        while parents.get(start):
            start = parents[start][0]
        if start not in parents:  # Otherwise these commits have their own root commit.
            found.add(_newest_in_line(repo, tip, start, head))
    return next((commit for commit in parents if commit in found), None)


def with_most_lines_of(
    repo: Repository, commit: str, others: Sequence[str], paths: Collection[str]
) -> str | None:
    """Return the first other commit that adds more than half of the lines that `commit` adds there."""
    if not others:
        return None
    edits = _edits(repo, "\n".join([commit, *others]), paths, "--no-walk")
    added = {one: {line for line, is_added in own if is_added} for one, own in edits}
    own = added.get(commit, set())
    return next((other for other in others if 2 * len(own & added.get(other, set())) > len(own)), None)


def _newest_in_line(repo: Repository, tip: str, start: str, head: str) -> str | None:
    """Return the newest copied commit among the first parents from `start` to `head`."""
    last, paths = _possibly_copied(repo, tip, start, head)
    if not last:
        return None
    theirs, made_at = [], defaultdict[Edit, list[int]](list)
    for index, (commit, edits) in enumerate(_edits(repo, f"{start}..{tip}", paths)):
        theirs.append(commit)
        for edit in set(edits):
            made_at[edit].append(index)
    # Each step is measured from the last match. From `start`, a commit that only deletes a file of the
    # copied ones would look copied too.
    steps: list[tuple[str, int]] = [(start, 0)]
    pending = Counter[Edit]()
    for commit, edits in _edits(repo, f"{start}..{last}"):
        _add_up(pending, edits)
        if pending and all(edit in made_at for edit in pending):
            since = steps[-1][1]
            steps.append((commit, max(since, *(_next(made_at[edit], since) for edit in pending))))
            pending.clear()
    for number in range(len(steps) - 1, 0, -1)[:MOST_CONFIRMED]:
        (before, _), (commit, index) = steps[number - 1], steps[number]
        for place in dict.fromkeys([theirs[index], tip]):
            if all(has_change(repo, place, base, commit) for base in {start, before}):
                return commit
    return None


def _next(indexes: list[int], since: int) -> int:
    """Return the first index from `since` on, or else the last."""
    return indexes[min(bisect_left(indexes, since), len(indexes) - 1)]


def _add_up(pending: Counter[Edit], edits: list[Edit]) -> None:
    """Add edits to the pending counts. Removing a line cancels adding it."""
    for line, added in edits:
        if (opposite := (line, not added)) not in pending:
            pending[line, added] += 1
        elif pending[opposite] > 1:
            pending[opposite] -= 1
        else:
            del pending[opposite]


def _possibly_copied(repo: Repository, tip: str, start: str, head: str) -> tuple[str | None, set[str]]:
    """Return the last commit that may have been copied, going by names alone, and the files to compare."""
    own = _changed_paths(repo, f"{start}..{head}")
    times = Counter(path for paths in own.values() for path in paths)
    if not times:
        return None, set()
    shared = {path for paths in _changed_paths(repo, f"{start}..{tip}", times).values() for path in paths}
    # A file that is changed twice may end as it was, and then a squash does not touch it.
    possible = list(takewhile(lambda one: all(path in shared or times[path] > 1 for path in own[one]), own))
    paths = shared.intersection(path for commit in possible for path in own[commit])
    return possible[-1] if paths else None, paths


def _changed_paths(repo: Repository, revisions: str, among: Collection[str] = ()) -> dict[str, list[str]]:
    """Return the paths that each commit changes, the oldest commit first."""
    arguments, stdin = _log(revisions, among, "--raw", "-z")
    fields = iter(repo.git(*arguments, stdin=stdin).split("\0"))
    found: dict[str, list[str]] = {}
    paths: list[str] = []
    for field in filter(None, fields):
        if field.lstrip().startswith(":"):
            paths.append(next(fields))
        else:
            paths = found[field] = []
    return found


def _edits(
    repo: Repository, revisions: str, among: Collection[str] = (), *options: str
) -> Iterator[tuple[str, list[Edit]]]:
    """Yield each commit and its edits, the oldest first. A mode or a binary file counts as one line."""
    arguments, stdin = _log(revisions, among, *_WHOLE_PATCH, *options)
    commit, file, blobs, in_header = "", b"", [b"", b""], False
    edits: list[Edit] = []
    with repo.git.stream(*arguments, stdin=stdin) as output:
        for line in output:
            if line.startswith(b"diff "):
                file, in_header = line, True
            elif line.startswith(b"@@"):
                in_header = False
            elif not in_header and line.startswith((b"+", b"-")):
                edits.append((hash((file, line[1:])), line.startswith(b"+")))
            elif line.startswith((b"old mode", b"new mode", b"new file mode", b"deleted file mode")):
                edits.append((hash((file, line.split()[-1])), line.startswith(b"new")))
            elif line.startswith(b"index "):
                blobs = line.split()[1].split(b"..")
            elif line.startswith(b"Binary files "):
                sides = ((blobs[0], False), (blobs[1], True))
                edits += [(hash((file, blob)), added) for blob, added in sides if blob.strip(b"0")]
            elif line.strip().isalnum():
                if commit:
                    yield commit, edits
                commit, edits = line.decode().strip(), []
    if commit:
        yield commit, edits


def _log(revisions: str, among: Collection[str], *options: str) -> tuple[list[str], bytes]:
    """Return the arguments and the input of a `git log`. The paths may be too many for a command line."""
    paths = [] if any("\n" in path for path in among) else among
    plain = (
        "--literal-pathspecs",
        "-c",
        "log.follow=false",
        "log",
        "--format=%H",
        "--ignore-submodules=none",
    )
    stdin = "".join(f"{line}\n" for line in (revisions, "--", *paths))
    return [*plain, *_EACH_COMMIT, *options, "--stdin"], os.fsencode(stdin)
