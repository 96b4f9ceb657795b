"""Keeping unreviewed content out of the commit history that lands with a change. All calls block."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.repo.copies import with_most_lines_of
from harness.repo.directives import without_directives
from harness.repo.objects import only_commit
from harness.repo.repository import Repository
from harness.repo.trees import Blob, changes, edit_tree, read_file

ATTEMPTS = "refs/harness/attempts/"
"""The ref prefix for attempts that were squashed away."""
FETCHED = "refs/harness/pulls/"
"""The ref prefix for each pull request's last fetched commit."""
PUBLISHED = ("--remotes", "--glob=refs/harness/pushed", f"--glob={FETCHED}")
"""The `git rev-list` arguments that select all pushed commits."""
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
"""Control characters. An agent's message may have none, since `git log` prints them to every terminal."""
MOST_COMPARED = 50
"""How many earlier file versions are compared line by line. Any further one counts as different."""


class Version(NamedTuple):
    """A file as one commit has it."""

    commit: str
    path: str
    blob: Blob
    before: Blob | None
    """What the commit's first parent has there."""


class History(NamedTuple):
    """The commits that land with a change."""

    commit: str
    """The last of them, which has the change's tree."""
    unseen: list[Version]
    """The versions of files in them that the change's diff does not show."""


def next_parents(
    repo: Repository,
    heads: list[str],
    tree: str,
    base: str,
    last_attempt: str | None,
    fixed: Sequence[str],
    *,
    reword: bool = False,
    asked: str | None = None,
) -> list[str]:
    """Return the parents for a writer's next commit, which has `tree` and would follow `heads`.

    They are `heads`, unless those hold `last_attempt`, content that the tree lacks or a message with control
    characters. Then the commits since `base` are squashed, and the old ones are kept under a ref. The commits
    that the `git rev-list` arguments `fixed` select are never squashed. With `reword`, even a `last_attempt`
    that has this tree is replaced. A writer's commits are also squashed for a directive that the user's text
    `asked` does not call for, and for replacing a `last_attempt` that has become the base.
    """
    if heads == [last_attempt] and tree == repo.tree(heads[0]) and not reword:
        return heads
    if last_attempt and last_attempt not in (base, *fixed):  # Even if the writer has reset its branch.
        repo.set_own_ref(f"{ATTEMPTS}{last_attempt}", last_attempt)
    if heads == [base]:
        return heads
    listed = repo.git.fields("log", "-z", "--format=%H %an %ae %B", *heads, "--not", base, *fixed, "--")
    sent_back = any(entry.partition(" ")[0] == last_attempt for entry in listed)
    has_directives = asked is not None and any(without_directives(entry, asked) != entry for entry in listed)
    replaces_base = last_attempt == base and not any(repo.contains(head, base) for head in heads)
    if (
        sent_back
        or replaces_base
        or has_directives
        or any(map(CONTROL.search, listed))
        or unseen_versions(repo, heads, tree, base, fixed)
    ):
        return _parents_after_squash(repo, heads, base, fixed)
    return _signed(repo, heads, base, fixed) if repo.enabled("commit.gpgsign") else heads


def _signed(repo: Repository, heads: list[str], base: str, fixed: Sequence[str]) -> list[str]:
    """Sign each commit since `base`, and return the new `heads`. A writer has no signing key."""
    form = "--format=%H%x00%P%x00%T%x00%an%x00%ae%x00%aI%x00%B"
    order = ("-z", "--reverse", "--topo-order", "--encoding=UTF-8")
    fields = iter(repo.git.fields("log", *order, form, *heads, "--not", base, *fixed, *PUBLISHED, "--"))
    new: dict[str, str] = {}
    for commit, old_parents, tree, name, email, date, message in zip(*[fields] * 7, strict=True):
        parents = [new.get(parent, parent) for parent in old_parents.split()]
        header = repo.git("cat-file", "commit", commit).partition("\n\n")[0]
        if parents != old_parents.split() or "\ngpgsig" not in header:
            author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
            new[commit] = repo.commit(tree, parents, message, author)
    for head in new.keys() & heads:
        repo.set_own_ref(f"{ATTEMPTS}{head}", head)
    return [new.get(head, head) for head in heads]


