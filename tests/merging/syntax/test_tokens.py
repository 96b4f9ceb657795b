"""Random programs, randomly edited on two sides. Every name, value and comment is a word of its own."""

import itertools
import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from textwrap import indent

import pytest

from harness.merging.syntax.merge import merge_by_syntax

ROUNDS = 120
TOKEN = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class Entry:
    name: str
    values: tuple[str, ...]
    children: tuple["Entry", ...] = ()
    comment: str = ""


@dataclass(frozen=True)
class Dialect:
    leaf: str
    group: str
    comment: str | None
    file: str = "{body}\n"
    joiner: str = "\n"
    value: str = "{}"
    groups_last: bool = False  # in TOML, a key below a table would be in that table

    def write(self, entries):
        ordered = sorted(entries, key=lambda entry: self.groups_last and bool(entry.children))
        return self.joiner.join(map(self.entry, ordered))

    def entry(self, entry):
        text = (self.group if entry.children else self.leaf).format(
            name=entry.name,
            values=", ".join(map(self.value.format, entry.values)),
            body=indent(self.write(entry.children), "  "),
        )
        return f"{self.comment} {entry.comment}\n{text}" if entry.comment and self.comment else text


DIALECTS = {
    "a.py": Dialect("{name} = f({values})", "def {name}({values}):\n{body}", "#"),
    "a.js": Dialect("let {name} = [{values}];", "function {name}({values}) {{\n{body}\n}}", "//"),
    "a.tsx": Dialect("const {name}: T = f({values});", "function {name}({values}): T {{\n{body}\n}}", "//"),
    "a.go": Dialect(
        "var {name} = f({values})", "var {name} = func({values}) {{\n{body}\n}}", "//", "package p\n{body}\n"
    ),
    "a.rs": Dialect("const {name}: T = f({values});", "#[a({values})]\nfn {name}() {{\n{body}\n}}", "//"),
    "a.json": Dialect('"{name}": [{values}]', '"{name}": {{\n{body}\n}}', None, "{{{body}}}", ",\n", '"{}"'),
    "a.toml": Dialect("{name} = [{values}]", "[{name}]\n{body}", "#", value='"{}"', groups_last=True),
    "a.yaml": Dialect("{name}: [{values}]", "{name}:\n{body}", "#"),
}


class Author:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.words = (f"w{n}" for n in itertools.count())

    def entry(self, depth):
        values = tuple(itertools.islice(self.words, self.random.randrange(3)))
        count = self.random.choice([0, 0, 1, 3]) if depth else 0
        comment = next(self.words) if self.random.random() < 0.3 else ""
        return Entry(next(self.words), values, tuple(self.entry(depth - 1) for _ in range(count)), comment)

    def edit(self, entries, spare):
        entries = list(entries)
        at = self.random.randrange(len(entries))
        entry = entries[at]
        match self.random.choice(["add", "add", "alike", "remove", "move", "values", "comment", "inside"]):
            case "add":
                entries.insert(at + self.random.randrange(2), self.entry(1))
            case "alike" if spare:
                entries.insert(at, spare.pop())
            case "remove" if len(entries) > 1:
                del entries[at]
            case "move":
                entries.insert(self.random.randrange(len(entries)), entries.pop(at))
            case "comment":
                entries[at] = replace(entry, comment=self.random.choice(["", next(self.words)]))
            case "inside" if entry.children:
                entries[at] = replace(entry, children=self.edit(entry.children, []))
            case _:
                kept = [value for value in entry.values if self.random.random() < 0.8]
                kept.insert(self.random.randint(0, len(kept)), next(self.words))
                entries[at] = replace(entry, values=tuple(kept))
        return tuple(entries)

    def versions(self):
        base, shared = tuple(self.entry(2) for _ in range(3)), self.entry(0)
        yield base
        for _ in range(2):
            side, spare = base, [shared]
            for _ in range(self.random.randint(1, 3)):
                side = self.edit(side, spare)
            yield side


@pytest.mark.parametrize("path", DIALECTS)
def test_a_merge_never_loses_or_invents_a_token(path):
    dialect, merges = DIALECTS[path], 0
    for seed in range(ROUNDS):
        texts = [dialect.file.format(body=dialect.write(entries)) for entries in Author(seed).versions()]
        if (merged := merge_by_syntax(path, *(text.encode() for text in texts))) is None:
            continue
        merges += 1
        base, ours, theirs = (set(TOKEN.findall(text)) for text in texts)
        found = Counter(TOKEN.findall(merged.content.decode()))
        expected = (ours & theirs) | ((ours | theirs) - base)
        words = {token: count for token, count in found.items() if re.fullmatch(r"w\d+", token)}
        assert words == {token: 1 for token in expected if re.fullmatch(r"w\d+", token)}, (seed, *texts)
        assert set(found) <= ours | theirs | {","}, (seed, *texts)
        assert all(found[left] == found[right] for left, right in ("()", "[]", "{}")), (seed, *texts)
    assert merges > ROUNDS / 2


# A file, how its items are joined, and the few items that both sides draw from, so that they often share one.
LISTS = {
    "a.py": ('x = ["log", {}"end"]\n', "{}, ", ['"-n"', '"--skip"', '"5"', '"7"', "0", "a", "b"]),
    "a.json": ("[0, {}9]\n", "{}, ", ['"a"', '"b"', "1", "2", "true"]),
    "a.yaml": ("- start\n{}- end\n", "- {}\n", ["a", "b", "c", "d", "e"]),
}
STEPS = ["put(a)", "put(b)", "newline()", "flush()", "skip(2)", "open(c)"]
LISTS |= {
    f"steps.{suffix}": (file, step, STEPS)
    for suffix, file, step in [
        ("py", "start()\n{}end()\n", "{}\n"),
        ("js", "start();\n{}end();\n", "{};\n"),
        ("go", "package p\nfunc f() {{\nstart()\n{}end()\n}}\n", "{}\n"),
        ("rs", "fn f() {{\nstart();\n{}end();\n}}\n", "{};\n"),
        ("java", "class A {{ void f() {{\nstart();\n{}end();\n}} }}\n", "{};\n"),
        ("cs", "class A {{ void f() {{\nstart();\n{}end();\n}} }}\n", "{};\n"),
        ("c", "void f() {{\nstart();\n{}end();\n}}\n", "{};\n"),
        ("cpp", "void f() {{\nstart();\n{}end();\n}}\n", "{};\n"),
        ("rb", "start()\n{}stop()\n", "{}\n"),
        ("php", "<?php\nstart();\n{}end();\n", "{};\n"),
    ]
}


@pytest.mark.parametrize("path", LISTS)
def test_each_sides_addition_is_kept_whole_and_in_order(path):
    file, item, choices = LISTS[path]
    overlapping = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        runs = [chance.sample(choices, chance.randint(1, 3)) for _ in range(2)]
        ours, theirs = ("".join(map(item.format, run)) for run in runs)
        if merged := merge_by_syntax(path, *(file.format(text).encode() for text in ("", ours, theirs))):
            allowed = [ours + theirs]
            if ours.startswith(theirs) or theirs.startswith(ours):
                allowed = [max(ours, theirs, key=len)]
            assert merged.content.decode() in map(file.format, allowed), (seed, ours, theirs)
            overlapping += ours != theirs and bool(set(runs[0]) & set(runs[1]))
    assert overlapping
