"""The three-way merge of syntax trees."""

from dataclasses import dataclass, field, replace

from harness.landing.finer.additions import Slot
from harness.landing.finer.children import arrange
from harness.landing.finer.language import Form
from harness.landing.finer.matching import Changes, match
from harness.landing.finer.names import defined_by
from harness.landing.finer.nodes import Item, Node
from harness.landing.finer.spacing import lay_out
from harness.landing.finer.threeway import Conflict, pick_words, prefer
from harness.landing.finer.variables import share_new_variables


@dataclass(frozen=True)
class MergedNode:
    """A node of the result that both sides changed, with what each did to its children."""

    node: Node
    base: Node
    ours: Changes
    theirs: Changes
    slots: list[Slot] = field(default_factory=list)  # one for each child, unless git merged the node
    is_new: bool = False  # both sides added it

    def added_by(self, child: Item) -> Changes | None:
        """Return the side that added this child of the result, if only one did."""
        sides = [side for side in (self.ours, self.theirs) if child.node.text in side.new_texts]
        return sides[0] if len(sides) == 1 else None


class TreeMerge:
    """Merges three trees, and keeps a record of each node that both sides changed."""

    def __init__(self, base: Node, ours: Node, theirs: Node) -> None:
        self._file = base
        self.merged: list[MergedNode] = []
        if base.items or base.form.is_list:
            self.tree = self._merge(base, ours, theirs)
        else:
            self.tree = self._merge_new(ours, theirs)

    def _merge(self, base: Node, ours: Node, theirs: Node, *, is_new: bool = False) -> Node:
        if ours.text == base.text:
            return theirs
        if theirs.text in (base.text, ours.text):
            return ours
        if _both_grouped(base, ours, theirs):
            return self._merge_new(ours, theirs)
        if not base.kind == ours.kind == theirs.kind or not base.form is ours.form is theirs.form:
            return _only_change(base, ours, theirs)
        is_file = base is self._file
        if base.form is Form.LINES and base.language.is_code:
            base, ours, theirs = share_new_variables(base, ours, theirs)
        if base.form is not Form.VALUE:
            left, right = Changes.between(base, ours), Changes.between(base, theirs)
            slots = arrange(base, left, right, is_file=is_file)
        elif _changed_in_one_child(base, ours, theirs):
            left, right = (Changes(side, dict(enumerate(side.items)), {}, {}) for side in (ours, theirs))
            slots = list(map(Slot, base.items, ours.items, theirs.items))
        else:
            return _only_change(base, ours, theirs)
        node = ours.holding(lay_out(slots, [self._merge_slot(slot) for slot in slots], base, ours, theirs))
        self.merged.append(MergedNode(node, base, left, right, slots, is_new))
        return node

    def _merge_new(self, ours: Node, theirs: Node) -> Node:
        """Merge something that both sides added, alike or with other items in its lists."""
        if ours.shape == theirs.shape:
            return ours
        if ours.emptied().shape != theirs.emptied().shape:
            raise Conflict("both sides added one thing, with different values")
        return self._merge(ours.emptied(), ours, theirs, is_new=True)

    def _merge_slot(self, slot: Slot) -> Item:
        base, ours, theirs = slot
        if not ours or not theirs:
            return slot.item
        if not base:
            node = self._merge_new(ours.node, theirs.node)
            return replace(ours, node=node, remark=pick_words(b"", ours.remark, theirs.remark))
        return replace(
            ours,
            node=self._merge(base.node, ours.node, theirs.node),
            separator=prefer(base.separator, ours.separator, theirs.separator),
            remark=pick_words(base.remark, ours.remark, theirs.remark),
        )


def trace_merge(result: Node, base: Node, ours: Node, theirs: Node) -> list[MergedNode]:
    """Find the nodes that both sides changed in a result that was merged some other way."""
    if result.text in (ours.text, theirs.text) or not result.kind == base.kind == ours.kind == theirs.kind:
        return []
    left, right = Changes.between(base, ours), Changes.between(base, theirs)
    results = {ours.items[old]: result.items[new].node for old, new in match(ours, result)}
    found = [MergedNode(result, base, left, right)]
    for position, item in left.kept.items():
        if item in results and position in right.kept:
            found += trace_merge(
                results[item], base.items[position].node, item.node, right.kept[position].node
            )
    return found


def _both_grouped(base: Node, ours: Node, theirs: Node) -> bool:
    """Tell whether both sides made a lone import the start of a group."""
    if not base.kind != ours.kind == theirs.kind in base.language.import_groups:
        return False
    return all(set(defined_by(base)) <= set(defined_by(side)) for side in (ours, theirs))


def _changed_in_one_child(base: Node, ours: Node, theirs: Node) -> bool:
    """Tell whether all changes are in one child, as in `f(a, x=1)` and `f(a, y=2)`.

    If not, the sides have two versions of one value, as `a + 2` and `b + 1` are of `a + 1`.
    """
    if not base.items or not len(base.items) == len(ours.items) == len(theirs.items):
        return False
    children = zip(base.items, ours.items, theirs.items, strict=True)
    changed = [child for child in children if len({item.node.text for item in child}) > 1]
    return len(changed) < 2 or sum(len({item.node.shape for item in child}) > 1 for child in changed) < 2


def _only_change(base: Node, ours: Node, theirs: Node) -> Node:
    """Take the one real change, where the other side changed only the layout or made the same change."""
    if theirs.shape in (base.shape, ours.shape):
        return ours
    if ours.shape == base.shape:
        return theirs
    raise Conflict("two different changes to one value")
