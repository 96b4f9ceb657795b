"""Refuses a result in which one side's new code uses something as it was before the other side changed it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from harness.merging.syntax.language import Form, Rank
from harness.merging.syntax.matching import match
from harness.merging.syntax.names import defined_by, names_of, parameters_of
from harness.merging.syntax.nodes import WORD, Node
from harness.merging.syntax.threeway import Conflict
from harness.merging.syntax.trees import MergedNode

TYPE_ROLES = ("type", "return_type", "returns", "result")
CONSTRUCTORS = (b"__init__", b"constructor", b"__construct", b"initialize")
RECEIVERS = ((b"self",), (b"cls",))
# Each name, and each name with the one that qualifies it.
NAME = re.compile(rb"\b(?=([A-Za-z_]\w*)((?:\.|::|->)[A-Za-z_]\w*)?)")
CALL_PARTS = re.compile(rb"(\w*)\(|[)\[\]{},]|(?<![=!<>])=(?![=>])|\?:")
PATH = re.compile(rb"""["'<]([\w./@-]*\w)/([\w.-]+)["'>]""")  # its folder and its file
INTEGER = re.compile(rb"(?<![\w.-])\d{1,3}(?![\w.-])")
TOKEN = re.compile(rb"[A-Za-z0-9\x80-\xff]+|\S")  # `_` stands apart, so that a prefix of names is a token
PHRASE_TOKENS = 3
MIN_PHRASE_LINES = 3  # a phrase that is removed from fewer lines may be gone by chance

Signature = list[tuple[bytes, ...]]  # the names of each parameter


def refuse_stale_uses(result: Node, base: Node, ours: Node, theirs: Node) -> None:
    """Apply the rules that look at whole files."""
    _refuse_shared_count(result, base, ours, theirs)
    _refuse_removed_phrase(result, base, ours, theirs)
    if not result.language.is_code:
        return
    for side in (ours, theirs):
        _refuse_renamed(result, base, side)
        _refuse_moved_folder(result, base, side)
        _refuse_retyped(result, base, side, is_local=False)
    _refuse_old_calls(result, base, ours, theirs)


def refuse_stale_parameters(result: Node, ours: Node, theirs: Node, merged: Sequence[MergedNode]) -> None:
    """Apply the rules for the functions and calls among `merged`, the nodes that both sides changed."""
    for function in merged:
        if parameters_of(function.node):
            _refuse_retyped(function.node, function.base, function.ours.side, is_local=True)
            _refuse_retyped(function.node, function.base, function.theirs.side, is_local=True)
    _refuse_misplaced_arguments(result, ours, theirs, merged)


def _lines_only_in(node: Node, other: Node) -> list[bytes]:
    return list(node.code_lines - other.code_lines)


def _refuse_shared_count(result: Node, base: Node, ours: Node, theirs: Node) -> None:
    """Refuse a number that both sides incremented alike while adding something: it may be a count."""
    if result.code.split() in (ours.code.split(), theirs.code.split()):
        return
    removed = set(_lines_only_in(base, ours)) & set(_lines_only_in(base, theirs))
    before = {INTEGER.sub(b"0", line): line for line in removed}
    for line in set(_lines_only_in(ours, base)) & set(_lines_only_in(theirs, base)) if before else ():
        if old := before.get(INTEGER.sub(b"0", line)):
            numbers = zip(INTEGER.findall(old), INTEGER.findall(line), strict=False)
            if any(0 < int(new) - int(was) < 10 for was, new in numbers):
                raise Conflict("both sides raised one number, and each may need its own step")


def _refuse_removed_phrase(result: Node, base: Node, ours: Node, theirs: Node) -> None:
    """Refuse a phrase that one side adds after the other removed all of its several uses."""
    old, merged = _uncommented_lines(base), _uncommented_lines(result)
    for side in (ours, theirs):
        lines = _uncommented_lines(side)
        removed = Counter(phrase for line in (old - lines).elements() for phrase in _phrases(line))
        added = {phrase for line in merged - lines for phrase in _phrases(line)}
        widespread = sorted(phrase for phrase in added if removed[phrase] >= MIN_PHRASE_LINES)
        kept = _spaced(TOKEN.findall(side.uncommented)) if widespread else b""
        for phrase in widespread:
            if phrase not in kept and WORD.search(phrase):
                raise Conflict(f"one side no longer writes {phrase.strip()!r}, which the other adds")


def _uncommented_lines(file: Node) -> Counter[bytes]:
    return Counter(map(bytes.strip, file.uncommented.splitlines()))


def _phrases(line: bytes) -> set[bytes]:
    """Return each short run of tokens in a line."""
    tokens = TOKEN.findall(line)
    sizes = range(1, PHRASE_TOKENS + 1)
    return {_spaced(tokens[start : start + size]) for start in range(len(tokens)) for size in sizes}


def _spaced(tokens: list[bytes]) -> bytes:
    """Put a space on both sides of each token, so that a search finds only whole ones."""
    return b" %s " % b" ".join(tokens)


def _names_in(lines: Sequence[bytes]) -> set[bytes]:
    found = NAME.findall(b"\n".join(lines))
    return {name for name, _ in found} | {name + member for name, member in found}


def _refuse_renamed(result: Node, base: Node, side: Node) -> None:
    """Refuse a name that one side replaced everywhere, and that the other side brings back."""
    removed = _lines_only_in(base, side)
    added = b"\n".join(_lines_only_in(side, base))
    for name in _names_in(removed) & _names_in(_lines_only_in(result, side)):
        whole = re.compile(rb"\b%s\b" % re.escape(name))
        if side.code_words[name] or whole.search(side.code):
            continue
        for line in filter(whole.search, removed):
            pieces = whole.split(line)
            renamed = rb"[\w.:>$-]+".join(map(re.escape, pieces))
            is_member = not WORD.fullmatch(name)
            if is_member and re.match(rb"\s*=(?!=)", pieces[1]):
                raise Conflict(f"one side no longer sets {name!r}, which the other uses")
            if WORD.search(b"".join(pieces)) and re.search(rb"(?m)^%s$" % renamed, added):
                raise Conflict(f"one side renamed {name!r}, which the other uses")


def _refuse_moved_folder(result: Node, base: Node, side: Node) -> None:
    """Refuse a new path, as in an import, into a folder whose files the other side has moved."""
    merged, old, new = (set(PATH.findall(version.text)) for version in (result, base, side))
    left = {folder for folder, _ in merged} - {folder for folder, _ in new}
    moved = {file for _, file in new - old}
    if any(folder in left and file in moved for folder, file in old - new):
        raise Conflict("one side moved a folder that the other uses")


def _refuse_retyped(result: Node, base: Node, side: Node, *, is_local: bool) -> None:
    """Refuse the other side's new uses of a name whose type or signature `side` changed."""
    newly_used = result.code_words - side.code_words
    for name in _retyped(base, side, is_local=is_local) if newly_used else ():
        if any(newly_used[word] for word in WORD.findall(name)[-1:]):
            raise Conflict(f"one side changed the type of {name!r}, which the other uses")


def _retyped(base: Node, side: Node, *, is_local: bool) -> Iterator[bytes]:
    """Yield the names below `base` that have another type in `side`. Only `is_local` looks in functions."""
    for i, j in match(base, side):
        old, new = base.items[i].node, side.items[j].node
        if old.text == new.text or old.kind != new.kind or old.form is Form.COMMENT:
            continue
        if _types(old) and _types(new) and _types(old) != _types(new):
            yield from defined_by(old)
        if (before := parameters_of(old)) and (after := parameters_of(new)):
            if any(_retyped(before, after, is_local=True)):
                yield from defined_by(old)
            if not is_local:
                continue
        yield from _retyped(old, new, is_local=is_local)


def _types(node: Node) -> list[bytes]:
    """Return the type names in a definition. An inline type, such as a struct, is left out."""
    return [b"".join(part.text.split()) for part in node.parts(*TYPE_ROLES) if b"{" not in part.text]


def _refuse_old_calls(result: Node, base: Node, ours: Node, theirs: Node) -> None:
    """Refuse a new call with the old number of arguments, after the other side changed all calls."""
    merged, old, *sides = map(_argument_counts, (result, base, ours, theirs))
    for name, counts in old.items():
        for side in sides:
            if name in side and not counts & side[name] and (counts - side[name]) & merged.get(name, set()):
                raise Conflict(f"one side changed the arguments of {name!r}, which the other calls")


def _argument_counts(file: Node) -> dict[bytes, set[int]]:
    """Map each called name to its argument counts, without keywords and optional parameters."""
    counts: dict[bytes, set[int]] = {}
    code = file.code
    names: list[bytes] = []  # one for each open bracket
    given: list[int] = []
    for part in CALL_PARTS.finditer(code):
        mark = part[0][-1:]
        if mark in b"([{":
            names.append(part[1] or b"")
            given.append(1)
        elif names and mark in b")]}":
            name, count = names.pop(), given.pop()
            if code[max(part.start() - 80, 0) : part.start()].rstrip().endswith((b"(", b",")):
                count -= 1
            if name:
                counts.setdefault(name, set()).add(count)
        elif names:
            given[-1] += 1 if mark == b"," else -1
    return counts


def _refuse_misplaced_arguments(result: Node, ours: Node, theirs: Node, merged: Sequence[MergedNode]) -> None:
    """Refuse a call that would give an argument by position to the other side's parameter, or to none."""
    changed = {entry.node: entry for entry in merged}
    widened = dict(_signatures(result, None, changed))
    for call in (entry.node for entry in merged):
        for index, item in enumerate(call.items):
            if item.node.form is Form.ARGUMENTS and item.node in changed:
                entry = changed[item.node]
                most = max(_positional(entry.ours.side), _positional(entry.theirs.side))
                if _positional(item.node) > max(most, _positional(entry.base)):
                    signature = widened.get(_callee(call, index))
                    if signature is None or len(signature) < _positional(item.node):
                        raise Conflict("both sides added arguments, which may be for one parameter")
    for name, after in widened.items():
        for side in (ours, theirs):
            for other, before in _signatures(side, name, changed):
                if other == name and set(before) <= set(after):
                    for old, new in enumerate(map(after.index, before)):
                        if new > old and _calls_filling(result, name, new) < _calls_filling(side, name, old):
                            raise Conflict(f"a call of {name!r} would fill the wrong parameter")


def _signatures(
    node: Node, wanted: bytes | None, changed: dict[Node, MergedNode], name: bytes = b""
) -> Iterator[tuple[bytes, Signature]]:
    """Yield the signatures of the functions named `wanted`, or if that is None, of those in `changed`."""
    own = next(defined_by(node), name) if node.kind not in node.language.binders else name
    if own not in CONSTRUCTORS:
        name = b"".join(WORD.findall(own)[-1:])
    for item in node.items:
        if not (item.node in changed if wanted is None else wanted == name or wanted in item.node.text):
            continue
        if item.role == "parameters":
            # What follows `*` or `...rest` cannot be filled by position.
            fixed = takewhile(lambda p: node.language.ranks.get(p.node.kind) != Rank.LAST, item.node.items)
            names = (names_of(parameter.node, item.node) for parameter in fixed)
            yield name, [names for names in names if names and names not in RECEIVERS]
        else:
            yield from _signatures(item.node, wanted, changed, name)


def _callee(call: Node, index: int) -> bytes:
    """Return the name before the argument list at this position."""
    return b"".join(WORD.findall(call.items[index - 1].node.text)[-1:])


def _positional(arguments: Node) -> int:
    keywords = arguments.language.keywords
    return sum(1 for item in arguments.items if not item.is_note and item.node.kind not in keywords)


def _calls_filling(node: Node, name: bytes, position: int) -> int:
    count = 0
    for index, item in enumerate(node.items):
        if (
            item.node.form is Form.ARGUMENTS
            and _callee(node, index) == name
            and _positional(item.node) > position
        ):
            count += 1
        if name in item.node.text:
            count += _calls_filling(item.node, name, position)
    return count
