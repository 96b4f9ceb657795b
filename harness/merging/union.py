"""The `union` merge rule: keeps both sides' entries, each once and under the right heading.

New entries and identical headings are certain. All else that it merges is a guess.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise, product, takewhile

from harness.merging.outline import (
    BULLET,
    ENTRY,
    UNRELEASED,
    Block,
    gap_between_bullets,
    is_reworded,
    read_outline,
    version_of,
)
from harness.merging.places import MergedFile
from harness.merging.syntax.threeway import Conflict, merge_text, pick_words, prefer

MAX_BYTES = 8_000_000
MAX_COMPARISONS = 10_000
SETTING = re.compile(rb"\s*([\w.\[\]-]+)\s*(?:[=<>~!:@]|$)")  # a line that names a key or a package
ONE_NAME = re.compile(rb"\s*\S*\w\S*(?<!:)\s*")  # a whole entry of a plain list, such as a path

Key = tuple[bytes, int]  # a block's words, and how many earlier siblings have the same words
Siblings = dict[Key, Block]


def merge_union(base: bytes, ours: bytes, theirs: bytes) -> MergedFile | None:
    """Return both sides' additions, edits and deletions, or None where they disagree about one entry."""
    guessed: list[range] = []

    def merge(*versions: bytes) -> bytes:
        roots, endings = zip(*map(read_outline, versions), strict=True)
        merged = _merge(*roots, gap=gap_between_bullets(*roots))
        _refuse_contested_moves(merged, *roots)
        _refuse_doubled_sections(merged, *roots)
        _refuse_reworded_entries(*roots)
        merged = replace(merged, is_guess=merged.is_guess or _repeats_an_entry(merged, *roots))
        guessed.extend(_guessed_lines(merged))
        return b"".join(block.gap + block.text for block in merged.walk()) + bytes(prefer(*endings))

    content = merge_text(merge, base, ours, theirs, limit=MAX_BYTES)
    return None if content is None else MergedFile(content, guessed)


def _guessed_lines(root: Block) -> Iterator[range]:
    line = 0
    for block in (root, *root.walk()):
        if block.is_guess:
            size = sum((one.gap + one.text).count(b"\n") for one in (block, *block.walk()))
            yield range(line, line + size + 1)
        line += (block.gap + block.text).count(b"\n")


def _merge(base: Block, ours: Block, theirs: Block, *, gap: bytes) -> Block:
    """Merge a block. `gap` goes between two bullets where their own list does not show its spacing."""
    if ours == base or theirs in (base, ours):
        return prefer(base, ours, theirs)
    old, left, right = map(_keyed, (base, ours, theirs))
    is_certain = _only_adds(old, left) and _only_adds(old, right) and _are_separate(old, left, right)
    # A new line such as `Before:` is no heading: what each side put below it belongs to that side's entry.
    if ours.text and not base.text and _is_plain(ours) and left.keys() != right.keys():
        if any(map(_is_plain, (*ours.children, *theirs.children))):
            raise Conflict("both sides added one line, with different text below it")
        is_certain = False
    left, right = _follow_edits(old, left, right), _follow_edits(old, right, left)
    _refuse_doubled_release(old, left, right)
    kept = {
        key: block
        for key in _order(old, left, right)
        if (block := _merge_child(old.get(key), left.get(key), right.get(key), gap))
    }
    # A new entry that came after the other side's new heading would fall under it.
    kept = dict(sorted(kept.items(), key=lambda child: -min(child[1].depth, ENTRY)))
    kept = _newest_first(kept, old, left, right)
    if _descends(left) and _descends(right) and not _descends(kept):
        raise Conflict("the releases would be out of order")
    text = pick_words(base.text, ours.text, theirs.text)
    return replace(
        ours,
        text=text,
        children=_spaced(kept, gap if ours.is_heading else b"", old, left, right),
        is_guess=not is_certain,
    )


def _only_adds(base: Siblings, side: Siblings) -> bool:
    return [key for key in side if key in base] == list(base)


def _are_separate(base: Siblings, ours: Siblings, theirs: Siblings) -> bool:
    """Tell whether what the sides added under one heading are whole entries, each about its own subject."""
    left, right = (
        [block for key, block in side.items() if key not in base and key not in other]
        for side, other in ((ours, theirs), (theirs, ours))
    )
    if not (left and right):
        return True
    if all(any(block.is_heading or _is_label(block) for block in own) for own in (left, right)):
        return False
    lines = [[block for block in own if _is_plain(block) and not block.children] for own in (left, right)]
    # Among bullets, a plain line is a title for those below it.
    has_bullets = any(re.match(BULLET, block.text) for block in (*ours.values(), *theirs.values()))
    if any(lines) and has_bullets:
        return False
    names = [{found[1].lower() for one in own if (found := SETTING.match(one.text))} for own in lines]
    # A line that both added may be a part of two longer entries, such as a closing bracket or a label.
    shared = (block for key, block in ours.items() if key in theirs and key not in base)
    in_records = _in_new_paragraphs(base, ours) | _in_new_paragraphs(base, theirs)
    return not names[0] & names[1] and not any(
        _is_plain(block)
        and (has_bullets or block.children or block.text in in_records or not ONE_NAME.fullmatch(block.text))
        for block in shared
    )


