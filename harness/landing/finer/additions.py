"""The order of what both sides added at one place, and what of it is kept only once."""

import heapq
import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from harness.landing.finer.language import LITERAL, Form, Rank
from harness.landing.finer.matching import Pairs, common
from harness.landing.finer.names import defined_by, names_of, scope_names
from harness.landing.finer.nodes import REQUIREMENT, Item, Node
from harness.landing.finer.threeway import Conflict
from harness.landing.outline import is_reworded

JUMP = re.compile(rb"\b(return|break|continue|goto)\b|\bnext (if|unless)\b")
EXIT = re.compile(rb"(return|raise|throw|break|continue|goto)\b|(panic!?|((sys|os|process)\.)?[eE]xit)\(")
UPDATE = re.compile(
    rb"([$@\w.\[\]>-]+?) ?([-+*/%&|^]{0,2}=(?![=>])|\+\+|--)"
)  # its variable and its operator
SHORT = 3  # the most words in a step that two different additions may share by chance


class Slot(NamedTuple):
    """One child of the result, as each version has it."""

    base: Item | None
    ours: Item | None
    theirs: Item | None

    @property
    def item(self) -> Item:
        return next(item for item in (self.ours, self.theirs, self.base) if item)


Unit = list[Item]  # an item, after the notes that belong to it


def weave(ours: Sequence[Item], theirs: Sequence[Item], parent: Node, *, at_top: bool = False) -> list[Slot]:
    """Join two additions to `parent`, each whole and in its own order, and as a rule ours first."""
    if parent.form is Form.COMMENT or not (ours and theirs):
        return _weave_lines(ours, theirs)
    (left, our_notes), (right, their_notes) = _units(ours), _units(theirs)
    if at_top and not (left and right) and all(n.node.kind == "comment" for n in our_notes + their_notes):
        # A licence or a `#!` line belongs to the file, not to what used to come first.
        header = _weave_lines([] if left else ours, [] if right else theirs)
        return header + _weave_lines(ours if left else [], theirs if right else [])
    alike = _kept_once([unit[-1].node for unit in left], [unit[-1].node for unit in right], parent)
    slots: list[Slot] = []
    for (a, b), (c, d) in pairwise([(-1, -1), *alike, (len(left), len(right))]):
        slots += _by_rank(left[a + 1 : c], right[b + 1 : d])
        if c < len(left):
            slots += _weave_twins(left[c], right[d])
    return slots + _weave_lines(our_notes, their_notes)


def is_declaration(node: Node, parent: Node) -> bool:
    """Tell whether it would be an error to have this new child twice, as with an import or a key."""
    language = parent.language
    if node.kind in language.imports or parent.kind in language.sets:
        return True
    if node.kind in language.atoms and node.kind != "docstring":
        return not language.is_code and bool(REQUIREMENT.fullmatch(node.unquoted))
    # One more assignment to a name that was there is a step, like any other statement.
    names = names_of(node, parent)
    return bool(names) and scope_names(parent).isdisjoint(names)


def _units(run: Sequence[Item]) -> tuple[list[Unit], list[Item]]:
    """Return the units, and the notes left at the end, which belong to an older item."""
    units: list[Unit] = [[]]
    for item in run:
        units[-1].append(item)
        if not item.is_note:
            units.append([])
    return units[:-1], units[-1]


def _kept_once(ours: list[Node], theirs: list[Node], parent: Node) -> Pairs:
    """Pair what stands once in the result: an addition that the other begins with, or else declarations."""
    shorter, longer = sorted((ours, theirs), key=len)
    if all(a.shape == b.shape for a, b in zip(shorter, longer, strict=False)):
        # One short step may be the start of a longer addition by chance.
        is_chance = len(shorter) == 1 < len(longer) and may_stand_twice(shorter[0], parent)
        if not is_chance:
            return [(n, n) for n in range(len(shorter))]
    _refuse_unplaceable(ours, theirs, parent)
    language = parent.language
    alike = common(_identities(ours, theirs, parent), _identities(theirs, ours, parent))
    variables = [ours[i] for i, _ in alike if ours[i].kind not in language.imports | language.unordered]
    for names in (set(defined_by(node)) for node in variables):
        users = ([node for node in run if names & node.code_words.keys()] for run in (ours, theirs))
        if all(any(not is_declaration(node, parent) for node in nodes) for nodes in users):
            raise Conflict("each side's own steps may need their own variable")
    return alike


def _identities(nodes: list[Node], others: list[Node], parent: Node) -> list[Hashable]:
    """Give each node a value that is equal for the two sides' versions of one declaration."""
    language = parent.language
    imported = {name for node in others if node.kind in language.imports for name in defined_by(node)}
    shapes = {node.shape for node in others}
    identities: list[Hashable] = []
    for position, node in enumerate(nodes):
        if node.kind in language.imports and imported.intersection(defined_by(node)):
            identities.append(node.emptied().shape)  # two imports from one module become one
        elif node.kind in language.joined and (position == 0 or names_of(node, parent)):
            identities.append(node.emptied().shape)
        elif node.shape in shapes and is_declaration(node, parent):
            identities.append(node.shape)
        else:
            identities.append(node)
    return identities


