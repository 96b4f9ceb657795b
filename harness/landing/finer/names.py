"""The names that a piece of syntax defines, so that the two sides never both define one."""

import re
from collections import Counter
from collections.abc import Iterator

from harness.landing.finer.languages import Form
from harness.landing.finer.nodes import Node
from harness.landing.finer.threeway import Conflict

# Nodes in which a bare name is a definition, and which define whatever their children do.
BINDERS = re.compile(
    r"(formal_)?parameters|parameter_list|\w+_pattern|pattern_list|expression_list|named_imports|use_list"
    r"|import_(clause|from_statement)|namespace_import|export_clause|enum_body|field_initializer_list"
)
# Nodes that define whatever their children do.
WRAPPERS = re.compile(
    r"(expression|export|import)_statement|(lexical|variable|import|const|var|type|ambient)_declaration"
    r"|\w+_spec_list|block_sequence_item"
)
ASSIGNMENTS = re.compile(r"assignment(_expression|_statement|_pattern)?|\w+_assignment_pattern|short_var_\w+")
# Nodes that define the name in their `name` part, or in the like.
DEFINITIONS = re.compile(
    r"\w+_(definition|declaration|declarator|item|parameter|signature|specifier|spec|elem)|parameter"
    r"|(\w+_)?pair|keyword_argument|keyed_element|enum_(variant|assignment)|field_initializer|aliased_import"
    r"|use_as_clause|match_arm"
)
NAMED_FIRST = ("pair", "typed_parameter", "jsx_attribute")
REQUIREMENT = re.compile(rb"([A-Za-z][\w.-]*)(\[[\w, -]*\])? ?[<>=~!]=?.*")
REPEATABLE = (b"_", b"init", b"*", b"")


def names_of(node: Node, parent: Node) -> tuple[bytes, ...]:
    """What one child defines in its parent. Two versions of the child have the same."""
    if node.kind in ("docstring", "shorthand_property_identifier"):
        return (b"__doc__" if node.is_prose else node.text,)
    if parent.form is Form.COMMAS and not node.items and node.text[:1] in b"\"'":
        return (requirement[1] if (requirement := REQUIREMENT.fullmatch(_bare(node))) else _bare(node),)
    return tuple(_targets(node) if BINDERS.fullmatch(parent.kind) else _defined(node))


def refuse_clashes(merged: Node, base: Node, ours: Node, theirs: Node) -> None:
    """Raises if both sides defined one name in this scope, or one removed a name that the other took up."""
    result, old, left, right = (Counter(_in_scope(node)) for node in (merged, base, ours, theirs))
    for name, count in result.items():
        if count > max(left[name], right[name]) and name not in REPEATABLE:
            raise Conflict(f"both sides define {name!r}")
    if merged.language.is_code:
        for name in old.keys() - result.keys():
            if merged.words[name] and not (ours.words[name] and theirs.words[name]):
                raise Conflict(f"one side removed {name!r}, which the other uses")


def _in_scope(scope: Node) -> Iterator[bytes]:
    if scope.form is Form.PARTS and scope.parts("parameters"):  # a function's parameters and its variables
        for part in scope.parts("parameters", "body"):
            yield from _in_scope(part)
        return
    for item in scope.items:
        if names := names_of(item.node, scope):
            yield from names
        elif item.node.kind == "impl_item":
            owner = b"".join(part.text for part in item.node.parts("type"))
            yield from (owner + b"." + name for body in item.node.parts("body") for name in _in_scope(body))
        elif item.node.kind == "statement_list" or (
            not scope.language.block_scoped and item.node.form in (Form.PARTS, Form.LINES)
        ):
            yield from _in_scope(item.node)


def _defined(node: Node) -> Iterator[bytes]:
    kind = node.kind
    if kind in ("table", "switch_case"):
        yield b"".join(node.body.head.split(b"#")[0].split())
    elif kind == "expression_case":
        yield from (b"case " + value.text for value in node.parts("value"))
    elif kind == "impl_item":
        if node.parts("trait"):
            yield b" for ".join(part.text for part in node.parts("trait", "type"))
    elif kind == "method_declaration":  # Go: the receiver's type comes last
        owner = re.findall(rb"\w+", re.sub(rb"\[.*\]", b"", node.parts("receiver")[0].text))[-1]
        yield owner + b"." + node.parts("name")[0].text
    elif kind == "import_spec":
        yield node.items[0].node.text
    elif kind == "use_declaration":
        yield from _targets(node.parts("argument")[0])
    elif kind == "import_statement" and node.parts("name"):  # Python
        yield from (name for part in node.parts("name") for name in _targets(part))
    elif BINDERS.fullmatch(kind) and kind != "expression_list":
        yield from _targets(node)
    elif WRAPPERS.fullmatch(kind):
        yield from (name for item in node.items for name in _wrapped(item.node, kind))
    elif ASSIGNMENTS.fullmatch(kind):
        yield from (name for part in node.parts("left") for name in _targets(part))
    elif kind in NAMED_FIRST:
        yield _bare(node.items[0].node)
    elif DEFINITIONS.fullmatch(kind):
        parts = node.parts("alias") or node.parts("name", "key", "pattern", "property", "field")
        yield from (name for part in parts for name in _targets(part))


def _wrapped(node: Node, wrapper: str) -> Iterator[bytes]:
    if wrapper == "import_statement" and node.kind == "identifier":  # a default import
        yield node.text
    elif node.kind == "default":
        yield b"export default"
    else:
        yield from _defined(node)


def _targets(node: Node) -> Iterator[bytes]:
    """The names in something that stands where a name is defined."""
    if node.kind in ("scoped_identifier", "scoped_use_list", "pair_pattern"):
        yield from _targets(node.items[-1].node)
    elif ASSIGNMENTS.fullmatch(node.kind) or DEFINITIONS.fullmatch(node.kind) or node.kind in NAMED_FIRST:
        yield from _defined(node)
    elif BINDERS.fullmatch(node.kind) and node.kind not in ("tuple_struct_pattern", "struct_pattern"):
        for item in node.items:
            if item.node.words and not item.is_note and item.node.kind not in ("as", "mutable_specifier"):
                yield from _targets(item.node)
    elif node.kind != "comment":
        yield _bare(node)


def _bare(node: Node) -> bytes:
    return node.text.strip(b"\"'")
