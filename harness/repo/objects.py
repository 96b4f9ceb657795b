"""Reading git's objects without starting a process for each. All of it blocks, and is safe from any thread.

Objects are named by their ids, so an answer never goes out of date. But a running git can still read what
`git gc` has deleted, so ask `Repository.resolve` whether a commit still exists.
"""

import codecs
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, TypeVar

from harness.core.errors import GitError
from harness.core.paths import read_text
from harness.repo.git import INSTALL_GIT, Git

if TYPE_CHECKING:
    from harness.repo.cat_file import CatFile

T = TypeVar("T")

PIECE = 2**20
"""Bytes of an object that are read at a time. A larger object is streamed by a git of its own."""
MANY_OBJECTS = 32
"""Above this many objects, one new batch process is faster than a request for each."""
LONGEST_WALK = 200
"""Commits that `leads_only_to` reads before it gives up."""
EARLIER_STARTS = 32
"""How many commits before a base a merged branch may start, for `leads_only_to`."""


class Header(NamedTuple):
    """What git says about an object before its content."""

    id: str
    kind: str
    size: int


class Commit(NamedTuple):
    """The parts of a commit that we read."""

    tree: str
    parents: tuple[str, ...]
    time: int
    message: str


class _Reader:
    """One repository's long-lived `git cat-file`, which is restarted if it fails to answer."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._lock = threading.Lock()
        self._running: CatFile | None = None
        self._folder: tuple[int, int] | None = None

    def ask(self, question: Callable[["CatFile"], T]) -> T | None:
        """Run a query, and retry once with a new process. Return None if that fails too."""
        with self._lock:
            if self._folder != (folder := _identity(self._git.path)):  # It was moved, or replaced.
                self._running, self._folder = None, folder
            if self._running and (answer := self._try(self._running, question)) is not None:
                return answer
            try:
                from harness.repo.cat_file import CatFile
            except ImportError as error:  # GitPython runs git as it is imported.
                raise GitError(f"git could not be started: {error}", INSTALL_GIT) from error
            return self._try(CatFile(self._git), question)

    def _try(self, process: "CatFile", question: Callable[["CatFile"], T]) -> T | None:
        # The process is reused only after a complete answer, or the rest would corrupt the next one.
        self._running = None
        try:
            answer = question(process)
        except (OSError, ValueError):
            process.clear_cache()
            return None
        self._running = process
        return answer


def _identity(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(folder)
        return status.st_dev, status.st_ino
    return None


@lru_cache(maxsize=4)
def _reader(git: Git) -> _Reader:
    return _Reader(git)


os.register_at_fork(after_in_child=_reader.cache_clear)


def object_store(git: Git) -> Git:
    """Return the git that reads objects for this one. A repository's worktrees share it, and its caches."""
    if git.git_dir is None:
        return Git(git.path)
    common = Path(os.path.normpath(git.git_dir / read_text(git.git_dir / "commondir")))
    return Git(common.parent) if common.name == ".git" else Git(common, common)


def unreadable(name: str) -> GitError:
    return GitError(f"git cannot read the object {name}.", "See what is missing with: git fsck")


def find(git: Git, name: str) -> Header | None:
    """Look up an id, which may be followed by `^{tree}` or `:PATH`."""
    if not name.isprintable():  # It could not be sent as one line of UTF-8.
        found = "" if "\0" in name else git.maybe("rev-parse", "-q", "--verify", "--end-of-options", name)
        return find(git, found) if found else None
    return _reader(object_store(git)).ask(lambda process: Header(*process.get_object_header(name)))


def tree_of(git: Git, name: str) -> str:
    """Return the id of a commit's tree. For a tree's id, that is the same id."""
    if name not in git.trees:
        if not (found := find(git, f"{name}^{{tree}}")):
            raise unreadable(name)
        git.trees[name] = git.trees[found.id] = found.id
    return git.trees[name]


def read(git: Git, name: str) -> bytes:
    """Return an object's whole content."""

    def question(process: "CatFile") -> bytes:
        _, _, size, content = process.get_object_data(name)
        if len(content) != size:
            raise ValueError("git ended in the middle of an object")
        return content

    if (content := _reader(object_store(git)).ask(question)) is None:
        raise unreadable(name)
    return content


