"""Merges an edit to an expression that the other side extracted into a variable.

Where one side made `v = X; ...; return v` of `return X`, the base and the other side are rewritten the same
way. The ordinary merge then sees an edit to `v = X`.
"""

from collections.abc import Iterator
from dataclasses import replace

from harness.merging.syntax.language import Form
from harness.merging.syntax.matching import match
from harness.merging.syntax.names import names_of, scope_names
from harness.merging.syntax.nodes import Item, Node

Path = tuple[int, ...]  # the position of a child, of that child's child, and so on


def share_new_variables(base: Node, ours: Node, theirs: Node) -> tuple[Node, Node, Node]:
    """Rewrite the three versions of a block so that all have the variable that one side extracted."""
    if rewritten := _share(base, ours, theirs):
        return rewritten[0], ours, rewritten[1]
    if rewritten := _share(base, theirs, ours):
        return rewritten[0], rewritten[1], theirs
    return base, ours, theirs


def _share(base: Node, mover: Node, other: Node) -> tuple[Node, Node] | None:
    """Rewrite the base and the other side, if `mover` extracted a value from a statement both changed."""
    unchanged = {item.node.text for side in (mover, other) for item in side.items}
    changed = [
        (position, item)
        for position, item in enumerate(base.items)
        if item.node.text not in unchanged and item.node.form is Form.VALUE
    ]
    for declaration, value, variable, gap in _new_variables(base, mover) if changed else ():
        moved = _at(declaration.node, value)
        for position, statement in changed:
            paths = list(_find(statement.node, moved))
            if len(paths) != 1:
                continue
            use = replace(statement, node=statement.node.with_child(paths[0], variable), gap=gap)
            new_base = _split(base, position, declaration.node, use)
            if variable.text in scope_names(other):  # it made the same variable
                is_used = any(item.node.text == use.node.text for item in other.items)
                return (new_base, other) if is_used else None
            edited = dict(match(base, other)).get(position)
            if edited is not None and (new := _instead(other.items[edited].node, statement.node, paths[0])):
                use = replace(use, trailing_comment=other.items[edited].trailing_comment)
                return new_base, _split(other, edited, declaration.node.with_child(value, new), use)
    return None


def _new_variables(base: Node, side: Node) -> Iterator[tuple[Item, Path, Node, bytes]]:
    """Yield each statement that defines a new variable, with its value's path, its name and the next gap."""
    old = scope_names(base)
    for item, below in zip(side.items, side.items[1:], strict=False):
        names = names_of(item.node, side)
        is_new = len(names) == 1 and names[0] not in old
        if is_new and b"=" in item.node.text.partition(b"\n")[0] and (value := _value_path(item.node)):
            variable = next((node for node in _leaves(item.node) if node.text == names[0]), None)
            if variable and _at(item.node, value).items:
                yield item, value, variable, below.gap


def _value_path(node: Node) -> Path | None:
    """Find the path of the right-hand side of an assignment or a declaration."""
    for position, item in enumerate(node.items[:-1]):
        if item.node.text in (b"=", b":="):
            return (position + 1,)
    if node.form is Form.VALUE or node.kind in node.language.wrappers:
        for position, item in enumerate(node.items):
            if b"=" in item.node.text and (path := _value_path(item.node)):
                return (position, *path)
    return None


def _leaves(node: Node) -> Iterator[Node]:
    if not node.items:
        yield node
    for item in node.items:
        yield from _leaves(item.node)


def _at(node: Node, path: Path) -> Node:
    return _at(node.items[path[0]].node, path[1:]) if path else node


def _find(node: Node, wanted: Node) -> Iterator[Path]:
    """Yield the paths of an expression in a statement, outside the functions in it."""
    if node.shape == wanted.shape:
        yield ()
    elif node.form not in (Form.PARTS, Form.LINES) and wanted.words.keys() <= node.words.keys():
        for position, item in enumerate(node.items):
            yield from ((position, *path) for path in _find(item.node, wanted))


def _instead(edited: Node, original: Node, path: Path) -> Node | None:
    """Return what the edited statement has at `path`, if that is its only change."""
    try:
        value = _at(edited, path)
    except IndexError:
        return None
    return value if original.with_child(path, value).shape == edited.shape else None


def _split(block: Node, position: int, declaration: Node, use: Item) -> Node:
    """Replace one statement of a block by a declaration and its use."""
    items = list(block.items)
    items[position : position + 1] = [Item(declaration, items[position].gap), use]
    return block.holding(replace(block.body, items=tuple(items)))