def decide_history(repo: Repository, task: str, base: str, work: str, fixed: Sequence[str] = ()) -> History:
    """Decide which commits land or are pushed for `work`: its own, or fewer with the same tree.

    A person may have fixed a refused attempt with a commit on top, and that attempt is squashed away.
    An external branch keeps its commits, so the reviewer has to be shown what only they hold.
    """
    unseen = unseen_versions(repo, [work], work, base, fixed)
    if not unseen or (first := first_attempt(repo, task, base, work)) in (None, work):
        return History(work, unseen)
    if last_by_hand(repo, base, work):
        commit = _without_versions(repo, base, work, fixed, {version.path for version in unseen})
    else:
        commit = _squashed(repo, base, str(first), work, fixed)
    return History(commit, unseen_versions(repo, [commit], commit, base, fixed))


def _squashed(repo: Repository, base: str, first: str, work: str, fixed: Sequence[str]) -> str:
    """Return one commit with the tree of `work`, and the author and the message of `first`."""
    asked = ("log", "-1", "--encoding=UTF-8", "--format=%an%x00%ae%x00%B", first, "--")
    name, email, message = repo.git(*asked).split("\0", 2)
    # With these fixed, the same work gives the same commit, and is not pushed again.
    date = repo.git("log", "-1", "--format=%cI", work, "--")
    who = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}
    when = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return repo.commit(repo.tree(work), _parents_after_squash(repo, [work], base, fixed), message, who | when)


def _without_versions(repo: Repository, base: str, work: str, fixed: Sequence[str], paths: set[str]) -> str:
    """Rewrite the commits so that these paths are as in `base` or as in `work`. Authors and messages stay."""
    final, rewritten = changes(repo.git, base, work), dict[str, str]()
    form = "--format=%H%x00%P%x00%an%x00%ae%x00%aI%x00%cI%x00%B"
    order = ("-z", "--reverse", "--topo-order", "--encoding=UTF-8")
    fields = repo.git.fields("log", *order, form, work, "--not", base, *fixed, "--")
    for start in range(0, len(fields), 7):
        commit, parents, name, email, written, committed, message = fields[start : start + 7]
        changed = changes(repo.git, base, commit).items()
        back = {path: one.old for path, one in changed if path in paths and one != final.get(path)}
        who = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}
        when = {"GIT_AUTHOR_DATE": written, "GIT_COMMITTER_DATE": committed}
        if back or rewritten.keys() & set(parents.split()):
            tree = edit_tree(repo.git, repo.tree(commit), back)
            on = [rewritten.get(parent, parent) for parent in parents.split()]
            rewritten[commit] = repo.commit(tree, on, message, who | when)
    return rewritten.get(work, work)


def builds_on_replaced_attempt(repo: Repository, base: str, tip: str) -> bool:
    """Say whether a push of work on this base would be the first to publish an attempt that was replaced."""
    unpublished = set(repo.git("rev-list", base, "--not", tip, *PUBLISHED, "--").split())
    return bool(
        unpublished and unpublished & set(repo.git("rev-list", f"--glob={ATTEMPTS}", "--not", tip).split())
    )


@lru_cache(maxsize=256)
def first_attempt(repo: Repository, task: str, base: str, work: str) -> str | None:
    """Return the oldest commit since `base`, if the harness made it for this task."""
    form = "--format=%H %(trailers:key=Harness-Task,valueonly,separator=%x20)"
    lines = repo.git("log", "--first-parent", form, f"{base}..{work}", "--")
    commit, _, named = lines.rpartition("\n")[2].partition(" ")
    return commit if named == task else None


def last_by_hand(repo: Repository, base: str, work: str) -> list[str]:
    """Return the newest commit since `base` that the harness did not make, if there is one."""
    not_ours = ("--invert-grep", "--grep=^Harness-Task: ")
    return repo.git("rev-list", "-1", "--first-parent", *not_ours, f"{base}..{work}", "--").split()


