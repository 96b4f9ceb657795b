"""Diffs as text, free of the user's diff tools and settings."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from harness.repo.git import Git
from harness.repo.trees import attribute, read_file

_MARKER = "^(<{7}|>{7})( |\r?$)"


def patch(git: Git, old: str, new: str, paths: Sequence[str] = ()) -> str:
    """For a person or a model to read."""
    return _diff(git, old, new, "--", *paths).decode(errors="replace")


def exact_patch(git: Git, old: str, new: str) -> bytes:
    """For `git apply`: every byte as it is, binary files included."""
    return _diff(git, "--binary", old, new, "--")


def _diff(git: Git, *args: str) -> bytes:
    options = ("-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    return git.run("--literal-pathspecs", "diff-tree", *options, *args).stdout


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
