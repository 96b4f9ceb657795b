"""Finding known secrets that commits add. All calls block."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from harness.process.redaction import Secret, Secrets, known
from harness.process.secrets import is_example
from harness.repo.archives import with_unpacked
from harness.repo.git import Git
from harness.repo.objects import PIECE, only_commit, read_each
from harness.repo.refused_secrets import remember
from harness.repo.trees import GITLINK

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


class Leak(NamedTuple):
    """One secret in one place of a commit."""

    commit: str
    place: str
    origin: str


class _Change(NamedTuple):
    commit: str
    path: str
    old: list[str]
    """The path's blobs in the commit's parents. Empty for a new path."""
    new: str | None


def find_leaks(git: Git, base: str, commit: str, target: str | None = None) -> list[Leak]:
    """Return the known secrets that any commit of `base..commit` newly holds. Both are object ids.

    It searches each commit's message and author, and the name and the bytes of each file that it changes.
    A value that the `target` commit has is as public as one that the base has. What it finds is
    remembered for later commands.
    """
    secrets = known()
    return (
        _leaks(git, base, commit, target or base, frozenset(secrets.spellings)) if secrets.spellings else []
    )


@lru_cache(maxsize=256)
def _leaks(git: Git, base: str, commit: str, target: str, _spellings: frozenset[str]) -> list[Leak]:
    secrets = known()
    if not (commits := _commits(git, base, commit)):
        return []
    changes = list(_changes(git, commits))
    held = _search(git, secrets, {*commits, *(change.new for change in changes if change.new)})
    found: list[tuple[str, str, str, str | None]] = [
        (one, "the message", text, one) for one in commits for text in held.get(one, ())
    ]
    found += [
        (change.commit, f"the name of {change.path}", text, None)
        for change in changes
        if not change.old
        for text in secrets.spellings
        if text in change.path
    ]
    if suspects := [change for change in changes if change.new in held]:
        before = _search(git, secrets, {blob for change in suspects for blob in change.old})
        moved = {(change.commit, blob) for change in changes for blob in change.old}
        for one, path, old, new in suspects:
            if new and (one, new) not in moved:
                added = held[new].difference(*(before.get(blob, ()) for blob in old))
                found += [(one, path, text, new) for text in added]
    leaks, holders = [], {}
    for one, place, text, holder in sorted(found, key=lambda item: commits.index(item[0])):
        secret = secrets.spellings[text]
        if _is_leak(git, base, place, text, secret) and _is_leak(git, target, place, text, secret):
            leaks.append(Leak(one, secrets.redact(place), secret.origin))
            holders[text] = holder
    for text, holder in holders.items():
        remember(git, holder, text, secrets.spellings[text])
    return leaks


def tag_holds_secret(git: Git, tag: str) -> bool:
    """Tell whether an annotated tag holds a known secret, which is then remembered for later commands."""
    secrets, text = known(), git("cat-file", "tag", tag)
    held = [one for one in secrets.spellings if one in text and secrets.redact(one) != one]
    for spelling in held:
        remember(git, git("rev-parse", tag), spelling, secrets.spellings[spelling])
    return bool(held)


def _is_leak(git: Git, base: str, place: str, spelling: str, secret: Secret) -> bool:
    if secret.plain_values:  # In an example file they count as placeholders.
        return not is_example(place) and not all(in_base(git, base, one) for one in secret.plain_values)
    forms = {spelling} if "\n" in secret.value else {spelling, secret.value}  # git greps by lines.
    return secret.is_model_key or not any(in_base(git, base, form) for form in forms)


@lru_cache(maxsize=1024)
def in_base(git: Git, base: str, value: str) -> bool:
    """Return whether a value is already public: in the commit's files, or as a ref's name or object id."""
    search = ("grep", "-q", "-F", "-a", "--no-textconv", "-f", "-", base, "--")
    # On stdin, since other users can read a command's arguments.
    if value == base or not git.run(*search, stdin=os.fsencode(value), ok=range(256)).status:
        return True
    if re.fullmatch("[0-9a-f]{16,64}", value):
        return not git("cat-file", "--batch-check", stdin=_lines([value])).endswith("missing")
    return value in git("for-each-ref", "--format=%(refname:lstrip=2)").split()


def _commits(git: Git, base: str, tip: str) -> list[str]:
    """Return the commits of `base..tip`, the oldest first."""
    if only_commit(git, base, tip):
        return [tip]
    return git("rev-list", "--reverse", tip, f"^{base}", "--").split()


def _changes(git: Git, commits: list[str]) -> Iterator[_Change]:
    """Yield what each commit changes. A merge changes the files that differ from every parent."""
    options = (
        "--stdin",
        "-r",
        "-c",
        "-z",
        "--root",
        "--no-renames",
        "--no-abbrev",
        "--ignore-submodules=none",
    )
    fields = iter(git("diff-tree", *options, stdin=_lines(commits)).split("\0"))
    commit = ""
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        *words, _ = field.lstrip(":").split()
        sides = zip(words[: len(words) // 2], words[len(words) // 2 :], strict=True)
        *old, new = (blob if mode not in (GITLINK, "000000") else None for mode, blob in sides)
        yield _Change(commit, next(fields), [blob for blob in old if blob], new)


def _search(git: Git, secrets: Secrets, objects: set[str]) -> dict[str, set[str]]:
    """Return the secrets in each of these objects that has any. Each is read once, a piece at a time."""
    plain = {os.fsencode(text): text for text in secrets.spellings}
    with_wide = plain | {text.encode("utf-16-le", "replace")[:-1]: text for text in secrets.spellings}
    overlap = max(map(len, with_wide))
    held: dict[str, set[str]] = {}

    def search(name: str, pieces: Iterator[bytes]) -> bytes:
        """Note the secrets in an object's content, and return the last piece."""
        piece = b""
        for more in with_unpacked(pieces):
            piece = piece[-overlap:] + more
            for wanted, text in (with_wide if b"\0" in piece else plain).items():
                if wanted in piece:
                    held.setdefault(name, set()).add(text)
        return piece

    for header, pieces in read_each(git, objects):
        pointer = _LFS_POINTER.match(search(header.id, pieces))
        if pointer and (file := _lfs_file(git, pointer[1].decode())).is_file():
            with file.open("rb") as content:
                search(header.id, iter(partial(content.read, PIECE), b""))
    return held


def _lfs_file(git: Git, oid: str) -> Path:
    """Return where Git LFS keeps a file's content, which a push sends along with its pointer."""
    return _lfs_storage(git) / "objects" / oid[:2] / oid[2:4] / oid


@lru_cache(maxsize=16)
def _lfs_storage(git: Git) -> Path:
    common = git("rev-parse", "--path-format=absolute", "--git-common-dir")
    return Path(common, git.maybe("config", "lfs.storage") or "lfs")


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
