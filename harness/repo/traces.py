"""Reading what a person's own git commands leave: reflogs, and the messages of reverts. All calls block."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from harness.repo.repository import Repository

REVERTS = "This reverts commit"
_REWRITES = re.compile(r"commit \(amend\)|(rebase|pull)[^:]*\(finish\)")


class HandMerge(NamedTuple):
    """A `git merge` that moved a branch."""

    name: str
    """What was merged, as it was typed."""
    commit: str
    """The commit that this named."""
    before: str
    after: str


class _Step(NamedTuple):
    before: str
    after: str
    parents: list[str]
    action: str


def _steps(repo: Repository, *refs: str) -> list[_Step]:
    """Return what has moved these refs, the newest first for each. A ref that does not exist has none."""
    form = "--format=%gD%x00%H%x00%P%x00%gs"
    log = repo.git("log", "-g", "--ignore-missing", "--no-show-signature", form, *refs, "--")
    entries: dict[str, list[list[str]]] = {}
    for selector, *fields in (line.split("\0") for line in log.split("\n") if line):
        entries.setdefault(selector.rpartition("@{")[0], []).append(fields)
    return [
        _Step(older[0], commit, parents.split(), action)
        for own in entries.values()
        for (commit, parents, action), older in pairwise(own)
    ]


class ByHand(NamedTuple):
    """What a person has done to a branch."""

    merges: Sequence[HandMerge] = ()
    """The newest is first."""
    replaced: Collection[str] = ()
    """The commits that an amend or a rebase has taken out of its history.

    A reset does not count, since that is also how commits are moved to a branch of their own.
    """


def done_by_hand(repo: Repository, branch: str | None) -> ByHand:
    """Return the merges into a branch, and the commits that were rewritten out of it."""
    steps = _steps(repo, f"refs/heads/{branch}") if branch else []
    merges = [
        HandMerge(named[1], step.after if named[2] else step.parents[-1], step.before, step.after)
        for step in steps
        if (named := re.match(r"merge (\S+): (?:(Fast-forward)|Merge made)", step.action))
    ]
    if not (old_tips := [step.before for step in steps if _REWRITES.match(step.action)]):
        return ByHand(merges)
    revisions = "\n".join([*old_tips, f"^{steps[0].after}\n"]).encode()
    replaced = repo.git("rev-list", "--first-parent", "--ignore-missing", "--stdin", stdin=revisions)
    return ByHand(merges, set(replaced.split()))


def tips_before_rewrites(repo: Repository, branch: str) -> list[str]:
    """Return where a branch stood before each amend, rebase or reset, the newest first."""
    steps = _steps(repo, f"refs/heads/{branch}")
    return [step.before for step in steps if _REWRITES.match(step.action) or step.action.startswith("reset")]


def made_on(repo: Repository, branch: str) -> set[str]:
    """Return the commits that were made on a branch, under any of its names."""
    steps = _steps(repo, f"refs/heads/{branch}")
    return {step.after for step in steps if step.action.startswith(("commit", "cherry-pick", "rebase"))}


def amended_versions(repo: Repository, commit: str) -> list[str]:
    """Return the commits that `git commit --amend` has made of this one, directly or in several steps."""
    amends = [step for step in _steps(repo, "--branches", "HEAD") if step.action.startswith("commit (amend)")]
    found = [commit]
    for one in found:
        found += {step.after for step in amends if step.before == one}.difference(found)
    return found[1:]


def standing_reverts(repo: Repository, since: str, tip: str) -> dict[str, str]:
    """Return the commits that were reverted, each with its revert. The newest revert is first.

    A revert that was itself reverted is left out, and so are those that `since` has.
    """
    options = ("-z", "--topo-order", "--no-show-signature", "--format=%H %B", "-F", f"--grep={REVERTS}")
    revisions = [tip, f"^{since}"] if since else [tip]
    found: dict[str, str] = {}
    for entry in repo.git.fields("log", *options, "--ignore-missing", *revisions, "--"):
        if (revert := entry.partition(" ")[0]) not in found:
            for commit in re.findall(rf"{REVERTS} ([0-9a-f]{{40,64}})", entry):
                found.setdefault(commit, revert)
    return found
