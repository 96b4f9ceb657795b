"""Which children a merged node has, and in what order."""

import re
from dataclasses import dataclass
from itertools import pairwise

from harness.landing.finer.additions import Slot, weave
from harness.landing.finer.language import Form
from harness.landing.finer.matching import match
from harness.landing.finer.names import names_of
from harness.landing.finer.nodes import Item, Node
from harness.landing.finer.threeway import Conflict

FILES = ("module", "program", "source_file", "document")
# Nothing after one of these runs: a jump, or a branch that takes everything.
FINAL = re.compile(
    rb"(return|raise|throw|break|continue|goto)\b|(panic!?|(sys|os|process)\.[eE]xit)\("
    rb"|_\s*=>|case _\s*:|except(\s*:|\s+(Base)?Exception\b)"
)


Rewrite = tuple[range, tuple[Item, ...]]  # a stretch of children, and what came instead


@dataclass
class Changes:
    """What one side did to the base's children, by their position in the base."""

    kept: dict[int, Item]
    added: dict[int, tuple[Item, ...]]  # before that position
    replaced: dict[int, Rewrite]  # the one that removed it

    @classmethod
    def between(cls, base: Node, side: Node) -> "Changes":
        pairs = match(base, side)
        changes = cls({old: side.items[new] for old, new in pairs}, {}, {})
        for (a, b), (c, d) in pairwise([(-1, -1), *pairs, (len(base.items), len(side.items))]):
            if removed := range(a + 1, c):
                changes.replaced |= dict.fromkeys(removed, (removed, side.items[b + 1 : d]))
            elif b + 1 < d:
                changes.added[c] = side.items[b + 1 : d]
        return changes

    def instead(self, position: int) -> tuple[Item, ...]:
        removed, new = self.replaced.get(position, (range(0), ()))
        return new if position == removed.start else ()


def arrange(base: Node, ours: Node, theirs: Node) -> list[Slot]:
    left, right = Changes.between(base, ours), Changes.between(base, theirs)
    _refuse_changes_to_removed(base, left, right)
    _refuse_changes_to_removed(base, right, left)
    if base.form.has_commas:
        _refuse_edits_to_one_row(base, left, right)
    slots: list[Slot] = []
    for position in range(len(base.items) + 1):
        at_top = position == 0 and base.kind in FILES
        slots += weave(left.added.get(position, ()), right.added.get(position, ()), base.form, at_top=at_top)
        slots += weave(left.instead(position), right.instead(position), base.form)
        if position in left.kept and position in right.kept:
            slots.append(Slot(base.items[position], left.kept[position], right.kept[position]))
    if base.form is Form.PROSE:
        return slots
    if base.language.is_code and not base.form.has_commas:
        _refuse_dead_code(slots)
    removed = {base.items[position].node.text for position in left.replaced.keys() & right.replaced.keys()}
    if any(slot.item.node.text in removed for slot in slots if _is_one_sided(slot)):
        raise Conflict("one side moved what the other moved or removed")
    return _without_repeats(slots, base)


def _refuse_changes_to_removed(base: Node, remover: Changes, other: Changes) -> None:
    for position, (removed, new) in remover.replaced.items():
        if position in other.kept and other.kept[position].shape != base.items[position].shape:
            raise Conflict("one side edited what the other removed")
        rival = other.replaced.get(position)
        if new and rival and not _same_rewrite((removed, new), rival):
            raise Conflict("one side rewrote what the other rewrote or removed")
        if (added := other.added.get(position)) and (position > removed.start or added[-1].is_note):
            raise Conflict("one side added to what the other removed")
    if base.form is Form.LINES and base.items and not remover.kept and other.added:
        raise Conflict("one side added to a block that the other rewrote")


def _same_rewrite(ours: Rewrite, theirs: Rewrite) -> bool:
    return ours[0] == theirs[0] and [item.shape for item in ours[1]] == [item.shape for item in theirs[1]]


def _refuse_edits_to_one_row(base: Node, ours: Changes, theirs: Changes) -> None:
    """Items with no names on one line, as in `range(0, 10)` or `[1, 2, 0]`, make one value together."""

    def rewrote(side: Changes, position: int) -> bool:
        if position in side.kept:
            old, new = base.items[position].node, side.kept[position].node
            return old.text != new.text and old.shape != new.shape
        return base.form is Form.ARGUMENTS or bool(side.replaced[position][1])

    editors: set[bool] = set()
    for position, item in enumerate(base.items):
        if b"\n" in item.gap:
            editors = set()
        if (by_us := rewrote(ours, position)) != rewrote(theirs, position) and not names_of(item.node, base):
            editors.add(by_us)
        if len(editors) == 2:
            raise Conflict("two different changes to one value")


def _is_one_sided(slot: Slot) -> bool:
    return not (slot.ours and slot.theirs) and not slot.item.is_note


def _refuse_dead_code(slots: list[Slot]) -> None:
    ended_by: set[bool] = set()
    for slot in filter(_is_one_sided, slots):
        if (not slot.ours) in ended_by:
            raise Conflict("one side's addition would never run after the other's")
        if FINAL.match(slot.item.node.text):
            ended_by.add(bool(slot.ours))


def _without_repeats(slots: list[Slot], parent: Node) -> list[Slot]:
    """What the sides added alike at different places stays at the first, if its place does not matter."""
    first: dict[object, Slot] = {}
    kept: list[Slot] = []
    for slot in slots:
        earlier = first.setdefault(slot.item.node.shape, slot) if _is_one_sided(slot) else slot
        if bool(earlier.ours) == bool(slot.ours):
            kept.append(slot)
            continue
        is_step = parent.language.is_code and parent.form is not Form.COMMAS
        has_notes = kept[-1].item.is_note and not kept[-1].base
        if has_notes or slot.item.shape != earlier.item.shape or (is_step and not _is_declared(slot, parent)):
            raise Conflict("both sides added the same thing, at different places")
    return kept


def _is_declared(slot: Slot, parent: Node) -> bool:
    """Whether it defines a name, and is not one more assignment to a name that was there."""
    names = set(names_of(slot.item.node, parent))
    return bool(names) and not any(names.intersection(names_of(item.node, parent)) for item in parent.items)
