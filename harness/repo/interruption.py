"""Taking back a move of the user's checkout that did not finish.

Git writes the files, then the index, then the branch, and a crash or a full disk can come between any two.
So a move is noted first. While the note is there, whoever next holds the landing lock clears up after it.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.errors import GitError
from harness.core.model import Model
from harness.repo.git import Git
from harness.repo.orphans import await_orphans, git_is_running
from harness.repo.repository import Repository
from harness.repo.snapshot import nul_ended
from harness.repo.trees import Blob, Change, changes

_NOTE = "moving.json"
_SECTOR = 512
_EDITOR_SECONDS = 1
"""How long a program with its own git library may hold a lock."""


class Move(Model):
    checkout: Path
    ref: str
    old: str
    changes: dict[str, Change]
    """Not the new commit, which `git gc` may take after a crash."""


@contextmanager
def noted(repo: Repository, checkout: Path, ref: str, old: str, new: str) -> Iterator[None]:
    """Only for a move that none of the user's files is in the way of."""
    move = {"checkout": str(checkout), "ref": ref, "old": old, "changes": changes(repo.git, old, new)}
    with (repo.state / _NOTE).open("w") as note:
        note.write(json.dumps(move))
        note.flush()
        os.fsync(note.fileno())
    try:
        yield
    except GitError:
        with suppress(GitError, OSError):  # Then the note stays, for when the disk has room again.
            take_back(repo)
        raise
    (repo.state / _NOTE).unlink()


def take_back(repo: Repository) -> None:
    """Remove what a noted move wrote and no commit has. What the user has changed since stays."""
    note = repo.state / _NOTE
    try:
        move = Move.model_validate(json.loads(note.read_bytes()))
    except (FileNotFoundError, ValueError):  # Where the note itself is unfinished, the move never began.
        return note.unlink(missing_ok=True)
    await_orphans()
    try:
        if move.checkout.is_dir():
            git = Git(move.checkout)
            _drop_locks(repo, git, move.ref, note.stat().st_mtime)
            committed = changes(repo.git, move.old, git("rev-parse", "HEAD"))
            _restore(
                git, move.old, {path: one for path, one in move.changes.items() if path not in committed}
            )
    except GitError as error:
        raise GitError(
            f"A landing in {move.checkout} was cut off, and cannot be taken back: {error.message}",
            f"Mend that. Or put the files right yourself, by `git status`, and delete {note}",
        ) from error
    return note.unlink()


def _drop_locks(repo: Repository, git: Git, ref: str, since: float) -> None:
    """Those of a git that was killed: made since the note, and with no git left that could hold them."""
    git_dir = Path(git("rev-parse", "--absolute-git-dir"))
    for locked in (git_dir / "index", git_dir / "HEAD", git_dir / "ORIG_HEAD", repo.common / ref):
        lock = Path(f"{locked}.lock")
        with suppress(FileNotFoundError):
            seen = lock.stat()
            if seen.st_mtime >= since and not git_is_running(git.path, repo.common):
                time.sleep(_EDITOR_SECONDS if time.time() - seen.st_mtime < _EDITOR_SECONDS else 0)
                if lock.stat() == seen:
                    lock.unlink()


def _restore(git: Git, old: str, moved: Mapping[str, Change]) -> None:
    entries = [entry.split("\t", 1) for entry in git.fields("ls-files", "--stage", "-t", "-z")]
    index = {path: Blob(*facts.split()[1:3]) for facts, path in entries}
    sparse = {path for facts, path in entries if facts[0] == "S"}
    # Anything else in the index is the user's, and then so is the file.
    ours = {path: change for path, change in moved.items() if index.get(path) in change}
    if staged := [path for path, change in ours.items() if index.get(path) == change.new]:
        options = ("--pathspec-from-file=-", "--pathspec-file-nul")
        git("--literal-pathspecs", "reset", "-q", old, *options, stdin=nul_ended(staged))
    for path, change in ours.items():
        if change.new and _was_written(git, path, change.new):
            (git.path / path).unlink()
            with suppress(OSError):  # Up to the first folder that holds something.
                for folder in Path(path).parents[:-1]:
                    (git.path / folder).rmdir()
    if gone := [path for path, one in ours.items() if one.old and path not in sparse and _vacant(git, path)]:
        git("checkout-index", "-u", "-z", "--stdin", stdin=nul_ended(gone))


def _vacant(git: Git, path: str) -> bool:
    above = (git.path / folder for folder in Path(path).parents[:-1])
    return not (os.path.lexists(git.path / path) or any(one.is_file() or one.is_symlink() for one in above))


def _was_written(git: Git, path: str, blob: Blob) -> bool:
    """Whether a file is this blob, or its start as a cut-off write leaves it: a whole number of sectors."""
    file = git.path / path
    if file.is_symlink():
        return git("hash-object", "--stdin", stdin=os.fsencode(os.readlink(file))) == blob.id
    if not (file.is_file() and blob.is_file):
        return False
    if file.stat().st_size % _SECTOR == 0:
        whole = git.run("cat-file", "--filters", f"--path={path}", blob.id, ok=(0, 128)).stdout
        if whole.startswith(file.read_bytes()):
            return True
    return git("hash-object", "--", path) == blob.id