def copy_of(repo: Repository, commit: str, tip: str) -> str | None:
    """Return a commit of the tip's with the same task and run as this one, or with most of its edits."""
    if not (paths := repo.git.fields("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", commit)):
        return None
    form = "--format=%H %(trailers:key=Harness-Task,key=Harness-Run,unfold,separator=%x20)"
    options = ("--no-merges", "--no-commit-header", form)
    own = repo.git("rev-list", "-1", *options, commit, "--").partition(" ")[2]
    among = paths[:MOST_COMPARED]
    listed = repo.git("--literal-pathspecs", "rev-list", *options, f"{commit}..{tip}", "--", *among)
    others: dict[str, str] = dict(re.findall(r"^(\w+) ?(.*)", listed, re.MULTILINE))
    if named := [other for other, trailers in others.items() if own and trailers == own]:
        return named[0]
    # Without the lines around each edit, which `git cherry` counts and a rebase can change.
    asked = "".join(f"{one}\n" for one in (commit, *others)).encode()
    patches = repo.git.run("diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=asked).stdout
    words = repo.git("patch-id", "--stable", stdin=patches).split()
    edits = dict(zip(words[1::2], words[::2], strict=True))
    if same := [other for other in others if commit in edits and edits.get(other) == edits[commit]]:
        return same[0]
    return with_most_lines_of(repo, commit, [other for other in others if not others[other]], among)


def _parents_after_squash(repo: Repository, heads: list[str], base: str, fixed: Sequence[str]) -> list[str]:
    """Save the commits since `base` under a ref, and return the parents of the squash that replaces them."""
    listed = repo.git("rev-list", "--boundary", *heads, "--not", base, *fixed, "--").split()
    own = {commit for commit in listed if not commit.startswith("-")}
    for head in own.intersection(heads):
        repo.set_own_ref(f"{ATTEMPTS}{head}", head)
    kept = [commit.removeprefix("-") for commit in (*heads, *listed, base) if commit not in own]
    independent = repo.git("merge-base", "--independent", *kept).split()
    return sorted(independent, key=lambda commit: commit == base)


def unseen_versions(
    repo: Repository, heads: Sequence[str], tree: str, base: str, fixed: Sequence[str] = ()
) -> list[Version]:
    """Return the versions of files in the history of `heads` that the diff from `base` does not show.

    A version is shown if the diff has the file, and each of its lines is on one side of the diff.
    """
    if len(heads) == 1 and (only := only_commit(repo.git, base, heads[0])) and only.tree == repo.tree(tree):
        return []
    changed = changes(repo.git, base, tree)
    final = {change.new.id for change in changed.values() if change.new}
    earlier = [
        one for one in _new_versions(repo, [*heads, "--not", base, *fixed]) if one.blob.id not in final
    ]
    return [
        version
        for number, version in enumerate(earlier)
        if version.path not in changed
        or number >= MOST_COMPARED
        or _has_other_lines(repo, version, base, tree)
    ]


def _new_versions(repo: Repository, revisions: list[str]) -> list[Version]:
    """Return the files that these commits bring into the history, oldest first."""
    commits = repo.git("rev-list", "--reverse", *revisions, "--")
    if not commits:
        return []
    objects = set(repo.git("rev-list", "--objects", "--no-object-names", *revisions, "--").split())
    # With -c, a merge has the files that differ from every parent: those that it brings itself.
    options = ("--stdin", "-r", "-c", "-z", "--root", "--no-renames", "--no-abbrev")
    fields = iter(repo.git("diff-tree", *options, stdin=os.fsencode(f"{commits}\n")).split("\0"))
    commit, versions = "", []
    for field in fields:
        if field.startswith(":"):
            words = field.lstrip(":").split()[:-1]  # The modes, then the ids.
            first, *_, last = map(Blob, words[: len(words) // 2], words[len(words) // 2 :])
            versions.append(Version(commit, next(fields), last, first if int(first.mode) else None))
        else:
            commit = field
    return [version for version in versions if version.blob.id in objects]


def _has_other_lines(repo: Repository, version: Version, base: str, tree: str) -> bool:
    def lines(where: str) -> set[bytes]:
        return {line.strip() for line in (read_file(repo.git, where, version.path) or b"").split(b"\n")}

    return bool(lines(version.commit) - lines(tree) - lines(base))
