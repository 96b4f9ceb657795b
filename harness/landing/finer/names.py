"""The names that a piece of syntax defines, so that the two sides never both define one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from harness.landing.finer.language import Form
from harness.landing.finer.nodes import Node
from harness.landing.finer.threeway import Conflict

# Nodes in which a bare name is a definition.
BINDERS = re.compile(
    r"(formal_)?parameters|parameter_list|named_imports|use_list|import_(clause|statement|from_statement)"
    r"|namespace_import|export_clause|enum_body|field_initializer_list|pattern_list"
    r"|(object|array|tuple|list|slice|rest|mut|list_splat|dictionary_splat)_pattern"
)
# Nodes that define whatever their children do.
WRAPPERS = re.compile(
    r"(expression|export)_statement|(lexical|variable|import|const|var|type|ambient)_declaration"
    r"|\w+_spec_list|expression_list"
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
    if parent.form is Form.COMMAS and not node.items and node.text[:1] in b"\"'":
        return (requirement[1] if (requirement := REQUIREMENT.fullmatch(_bare(node))) else _bare(node),)
    return tuple(defined_by(node, binds=bool(BINDERS.fullmatch(parent.kind))))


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


def defined_by(node: Node, *, binds: bool = False) -> Iterator[bytes]:
    """`binds` says that it stands where a name is defined, such as on the left of `=`."""
    kind = node.kind
    if label := _label(node):
        yield label
    elif kind in ("use_declaration", "scoped_use_list", "scoped_identifier", "pair_pattern"):
        yield from _bound(node.parts("argument", "list", "value") or node.parts("name"))
    elif kind in NAMED_FIRST:
        yield from _bound([node.items[0].node])
    elif ASSIGNMENTS.fullmatch(kind):
        yield from _bound(node.parts("left"))
    elif BINDERS.fullmatch(kind):
        yield from _bound(item.node for item in node.items if item.role != "source")
    elif WRAPPERS.fullmatch(kind):
        yield from (name for item in node.items for name in defined_by(item.node, binds=binds))
    elif DEFINITIONS.fullmatch(kind):
        yield from _bound(node.parts("alias") or node.parts("name", "key", "pattern", "property", "field"))
    elif binds and kind not in ("comment", "attribute_item", "mutable_specifier", node.text.decode()):
        yield _bare(node)


def _bound(nodes: Iterable[Node]) -> Iterator[bytes]:
    return (name for node in nodes for name in defined_by(node, binds=True))


def _label(node: Node) -> bytes | None:
    """What has to be unique about a definition that has no name of its own, or more than a name."""
    match node.kind:
        case "docstring":
            return b"__doc__"
        case "default":
            return b"default"
        case "shorthand_property_identifier":
            return node.text
        case "table" | "switch_case":
            return b"".join(node.language.comments.sub(b"", node.body.head).split())
        case "expression_case":
            return b"case " + node.parts("value")[0].text
        case "impl_item" if node.parts("trait"):
            return b" for ".join(part.text for part in node.parts("trait", "type"))
        case "method_declaration":  # Go: `(t *T[K])` makes it a method of T
            owner = re.findall(rb"\w+", node.parts("receiver")[0].text.split(b"[")[0])[-1:]
            return b".".join([*owner, node.parts("name")[0].text])
        case "import_spec":
            return _bare(node.items[0].node).rsplit(b"/")[-1]
        case "block_sequence_item" if node.items:
            return _label(node.items[-1].node)
        case "block_mapping" | "flow_mapping" | "object" | "table_array_element" if not node.language.is_code:
            pairs = (item.node for item in node.items if item.node.kind.endswith("pair") and item.node.items)
            naming = next((pair for pair in pairs if _bare(pair.items[0].node) in (b"name", b"id")), None)
            return node.body.head.strip() + _bare(naming.items[-1].node) if naming else None
    return None


def _bare(node: Node) -> bytes:
    return node.text.strip(b"\"'")
