"""Finds the lines where the merge chose an order for the two sides' additions, and it may matter."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from harness.merging.syntax.children import Slot
from harness.merging.syntax.language import Form
from harness.merging.syntax.names import defined_by
from harness.merging.syntax.nodes import WORD, Node
from harness.merging.syntax.trees import MergedNode


def chosen_orders(tree: Node, merged: Sequence[MergedNode]) -> list[range]:
    """Return the line ranges, counted from 1, in which the order of the additions may matter."""
    return sorted(
        _order_ranges(tree, 1, {entry.node: entry.slots for entry in merged}), key=lambda lines: lines[0]
    )


def _order_ranges(node: Node, line: int, slots_of: dict[Node, list[Slot]]) -> Iterator[range]:
    if node not in slots_of or node.form is Form.COMMENT:
        return
    lines: dict[Slot, range] = {}
    line += node.body.head.count(b"\n")
    for slot, item in zip(slots_of[node], node.items, strict=True):
        first = line + item.gap.count(b"\n")
        yield from _order_ranges(item.node, first, slots_of)
        line += item.text.count(b"\n")
        lines[slot] = range(first, line + 1)
    for is_one_sided, group in groupby(lines, key=lambda slot: not (slot.ours and slot.theirs)):
        if is_one_sided and _may_matter(run := list(group), node):
            yield range(lines[run[0]].start, lines[run[-1]].stop)


def _may_matter(run: list[Slot], parent: Node) -> bool:
    """Tell whether the result could behave differently with the two sides' additions swapped."""
    language = parent.language
    if parent.kind in language.sets:
        return False
    # Two new branches were merged only if no value matches both.
    steps = [slot for slot in run if not slot.item.node.is_arm and slot.item.node.kind != "comment"]
    steps = [slot for slot in steps if slot.item.node.kind not in language.imports | language.keywords]
    ours = [slot.ours.node for slot in steps if slot.ours]
    theirs = [slot.theirs.node for slot in steps if slot.theirs]
    if not (ours and theirs):
        return False
    return not (
        all(_is_order_independent(node, theirs) for node in ours)
        and all(_is_order_independent(node, ours) for node in theirs)
    )


def _is_order_independent(node: Node, others: list[Node]) -> bool:
    """Tell whether a node behaves the same whether it comes before or after the others."""
    language = node.language
    if node.is_decorator:
        return not re.search(rb"""["']/""", node.text)  # of two routes, the first that matches is taken
    if node.kind in language.unordered:
        return True
    if node.kind in language.wrappers and node.form is Form.VALUE:
        inner = [item.node for item in node.items if item.node.items]  # without `export` or `;`
        return bool(inner) and all(_is_order_independent(child, others) for child in inner)
    if node.kind not in language.assignments or node.parts("type") or re.search(rb"[(\[]", node.code):
        return False
    # An assignment that calls nothing, to a name that the others cannot read.
    names = {WORD.findall(name)[-1] for name in defined_by(node) if WORD.search(name)}
    return bool(names) and not any(names & other.code_words.keys() for other in others)
