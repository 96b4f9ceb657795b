"""Diffs as text, free of the user's diff tools and settings, and of what attributes call binary."""

import codecs
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.process.redaction import known
from harness.repo.git import Git
from harness.repo.trees import (
    EXECUTABLE,
    GITLINK,
    Change,
    attribute,
    blob_starts,
    changes,
    edit_tree,
    read_file,
)

DIFF_LIMIT = 20_000_000
"""Characters of a diff that are held in memory, and so the most that is reviewed."""
PIECE = 65_536
"""Bytes that are read at a time, and by which a file is taken for text."""
GENERATED_LIMIT = 100_000
"""Bytes above which a file that .gitattributes marks with `-diff` is left out."""
MIXED_LIMIT = 1_000_000
"""Bytes above which a file that holds NULs is no text, however it starts: archives start so."""

_DIFF = (
    "--literal-pathspecs",
    "diff-tree",
    "-p",
    "-M",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=none",
)
_MARKER = "^(<{7}|>{7})( |\r?$)|^[|]{7} "
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:[0-9a-f]{64}\nsize \d+\n"
)
_NOT_TEXT = re.compile("\0+|[\x01-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
# Controls, a carriage return that ends no line, what turns text round, and Unicode's invisible tags.
_INVISIBLE = re.compile(
    "\0+|\r(?!\n)|[\x01-\x08\x0b\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
)


class LeftOut(NamedTuple):
    """Why a diff does not show a file's content."""

    reason: str
    by_attribute: bool = False


def patch(git: Git, old: str, new: str, paths: Sequence[str] = (), limit: int = DIFF_LIMIT) -> str:
    """Return a diff for a person or a model to read. One above `limit` characters is cut, and says so."""
    text = io.StringIO()
    for piece in patch_lines(git, old, new, paths):
        text.write(piece)
        if text.tell() > limit:
            return f"{text.getvalue()[:limit]}\n[The diff is cut here, after {limit:,} characters.]\n"
    return text.getvalue()


def patch_lines(git: Git, old: str, new: str, paths: Sequence[str] = ()) -> Iterator[str]:
    """Yield a readable diff between two object ids line by line, a very long line in pieces.

    Text is shown as text whatever git calls it, and invisible characters as escapes. Each file that is left
    out has a heading and a line that says why. Known secrets are redacted.
    """
    if old == new:
        return
    changed, contents = changes(git, old, new), _contents(git, old, new)
    omitted = left_out(git, old, new)
    # A binary file that became text is shown as a new file.
    was_binary = [
        path for path, (was, _) in changed.items() if was and was.is_file and contents[was.id].opaque
    ]
    before = edit_tree(git, old, {path: None for path in (*omitted, *was_binary) if changed[path].old})
    after = edit_tree(git, new, {path: None for path in omitted if changed[path].new})
    with git.stream(*_DIFF, "--text", before, after, "--", *paths) as output:
        lines = io.TextIOWrapper(output, encoding="utf-8", errors="backslashreplace", newline="\n")
        for line in known().redact_pieces(iter(lambda: lines.readline(PIECE), "")):
            yield _INVISIBLE.sub(_escape, line)
    for path, why in omitted.items():
        if not paths or path in paths:
            yield known().redact(f"diff --git {_quoted(f'a/{path}')} {_quoted(f'b/{path}')}\n")
            yield f"Not shown: {_how_changed(changed[path])}, {why.reason}\n"


def exact_patch(git: Git, old: str, new: str) -> Iterator[bytes]:
    """Yield a diff for `git apply` in pieces: every byte as it is, binary files included."""
    with git.stream(*_DIFF, "--binary", old, new, "--") as output:
        while piece := output.read(PIECE):
            yield piece


def _escape(found: re.Match[str]) -> str:
    if len(found[0]) > 1:
        return f"\\x00{{{len(found[0])} times}}"
    return ascii(found[0])[1:-1]


def _quoted(path: str) -> str:
    return path if path.isprintable() and not set(path) & set('"\\') else json.dumps(path)


def _how_changed(change: Change) -> str:
    if not change.new:
        return "deleted"
    how = "changed" if change.old else "added"
    return f"{how}, executable" if change.new.mode == EXECUTABLE else how


@lru_cache(maxsize=16)
def left_out(git: Git, old: str, new: str) -> Mapping[str, LeftOut]:
    """Return the changed files whose content a diff does not show, each with the reason."""
    changed, contents = changes(git, old, new), _contents(git, old, new)
    found, large = {}, []
    for path, change in changed.items():
        blob = change.new or change.old
        if blob and (content := contents.get(blob.id)):
            if content.opaque:
                found[path] = LeftOut(content.opaque)
            elif content.size > GENERATED_LIMIT:
                large.append(path)
    # The checkout may stand on the change itself, which must not hide its own files.
    if not any(os.path.basename(path).lower() == ".gitattributes" for path in changed):
        for path, value in attribute(git, "diff", large).items():
            if value == "unset":
                found[path] = LeftOut("large, and marked -diff in .gitattributes", by_attribute=True)
    return found


class _Content(NamedTuple):
    size: int
    opaque: str
    """What it is, if it is not text."""


@lru_cache(maxsize=16)
def _contents(git: Git, old: str, new: str) -> Mapping[str, _Content]:
    """Look at both versions of each changed file. The result is by blob id."""
    blobs = (blob for change in changes(git, old, new).values() for blob in change)
    ids = (blob.id for blob in blobs if blob and blob.mode != GITLINK)
    return {name: _Content(size, _opaque(start, size)) for name, size, start in blob_starts(git, ids, PIECE)}


def _opaque(start: bytes, size: int) -> str:
    """Say what a file is if it is not text. One NUL is enough for git, yet a shell runs such a file."""
    if _LFS_POINTER.fullmatch(start):
        return "kept in Git LFS"
    if b"\0" not in start:
        return ""
    text, odd = _NOT_TEXT.subn("", start.decode(errors="replace"))
    readable = odd * 10 <= len(text) or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "" if readable and size <= MIXED_LIMIT else f"binary, {size:,} bytes"


@lru_cache(maxsize=256)
def marked_files(git: Git, old: str, new: str) -> list[str]:
    """The files that have more conflict markers in `new` than in `old`.

    A file that holds such lines on purpose says so in git's own way, with `conflict-marker-size`.
    """
    options = ("-r", "-z", "-M", "--name-only", "--text", "--no-textconv", "--diff-filter=d")
    suspects = git.fields("diff-tree", *options, f"-G{_MARKER}", old, new)
    exempt = attribute(git, "conflict-marker-size", suspects)
    return [
        path
        for path in suspects
        if exempt.get(path, "7") == "7" and _count(git, new, path) > _count(git, old, path)
    ]


def _count(git: Git, tree: str, path: str) -> int:
    content = read_file(git, tree, path) or b""
    return len(re.findall(os.fsencode(_MARKER), content, re.MULTILINE))


def messages(git: Git, base: str, tip: str, *, paths: Sequence[str] = (), limit: int = 50) -> list[str]:
    """The messages of the latest commits after `base`, oldest first."""
    options = (
        "-z",
        "--reverse",
        "--no-merges",
        "--no-follow",
        "--encoding=UTF-8",
        "--format=%B",
        f"-{limit}",
    )
    output = git.run("--literal-pathspecs", "log", *options, f"{base}..{tip}", "--", *paths)
    return [text.strip() for text in output.stdout.decode(errors="replace").split("\0") if text.strip()]
