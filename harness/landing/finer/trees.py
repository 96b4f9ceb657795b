"""The three-way merge of syntax trees."""

from dataclasses import replace

from harness.landing.finer.additions import Slot
from harness.landing.finer.children import arrange
from harness.landing.finer.language import Form
from harness.landing.finer.names import defined_by, refuse_clashes
from harness.landing.finer.nodes import Item, Node
from harness.landing.finer.spacing import lay_out
from harness.landing.finer.threeway import Conflict, pick_words, prefer


def merge_trees(base: Node, ours: Node, theirs: Node) -> Node:
    if ours.text == base.text:
        return theirs
    if theirs.text in (base.text, ours.text):
        return ours
    if _both_grouped(base, ours, theirs):
        return merge_new(ours, theirs)
    if not base.kind == ours.kind == theirs.kind or not base.form is ours.form is theirs.form:
        return _only_change(base, ours, theirs)
    if base.form is not Form.VALUE:
        slots = arrange(base, ours, theirs)
    elif _changed_in_one_child(base, ours, theirs):
        slots = list(map(Slot, base.items, ours.items, theirs.items))
    else:
        return _only_change(base, ours, theirs)
    merged = ours.holding(lay_out(slots, [_merge_slot(slot) for slot in slots], base, ours, theirs))
    if base.form is not Form.VALUE:
        refuse_clashes(merged, base, ours, theirs)
    return merged


def merge_new(ours: Node, theirs: Node) -> Node:
    """Something that both sides added, alike or with other items in its lists."""
    if ours.shape == theirs.shape:
        return ours
    if ours.emptied().shape != theirs.emptied().shape:
        raise Conflict("both sides added one thing, with different values")
    return merge_trees(ours.emptied(), ours, theirs)


def _both_grouped(base: Node, ours: Node, theirs: Node) -> bool:
    """Whether both sides made a lone import the start of a group."""
    if not base.kind != ours.kind == theirs.kind in ("import_spec_list", "scoped_use_list"):
        return False
    return all(set(defined_by(base)) <= set(defined_by(side)) for side in (ours, theirs))


def _changed_in_one_child(base: Node, ours: Node, theirs: Node) -> bool:
    """`f(a, x=1)` and `f(a, y=2)` share one list. `a + 2` and `b + 1` are two versions of `a + 1`."""
    if not base.items or not len(base.items) == len(ours.items) == len(theirs.items):
        return False
    children = zip(base.items, ours.items, theirs.items, strict=True)
    changed = [child for child in children if len({item.node.text for item in child}) > 1]
    return len(changed) < 2 or sum(len({item.node.shape for item in child}) > 1 for child in changed) < 2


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
        return replace(
            ours, node=merge_new(ours.node, theirs.node), remark=pick_words(b"", ours.remark, theirs.remark)
        )
    return replace(
        ours,
        node=merge_trees(base.node, ours.node, theirs.node),
        separator=prefer(base.separator, ours.separator, theirs.separator),
        remark=pick_words(base.remark, ours.remark, theirs.remark),
    )
