"""Tells what is certain in a syntax-aware merge from what is a guess.

Certain is a short list. Both sides changed one of their language's `containers`, and there they edited or
removed different named things, or added differently named declarations, imports or keys. All else is a guess.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, product, takewhile
from typing import NamedTuple

from harness.merging.outline import version_of
from harness.merging.syntax.language import Form
from harness.merging.syntax.lookalikes import Addition, is_step, name_words
from harness.merging.syntax.matching import Changes
from harness.merging.syntax.names import names_of, parameters_of, scope_names
from harness.merging.syntax.nodes import WORD, Item, Node
from harness.merging.syntax.trees import MergedNode

VERSION_PART = re.compile(rb"(?i)major|minor|micro|tiny|(?<!dis)patch")
ROUTE = re.compile(rb"""["']/""")
QUALIFIED = re.compile(rb"\b(\w+)(?:\.|::|->)(?=(\w+))")
VERSIONED = re.compile(rb"(?m)^[^\w\n]*+([A-Za-z]++)[^\n]*?(?<![\d.])((\d+)(?:\.\d+)+)")


class Edit(NamedTuple):
    """What one side did to one child. An added child has no `old`, and a removed one no `new`."""

    side: Changes
    position: int  # twice its position in the base, or one less for what was added above that
    old: Item | None
    new: Item | None
    names: tuple[bytes, ...]

    @property
    def item(self) -> Item:
        return next(item for item in (self.new, self.old) if item)


def guessed_lines(tree: Node, merged: Sequence[MergedNode]) -> list[range]:
    """Return the indexes of the lines that are a guess."""
    return list(_guesses(tree, 0, {entry.node: entry for entry in merged}))


def _guesses(node: Node, line: int, merged: dict[Node, MergedNode]) -> Iterator[range]:
    if not (entry := merged.get(node)):
        return
    whole = range(line, line + node.text.count(b"\n") + 1)
    is_emptied = not node.items and entry.ours.side.items and entry.theirs.side.items
    if node.kind not in node.language.containers or node.form is Form.COMMENT or is_emptied:
        yield whole
        return
    doubts = list(_doubts(entry))
    doubted = {item for edit in doubts for item in (edit.old, edit.new) if item}
    if doubts and not (node.form.is_list and all(edit.new for edit in doubts)):
        yield whole
        return
    line += node.body.head.count(b"\n")
    for slot, item in zip(entry.slots, node.items, strict=True):
        first = line + item.gap.count(b"\n")
        line += item.text.count(b"\n")
        if doubted.intersection(slot):
            yield range(first, line + 1)
        else:
            yield from _guesses(item.node, first, merged)


def _doubts(entry: MergedNode) -> Iterator[Edit]:
    """Yield the edits to a container's own children that are not on the list of what is certain."""
    ours, theirs = _edits(entry, entry.ours, entry.theirs), _edits(entry, entry.theirs, entry.ours)
    if not entry.base.form.is_list:
        # As when one side gave a class another parent, and the other gave it a method.
        if (ours or theirs) and not all(edit.item.node.kind == "comment" for edit in ours + theirs):
            yield from ours + theirs
        return
    known = scope_names(entry.base)
    for run in _meetings(ours + theirs):
        if not _is_certain(run, known):
            yield from run
    unnamed = [[edit for edit in edits if _is_unnamed_addition(edit)] for edits in (ours, theirs)]
    if all(unnamed):
        yield from unnamed[0] + unnamed[1]
    yield from _uses_of_moved(ours, theirs, known)
    yield from _uses_of_moved(theirs, ours, known)
    yield from _copies(ours, theirs, known)
    yield from _missed_changes(entry.base, ours, theirs)
    yield from _missed_changes(entry.base, theirs, ours)