def _in_new_paragraphs(base: Siblings, side: Siblings) -> set[bytes]:
    """Return the new lines in a group of lines that is new as a whole, such as a name and its licence."""
    groups: list[list[Key]] = []
    for key, block in side.items():
        if block.gap or not groups:
            groups.append([])
        groups[-1].append(key)
    new = (group for group in groups if len(groups) > 1 and len(group) > 1 and base.keys().isdisjoint(group))
    return {side[key].text for group in new for key in group}


def _is_plain(block: Block) -> bool:
    return not block.is_heading and not re.match(BULLET, block.text)


def _is_label(block: Block) -> bool:
    """Tell whether a plain line serves as a heading: it has lines indented below it, or names a release."""
    return _is_plain(block) and bool(block.children or re.match(rb"(?i)\W*(version |v)?\d+\.\d", block.text))


def _repeats_an_entry(merged: Block, base: Block, ours: Block, theirs: Block) -> bool:
    """Tell whether an entry that both sides added stands twice, under different headings."""
    result, old, left, right = (
        Counter(tuple(text.split()) for text, _ in root.entries()) for root in (merged, base, ours, theirs)
    )
    return any(result[words] > max(left[words], right[words]) for words in (left - old) & (right - old))


def _refuse_doubled_release(base: Siblings, ours: Siblings, theirs: Siblings) -> None:
    """Refuse two new headings for one release, such as `1.1 (next)` and `1.1 (in progress)`."""
    left, right = (
        {version_of(key[0]) for key in side.keys() - base.keys() - other.keys() if side[key].is_heading}
        for side, other in ((ours, theirs), (theirs, ours))
    )
    if any(left & right):
        raise Conflict("both sides added one release, under different headings")


def _newest_first(kept: Siblings, base: Siblings, *sides: Siblings) -> Siblings:
    """Sort the releases that the sides added above all older ones, if each added one."""
    headings = [key for key, block in kept.items() if block.is_heading]
    new = list(takewhile(lambda key: key not in base, headings))
    versions = {key: version_of(key[0]) for key in new}
    if new == headings or not all(versions.values()) or any(set(new) <= side.keys() for side in sides):
        return kept
    moved = dict(zip(new, sorted(new, key=versions.__getitem__, reverse=True), strict=True))
    return {key: kept[key] for key in (moved.get(place, place) for place in kept)}


def _descends(siblings: Siblings) -> bool:
    versions = filter(None, (version_of(block.text) for block in siblings.values() if block.is_heading))
    return all(above >= below for above, below in pairwise(versions))


def _merge_child(base: Block | None, ours: Block | None, theirs: Block | None, gap: bytes) -> Block | None:
    if ours and theirs:
        return _merge(base or Block(), ours, theirs, gap=gap)
    survivor = ours or theirs
    if not base or not survivor:
        return survivor
    if survivor.text.split() != base.text.split():
        raise Conflict("one side edited an entry that the other removed")
    # A heading that one side removed must stay if the other side added something below it.
    rest = _merge(base, survivor, replace(base, children=[]), gap=gap)
    return rest if rest.children else None


def _keyed(parent: Block) -> Siblings:
    seen: Counter[bytes] = Counter()
    keyed = {}
    for block in parent.children:
        words = b" ".join(block.text.split())
        keyed[words, seen[words]] = block
        seen[words] += 1
    return keyed


def _follow_edits(base: Siblings, side: Siblings, other: Siblings) -> Siblings:
    """Return `side` with each reworded block under the key that it had in the base."""
    gone = [key for key in base if key not in side]
    new = [key for key in side if key not in base and key not in other]
    if len(gone) * len(new) > MAX_COMPARISONS:
        return side
    scores = [(_similarity(base[old], side[key]), old, key) for old in gone for key in new]
    was: dict[Key, Key] = {}
    for score, old, key in sorted(scores, reverse=True):
        if score > 0.6 and key not in was and old not in was.values():
            was[key] = old
    return {was.get(key, key): block for key, block in side.items()}


def _similarity(old: Block, new: Block) -> float:
    if old.depth != new.depth:
        return 0
    if not old.is_heading:
        return SequenceMatcher(None, old.text[:500], new.text[:500]).ratio()
    if UNRELEASED.search(old.text) and not UNRELEASED.search(new.text):
        return 0  # a release was cut, and what the other side added is not in it
    before, after = ({block.text for block in heading.walk()} for heading in (old, new))
    return len(before & after) / max(len(before), 1)


