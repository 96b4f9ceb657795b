"""The finer merge of one file. docs/finer-merge.md says what it merges and what it leaves."""

import re
from dataclasses import replace
from functools import partial

from harness.landing.finer.languages import Language, language_of
from harness.landing.finer.nodes import Body, Node
from harness.landing.finer.threeway import Conflict, merge_text
from harness.landing.finer.trees import merge_trees

MAX_BYTES = 1_000_000
# The scanners of indented languages keep their stack of indents in a buffer of fixed size.
TOO_DEEP = re.compile(rb"(?m)^(?:[ \t]|[-?:] ){200}")


def merge_finely(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The file with both sides' changes, ours first, or None where that would take a guess."""
    if not (language := language_of(path)):
        return None
    return merge_text(partial(_merge, language), base, ours, theirs, limit=MAX_BYTES)


def _merge(language: Language, *sources: bytes) -> bytes:
    from harness.landing.finer.parsing import parse  # loads tree-sitter

    if not all(map(_is_source, sources)):
        raise Conflict("it is not UTF-8, or is nested too deeply")
    base, ours, theirs = (parse(language, source) for source in sources)
    merged = merge_trees(base if base.items else _emptied(ours, base), ours, theirs)
    if not _reads_as(merged, parse(language, merged.text)):
        raise Conflict("the merged text does not mean what was merged")
    # A file that the strict parser never took is in a dialect, such as JSON with comments or a newer Python.
    if not _is_valid(language, merged.text) and any(_is_valid(language, text) for text in sources[1:]):
        raise Conflict("the result is not valid")
    return merged.text


def _is_source(source: bytes) -> bool:
    try:
        source.decode()
    except UnicodeDecodeError:
        return False
    return not TOO_DEEP.search(source)


def _emptied(side: Node, base: Node) -> Node:
    """A base for a data file that both sides created: its outermost mapping, with nothing in it."""
    if side.form.is_list and side.kind == base.kind:
        return base
    if side.form.is_list:
        return side.holding(replace(side.body, items=()))
    if len(side.items) != 1:
        raise Conflict("both sides created the file, with different values")
    only = side.items[0]
    return side.holding(Body((replace(only, node=_emptied(only.node, base)),), tail=side.body.tail))


def _reads_as(merged: Node, parsed: Node) -> bool:
    """Whether parsing gave the merged tree back: no line changed its block, or fell into a comment."""
    if (merged.kind, merged.text) != (parsed.kind, parsed.text):
        return False
    if not merged.is_merged:
        return True
    return len(merged.items) == len(parsed.items) and all(
        _reads_as(a.node, b.node) for a, b in zip(merged.items, parsed.items, strict=True)
    )


def _is_valid(language: Language, source: bytes) -> bool:
    try:
        if language.strict:
            language.strict(source.decode())
    except (ValueError, SyntaxError, MemoryError):  # MemoryError is how Python's parser reports deep nesting
        return False
    return True
