"""Gitignore patterns, as `writes` and `[shared]` use them."""

from collections.abc import Iterable
from functools import cache

from pathspec import GitIgnoreSpec


@cache
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(
        pattern.removeprefix(".") if pattern[:2] == "./" else pattern for pattern in patterns
    )


def matches(patterns: Iterable[str], path: str) -> bool:
    """Whether a path from the repository's root is covered. A folder's path ends in a slash."""
    return _compiled(tuple(patterns)).match_file(path)