def _edits(entry: MergedNode, side: Changes, other: Changes) -> list[Edit]:
    """List what a side did and the other did not. A child that both edited is judged by its own children."""
    base, edits = entry.base, []
    shared = {item.node.shape for item in other.new}

    def add(position: int, old: Item | None, new: Item | None) -> None:
        names = (name for item in (old, new) if item for name in names_of(item.node, base))
        edits.append(Edit(side, position, old, new, tuple(dict.fromkeys(names))))

    joined = {item for slot in entry.slots if slot.ours and slot.theirs for item in slot[1:]}
    for position in range(len(base.items) + 1):
        for new in (*side.added.get(position, ()), *side.instead(position)):
            if new not in joined and not (new.node.shape in shared and _is_import(new.node)):
                add(2 * position - 1, None, new)
        if position == len(base.items):
            break
        old, mine, its = base.items[position], side.kept.get(position), other.kept.get(position)
        if not mine and its:
            add(2 * position, old, None)
        elif mine and its and mine.node.shape != old.node.shape == its.node.shape:
            add(2 * position, old, mine)
    return edits


def _meetings(edits: list[Edit]) -> Iterator[list[Edit]]:
    """Yield the runs of edits, with no untouched child between them, in which both sides have a part."""
    runs: list[list[Edit]] = []
    for edit in sorted(edits, key=lambda edit: edit.position):
        if runs and edit.position <= runs[-1][-1].position + (1 if edit.position % 2 else 2):
            runs[-1].append(edit)
        else:
            runs.append([edit])
    return (run for run in runs if any(edit.side is not run[0].side for edit in run))


def _is_certain(run: list[Edit], known: set[bytes]) -> bool:
    """Tell whether neighbouring edits of both sides are all to things that have their own names."""
    things = [edit for edit in run if not edit.item.is_note]
    # A comment or a decorator belongs to the thing below it, so the same side must have touched that.
    for _, group in groupby(sorted(run, key=lambda edit: id(edit.side)), key=lambda edit: id(edit.side)):
        own = list(group)
        for note, below in zip(own, [*own[1:], None], strict=True):
            if note.item.is_note and not (below and below.position <= note.position + 2):
                return False
    if any(edit.new and edit.item.node.is_decorator and ROUTE.search(edit.item.node.text) for edit in run):
        return False  # Of two routes, the first that matches is taken.
    if not all(_is_import(edit.item.node) or edit.names for edit in things):
        return False
    if any(edit.old and not edit.item.node.parts("body") and _is_version_part(edit) for edit in things):
        return False  # `MINOR` and `PATCH` are parts of one value.
    added = [edit for edit in things if not edit.old]
    if any(_changes_signature(edit) and any(one.side is not edit.side for one in added) for edit in things):
        return False  # The new neighbour may need the same change.
    return all(_is_declaration(edit, known) for edit in added)


def _changes_signature(edit: Edit) -> bool:
    if not (edit.old and edit.new and parameters_of(edit.old.node)):
        return False
    old, new = (
        [part.shape for part in one.node.items if part.role != "body"] for one in (edit.old, edit.new)
    )
    return old != new


def _is_version_part(edit: Edit) -> bool:
    return any(VERSION_PART.search(name) for name in edit.names)


def _is_import(node: Node) -> bool:
    return node.kind in node.language.imports


def _is_declaration(edit: Edit, known: set[bytes]) -> bool:
    """Tell whether an added child means the same wherever it stands among the other side's."""
    node, parent = edit.item.node, edit.side.side
    language = node.language
    if _is_import(node) or parent.kind in language.sets:
        return True
    while node.kind in language.wrappers and node.kind not in language.unordered:
        if len(inner := [item.node for item in node.items if item.node.items]) != 1:
            return False
        node = inner[0]
    if node.kind == "section":
        return not version_of(node.body.head)  # Which release an entry belongs to takes judgement.
    if node.kind in language.unordered:
        return True
    # A field with a type may be filled by its position, as in a dataclass.
    is_variable = node.kind in language.assignments or node.kind in language.variables
    is_field = parent.kind == "block" and bool(node.parts("type"))
    return is_variable and not is_field and known.isdisjoint(edit.names)


def _is_unnamed_addition(edit: Edit) -> bool:
    """Tell whether it adds something that no name stands for. A variable does not name a script's step."""
    if edit.old or edit.item.is_note or _is_import(edit.item.node):
        return False
    return not edit.names or is_step(edit.item.node, edit.side.side)