def _order(base: Siblings, ours: Siblings, theirs: Siblings) -> list[Key]:
    """List every key, in the order of the side that reordered. At the same position, ours come first."""
    shared = [
        [key for key in side if key in base and key in ours and key in theirs]
        for side in (base, ours, theirs)
    ]
    lead, other = (theirs, ours) if shared[0] == shared[1] != shared[2] else (ours, theirs)
    # Each key that only `other` has waits behind the last key above it that both have.
    waiting: dict[Key | None, list[Key]] = {}
    anchor = None
    for key in other:
        if key in lead:
            anchor = key
        else:
            waiting.setdefault(anchor, []).append(key)
    order: list[Key] = []
    pending = waiting.get(None, [])
    for key in lead:
        if key in other:
            order += [*pending, key]
            pending = waiting.get(key, [])
        else:
            # A block with which `lead` replaced an older one goes below that one, if the older has to stay.
            while pending and pending[0] in base:
                order.append(pending.pop(0))
            order.append(key)
    return order + pending


def _spaced(kept: Siblings, usual: bytes, *versions: Siblings) -> list[Block]:
    """Return the blocks, each with the blank lines that a side had between it and the block above."""
    gaps = [{pair: side[pair[1]].gap for pair in pairwise([None, *side]) if pair[1]} for side in versions]
    spaced = []
    for above, key in zip([None, *kept], kept, strict=False):
        base, ours, theirs = (known.get((above, key)) for known in gaps)
        if ours is not None and theirs is not None:
            gap = prefer(base, ours, theirs)
        elif (gap := theirs if ours is None else ours) is None:
            gap = _new_gap(kept[above] if above else None, kept[key], versions, usual)
        spaced.append(replace(kept[key], gap=gap or b""))
    return spaced


def _new_gap(above: Block | None, block: Block, versions: tuple[Siblings, ...], usual: bytes) -> bytes:
    if above is None:
        return next(first.gap for side in versions[::-1] for first in side.values())
    if block.is_heading:
        if block.gap:
            return block.gap
        return b"\n" if any(other.gap for side in versions for other in side.values()) else b""
    neighbours = (pair for side in versions for pair in pairwise(side.values()))
    alike = (b.gap for a, b in neighbours if (a.text[:1], b.text[:1]) == (above.text[:1], block.text[:1]))
    later = (b.gap for side in versions for _, b in pairwise(side.values()) if b.text == block.text)
    return next(alike, next(later, b"" if _is_plain(block) else usual))


def _refuse_contested_moves(*roots: Block) -> None:
    """Refuse an entry that one side moved and the other moved, removed or added to.

    The merge would bring it back or duplicate it.
    """
    merged, base, ours, theirs = (Counter(block.text for block in root.walk()) for root in roots)
    outermost = {block.text for block in roots[0].children}
    for block in roots[1].walk():
        # These appear once in every release, so their text does not identify them.
        if (block.is_heading and block.text not in outermost) or UNRELEASED.fullmatch(block.text.strip()):
            continue
        old, left, right = (counts[block.text] for counts in (base, ours, theirs))
        allowed = prefer(old, left, right)
        if block.is_heading or block.children:
            allowed = max(allowed, 1)
        if old in (left, right) and merged[block.text] > allowed:
            raise Conflict("both sides moved or removed one entry")


def _refuse_doubled_sections(merged: Block, base: Block, ours: Block, theirs: Block) -> None:
    """Refuse a section that both sides added, under headings that differ in level or in wording."""
    result, old, left, right = map(_sections, (merged, base, ours, theirs))
    for key, count in result.items():
        if not old[key] and left[key] and right[key] and count > max(left[key], right[key]):
            raise Conflict("both sides added one section, under different headings")


def _sections(root: Block) -> Counter[tuple[bytes, ...]]:
    """Count the sections, keyed by their whole list of entries and by their title with each entry."""
    found: Counter[tuple[bytes, ...]] = Counter()
    for section in (block for block in root.walk() if block.is_heading):
        title = b" ".join(re.findall(rb"\w+", section.text.lower()))
        entries = [b" ".join(block.text.split()) for block in section.children if not block.is_heading]
        found.update((title, entry) for entry in entries)
        if len(entries) > 1:
            found[tuple(sorted(entries))] += 1
    return found


def _refuse_reworded_entries(*roots: Block) -> None:
    """Refuse a new entry that both sides added under one heading in different words."""
    base, ours, theirs = ({text: above[-1:] for text, above in root.entries()} for root in roots)
    left, right = ours.keys() - base.keys() - theirs.keys(), theirs.keys() - base.keys() - ours.keys()
    if len(left) * len(right) > MAX_COMPARISONS:
        return
    for one, other in product(left, right):
        if ours[one] == theirs[other] and one.split() != other.split() and is_reworded(one, other):
            raise Conflict("both sides added one entry, in different words")
