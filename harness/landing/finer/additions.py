"""The order of what both sides added at one place."""

import heapq
import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from harness.landing.finer.language import Form
from harness.landing.finer.matching import Pairs, common
from harness.landing.finer.names import defined_by
from harness.landing.finer.nodes import ATTRIBUTES, Item, Node
from harness.landing.finer.threeway import Conflict

IMPORTS = "import_statement import_from_statement import_declaration use_declaration"
# Kinds that have to stand early or late among their siblings. Any other kind has rank 0.
RANKS = {
    -3: "docstring",
    -2: "future_import_statement",
    -1: IMPORTS,
    1: "keyword_argument table table_array_element switch_default default_case",
    2: "keyword_separator list_splat_pattern dictionary_splat_pattern dictionary_splat rest_pattern"
    " variadic_parameter_declaration base_field_initializer",
}
RANK = {kind: rank for rank, kinds in RANKS.items() for kind in kinds.split()}
CLAUSES = ("elif_clause", "except_clause")
LITERAL = re.compile(rb"""-?\d[\w.]*|["'`].*|[Tt]rue|[Ff]alse""")
UPDATE = re.compile(rb"([\w.\[\]]+) ?([-+*/%&|^]{1,2}=|\+\+|--)")  # its variable and its operator


class Slot(NamedTuple):
    """One child of the result, as each version has it."""

    base: Item | None
    ours: Item | None
    theirs: Item | None

    @property
    def item(self) -> Item:
        return next(item for item in (self.ours, self.theirs, self.base) if item)


Unit = list[Item]  # an item, after the notes that belong to it


def weave(ours: Sequence[Item], theirs: Sequence[Item], form: Form, *, at_top: bool = False) -> list[Slot]:
    """Both runs, each in its own order and ours first, with what they have alike once."""
    if form is Form.PROSE or not (ours and theirs):
        return _weave_lines(ours, theirs)
    (left, our_notes), (right, their_notes) = _units(ours), _units(theirs)
    if at_top and not (left and right) and all(n.node.kind == "comment" for n in our_notes + their_notes):
        # A licence or a `#!` line belongs to the file, not to what used to come first.
        header = _weave_lines([] if left else ours, [] if right else theirs)
        return header + _weave_lines(ours if left else [], theirs if right else [])
    alike = common(_identities(left, right), _identities(right, left))
    if len(alike) < min(len(left), len(right)):
        _refuse_rivals([unit[-1] for unit in left], [unit[-1] for unit in right], alike, form)
    slots: list[Slot] = []
    for (a, b), (c, d) in pairwise([(-1, -1), *alike, (len(left), len(right))]):
        slots += _by_rank(left[a + 1 : c], right[b + 1 : d])
        if c < len(left):
            slots += _weave_twins(left[c], right[d])
    return slots + _weave_lines(our_notes, their_notes)


def _units(run: Sequence[Item]) -> tuple[list[Unit], list[Item]]:
    """The units, and the notes left at the end, which belong to an older item."""
    units: list[Unit] = [[]]
    for item in run:
        units[-1].append(item)
        if not item.is_note:
            units.append([])
    return units[:-1], units[-1]


def _identities(units: list[Unit], others: list[Unit]) -> list[Hashable]:
    """Shapes, except that two imports from one module become one if they share a name."""
    taken = {name for unit in others for name in _imported(unit[-1].node)}
    nodes = (unit[-1].node for unit in units)
    return [(node.emptied() if taken & _imported(node) else node).shape for node in nodes]


def _imported(node: Node) -> set[bytes]:
    return set(defined_by(node)) if node.kind in IMPORTS.split() else set()


def _refuse_rivals(ours: list[Item], theirs: list[Item], alike: Pairs, form: Form) -> None:
    if form is Form.PARTS and any(item.node.kind not in CLAUSES for item in ours + theirs):
        raise Conflict("both sides added the same part")
    if any(UPDATE.match(ours[i].node.text) for i, _ in alike):
        raise Conflict("each side's own step may need its own count")
    left, right = (
        [update for item in run if (update := UPDATE.match(item.node.text))] for run in (ours, theirs)
    )
    if any(a[1] == b[1] and a[2] != b[2] for a in left for b in right):
        raise Conflict("the value of a variable would depend on which side came first")
    if form is Form.ARGUMENTS:
        if any(ours[i].node.kind not in RANK for i, _ in alike):
            raise Conflict("keeping a positional argument once would shift the others")
        if all(LITERAL.fullmatch(run[0].node.text) for run in (ours, theirs)):
            raise Conflict("two literals at one position are likely two values for one parameter")


def _by_rank(ours: list[Unit], theirs: list[Unit]) -> Iterator[Slot]:
    def ranked(units: list[Unit]) -> Iterator[tuple[int, Unit]]:
        return zip(accumulate(map(_rank, units), max), units, strict=True)

    left = ((rank, [Slot(None, item, None) for item in unit]) for rank, unit in ranked(ours))
    right = ((rank, [Slot(None, None, item) for item in unit]) for rank, unit in ranked(theirs))
    for _, slots in heapq.merge(left, right, key=lambda entry: entry[0]):
        yield from slots


def _rank(unit: Unit) -> int:
    return min(RANKS) - 1 if unit[0].node.text.startswith(b"#!") else RANK.get(unit[-1].node.kind, 0)


def _weave_twins(ours: Unit, theirs: Unit) -> list[Slot]:
    left, right = (
        [item.node.shape for item in unit if item.node.kind in ATTRIBUTES] for unit in (ours, theirs)
    )
    if left != right:
        raise Conflict("both sides added one definition, with different attributes")
    return [*_weave_lines(ours[:-1], theirs[:-1]), Slot(None, ours[-1], theirs[-1])]


def _weave_lines(ours: Sequence[Item], theirs: Sequence[Item]) -> list[Slot]:
    """Two different texts keep a line that they share by chance, unless it heads both, as `Args:` does."""
    alike = common([item.node.shape for item in ours], [item.node.shape for item in theirs])
    if len(alike) < min(len(ours), len(theirs)):
        alike = [(i, j) for n, (i, j) in enumerate(alike) if n == i == j or ours[i].node.kind in ATTRIBUTES]
    slots = []
    for (a, b), (c, d) in pairwise([(-1, -1), *alike, (len(ours), len(theirs))]):
        slots += [Slot(None, item, None) for item in ours[a + 1 : c]]
        slots += [Slot(None, None, item) for item in theirs[b + 1 : d]]
        if c < len(ours):
            slots.append(Slot(None, ours[c], theirs[d]))
    return slots