def _uses_of_moved(mover: list[Edit], other: list[Edit], known: set[bytes]) -> Iterator[Edit]:
    """Yield what a side moved or defined once more, and the other side's new code that uses it."""
    for edit in mover:
        if edit.old or not edit.item.node.language.is_code or _is_import(edit.item.node):
            continue
        words = {word for name in known.intersection(edit.names) for word in WORD.findall(name)[-1:]}
        if users := [one for one in other if one.new and words & one.new.node.code_words.keys()]:
            yield from (edit, *users)


def _copies(ours: list[Edit], theirs: list[Edit], known: set[bytes]) -> Iterator[Edit]:
    """Yield what both sides added under names that differ, with little else to tell the two apart."""
    sides = [
        [edit for edit in edits if not edit.old and edit.names and not _is_import(edit.item.node)]
        for edits in (ours, theirs)
    ]
    if not all(sides):
        return
    old = name_words(known)
    left, right = ([(edit, Addition.of(edit.item.node, edit.names, old)) for edit in side] for side in sides)
    for (one, a), (other, b) in product(left, right):
        if a.is_like(b):
            yield from (one, other)


def _missed_changes(base: Node, changer: list[Edit], other: list[Edit]) -> Iterator[Edit]:
    """Yield a change that one side made to its neighbours, and the other side's new code that lacks it."""
    if not (changer and other):
        return
    added = [edit for edit in other if not edit.old and not edit.item.is_note]
    edited = [edit for edit in changer if edit.old and edit.new and not edit.item.is_note]
    edited = [edit for edit in edited if b"\n" not in edit.item.node.text.strip()]
    if added and len(edited) > max(3, sum(not item.is_note for item in base.items) / 2):
        yield from (*edited, *added)  # As when every field got a tag, or every dependency a new version.
    yield from _uses_of_replaced(changer, other)
    if base.language.is_code:
        yield from _imports_beside_moved(changer, added)


def _uses_of_replaced(changer: list[Edit], other: list[Edit]) -> Iterator[Edit]:
    """Yield the edits that replaced some wording, and the other side's new text that has the old wording."""
    new_uses = [(edit, _wording(edit.new) - _wording(edit.old)) for edit in other]
    for edit in changer:
        if not (edit.old and edit.new):
            continue
        before, after = edit.old.node.code_words, edit.new.node.code_words
        # An `a.x` that left with its `x` was removed, not replaced.
        gone = {(a, x) for a, x in _wording(edit.old) - _wording(edit.new) if after[x] >= before[x]}
        if users := [one for one, uses in new_uses if gone & uses]:
            yield from (edit, *users)


def _wording(item: Item | None) -> set[tuple[bytes, bytes]]:
    """Return what new text may copy from an item: each `a.x` and line with a call, or data's versions."""
    if not item or item.is_note or _is_import(item.node):
        return set()
    node = item.node
    if node.language.is_code:
        lines = {(line, b"") for line in node.code_lines if b"(" in line and len(WORD.findall(line)) > 1}
        return lines | set(QUALIFIED.findall(node.code))
    # Packages that are released together share a version, or the start of their name and a major version.
    found = VERSIONED.findall(node.uncommented)
    return {(text, b"") for name, version, major in found for text in (version, name + b" " + major)}


def _imports_beside_moved(changer: list[Edit], added: list[Edit]) -> Iterator[Edit]:
    """Yield an import that moved within its package, and the other side's new imports from that package."""
    olds = [path for edit in changer if (path := _import_path(edit.old))]
    news = [(edit, path) for edit in changer if (path := _import_path(edit.new))]
    for old, (edit, new) in product(olds, news):
        package = [
            word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))
        ]
        if old == new or old[-1] != new[-1] or not package:
            continue
        if users := [one for one in added if _import_path(one.new)[: len(package)] == package]:
            yield from (edit, *users)


def _import_path(item: Item | None) -> list[bytes]:
    words = item.node.uncommented_words if item and _is_import(item.node) else []
    return [word for word in words if word not in (b"import", b"from", b"use", b"using", b"include")]
