"""Converts tree-sitter's tree to ours, which treats comments and separators alike in every language."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from importlib import import_module

import tree_sitter
from tree_sitter import Node as Syntax

from harness.merging.syntax.language import Form, Language
from harness.merging.syntax.languages.prose import PROSE, read_prose
from harness.merging.syntax.nodes import Body, Item, Node
from harness.merging.syntax.threeway import Conflict

MAX_ITEMS = 20_000
VISIBLE = re.compile(rb"\S")
CLOSERS = (")", "]", "}", ">", "/>")
SEPARATORS = (",", ";")
DOCSTRING = re.compile(rb"""(?s)([rRuU]?(?:\"\"\"|'''))(.*?)(\s*(?:\"\"\"|'''))""")
BLOCK_COMMENT = re.compile(rb"(?s)(/\*[*!]?)(.*?)(\s*\*/)")

Child = tuple[Syntax, str | None]  # with its role


def parse(language: Language, source: bytes) -> Node:
    if language is PROSE:
        return read_prose(source)
    if language.embedded_language and source and re.search(language.embedded_language, source):
        raise Conflict("it holds another language")
    root = _parser(language.grammar).parse(source).root_node
    if _is_broken(root, language):
        raise Conflict("it does not parse")
    reader = _Reader(language, source)
    return Node(language, root.type, source, partial(reader.body, root, 0, len(source)))


def _is_broken(syntax: Syntax, language: Language) -> bool:
    if syntax.is_error:
        return language.kind_of(syntax) == syntax.type
    flawed = [child for child in syntax.children if child.has_error] if syntax.has_error else []
    return any(_is_broken(child, language) for child in flawed) if flawed else syntax.has_error


def _parser(grammar: str) -> tree_sitter.Parser:
    """Return a parser, or decline the file if its grammar is missing or does not fit this tree-sitter."""
    try:
        return tree_sitter.Parser(_grammar(grammar))
    except (ImportError, AttributeError, ValueError) as error:
        raise Conflict(f"its grammar cannot be loaded: {error}") from error


@cache
def _grammar(name: str) -> tree_sitter.Language:
    module, function = name.split(".")
    return tree_sitter.Language(getattr(import_module(module), function)())


class _Reader:
    """Reads the children of one node at a time, keeping every byte between them."""

    def __init__(self, language: Language, source: bytes) -> None:
        self.language = language
        self.source = source
        self.comments = language.comments
        self.trailing_comment = language.trailing_comment
        self.meaningful = {*language.forms, *language.named, *language.imports}

    def body(self, syntax: Syntax, start: int, end: int) -> Body:
        if syntax.named_child_count > MAX_ITEMS:
            raise Conflict("a list is too long")
        children = self._children(syntax)
        if self.language.forms.get(self.language.kind_of(syntax), Form.VALUE).is_list:
            return self._list(syntax, children, start, end)
        if not children and syntax.parent:
            return Body()
        items: list[Item] = []
        at = start
        for (child, role), limit in _with_limits(children, end):
            at = self._take_child(child, role, at, items)
            at = self._take_trailing_comment(at, limit, items)
        return Body(tuple(items), tail=self.source[at:end])

    def _list(self, syntax: Syntax, children: list[Child], start: int, end: int) -> Body:
        at, last = start, end
        while children and self._closes(syntax, children[-1][0]):
            last = children.pop()[0].start_byte
        if opening := [n for n, (child, _) in enumerate(children) if self._is_punctuation(child)]:
            at = self._after_trailing_comment(children[opening[-1]][0].end_byte, last)
            children = children[opening[-1] + 1 :]
        head = self.source[start:at]
        items: list[Item] = []
        for (child, role), limit in _with_limits(children, last):
            if self._is_separator(child) and items and not items[-1].separator:
                items[-1] = replace(items[-1], separator=self.source[at : child.end_byte])
                at = child.end_byte
            else:
                at = self._take_child(child, role, self._take_comments(at, child.start_byte, items), items)
            at = self._take_trailing_comment(at, limit, items)
        at = self._take_comments(at, last, items)
        if any(item.gap.strip(b" \t\r\n\f\\") for item in items):
            raise Conflict("the grammar hides text between the items of a list")
        return Body(tuple(items), head, self.source[at:end])

    def _take_child(self, child: Syntax, role: str | None, at: int, items: list[Item]) -> int:
        """Add a child to `items`. Like the other `_take` methods, return how far it read."""
        inner = self._innermost(child)
        start, end = at if self._owns_gap(inner) else self._start(child), self._end(child)
        items.append(Item(self._node(inner, start, end), self.source[at:start], role=role))
        return end

    def _take_trailing_comment(self, at: int, limit: int, items: list[Item]) -> int:
        if (end := self._after_trailing_comment(at, limit)) > at:
            items[-1] = replace(items[-1], trailing_comment=self.source[at:end])
        return end

    def _node(self, syntax: Syntax, start: int, end: int) -> Node:
        text = self.source[start:end]
        if (kind := self.language.kind_of(syntax)) == "docstring":
            return self._comment(kind, text, DOCSTRING)
        return Node(self.language, kind, text, partial(self.body, syntax, start, end))

    def _comment(self, kind: str, text: bytes, delimited: re.Pattern[bytes]) -> Node:
        if not (found := delimited.fullmatch(text)):
            return Node(self.language, kind, text)
        lines = re.findall(rb"(\s*)(\S(?:[^\n]*\S)?)", found[2])
        items = tuple(Item(Node(self.language, "line", line), gap) for gap, line in lines)
        return Node(self.language, kind, text, lambda: Body(items, found[1], found[3]), is_comment=True)

    def _take_comments(self, at: int, limit: int, items: list[Item]) -> int:
        for comment in self.comments.finditer(self.source, at, limit):
            node = self._comment("comment", comment[0], BLOCK_COMMENT)
            items.append(Item(node, self.source[at : comment.start()]))
            at = comment.end()
        return at

    def _after_trailing_comment(self, at: int, limit: int) -> int:
        return (
            trailing_comment.end()
            if (trailing_comment := self.trailing_comment.match(self.source, at, limit))
            else at
        )

    def _children(self, syntax: Syntax) -> list[Child]:
        """List the children without comments. Grammars put those anywhere, so we read them from the gaps."""
        children: list[Child] = []
        cursor = syntax.walk()
        more = not self._is_atom(syntax) and cursor.goto_first_child()
        while more and (child := cursor.node):
            if self.language.spliced and self.language.kind_of(child) in self.language.spliced:
                children += self._children(child)
            elif self._is_code(child):
                children.append((child, cursor.field_name))
            more = cursor.goto_next_sibling()
        return children

    def _is_code(self, syntax: Syntax) -> bool:
        if self.language.skipped and self.language.kind_of(syntax) in self.language.skipped:
            return False
        if syntax.is_extra and syntax.type not in self.language.opaque:
            return False
        return bool(VISIBLE.search(self.source, syntax.start_byte, syntax.end_byte))

    def _is_atom(self, syntax: Syntax) -> bool:
        if syntax.type in self.language.opaque:
            return self.language.kind_of(syntax) == syntax.type
        return syntax.type in self.language.atoms

    def _closes(self, parent: Syntax, child: Syntax) -> bool:
        is_closer = child.type in CLOSERS or child.type in self.language.closers
        return is_closer and parent.type not in self.language.unclosed

    def _is_separator(self, syntax: Syntax) -> bool:
        if syntax.type == ":" and (before := syntax.prev_sibling):
            return before.type in self.language.markers
        return syntax.type in SEPARATORS

    def _is_punctuation(self, syntax: Syntax) -> bool:
        return not syntax.is_named and not self._is_separator(syntax)

    def _innermost(self, syntax: Syntax) -> Syntax:
        """Skip the nodes that only wrap another, and that mean nothing to the merge."""
        while syntax.type not in self.meaningful:
            children = self._children(syntax)
            if len(children) != 1 or not children[0][0].is_named:
                break
            syntax = children[0][0]
        return syntax

    def _owns_gap(self, syntax: Syntax) -> bool:
        """Tell whether a node is an indented block, which includes the comments above its first line."""
        if syntax.type not in self.language.unclosed or syntax.type in self.language.cases:
            return False
        return syntax.children[0].is_named

    def _start(self, syntax: Syntax) -> int:
        return syntax.end_byte - len(self.source[syntax.start_byte : syntax.end_byte].lstrip())

    def _end(self, syntax: Syntax) -> int:
        """Find the end of a node's last token, or of its trailing comment if it ends an indented block."""
        unclosed = False
        while not self._is_atom(syntax) and (
            last := next(filter(self._is_code, syntax.children[::-1]), None)
        ):
            unclosed |= syntax.type in self.language.unclosed
            syntax = last
        end = syntax.start_byte + len(self.source[syntax.start_byte : syntax.end_byte].rstrip())
        return self._after_trailing_comment(end, len(self.source)) if unclosed else end


def _with_limits(children: list[Child], end: int) -> Iterator[tuple[Child, int]]:
    """Pair each child with where the next one begins."""
    return zip(children, [*(child.start_byte for child, _ in children[1:]), end], strict=False)
