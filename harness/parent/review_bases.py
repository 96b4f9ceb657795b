"""What a `review` compares its work with, and from which commit it takes the settings. All of it blocks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.core.errors import HarnessError, nearest
from harness.parent.branches import RefResolver, ResolvedRef
from harness.parent.selection import dropped_matches, why_dropped
from harness.repo.repository import Repository
from harness.repo.trees import read_file
from harness.repo.upstream import Upstream

ONE_COMMIT = ("^!", "^-")
"""Git's suffixes for a commit without its parent."""


@dataclass(frozen=True)
class Comparison:
    """The work of one `review`, and what it is compared with."""

    refs: list[ResolvedRef]
    tip: str
    branch: str | None
    """The name that `tip` goes by."""
    settings_from: str
    """The commit whose settings count if the work itself is checked out."""


def compare(resolver: RefResolver, base: str | None, names: Sequence[str]) -> Comparison:
    """Resolve the arguments of a `review`."""
    repo = resolver.repo
    repo.head()
    start, names = _split_range(repo, base, names)
    resolver.target = start or repo.current_branch()
    alone = {name[:-2]: name for name in names if name.endswith(ONE_COMMIT) and "\0" not in name}
    refs = resolver.find([name for name in names or ["."] if name not in alone.values()])
    refs = _without_dropped(resolver, refs)
    if not (refs or alone):
        raise HarnessError("\n".join(resolver.notes), "See what waits with: harness list")
    if start:  # It overrides a pull request's own base.
        if alone:
            raise HarnessError(f"{min(alone.values())} names its own base.", "Give it without --base.")
        refs = [replace(ref, base_tip=None) for ref in refs]
    branch, tip = _review_base(repo, start, refs)
    commits = list({one.id: one for one in (_commit_named(repo, name) for name in alone)}.values())
    refs = [ref for ref in refs if ref.id not in {one.id for one in commits}]
    single = [ref for ref in refs if not start and _is_past_commit(repo, tip, ref, names)] + commits
    refs += commits
    refs = [_against_its_parent(repo, ref) if ref in single else ref for ref in refs]
    if single:
        mains = _main_tips(repo)
        return Comparison(refs, tip, branch, mains[0] if mains else single[0].base_tip or tip)
    # A base that is a branch is where the work is to land, as in CI, so its settings are today's.
    names_the_past = start and not _is_branch(repo, start)
    if names_the_past and (not base or read_file(repo.git, tip, "harness.toml") is None):
        mains = [main for main in _main_tips(repo) if repo.contains(main, tip)]
        if any(all(repo.contains(main, ref.commit) for ref in refs) for main in mains):
            return Comparison(refs, tip, branch, mains[0])
    return Comparison(refs, tip, branch, tip)


def _without_dropped(resolver: RefResolver, refs: list[ResolvedRef]) -> list[ResolvedRef]:
    """Leave out a glob's matches that were dropped and have no new commit, with a note for each."""
    dropped, kept = dropped_matches(resolver, refs), []
    for ref in refs:
        task = dropped.get(ref.key)
        if task and ref.commit in (task.change.commit, task.change.external_commit):
            resolver.notes.append(why_dropped(ref, task))
        else:
            kept.append(ref)
    return kept


def _main_tips(repo: Repository) -> list[str]:
    """Return the commits of the main branch, the published one first."""
    mains = repo.main_branches()
    return list(filter(None, map(repo.resolve, [*(f"origin/{name}" for name in mains), *mains])))


def _is_branch(repo: Repository, name: str) -> bool:
    full = repo.git.maybe("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name) or ""
    return full.startswith(("refs/heads/", "refs/remotes/"))


def _commit_named(repo: Repository, name: str) -> ResolvedRef:
    if not (commit := repo.resolve(name)):
        raise HarnessError(f"There is no commit {name!r}.", "Find it with: git log --oneline")
    return ResolvedRef(name if not _is_branch(repo, name) else commit[:8], commit)


def _is_past_commit(repo: Repository, tip: str, ref: ResolvedRef, names: Sequence[str]) -> bool:
    """Return whether the user named a commit, not a branch or a worktree, and the base has it already."""
    named = ref.id in names and not (ref.branch or ref.pull) and repo.resolve(ref.id) == ref.commit
    return named and repo.contains(tip, ref.commit)


def _against_its_parent(repo: Repository, ref: ResolvedRef) -> ResolvedRef:
    """Compare a commit with its first parent. The first commit of all is copied onto an empty one."""
    if parent := repo.resolve(f"{ref.commit}^"):
        return replace(ref, base_tip=parent)
    if (repo.common / "shallow").exists():
        raise HarnessError(
            f"This clone lacks the parent of {ref.id}.", "Fetch more of it: git fetch --unshallow"
        )
    empty = repo.scratch_commit(repo.git("mktree", stdin=b""), [])
    message = repo.git("log", "-1", "--format=%B", ref.commit, "--")
    return replace(ref, commit=repo.scratch_commit(repo.tree(ref.commit), [empty], message), base_tip=empty)


def _split_range(
    repo: Repository, base: str | None, names: Sequence[str]
) -> tuple[str | None, Sequence[str]]:
    """Read `A..B` as B with the base A. As in git, an end that is left out is HEAD."""
    for name in names:
        start, dots, end = name.replace("...", "..").partition("..")
        if not dots or "\0" in name or os.path.isdir(name) or not repo.resolve(start or "HEAD"):
            continue
        if base or len(names) > 1:
            raise HarnessError(f"The range {name} names its own base.", "Give it alone, and without --base.")
        return start or "HEAD", [end or "HEAD"]
    return base, names


def _review_base(repo: Repository, base: str | None, refs: list[ResolvedRef]) -> tuple[str | None, str]:
    """Return the current branch and its commit or, when that is what is reviewed, the main branch."""
    if base:
        if commit := repo.resolve(base):
            return base, commit
        known = (ref.split("/", 2)[2] for ref in repo.refs("refs/heads", "refs/remotes"))
        raise HarnessError(f"There is no branch or commit {base!r} to compare with.", nearest(base, known))
    if of_pull_request := next((ref.base_tip for ref in refs if ref.base_tip), None):
        return next((ref.pull.base for ref in refs if ref.pull), None), of_pull_request
    branch, mains = repo.current_branch(), repo.main_branches()
    if branch and branch not in mains and any(ref.branch == branch for ref in refs):
        branch = next(filter(repo.resolve, mains), branch)
    tip = (branch and repo.resolve(branch)) or repo.head()
    upstream = Upstream.of(repo, branch) if branch else None
    # Work that was cut from a newer upstream holds commits which are not its own.
    if upstream and (theirs := upstream.known_tip()) and not any(ref.branch == branch for ref in refs):
        starts = (
            start for ref in refs if (start := repo.merge_base(theirs, ref.commit)) not in (None, ref.commit)
        )
        if any(start and not repo.contains(tip, start) for start in starts):
            return branch, theirs
    return branch, tip
