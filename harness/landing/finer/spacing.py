"""The white space and separators between merged children, taken from how the sides wrote theirs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from harness.landing.finer.additions import Slot
from harness.landing.finer.language import Form
from harness.landing.finer.nodes import Body, Item, Node
from harness.landing.finer.threeway import pick_words, prefer


def lay_out(slots: Sequence[Slot], items: Sequence[Item], *versions: Node) -> Body:
    """Give the merged children, one for each slot, their gaps and separators."""
    spacing = _Spacing(*versions)
    placed = [
        replace(item, gap=spacing.gap(above, slot))
        for item, above, slot in zip(items, [None, *slots], slots, strict=False)
    ]
    if versions[0].form.is_list:
        placed = _separated(placed, *versions)
    head = pick_words(*(node.body.head for node in versions))
    return Body(tuple(placed), head, pick_words(*(node.body.tail for node in versions)))


class _Spacing:
    """Finds the gap between two merged children in the three versions of their parent."""

    def __init__(self, *versions: Node) -> None:
        self.versions = versions
        self.form = versions[0].form
        self.above = {below: above for node in versions for above, below in pairwise(node.items)}
        self.below = {above: below for below, above in self.above.items()}
        # The list has an item a line if it had, or if either side made it so.
        self.is_tall = prefer(*map(_is_tall, versions))

    def gap(self, above: Slot | None, slot: Slot) -> bytes:
        if not self.form.is_list:
            return pick_words(*((item or slot.item).gap for item in slot))
        if above is None:
            firsts = [node.items[0].gap if node.items else None for node in self.versions]
            return next(gap for gap in (prefer(*firsts), *firsts[1:]) if gap is not None)
        base, ours, theirs = (
            item.gap if item and before and self.above.get(item) is before else None
            for before, item in zip(above, slot, strict=True)
        )
        if ours is not None and theirs is not None:
            return prefer(base or ours, ours, theirs)
        gap = theirs if ours is None else ours
        if gap is None:
            gap = self._junction(above, slot)
        flat = b"\n" not in gap and not all(_is_tall(n) for n in self.versions[1:])
        return self._usual() if flat and self.is_tall and self.form is not Form.COMMENT else gap

    def _junction(self, above: Slot, slot: Slot) -> bytes:
        """Return the wider of the gaps that each had there, for two items that no side has together."""
        before = [item.gap for item in slot[1:] if item in self.above and item]
        after = [self.below[item].gap for item in above[1:] if item in self.below and item]
        if self.form is Form.COMMENT and before:  # each line has an indent of its own
            return before[0]
        return max(before + after, key=lambda gap: gap.count(b"\n"), default=self._usual())

    def _usual(self) -> bytes:
        lists = [node.items for node in self.versions[1:] if node.items and _is_tall(node) == self.is_tall]
        gaps = [item.gap for items in lists for item in items[1:]] or [items[0].gap for items in lists]
        if self.is_tall:
            return min((gap for gap in gaps if b"\n" in gap), key=len, default=b"\n")
        if self.form.has_commas or self.versions[0].body.tail.strip():
            return next((gap for gap in gaps if gap), b" ")
        return b"\n"


def _is_tall(node: Node) -> bool:
    """Tell whether it has an item a line."""
    items = node.items[1:] or node.items
    return bool(items) and all(b"\n" in item.gap for item in items)


def _separated(items: list[Item], *versions: Node) -> list[Item]:
    code = [n for n, item in enumerate(items) if not item.is_note]
    has_commas = versions[0].form.has_commas
    seen = (item.separator[-1:] for node in versions for item in node.items if item.separator)
    usual = next(
        seen, b"," if has_commas else b";" if versions[0].kind in versions[0].language.members else b""
    )
    for n in code[:-1]:
        if not items[n].separator and (has_commas or b"\n" not in items[n + 1].gap):
            items[n] = replace(items[n], separator=usual)
    if code and has_commas:
        trailing = prefer(*map(_trailing, versions))
        if bool(items[code[-1]].separator) != trailing:
            items[code[-1]] = replace(items[code[-1]], separator=usual if trailing else b"")
    return items


def _trailing(node: Node) -> bool:
    return next((bool(item.separator) for item in reversed(node.items) if not item.is_note), False)
