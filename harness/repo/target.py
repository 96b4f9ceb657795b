"""Moving the user's branch without touching their work."""

import time
from collections.abc import Mapping
from pathlib import Path

from harness.core.errors import GitError, HarnessError
from harness.core.wording import listed
from harness.repo.checkouts import list_worktrees
from harness.repo.git import Git
from harness.repo.interruption import noted, take_back
from harness.repo.repository import Repository
from harness.repo.trees import Change, changes

INDEX_WAIT_SECONDS = 3


class TargetMoved(HarnessError):
    """The branch is no longer where the caller saw it."""


class InTheWay(HarnessError):
    """The user's own files would be overwritten."""

    def __init__(self, paths: list[str], checkout: Path) -> None:
        super().__init__(
            f"you have uncommitted changes or ignored files in {listed(paths, 5)} (in {checkout})",
            "Commit them or move them away",
        )
        self.paths = paths
        self.checkout = checkout


def checkout_of(repo: Repository, branch: str) -> Path | None:
    """The worktree that has a branch checked out."""
    if repo.current_branch() == branch and repo.root != repo.common:
        return repo.root
    return next((one.path for one in list_worktrees(repo) if one.branch == branch), None)


def uncommitted(git: Git, *, untracked: bool) -> list[str]:
    """With `untracked` it serves a notice, whose failure would hide the refusal of a missing filter."""
    options = ("--porcelain", "-z", "--no-renames", "-unormal" if untracked else "-uno")
    try:
        return [entry[3:] for entry in git.fields("status", *options, "--ignore-submodules=dirty")]
    except GitError:
        if untracked:
            return []
        raise


def move_branch(repo: Repository, branch: str, old: str, new: str, *, backwards: bool = False) -> None:
    """Move a branch from `old` to `new`, with its checkout if it has one, or raise and change nothing.

    The caller holds the landing lock.
    """
    take_back(repo)
    checkout = checkout_of(repo, branch)
    if checkout is None:
        _expect(repo.git, branch, old)
        # Unlike update-ref, fetch refuses a branch that is checked out or being rebased.
        options = ("-q", "--no-write-fetch-head", "--no-tags", "--no-recurse-submodules", "--no-prune")
        refspec = f"{'+' * backwards}{new}:refs/heads/{branch}"
        repo.git("-c", "protocol.file.allow=always", "fetch", *options, "--update-shallow", ".", refspec)
        return
    git = Git(checkout)
    git_dir = _expect(git, branch, old, checked_out=True)
    if paths := _in_the_way(git, changes(repo.git, old, new)):
        raise InTheWay(paths, checkout)
    deadline = time.monotonic() + INDEX_WAIT_SECONDS  # An editor or a prompt may hold the index briefly.
    while (git_dir / "index.lock").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    _expect(git, branch, old, checked_out=True)
    try:
        if backwards:
            _rewind(repo, git, f"refs/heads/{branch}", old, new)
        else:
            _advance(repo, git, f"refs/heads/{branch}", old, new)
    except GitError:
        _expect(git, branch, old, checked_out=True)
        if paths := _in_the_way(git, changes(repo.git, old, new)):
            raise InTheWay(paths, checkout) from None
        raise


def _advance(repo: Repository, git: Git, ref: str, old: str, new: str) -> None:
    # Without these the user's settings could squash, overwrite an ignored file, or stash.
    guards = ("--no-squash", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
    with noted(repo, git.path, ref, old, new):
        env = {"GIT_REFLOG_ACTION": "harness", **repo.identity}
        git("merge", "-q", "--ff-only", "--commit", *guards, new, env=env)
    # A fast-forward is no compare-and-swap: the user may just have switched or rewound their branch.
    now, before, head = git("rev-parse", "HEAD", "ORIG_HEAD", "--symbolic-full-name", "HEAD").split("\n")
    if (now, before, head) != (new, old, ref):
        if now == new != before and (head == ref or not repo.contains(ref, new)):
            _rewind(repo, git, head, new, before)
        raise TargetMoved(f"{ref.removeprefix('refs/heads/')} moved.")


def _rewind(repo: Repository, git: Git, ref: str, old: str, new: str) -> None:
    with noted(repo, git.path, ref, old, new):
        git.run("update-index", "-q", "--refresh", ok=(0, 1))
        git("read-tree", "-m", "-u", old, new)
        git("update-ref", "-m", "harness: moved back", ref, new, old, env=repo.identity)


def _expect(git: Git, branch: str, commit: str, *, checked_out: bool = False) -> Path:
    """Raise unless the branch is at this commit. Returns the folder of the checkout's index."""
    ref = f"refs/heads/{branch}"
    asked = (ref, "--symbolic-full-name", "HEAD" if checked_out else ref, "--absolute-git-dir")
    tip, head, git_dir = git("rev-parse", *asked).split("\n", 2)
    if (tip, head) != (commit, ref):
        raise TargetMoved(f"{branch} moved.")
    return Path(git_dir)


def _in_the_way(git: Git, changed: Mapping[str, Change]) -> list[str]:
    """Git would refuse most of these itself, but it brings a deleted file back, and names them in prose."""
    edited = set(uncommitted(git, untracked=False))
    return [
        path
        for path, change in changed.items()
        if path in edited or (change.old is None and _occupied(git.path, path, changed))
    ]


def _occupied(root: Path, path: str, changed: Mapping[str, Change]) -> bool:
    """Whether a file that the move does not remove stands at, above or below a new path."""
    file = root / path
    nearby = [file, *(root / parent for parent in Path(path).parents[:-1])]
    if file.is_dir() and not file.is_symlink() and (new := changed[path].new) and new.mode != "160000":
        nearby += file.rglob("*")
    names = (one.relative_to(root).as_posix() for one in nearby if one.is_file() or one.is_symlink())
    return any(name not in changed or changed[name].old is None for name in names)
