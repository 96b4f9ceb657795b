"""Submodules of a worktree, borrowed from the user's own copies: no network, and no change of config."""

import hashlib
import os
from collections.abc import Container
from pathlib import Path

from harness.core.errors import GitError
from harness.repo.git import Git
from harness.repo.snapshot import Index
from harness.repo.worktrees import erase, point


def submodule_git(top: Git, path: str) -> Git:
    """Return git in a submodule at any depth. Its git folder lies inside the worktree's own."""
    assert top.git_dir
    name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    return Git(top.path / path, top.git_dir / "modules" / name, settings=top.settings)


def fill_submodules(
    top: Git, checkout: Path, leave: Container[str] = (), under: str = ""
) -> dict[str, str | None]:
    """Check out each submodule at the commit in the index. Return the commits, with None for an empty one."""
    filled: dict[str, str | None] = {}
    for name, commit in _gitlinks(submodule_git(top, under) if under else top).items():
        path = f"{under}/{name}" if under else name
        if path in leave or not (top.path / path).is_dir():  # The latter is outside a sparse checkout.
            continue
        filled[path] = commit if _fill(submodule_git(top, path), checkout / path, commit) else None
        if filled[path]:
            filled |= fill_submodules(top, checkout, leave, path)
    return filled


def has_own_objects(git: Git) -> bool:
    """Return whether anything was staged, stashed or committed in a submodule. Ours start with no objects."""
    assert git.git_dir
    return any(git.git_dir.glob("objects/??/*"))


def _gitlinks(git: Git) -> dict[str, str]:
    assert git.git_dir
    return Index(git, git.git_dir / "index").gitlinks() if (git.path / ".gitmodules").is_file() else {}


def _fill(git: Git, source: Path, commit: str) -> bool:
    assert git.git_dir
    if (source / ".git").exists():
        try:
            if has_own_objects(git) or not (git.git_dir.is_dir() and (git.path / ".git").is_file()):
                _empty(git)
                git.git_dir.parent.mkdir(exist_ok=True)
                Git(git.git_dir.parent)(
                    *("-c", "protocol.file.allow=always", "clone", "-q", "--shared", "--no-checkout"),
                    *("--separate-git-dir", str(git.git_dir), "--", str(source), str(git.path)),
                )
            point(git.path, git.git_dir)
            erase(git.git_dir / "index")  # With it go any flags that its last user set.
            git("checkout", "-q", "-f", "--detach", commit, "--")
            return True
        except GitError:
            if Git(source).maybe("rev-parse", "-q", "--verify", f"{commit}^{{commit}}"):
                raise
    _empty(git)
    return False


def _empty(git: Git) -> None:
    assert git.git_dir
    erase(git.git_dir)
    erase(git.path)
    git.path.mkdir()
