"""The finer merge of one file. docs/finer-merge.md says what it merges and what it leaves."""

import re
from functools import partial

from harness.landing.finer.calls import refuse_shifted_arguments
from harness.landing.finer.language import Language
from harness.landing.finer.languages import language_of
from harness.landing.finer.nodes import Node
from harness.landing.finer.threeway import Conflict, merge_text
from harness.landing.finer.trees import merge_new, merge_trees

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
    merged = merge_trees(base, ours, theirs) if base.items or base.form.is_list else merge_new(ours, theirs)
    _refuse_contested_moves(merged, base, ours, theirs)
    refuse_shifted_arguments(merged, ours, theirs)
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


def _refuse_contested_moves(merged: Node, base: Node, ours: Node, theirs: Node) -> None:
    """What one side moved to another block, and the other moved or removed, would come twice or come back."""
    for word, count in base.words.items():
        fewer, more = sorted((ours.words[word], theirs.words[word]))
        if count == more == 1 and merged.words[word] > fewer:
            raise Conflict("one side moved what the other moved or removed")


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
