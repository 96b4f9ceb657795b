"""The names that a piece of syntax defines, so that the two sides never both define one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from harness.merging.syntax.language import Form
from harness.merging.syntax.nodes import REQUIREMENT, Node
from harness.merging.syntax.threeway import Conflict

REPEATABLE = (b"_", b"init", b"*", b"")
# The roles of a word that is no variable, as in `a.x` and `f(x=1)`.
MEMBER_ROLES = ("attribute", "property", "field", "name", "key", "method")


def names_of(node: Node, parent: Node) -> tuple[bytes, ...]:
    """Return the names that a child defines in its parent. Two versions of it define the same names."""
    if parent.form is Form.COMMAS and node.kind in node.language.atoms and node.text[:1] in b"\"'":
        requirement = REQUIREMENT.fullmatch(node.unquoted)
        name = requirement[1] if requirement else node.unquoted
        return () if name[:1].isdigit() or b" " in name else (name,)
    binds = parent.kind in parent.language.binders
    if binds not in node.names:
        node.names[binds] = tuple(defined_by(node, binds=binds))
    return node.names[binds]


def scope_names(parent: Node) -> set[bytes]:
    """Return what the children of a node define."""
    return {name for item in parent.items for name in names_of(item.node, parent)}


def defined_by(node: Node, *, binds: bool = False) -> Iterator[bytes]:
    """Yield the names that a node defines. With `binds`, a bare name is a definition, as left of `=`."""
    language, kind = node.language, node.kind
    if label := language.label(node):
        yield label
    elif kind in language.cases:
        yield node.heading
    elif kind in language.named:
        targets = _name_parts(node, language.named[kind])
        if not (kind in language.assignments and _is_update(node, targets)):
            yield from _bound(targets)
    elif kind in language.binders:
        yield from _bound(item.node for item in node.items if item.role != "source")
    elif kind in language.wrappers:
        yield from (name for item in node.items for name in defined_by(item.node, binds=binds))
    elif binds and not node.is_decorator and kind not in ("comment", node.text.decode()):
        yield node.unquoted


def parameters_of(node: Node) -> Node | None:
    """Return a function's list of parameters, which C keeps in its declarator."""
    if found := node.parts("parameters"):
        return found[0]
    return next(map(parameters_of, node.parts("declarator")), None)


def refuse_clashes(merged: Node, base: Node, ours: Node, theirs: Node) -> None:
    """Refuse a name that both sides defined in this scope, or that one removed and the other uses."""
    result, old, left, right = (Counter(_in_scope(node)) for node in (merged, base, ours, theirs))
    for name, count in result.items():
        if count > max(left[name], right[name]) and name not in REPEATABLE:
            raise Conflict(f"both sides define {name!r}")
    if merged.language.is_code:
        for name in (name for name in old.keys() - result.keys() if merged.words[name.lstrip(b"$@")]):
            if left[name] and right[name]:
                raise Conflict(f"each side removed another definition of {name!r}, and none is left")
            # A variable is also gone if its name is left only in members, as `count` is in `list.count`.
            word = name.lstrip(b"$@")
            variable = re.compile(rb"(?<![\w.])(?<!->)%s(?!\w)" % word)
            in_merged, *in_sides = (variable.search(node.code) for node in (merged, ours, theirs))
            if not (ours.words[word] and theirs.words[word]) or (in_merged and not all(in_sides)):
                raise Conflict(f"one side removed {name!r}, which the other uses")


def _name_parts(node: Node, roles: str) -> list[Node]:
    if roles in ("FIRST", "LAST"):
        children = [item.node for item in node.items]
        return children[:1] if roles == "FIRST" else children[-1:]
    return next(filter(None, map(node.parts, roles.split("_or_"))), [])


def _bound(nodes: Iterable[Node]) -> Iterator[bytes]:
    return (name for node in nodes for name in defined_by(node, binds=True))


def _is_update(assignment: Node, targets: list[Node]) -> bool:
    """Tell whether an assignment reads its own target, as `x = f(x)` does, and so defines nothing."""
    values = assignment.parts("right", "value")
    return bool(targets and values) and _reads(values[0], targets[0].text)


def _reads(node: Node, variable: bytes) -> bool:
    if node.text == variable:
        return True
    inside = (item.node for item in node.items if item.role not in MEMBER_ROLES)
    return variable in node.text and any(_reads(child, variable) for child in inside)


def _in_scope(scope: Node) -> Iterator[bytes]:
    language = scope.language
    if scope.form is Form.PARTS and (parameters := parameters_of(scope)):
        for part in (parameters, *scope.parts("body")):
            yield from _in_scope(part)
        return
    for item in scope.items:
        node = item.node
        if names := names_of(node, scope):
            yield from names
        elif node.kind in language.extensions:
            owner = b"".join(part.text for part in node.parts("type"))
            yield from (owner + b"." + name for body in node.parts("body") for name in _in_scope(body))
        elif language.is_code and _shares_scope(node):
            yield from _in_scope(node)


def _shares_scope(node: Node) -> bool:
    """Tell whether the names in an unnamed child belong to its parent's scope."""
    if node.language.is_block_scoped:
        return node.kind in node.language.unclosed
    return node.form in (Form.PARTS, Form.LINES)