def _refuse_unplaceable(ours: list[Node], theirs: list[Node], parent: Node) -> None:
    """Refuse two additions that cannot stand side by side, in either order."""
    if parent.form is Form.PARTS and not all(node.is_arm for node in ours + theirs):
        raise Conflict("both sides added the same part")
    if any(node.kind in parent.language.opaque for node in ours + theirs):
        raise Conflict("a macro, a preprocessor branch or a here-document is in the way")
    if parent.language.is_code:
        left, right = _updates(ours, parent), _updates(theirs, parent)
        if any(left[variable] != right[variable] for variable in left.keys() & right.keys()):
            raise Conflict("the value of a variable would depend on which side came first")


def _updates(run: list[Node], parent: Node) -> dict[bytes, set[bytes]]:
    """Map each variable that these statements change to how they do: by which operators, or anew."""
    updates: dict[bytes, set[bytes]] = {}
    for node in run:
        if found := UPDATE.match(node.text):
            updates.setdefault(found[1], set()).add(b"anew" if names_of(node, parent) else found[2])
    return updates


def may_stand_twice(node: Node, parent: Node) -> bool:
    """Tell whether two different additions may well each need this child, such as `newline()` or `"5"`."""
    if parent.form.has_commas:
        return bool(re.fullmatch(LITERAL, node.text))
    return node.words.total() <= SHORT


def _by_rank(ours: list[Unit], theirs: list[Unit]) -> Iterator[Slot]:
    def ranked(units: list[Unit]) -> Iterator[tuple[Rank, Unit]]:
        return zip(accumulate(map(_rank, units), max), units, strict=True)

    left = ((rank, [Slot(None, item, None) for item in unit]) for rank, unit in ranked(ours))
    right = ((rank, [Slot(None, None, item) for item in unit]) for rank, unit in ranked(theirs))
    # A step that may leave early goes last, where it cannot skip the other side's, which may be a guard.
    runs = (right, left) if _may_leave(ours) and not _may_leave(theirs) else (left, right)
    for _, slots in heapq.merge(*runs, key=lambda entry: entry[0]):
        yield from slots


def _may_leave(units: list[Unit]) -> bool:
    """Tell whether a statement among these jumps under some condition."""
    statements = (unit[-1].node for unit in units)
    return any(_has_jump(node) for node in statements if not (node.is_arm or always_leaves(node)))


def always_leaves(node: Node) -> bool:
    """Tell whether nothing after this statement can run."""
    return bool(EXIT.match(node.text)) and not node.parts("condition")


def _has_jump(node: Node) -> bool:
    if not node.language.is_code or not JUMP.search(node.code):
        return False
    if node.kind in node.language.unordered or node.parts("parameters"):  # a function's jumps stay in it
        return False
    return bool(JUMP.match(node.text)) or any(_has_jump(item.node) for item in node.items)


def _rank(unit: Unit) -> Rank:
    node = unit[-1].node
    if unit[0].node.text.startswith(b"#!"):
        return Rank.FIRST
    if node.kind in node.language.imports:
        return Rank.IMPORT
    if node.kind in node.language.markers or (node.is_arm and node.text.startswith(b"default")):
        return Rank.LATE
    return node.language.ranks.get(node.kind, Rank.ANYWHERE)


def _weave_twins(ours: Unit, theirs: Unit) -> list[Slot]:
    left, right = ([item.node.shape for item in unit if item.node.is_decorator] for unit in (ours, theirs))
    if left != right:
        raise Conflict("both sides added one definition, with different decorators")
    return [*_weave_lines(ours[:-1], theirs[:-1]), Slot(None, ours[-1], theirs[-1])]


def _weave_lines(ours: Sequence[Item], theirs: Sequence[Item]) -> list[Slot]:
    """Join two texts. Each keeps a line that they share by chance, unless it heads both, as `Args:` does."""
    alike = common([item.node.shape for item in ours], [item.node.shape for item in theirs])
    if len(alike) < min(len(ours), len(theirs)):
        left, right = (b" ".join(item.node.text for item in run) for run in (ours, theirs))
        are_docs = all(run[-1].node.text.startswith((b"/**", b"///")) for run in (ours, theirs))
        are_mostly_equal = len(alike) >= 3 * (max(len(ours), len(theirs)) - len(alike))
        if are_docs or are_mostly_equal or is_reworded(left, right):
            raise Conflict("the sides wrote two versions of one comment")
        alike = [(i, j) for n, (i, j) in enumerate(alike) if n == i == j or ours[i].node.is_decorator]
    slots = []
    for (a, b), (c, d) in pairwise([(-1, -1), *alike, (len(ours), len(theirs))]):
        slots += [Slot(None, item, None) for item in ours[a + 1 : c]]
        slots += [Slot(None, None, item) for item in theirs[b + 1 : d]]
        if c < len(ours):
            slots.append(Slot(None, ours[c], theirs[d]))
    return slots
