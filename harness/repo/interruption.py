"""Taking back a move of the user's checkout that did not finish.

Git writes the files, then the index, then the branch, and a crash or a full disk can come between any two.
So a move is noted first. While the note is there, whoever next holds the landing lock clears up after it.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import GitError
from harness.repo.git import Git
from harness.repo.orphans import await_orphans, git_is_running
from harness.repo.repository import Repository
from harness.repo.snapshot import nul_ended
from harness.repo.trees import Blob, Change, changes, read_blob

_NOTE = "moving.json"
_SECTOR = 512


class Move(NamedTuple):
    checkout: str
    ref: str
    old: str
    new: str


@contextmanager
def noted(repo: Repository, move: Move) -> Iterator[None]:
    """Only for a move that none of the user's files is in the way of."""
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
        move = Move(*json.loads(note.read_bytes()))
    except FileNotFoundError:
        return None
    except ValueError:  # The note itself is unfinished, so the move never began.
        return note.unlink()
    await_orphans()
    git = Git(Path(move.checkout))
    if git.path.is_dir() and repo.resolve(move.new):
        _drop_locks(repo, git, move.ref, note.stat().st_mtime)
        committed = changes(repo.git, move.old, git("rev-parse", "HEAD"))
        moved = changes(repo.git, move.old, move.new)
        _restore(git, move.old, {path: change for path, change in moved.items() if path not in committed})
    return note.unlink()


def _drop_locks(repo: Repository, git: Git, ref: str, since: float) -> None:
    """Those of a git that was killed: made since the note, and with no git left that could hold them."""
    git_dir = Path(git("rev-parse", "--absolute-git-dir"))
    for locked in (git_dir / "index", git_dir / "HEAD", git_dir / "ORIG_HEAD", repo.common / ref):
        lock = Path(f"{locked}.lock")
        with suppress(FileNotFoundError):
            seen = lock.stat()
            if seen.st_mtime >= since and not git_is_running(git.path, repo.common) and lock.stat() == seen:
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
    gone = [path for path, change in ours.items() if change.old and not os.path.lexists(git.path / path)]
    if gone := [path for path in gone if path not in sparse]:
        git("checkout-index", "-u", "-z", "--stdin", stdin=nul_ended(gone))


def _was_written(git: Git, path: str, blob: Blob) -> bool:
    """Whether a file is this blob, or its start as a cut-off write leaves it: a whole number of sectors."""
    file = git.path / path
    if file.is_symlink():
        return blob.mode == "120000" and os.fsencode(os.readlink(file)) == read_blob(git, blob)
    if not (file.is_file() and blob.is_file):
        return False
    whole = git.run("cat-file", "--filters", f"--path={path}", blob.id).stdout
    found = file.read_bytes()
    return found == whole or (len(found) % _SECTOR == 0 and whole.startswith(found))
