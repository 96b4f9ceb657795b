"""What the merge knows about each language: which kinds of node hold things that are independent."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto


class Form(Enum):
    """How the children of a node relate. A kind that no language lists is a VALUE."""

    VALUE = auto()  # they make one value together, so only one of them may differ between the sides
    PARTS = auto()  # fixed parts that change apart, such as a signature and a body
    LINES = auto()  # any number of statements, members or keys
    COMMAS = auto()  # any number of items between commas
    ARGUMENTS = auto()  # the same, where an item's position says what it means
    PROSE = auto()  # the lines of a docstring or a block comment

    @property
    def is_list(self) -> bool:
        return self not in (Form.VALUE, Form.PARTS)

    @property
    def has_commas(self) -> bool:
        return self in (Form.COMMAS, Form.ARGUMENTS)


@dataclass(frozen=True)
class Language:
    grammar: str  # the module, and its function that gives the grammar
    comment: bytes  # the marker of a line comment; with `//` go block comments
    forms: dict[str, Form]
    unclosed: frozenset[str] = field(default_factory=frozenset)  # lists that no bracket ends
    strict: Callable[[str], object] | None = None  # raises ValueError or SyntaxError
    is_code: bool = True
    block_scoped: bool = True

    @property
    def comments(self) -> re.Pattern[bytes]:
        return re.compile(rb"#[^\r\n]*" if self.comment == b"#" else rb"//[^\r\n]*|(?s:/\*.*?\*/)")

    @property
    def remark(self) -> re.Pattern[bytes]:
        """A comment that ends the line."""
        block = rb"|/\*[^\r\n]*\*/(?=\r?\n)" if self.comment == b"//" else b""
        return re.compile(rb"[ \t]*(?:%s[^\r\n]*%s)" % (self.comment, block))


def forms(**kinds: str) -> dict[str, Form]:
    return {kind: Form[form.upper()] for form, names in kinds.items() for kind in names.split()}
