"""Which children a merged node has, and in what order."""

from harness.landing.finer.additions import Slot, is_declaration, weave
from harness.landing.finer.language import Form
from harness.landing.finer.matching import Changes, Rewrite
from harness.landing.finer.names import names_of
from harness.landing.finer.nodes import Node
from harness.landing.finer.threeway import Conflict


def arrange(base: Node, left: Changes, right: Changes, *, is_file: bool) -> list[Slot]:
    """List the merged node's children, given what we and they did to the base's."""
    _refuse_changes_to_removed(base, left, right)
    _refuse_changes_to_removed(base, right, left)
    if base.form.has_commas:
        _refuse_edits_to_one_row(base, left, right)
    slots: list[Slot] = []
    for position in range(len(base.items) + 1):
        at_top = is_file and position == 0
        slots += weave(left.added.get(position, ()), right.added.get(position, ()), base, at_top=at_top)
        slots += weave(left.instead(position), right.instead(position), base)
        if position in left.kept and position in right.kept:
            slots.append(Slot(base.items[position], left.kept[position], right.kept[position]))
    if base.form is Form.COMMENT:
        return slots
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
    if base.form is Form.PARTS and remover.replaced and any(item.node.is_arm for item in other.new):
        raise Conflict("one side added a branch to a statement that the other rebuilt")
    if (
        base.form is Form.LINES
        and base.items
        and base.kind not in base.language.sets
        and not remover.kept
        and other.added
    ):
        raise Conflict("one side added to a block that the other rewrote")


def _same_rewrite(ours: Rewrite, theirs: Rewrite) -> bool:
    return ours[0] == theirs[0] and [item.shape for item in ours[1]] == [item.shape for item in theirs[1]]


def _refuse_edits_to_one_row(base: Node, ours: Changes, theirs: Changes) -> None:
    """Refuse two edits to unnamed items on one line, which make one value, as in `range(0, 10)`."""

    def rewrote(side: Changes, position: int) -> bool:
        if position in side.kept:
            old, new = base.items[position].node, side.kept[position].node
            return old.text != new.text and old.shape != new.shape
        return base.form is Form.ARGUMENTS or bool(side.replaced[position][1])

    # Arguments that one side took away shift the others, however many lines they stand on.
    is_new_signature = base.form is Form.ARGUMENTS and any(
        len(side.side.items) < len(base.items) for side in (ours, theirs)
    )
    editors: set[bool] = set()
    for position, item in enumerate(base.items):
        if b"\n" in item.gap and not is_new_signature:
            editors = set()
        if (by_us := rewrote(ours, position)) != rewrote(theirs, position) and not names_of(item.node, base):
            editors.add(by_us)
        if len(editors) == 2:
            raise Conflict("two different changes to one value")


def _is_one_sided(slot: Slot) -> bool:
    return not (slot.ours and slot.theirs) and not slot.item.is_note


def _without_repeats(slots: list[Slot], parent: Node) -> list[Slot]:
    """Keep only the first of a declaration that the sides added alike at different places."""
    first: dict[object, Slot] = {}
    kept: list[Slot] = []
    for slot in slots:
        earlier = first.setdefault(slot.item.node.shape, slot) if _is_one_sided(slot) else slot
        if bool(earlier.ours) == bool(slot.ours) or not is_declaration(slot.item.node, parent):
            kept.append(slot)
        elif (kept[-1].item.is_note and not kept[-1].base) or slot.item.shape != earlier.item.shape:
            raise Conflict("both sides added the same thing, at different places and with different notes")
    return kept