def read_each(git: Git, ids: Iterable[str]) -> Iterator[tuple[Header, Iterator[bytes]]]:
    """Yield each object once, in any order, with its content in pieces. Read those before the next object.

    There is always a first piece. A piece ends where a line does, unless that line is very long.
    """
    wanted = list(dict.fromkeys(ids))
    streamed = wanted
    if len(wanted) <= MANY_OBJECTS:
        streamed = []
        for name in wanted:
            if (header := find(git, name)) and header.size <= PIECE:
                yield header, iter([read(git, name)])
            else:
                streamed.append(name)
    if not streamed:
        return
    with git.stream("cat-file", "--batch", "--buffer", stdin="\n".join(streamed).encode()) as output:
        for name in streamed:
            if len(words := output.readline().decode().split()) != 3:
                raise unreadable(name)
            header = Header(words[0], words[1], int(words[2]))
            yield header, (pieces := _pieces(output, header))
            for _ in pieces:
                pass
            output.read(1)  # A newline follows the content.


def _pieces(output: IO[bytes], header: Header) -> Iterator[bytes]:
    left = header.size
    if not left:
        yield b""
    while left:
        if not (piece := output.read(min(left, PIECE))):
            raise unreadable(header.id)
        piece += output.readline(min(left - len(piece), PIECE))
        left -= len(piece)
        yield piece


def read_commit(git: Git, name: str) -> Commit | None:
    """Return the commit with this full id, or None if there is none, or only git itself can read it."""
    try:
        return _read_commit(object_store(git), name)
    except (LookupError, ValueError):
        return None


@lru_cache(maxsize=1024)
def _read_commit(git: Git, name: str) -> Commit:
    header = find(git, name) if len(name) in (40, 64) else None
    if not header or (header.id, header.kind) != (name, "commit") or header.size > PIECE:
        raise LookupError(name)
    head, _, message = read(git, name).partition(b"\n\n")
    tree, *lines = os.fsdecode(head).split("\n")
    parents = []
    while lines[0].startswith("parent "):  # For git, only those count that follow the tree.
        parents.append(lines.pop(0).removeprefix("parent "))
    fields = dict(line.partition(" ")[::2] for line in lines)
    text = message.partition(b"\0")[0].decode(codecs.lookup(fields.get("encoding", "utf-8")).name, "replace")
    return Commit(tree.removeprefix("tree "), tuple(parents), int(fields["committer"].split()[-2]), text)


def only_commit(git: Git, base: str, tip: str) -> Commit | None:
    """Return `tip` if it is the only commit since `base`, as it is for most changes."""
    commit = read_commit(git, tip)
    return commit if commit and commit.parents == (base,) else None


def leads_only_to(git: Git, base: str, tip: str, *, or_earlier: bool = False) -> set[str] | None:
    """Return the commits of `base..tip` without starting git, if they are few and all descend from `base`.

    With `or_earlier`, one path from `base` to `tip` is enough. Other paths may start shortly before `base`,
    and then some of its ancestors can be in the result. None means that git must be asked.
    """
    if not (starts := _first_parents(git, base, EARLIER_STARTS if or_earlier else 1)):
        return None
    oldest = min(commit.time for commit in starts.values())
    found: set[str] = set()
    ahead, has_base = [tip], False
    while ahead:
        name = ahead.pop()
        has_base = has_base or name == base
        if name in starts or name in found:
            continue
        commit = read_commit(git, name)
        # A commit that is older than the base most likely does not descend from it.
        if not (commit and commit.parents) or commit.time < oldest or len(found) == LONGEST_WALK:
            return None
        found.add(name)
        ahead += commit.parents
    return found if has_base else None


def _first_parents(git: Git, name: str, count: int) -> dict[str, Commit]:
    """Return a commit and those before it on its first-parent line, `count` at most."""
    line: dict[str, Commit] = {}
    while len(line) < count and (commit := read_commit(git, name)):
        line[name] = commit
        if not commit.parents:
            break
        name = commit.parents[0]
    return line
