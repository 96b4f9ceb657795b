"""Moving the user's branch without touching their work."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from harness.core.errors import GitError, HarnessError
from harness.repo.git import Git
from harness.repo.repository import Repository
from harness.repo.trees import Change, changes

INDEX_WAIT_SECONDS = 3


class TargetMoved(HarnessError):
    """The branch is no longer where the caller saw it."""


class InTheWay(HarnessError):
    """The user's own files would be overwritten."""

    def __init__(self, paths: list[str], checkout: Path) -> None:
        more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        super().__init__(
            f"you have uncommitted changes or ignored files in {', '.join(paths[:5])}{more} (in {checkout})",
            "Commit them or move them away",
        )
        self.paths = paths
        self.checkout = checkout


def checkout_of(repo: Repository, branch: str) -> Path | None:
    """The worktree that has a branch checked out."""
    if repo.current_branch() == branch and repo.root != repo.common:
        return repo.root
    path = ""
    for field in repo.git.fields("worktree", "list", "--porcelain", "-z"):
        if field.startswith("worktree "):
            path = field.removeprefix("worktree ")
        elif field == f"branch refs/heads/{branch}":
            return Path(path)
    return None


def uncommitted(git: Git, *, untracked: bool) -> list[str]:
    options = ("--porcelain", "-z", "--no-renames", "-unormal" if untracked else "-uno")
    return [entry[3:] for entry in git.fields("status", *options, "--ignore-submodules=dirty")]


def move_branch(repo: Repository, branch: str, old: str, new: str, *, backwards: bool = False) -> None:
    """Move a branch from `old` to `new`, with its checkout if it has one, or raise and change nothing."""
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
    # A fast-forward is no compare-and-swap, so the gap after this look is kept as short as it can be.
    _expect(git, branch, old, checked_out=True)
    try:
        if backwards:
            git("update-index", "-q", "--refresh")
            git("read-tree", "-m", "-u", old, new)
            git("update-ref", "-m", "harness undo", f"refs/heads/{branch}", new, old)
        else:
            # Without these the user's settings could squash, overwrite an ignored file, or stash.
            guards = ("--no-squash", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
            env = {"GIT_REFLOG_ACTION": "harness", **repo.identity}
            git("merge", "-q", "--ff-only", "--commit", *guards, new, env=env)
    except GitError:
        _expect(git, branch, old, checked_out=True)
        take_back(repo, branch, old, new)
        raise
    if not backwards and not repo.contains(repo.tip(branch), new):
        raise TargetMoved(f"{branch} moved.")


def take_back(repo: Repository, branch: str, old: str, new: str) -> None:
    """Undo what an interrupted move wrote into the checkout: the files that are exactly as in `new`."""
    checkout = checkout_of(repo, branch)
    if checkout is None or repo.tip(branch) != old:
        return
    git = Git(checkout)
    written = {
        path: change for path, change in changes(repo.git, old, new).items() if _is_new(git, path, change)
    }
    for path in written:
        (checkout / path).unlink(missing_ok=True)
    options = ("--pathspec-from-file=-", "--pathspec-file-nul")
    if written:
        git("--literal-pathspecs", "reset", "-q", old, *options, stdin=os.fsencode("\0".join(written)))
    if existed := [path for path, change in written.items() if change.old]:
        git("--literal-pathspecs", "checkout", "-q", old, *options, stdin=os.fsencode("\0".join(existed)))


def _is_new(git: Git, path: str, change: Change) -> bool:
    file = git.path / path
    if change.new is None or not change.new.is_file:
        return change.new is None and not os.path.lexists(file)
    return file.is_file() and not file.is_symlink() and git("hash-object", "--", path) == change.new.id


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
