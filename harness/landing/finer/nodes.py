"""A syntax tree that keeps every byte: joining its pieces gives the file back."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from harness.landing.finer.language import Form, Language

WORD = re.compile(rb"[\w\x80-\xff]+")
ATTRIBUTES = ("decorator", "attribute_item")


@dataclass(frozen=True, eq=False)
class Item:
    """A child, with what stands around it in its parent."""

    node: "Node"
    gap: bytes = b""
    separator: bytes = b""
    remark: bytes = b""  # the comment that ends its line
    role: str | None = None  # the grammar's name for this part of the parent

    @property
    def text(self) -> bytes:
        return self.gap + self.node.text + self.separator + self.remark

    @property
    def shape(self) -> Hashable:
        return self.node.shape, tuple((self.gap + self.remark).split())

    @property
    def is_note(self) -> bool:
        """Whether it belongs to the item below, as a comment, an attribute or a shared `case` label does."""
        node = self.node
        return node.kind in ("comment", *ATTRIBUTES) or (node.kind == "switch_case" and not node.items)


@dataclass(frozen=True)
class Body:
    items: tuple[Item, ...] = ()
    head: bytes = b""  # a list's opening bracket, with any keywords before it
    tail: bytes = b""

    @property
    def text(self) -> bytes:
        return self.head + b"".join(item.text for item in self.items) + self.tail


@dataclass(frozen=True, eq=False)
class Node:
    language: Language
    kind: str
    text: bytes
    # Children are read on demand, since a merge only looks into what both sides changed.
    read: Callable[[], Body] = Body
    is_prose: bool = False
    is_merged: bool = False

    def holding(self, body: Body) -> "Node":
        return Node(self.language, self.kind, body.text, lambda: body, self.is_prose, is_merged=True)

    def emptied(self) -> "Node":
        """With nothing in its outermost lists: the base for something that both sides added."""
        items = () if self.form.is_list else tuple(replace(i, node=i.node.emptied()) for i in self.items)
        return self.holding(replace(self.body, items=items)) if self.items else self

    @property
    def form(self) -> Form:
        return Form.PROSE if self.is_prose else self.language.forms.get(self.kind, Form.VALUE)

    @cached_property
    def body(self) -> Body:
        return self.read()

    @property
    def items(self) -> tuple[Item, ...]:
        return self.body.items

    @cached_property
    def shape(self) -> Hashable:
        """Equal for two nodes that differ only in layout."""
        if self.body == Body():
            return self.kind, self.text
        return self.kind, b"".join(self.body.head.split()), *(item.shape for item in self.items)

    @cached_property
    def words(self) -> Counter[bytes]:
        return Counter(WORD.findall(self.text))

    def parts(self, *roles: str) -> list["Node"]:
        return [item.node for item in self.items if item.role in roles]
