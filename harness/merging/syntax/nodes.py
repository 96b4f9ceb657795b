"""A syntax tree that keeps every byte: joining its pieces gives the file back."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.merging.syntax.language import Form, Language

WORD = re.compile(rb"[\w\x80-\xff]+")
REQUIREMENT = re.compile(rb"([A-Za-z][\w.-]*)(\[[\w, -]*\])? ?(?:[<>=~!]=|[<>=~] ?\d).*")


@dataclass(frozen=True, eq=False)
class Item:
    """A child node, with the white space, separator and comment around it."""

    node: "Node"
    gap: bytes = b""
    separator: bytes = b""
    trailing_comment: bytes = b""  # the comment that ends its line
    role: str | None = None  # the grammar's name for this part of the parent

    @property
    def text(self) -> bytes:
        return self.gap + self.node.text + self.separator + self.trailing_comment

    @property
    def shape(self) -> Hashable:
        return self.node.shape, tuple((self.gap + self.trailing_comment).split())

    @property
    def is_note(self) -> bool:
        """Tell whether it belongs to the item below, as a comment, a decorator or a shared `case` does."""
        node = self.node
        if node.kind in node.language.cases:
            return not node.items
        return node.kind == "comment" or node.is_decorator


@dataclass(frozen=True)
class Body:
    """The children of a node, and the text before and after them."""

    items: tuple[Item, ...] = ()
    head: bytes = b""  # a list's opening bracket, with any keywords before it
    tail: bytes = b""

    @property
    def text(self) -> bytes:
        return self.head + b"".join(item.text for item in self.items) + self.tail


@dataclass(frozen=True, eq=False)
class Node:
    """A piece of syntax. Two nodes are equal only if they are the same one."""

    language: Language
    kind: str
    text: bytes
    # Children are read on demand, since a merge only looks into what both sides changed.
    read: Callable[[], Body] = Body
    is_comment: bool = False
    is_merged: bool = False
    names: dict[bool, tuple[bytes, ...]] = field(default_factory=dict)  # what `names_of` has found

    def holding(self, body: Body) -> "Node":
        return Node(self.language, self.kind, body.text, lambda: body, self.is_comment, is_merged=True)

    def emptied(self) -> "Node":
        """Return a copy with its outermost lists emptied, as the base for something that both sides added."""
        items = () if self.form.is_list else tuple(replace(i, node=i.node.emptied()) for i in self.items)
        return self.holding(replace(self.body, items=items)) if self.items else self

    @property
    def form(self) -> Form:
        return Form.COMMENT if self.is_comment else self.language.forms.get(self.kind, Form.VALUE)

    @cached_property
    def body(self) -> Body:
        return self.read()

    @property
    def items(self) -> tuple[Item, ...]:
        return self.body.items

    @cached_property
    def shape(self) -> "Shape":
        return Shape(self)

    @cached_property
    def words(self) -> Counter[bytes]:
        return Counter(WORD.findall(self.text))

    @cached_property
    def code(self) -> bytes:
        """Return the text without its comments, and with its strings emptied."""
        return self.language.strings_and_comments.sub(lambda found: b'""' if found[1] else b"", self.text)

    @cached_property
    def code_words(self) -> Counter[bytes]:
        return Counter(WORD.findall(self.code))

    @cached_property
    def code_lines(self) -> Counter[bytes]:
        return Counter(map(bytes.strip, self.code.splitlines()))

    @cached_property
    def uncommented(self) -> bytes:
        return self.language.strings_and_comments.sub(rb"\1", self.text)

    @cached_property
    def uncommented_words(self) -> list[bytes]:
        return WORD.findall(self.uncommented)

    @property
    def unquoted(self) -> bytes:
        return self.text.strip(b"\"'")

    @property
    def heading(self) -> bytes:
        """Return the text before a list's items, without spaces and comments."""
        return b"".join(self.language.comments.sub(b"", self.body.head).split())

    @property
    def is_decorator(self) -> bool:
        return self.kind in self.language.decorators

    @property
    def is_arm(self) -> bool:
        """Tell whether it is one of several branches, of which the first that matches is taken."""
        language = self.language
        return self.kind in language.arms or self.kind in language.cases or self.kind in language.catches

    def with_child(self, path: Sequence[int], child: "Node") -> "Node":
        """Return a copy in which `child` replaces the node that these positions lead to."""
        if not path:
            return child
        items = list(self.items)
        items[path[0]] = replace(items[path[0]], node=items[path[0]].node.with_child(path[1:], child))
        return self.holding(replace(self.body, items=tuple(items)))

    def parts(self, *roles: str) -> list["Node"]:
        return [item.node for item in self.items if item.role in roles]


class Shape:
    """Compares equal for two nodes that differ only in layout. It reads their children only if it must."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._letters = node.kind, node.text.translate(None, b" \t\r\n\\,;")

    def __hash__(self) -> int:
        return hash(self._letters)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Shape) or self._letters != other._letters:
            return False
        left, right = self._node, other._node
        if left.text == right.text:
            return True
        if Body() in (left.body, right.body):  # in a string, spaces count
            return False
        return [item.shape for item in left.items] == [item.shape for item in right.items]
