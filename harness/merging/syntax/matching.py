"""Matches the children of a side to those of the base, whether unchanged or edited."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

from harness.merging.syntax.language import Form
from harness.merging.syntax.names import names_of
from harness.merging.syntax.nodes import Item, Node
from harness.merging.syntax.threeway import Conflict

MAX_COMPARISONS = 250_000
EDITED = 0.4  # the share of its words that an item keeps, to count as edited rather than replaced
RENAMED = 0.7  # the same for one whose name changed, counting the new words too

Pairs = list[tuple[int, int]]


Rewrite = tuple[range, tuple[Item, ...]]  # a range of children, and what replaced them


@dataclass
class Changes:
    """What one side did to the base's children, by their position in the base."""

    side: Node
    kept: dict[int, Item]
    added: dict[int, tuple[Item, ...]]  # before that position
    replaced: dict[int, Rewrite]  # the rewrite that removed it

    @classmethod
    def between(cls, base: Node, side: Node) -> "Changes":
        pairs = match(base, side)
        changes = cls(side, {old: side.items[new] for old, new in pairs}, {}, {})
        for (a, b), (c, d) in pairwise([(-1, -1), *pairs, (len(base.items), len(side.items))]):
            if removed := range(a + 1, c):
                changes.replaced |= dict.fromkeys(removed, (removed, side.items[b + 1 : d]))
            elif b + 1 < d:
                changes.added[c] = side.items[b + 1 : d]
        return changes

    @cached_property
    def new(self) -> list[Item]:
        """Return the side's children that match none in the base."""
        kept = set(self.kept.values())
        return [item for item in self.side.items if item not in kept]

    @cached_property
    def new_texts(self) -> set[bytes]:
        return {item.node.text for item in self.new}

    def instead(self, position: int) -> tuple[Item, ...]:
        removed, new = self.replaced.get(position, (range(0), ()))
        return new if position == removed.start else ()


def match(base: Node, side: Node) -> Pairs:
    """Return pairs of matching child positions in the base and the side, in increasing order.

    Each pass looks only between the pairs that earlier passes found.
    """
    names = {item: names_of(item.node, parent) for parent in (base, side) for item in parent.items}

    def identical(old: Sequence[Item], new: Sequence[Item]) -> Pairs:
        counts = Counter(names[item] for item in old) | Counter(names[item] for item in new)

        def key(item: Item) -> Hashable:
            return names[item] if names[item] and counts[names[item]] == 1 else item.node.text

        return common([key(item) for item in old], [key(item) for item in new])

    def similarity(old: Item, new: Item) -> float:
        if old.node.kind != new.node.kind:
            return 0
        shared = (old.node.words & new.node.words).total()
        mutual = (2 * shared + 1) / (old.node.words.total() + new.node.words.total() + 1)
        if base.form is Form.PARTS and old.role == new.role:
            return mutual
        if names[old] and not set(names[old]) & set(names[new]):
            return mutual if mutual >= RENAMED else 0
        return mutual if names[old] or shared >= EDITED * old.node.words.total() else 0

    def edited(old: Sequence[Item], new: Sequence[Item]) -> Pairs:
        return _best(old, new, similarity)

    # Comments and decorators go last, or the `#[test]` of a new function could be taken for that of its old
    # neighbour.
    pairs: Pairs = []
    for step, notes in ((identical, False), (edited, False), (identical, True), (edited, True)):
        for (a, b), (c, d) in pairwise([(-1, -1), *pairs, (len(base.items), len(side.items))]):
            old = [n for n in range(a + 1, c) if base.items[n].is_note == notes]
            new = [n for n in range(b + 1, d) if side.items[n].is_note == notes]
            if old and new:
                found = step([base.items[n] for n in old], [side.items[n] for n in new])
                pairs += [(old[i], new[j]) for i, j in found]
        pairs.sort()
    return pairs


def common(old: Sequence[Hashable], new: Sequence[Hashable]) -> Pairs:
    """Pair the positions of what two sequences have in common, in order, favouring their ends."""
    start, end, shortest = 0, 0, min(len(old), len(new))
    while end < shortest and old[-1 - end] == new[-1 - end]:
        end += 1
    while start < shortest - end and old[start] == new[start]:
        start += 1
    left, right = old[start : len(old) - end], new[start : len(new) - end]
    counts = Counter(right)
    if sum(counts[key] for key in left) > MAX_COMPARISONS:
        raise Conflict("too many equal items to tell apart")
    blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
    return [
        *((n, n) for n in range(start)),
        *((start + i + n, start + j + n) for i, j, size in blocks for n in range(size)),
        *((len(old) - n, len(new) - n) for n in range(end, 0, -1)),
    ]


def _best(old: Sequence[Item], new: Sequence[Item], similarity: Callable[[Item, Item], float]) -> Pairs:
    """Find the most similar pairs that do not cross. An item with two equally good matches gets neither."""
    if len(old) * len(new) > MAX_COMPARISONS:
        return []
    scores = [(s, i, j) for i, a in enumerate(old) for j, b in enumerate(new) if (s := similarity(a, b))]
    rows, columns = Counter((s, i) for s, i, _ in scores), Counter((s, j) for s, _, j in scores)
    pairs: Pairs = []
    for score, i, j in sorted(scores, reverse=True):
        if rows[score, i] == columns[score, j] == 1 and all((i - a) * (j - b) > 0 for a, b in pairs):
            pairs.append((i, j))
    return pairs
