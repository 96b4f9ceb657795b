"""A case is one text, in which `«base¦ours¦theirs¦merged»` marks a place where the versions differ."""

import re

from harness.merging.syntax.merge import merge_by_syntax


def versions(case, count):
    return [re.sub("«([^»]*)»", lambda m, n=n: m[1].split("¦")[n], case).encode() for n in range(count)]


def merged(path, *sides):
    result = merge_by_syntax(path, *sides)
    return result and result.content


def both(ours, theirs):
    """The place where both sides add, and both additions are kept."""
    return f"«¦{ours}¦{theirs}¦{ours}{theirs}»"
