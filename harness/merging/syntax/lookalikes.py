"""Recognises additions that have different names and may still do one job."""

import re
from collections.abc import Hashable, Iterable, Set
from typing import NamedTuple

from harness.merging.syntax.nodes import Node

MEMBER = re.compile(rb"""(?:\.|->|::|\[["']?)([\w$]+)["']?\]?$""")
LOCAL = re.compile(rb"(?<![\w.>])(\w+) :?= ")
NAME_WORD = re.compile(rb"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\x80-\xff]+\d*|\d+")
FILES = ("module", "program", "source_file")
# As in `receipt = charge(card)`. A constant, a class or an export is written otherwise.
KEPT_RESULT = re.compile(
    rb"(?:(?:const|let|var) +)?[$_]*[a-z]\w*(?: *:[^=\n]+)? *= *(?:await +)?"
    rb"(?!(?:function|require|import)\b)[\w$.:>\\-]+\("
)


class Addition(NamedTuple):
    """What an addition is called and what it says, in a form that ignores spelling and layout."""

    letters: bytes
    name: set[bytes]  # the words of its name; none for a bare name, as in a list of imports
    phrases: set[tuple[bytes | int, ...]]  # each three words in a row; none if it says little
    members: set[bytes]  # what it assigns, such as `b` in `a.b = 1` and `a["b"] = 1`
    topics: set[bytes]  # for a field of a type, the words of its name that no older neighbour's has

    @classmethod
    def of(cls, node: Node, names: tuple[bytes, ...], old_words: set[bytes]) -> "Addition":
        rest, name = _rest(node, names), name_words(names)
        is_plain = node.language.is_code and not node.parts("body", "key")
        is_field = is_plain and node.parts("type") and not node.parts("parameters", "right", "value")
        return cls(
            letters=re.sub(rb"""[_ "'-]""", b"", b"".join(names)).lower(),
            name=name if node.parts("body", "type", "value", "right", "declaration", "definition") else set(),
            phrases=set(zip(rest, rest[1:], rest[2:], strict=False)) if len(rest) > 8 else set(),
            members={found[1] for one in names if is_plain and (found := MEMBER.search(one))},
            topics={word for word in name - old_words if len(word) > 3} if is_field else set(),
        )

    def is_like(self, other: "Addition") -> bool:
        """Tell whether the two may do one job: one's name or text is part of the other's, or they overlap."""
        return (
            self.letters == other.letters
            or _one_holds_the_other(self.name, other.name)
            or _one_holds_the_other(self.phrases, other.phrases)
            or bool(self.members & other.members or self.topics & other.topics)
        )


def name_words(names: Iterable[bytes]) -> set[bytes]:
    """Split names such as `maxSize` and `MAX_SIZE` into their words."""
    return {word.lower() for name in names for word in NAME_WORD.findall(name)}


def is_step(node: Node, parent: Node) -> bool:
    """Tell whether it is a step of a script, which runs a call and keeps the result in a variable."""
    return node.language.is_code and parent.kind in FILES and bool(KEPT_RESULT.match(node.code))


def _one_holds_the_other(one: Set[Hashable], other: Set[Hashable]) -> bool:
    return bool(one and other) and (one <= other or other <= one)


def _rest(node: Node, names: tuple[bytes, ...]) -> list[bytes | int]:
    """Return its words without its own names, and with a number for each local variable."""
    variables = LOCAL.findall(node.code) if node.language.is_code else []
    numbers = {name: n for n, name in enumerate(variables)}
    return [numbers.get(word, word) for word in node.uncommented_words if word not in names]
