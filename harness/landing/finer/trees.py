"""The three-way merge of syntax trees."""

from dataclasses import replace

from harness.landing.finer.additions import Slot
from harness.landing.finer.children import arrange
from harness.landing.finer.languages import Form
from harness.landing.finer.layout import lay_out, merge_spacing
from harness.landing.finer.names import refuse_clashes
from harness.landing.finer.nodes import Item, Node
from harness.landing.finer.threeway import Conflict, prefer


def merge_trees(base: Node, ours: Node, theirs: Node) -> Node:
    if ours.text == base.text:
        return theirs
    if theirs.text in (base.text, ours.text):
        return ours
    if not base.kind == ours.kind == theirs.kind or not base.form is ours.form is theirs.form:
        return _only_change(base, ours, theirs)
    if base.form is not Form.VALUE:
        slots = arrange(base, ours, theirs)
    elif _differ_in_one_child(base, ours, theirs):
        slots = list(map(Slot, base.items, ours.items, theirs.items))
    else:
        return _only_change(base, ours, theirs)
    merged = ours.holding(lay_out(slots, [_merge_slot(slot) for slot in slots], base, ours, theirs))
    if base.form is not Form.VALUE:
        refuse_clashes(merged, base, ours, theirs)
    return merged


def _differ_in_one_child(base: Node, ours: Node, theirs: Node) -> bool:
    """`f(a, x=1)` and `f(a, y=2)` differ only in their lists. `a + 1` and `b + 2` are two expressions."""
    if not base.items or not len(base.items) == len(ours.items) == len(theirs.items):
        return False
    pairs = zip(ours.items, theirs.items, strict=True)
    differing = [(a.node, b.node) for a, b in pairs if a.node.text != b.node.text]
    return len(differing) < 2 or sum(a.shape != b.shape for a, b in differing) < 2


def _only_change(base: Node, ours: Node, theirs: Node) -> Node:
    """The one real change, where the other side changed only the layout or made the same change."""
    if theirs.shape in (base.shape, ours.shape):
        return ours
    if ours.shape == base.shape:
        return theirs
    raise Conflict("two different changes to one value")


def _merge_slot(slot: Slot) -> Item:
    base, ours, theirs = slot
    if not ours or not theirs:
        return slot.item
    if not base:
        return replace(ours, remark=merge_spacing(b"", ours.remark, theirs.remark))
    return replace(
        ours,
        node=merge_trees(base.node, ours.node, theirs.node),
        separator=prefer(base.separator, ours.separator, theirs.separator),
        remark=merge_spacing(base.remark, ours.remark, theirs.remark),
    )
