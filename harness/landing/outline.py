"""A changelog or a plain list as a tree: headings hold entries, and entries hold what is indented below."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

RULE = rb"""(?P<mark>[-=~^*+#"'_])(?P=mark){2,}[ \t\r]*\n"""
BULLET = rb"[ \t]*(?:[-*+]|\d+[.)])[ \t]"
FENCE = rb"[ \t]*```[^`\n]*\n(?:(?![ \t]*```).*\n)*[ \t]*```[ \t\r]*\n"
BLANKS = re.compile(rb"(?:[ \t\r]*\n)*")
HASHED = re.compile(rb"(#{1,6})[ \t].*\n")
UNDERLINED = re.compile(rb"(?P<over>[-=~^*#]{3,}\r?\n)?(?!%s)(?![-=~^*#]{3}).*\n%s" % (BULLET, RULE))
# A bullet goes on over fenced code, wrapped lines and indented paragraphs, up to the next bullet or heading.
BULLETED = re.compile(
    rb"%s.*\n(?:%s|(?!%s|#|\[.*\]:|.*\n%s)[ \t]*\S.*\n|(?:[ \t\r]*\n)+(?=[ \t]+\S)(?!%s))*"
    % (BULLET, FENCE, BULLET, RULE, BULLET)
)
LINE = re.compile(FENCE + rb"|.*\n")
ENTRY = 100  # the depth of an entry with no indent: below every heading


@dataclass
class Block:
    text: bytes = b""
    gap: bytes = b""  # the blank lines above
    depth: int = 0
    children: list["Block"] = field(default_factory=list)

    @property
    def is_heading(self) -> bool:
        return self.depth < ENTRY

    def walk(self) -> Iterator["Block"]:
        for child in self.children:
            yield child
            yield from child.walk()


def read_outline(text: bytes) -> tuple[Block, bytes]:
    """The tree, and the blank lines that end the file."""
    path = [Block()]
    for block in _blocks(text):
        if not block.text:
            return path[0], block.gap
        while path[-1].depth >= block.depth:
            path.pop()
        path[-1].children.append(block)
        path.append(block)
    return path[0], b""


def _blocks(text: bytes) -> Iterator[Block]:
    styles: list[tuple[bool, bytes]] = []  # reST ranks underlines in the order in which they first appear
    at = 0
    while at < len(text):
        gap = blanks[0] if (blanks := BLANKS.match(text, at)) else b""
        at += len(gap)
        if found := HASHED.match(text, at):
            depth = len(found[1])
        elif found := UNDERLINED.match(text, at):
            if (style := (bool(found["over"]), found["mark"])) not in styles:
                styles.append(style)
            depth = styles.index(style) + 1
        elif found := BULLETED.match(text, at) or LINE.match(text, at):
            depth = ENTRY + len(found[0]) - len(found[0].lstrip())
        else:
            yield Block(gap=gap)
            return
        yield Block(found[0], gap, depth)
        at = found.end()
