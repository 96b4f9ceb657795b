import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.merging.syntax import parsing
from harness.merging.syntax.merge import MAX_BYTES, merge_by_syntax
from tests.merging.syntax.cases import merged, versions

MERGES = {
    "parameters.py": "def f(a«¦, x=1¦, y=2¦, x=1, y=2»):\n    pass\n",
    "first parameters.py": "def f(«¦x¦y¦x, y»):\n    pass\n",
    "parameters and their calls.py": "def f(a«¦, x¦, y¦, x, y»):\n    pass\nf(a«¦, x¦, y¦, x, y»)\n",
    "keyword-only parameters.py": "def f(a«¦, *, x¦, *, y¦, *, x, y»):\n    pass\n",
    "a parameter before a new star.py": "def f(a«¦, **kw¦, y=2¦, y=2, **kw»):\n    pass\n",
    "a positional before a keyword.py": "f(a«¦, x=1¦, y¦, y, x=1»)\n",
    "a call that one side spread out.py": "f(«a¦a, x=1¦\n    a,\n    y=2,\n¦"
    "\n    a,\n    x=1,\n    y=2,\n»)\n",
    "neighbouring keyword arguments.py": "f(a=«1¦2¦1¦2», b=«1¦1¦3¦3»)\n",
    "imported names.py": "from a import b«¦, c¦, d¦, c, d»  # noqa\n",
    "one import at two places.py": "«¦import re\n¦¦import re\n»import os\n«¦¦import re\n¦»x = 1\n",
    "two imports from one module.py": "«¦from a import b, c\n¦from a import b, d\n¦"
    "from a import b, c, d\n»f()\n",
    "two imports from one module.ts": "«¦import {b} from 'a';\n¦import {b, c} from 'a';\n¦"
    "import {b, c} from 'a';\n»f();\n",
    "an import before a new function.py": "import os\n«¦def f(): ...\n¦import re\n¦"
    "import re\ndef f(): ...\n»",
    "a shebang stays first.py": "«¦import re\n¦#!/bin/python\n¦#!/bin/python\nimport re\n»import os\n",
    "a docstring stays first.py": 'def f():\n«¦    a()\n¦    """Hi."""\n¦    """Hi."""\n    a()\n»    b()\n',
    "tuple items.py": "__all__ = ('a',«¦ 'b',¦ 'c',¦ 'b', 'c',»)\n",
    "items with remarks.py": "x = [\n    1«¦,  # one\n    2  # two¦,\n    3¦"
    ",  # one\n    2,  # two\n    3»\n]\n",
    "items under a comment.py": "x = [\n    # all\n«¦    a,\n¦    b,\n¦    a,\n    b,\n»    z,\n]\n",
    "an item that both added.py": "x = {1«¦, 2, 9¦, 3, 9¦, 2, 3, 9»}\n",
    "functions.py": "def a(): ...\n«¦\n\ndef b(): ...\n¦\n\ndef c(): ...\n¦"
    "\n\ndef b(): ...\n\n\ndef c(): ...\n»",
    "methods that end alike.py": "class A:\n    x = 1\n«¦\n    @p\n    def b(s):\n        return 0\n¦"
    "\n    @p\n    def c(s):\n        return 0\n¦"
    "\n    @p\n    def b(s):\n        return 0\n\n    @p\n    def c(s):\n        return 0\n»",
    "a decorator stays on its function.py": "a = 1\n«¦@cache\n¦def g(): ...\n¦"
    "def g(): ...\n@cache\n»def f(): ...\n",
    "commented statements.py": "def f():\n«¦    # A\n    a()\n¦    # B\n    b()\n¦"
    "    # A\n    a()\n    # B\n    b()\n»    return\n",
    "remarks at the end of a block.py": "if x:\n    a()\n«¦    b()  # B\n¦    c()  # C\n¦"
    "    b()  # B\n    c()  # C\n»",
    "statements at two depths.py": "if x:\n    a()\n«¦b()\n¦    c()\n¦    c()\nb()\n»",
    "neighbouring lines.py": "a = «1¦2¦1¦2»\nb = «1¦1¦3¦3»\n",
    "a deletion beside an edit.py": "«a = 1\n¦¦a = 1\n¦»b = «1¦1¦3¦3»\n",
    "a condition and its body.py": "if «a¦a and b¦a¦a and b»:\n    f(«¦¦1¦1»)\n",
    "a remark and its code.py": "x = «1¦2¦1¦2»«¦¦  # why¦  # why»\n",
    "docstring lines.py": 'def f():\n    """Hi.\n«¦\n    Args:\n        a: Off by\n          default.\n¦'
    "\n    Args:\n        b: On by\n          default.\n¦"
    '\n    Args:\n        a: Off by\n          default.\n        b: On by\n          default.\n»    """\n',
    "comment lines.py": "x = 0\n# Notes:\n«¦# a\n¦# b\n¦# a\n# b\n»y = 1\n",
    "both created it.py": "«¦import os\ndef a(): ...\n¦import os\ndef b(): ...\n¦"
    "import os\ndef a(): ...\ndef b(): ...\n»",
    "names beyond ASCII.py": "x = 'ß'\n«¦é = 1\n¦ü = 2\n¦é = 1\nü = 2\n»",
    "imports.js": "import { a«¦, b¦, c¦, b, c» } from 'x';\n",
    "keys.js": "const o = {\n  a: 1«¦,\n  b: 2¦,\n  c¦,\n  b: 2,\n  c»\n};\n",
    "destructured options.js": "function f({ a«¦, ...rest¦, b = 1¦, b = 1, ...rest» }) {}\n",
    "methods.js": "class A {\n  a() {}\n«¦  b() {}\n¦  c() {}\n¦  b() {}\n  c() {}\n»}\n",
    "tests in a callback.js": "it('a', () => {\n  a();\n«¦  b();\n¦  c();\n¦  b();\n  c();\n»});\n",
    "a case that falls through.js": "switch (x) {\n«¦  case 1:\n¦  case 2: return;\n¦"
    "  case 2: return;\n  case 1:\n»"
    "  case 3: f();\n}\n",
    "block comment lines.js": "/**\n * Hi.\n«¦ * @param a\n¦ * @param b\n¦"
    " * @param a\n * @param b\n» */\nf();\n",
    "attributes.jsx": 'x = <A b="1"«¦ c¦ d={2}¦ c d={2}» />;\n',
    "children.tsx": "x = <ul>\n  <A />\n«¦  <B />\n¦  <C />\n¦  <B />\n  <C />\n»</ul>;\n",
    "members.ts": "interface A { a: 1«¦; b?: 2¦; c: 3¦; b?: 2; c: 3» }\n",
    "enum members.ts": "enum E {\n  A,\n«¦  B,\n¦  C = 5,\n¦  B,\n  C = 5,\n»}\n",
    "parameters.ts": "function f(a: A«¦, b?: B¦, c = 1¦, b?: B, c = 1»): void {}\n",
    "imports.go": 'package p\n\nimport (\n\t"a"\n«¦\t"b"\n¦\tc "x/b"\n¦\t"b"\n\tc "x/b"\n»)\n',
    "a lone import.go": 'package p\nimport «"a"¦(\n"a"\n"b"\n)¦(\n"a"\n"c"\n)¦(\n"a"\n"b"\n"c"\n)»\n',
    "a lone use.rs": "use a::«b¦{b, c}¦{b, d}¦{b, c, d}»;\n",
    "fields.go": "package p\n\ntype T struct {\n\tA int\n«¦\tB int\n¦\tC int\n¦\tB int\n\tC int\n»}\n",
    "methods of two types.go": "package p\n«¦func (a A) F() {}\n¦func (b *B) F() {}\n¦"
    "func (a A) F() {}\nfunc (b *B) F() {}\n»",
    "statements.go": "package p\nfunc f(«¦a A¦b B¦a A, b B») {\n\tg()\n«¦\tx := a\n¦\ty := b\n¦"
    "\tx := a\n\ty := b\n»}\n",
    "uses.rs": "use a::{b«¦, c¦, d as e¦, c, d as e»};\n",
    "derives.rs": "#[derive(Debug«¦, Clone¦, Hash¦, Clone, Hash»)]\nstruct S;\n",
    "tests.rs": "«¦#[test]\nfn a() {}\n¦#[test]\nfn b() {}\n¦"
    "#[test]\nfn a() {}\n#[test]\nfn b() {}\n»#[test]\nfn z() {}\n",
    "arms.rs": "fn f() {\n    match x {\n«¦        A => 1,\n¦        B => 2,\n¦"
    "        A => 1,\n        B => 2,\n»"
    "        _ => 0,\n    }\n}\n",
    "stacked attributes.rs": "fn f(#[a] #[b] x: u8«¦, y: u8¦, z: u8¦, y: u8, z: u8») {}\n",
    "keys.json": '{\n  "a": 1«¦,\n  "b": 2¦,\n  "c": 3¦,\n  "b": 2,\n  "c": 3»\n}\n',
    "first keys.json": '{"d": {«¦\n  "b": 2\n¦\n  "c": 3\n¦\n  "b": 2,\n  "c": 3\n»}}\n',
    "a last key removed.json": '{"a": 1«, "b": 2¦¦, "b": 2, "c": 3¦, "c": 3»}\n',
    "both created it.json": '«¦{"a": 1}\n¦{"b": 2}\n¦{"a": 1, "b": 2}\n»',
    "comments.json": '{\n  // why\n  "a": 1«¦,\n  "b": 2¦,\n  "c": 3¦,\n  "b": 2,\n  "c": 3»\n}\n',
    "requirements.toml": 'd = ["a>=«1¦2¦1¦2»", "b>=«1¦1¦3¦3»"«¦, "c"¦, "d"¦, "c", "d"»]\n',
    "a key before a new table.toml": "[a]\nx = 1\n«¦\n[b]\nz = 1\n¦y = 1\n¦y = 1\n\n[b]\nz = 1\n»",
    "tables.toml": "x = 1\n«¦[[t]]\na = 1\n¦[[t]]\na = 2\n¦[[t]]\na = 1\n[[t]]\na = 2\n»",
    "keys.yaml": "a:\n  b: 1\n«¦  # C\n  c: 2\n¦  d: |\n    text\n¦  # C\n  c: 2\n  d: |\n    text\n»z: 0\n",
    "steps.yml": "s:\n  - run: a\n«¦  - run: b\n    if: x\n¦  - run: c\n    if: x\n¦"
    "  - run: b\n    if: x\n  - run: c\n    if: x\n»",
    "first keys of an item.yaml": "- «¦b: 2\n  ¦c: 3\n  ¦b: 2\n  c: 3\n  »a: 1\n",
    "flow items.yaml": "---\non: [push«¦, a¦, b¦, a, b»]\n",
    "both created it.yaml": "«¦a: 1\n¦b: 2\n¦a: 1\nb: 2\n»",
}

CONFLICTS = {
    "one value.py": "x = «1¦2¦3»\n",
    "two terms.py": "x = a«¦ + b¦ + c»\n",
    "both ends of an expression.py": "x = «a¦b¦a» + «1¦1¦2»\n",
    "two conditions.py": "if a«¦ and b¦ or c»:\n    pass\n",
    "one string.py": "x = '«¦a ¦»b«¦¦ c»'\n",
    "a string of several lines.py": 'x = """\na\n«¦b\n¦c\n»"""\n',
    "two method calls.py": "x = q«¦.a()¦.b()»\n",
    "a callee and its arguments.py": "«f¦g¦f»(a«¦¦, b»)\n",
    "two bounds.py": "range(«0¦1¦0», «9¦9¦10»)\n",
    "two literals for one parameter.py": "round(x«¦, 2¦, 3»)\n",
    "a call that fills a moved parameter.py": "def f(a«¦, x=1¦, y=2»): ...\n«¦¦f(1, 5)\n»",
    "a constructor's moved parameter.py": "class A:\n    def __init__(self«¦, x=1¦, y=2»): ...\n«¦¦A(5)\n»",
    "a required parameter after a default.py": "def f(a«¦, x=1¦, y»): ...\n",
    "one parameter.py": "def f(a«¦, x=1¦, x=2»): ...\n",
    "one keyword argument.py": "f(«¦x=1, ¦»a=0«¦¦, x=2»)\n",
    "one function, far apart.py": "«¦def f(): return 1\n¦»a = 1\nb = 2\n«¦¦def f(): return 2\n»",
    "one function, decorated twice.py": "a = 1\n«¦@x\ndef f(): ...\n¦@y\ndef f(): ...\n»",
    "one variable in nested blocks.py": "def f():\n«¦    if a:\n        x = 1\n¦    x = 2\n»    g()\n",
    "a parameter and a variable.py": "def f(«¦x¦»):\n«¦¦    x = 2\n»    g()\n",
    "one attribute.py": "def f(s):\n    g()\n«¦    s.x = 1\n¦    s.x = 2\n»",
    "one import binding.py": "import os\n«¦from a import x\n¦import b as x\n»",
    "one key.py": "d = {«¦'k': 1¦\"k\": 2»}\n",
    "a use of what was removed.py": "«import os\n¦¦import os\n»a = 1\n«¦¦os.sync()\n»",
    "an edit and a deletion.py": "a = 1\n«def f(): g(1)\n¦¦def f(): g(2)\n»",
    "an edit and a replacement.py": "«def f(): a(1)\n¦def g(): b(2, 3)\n¦def f(): a(1, x=0)\n»",
    "an addition inside a deletion.py": "z()\n«a()\nb()\n¦¦a()\nx()\nb()\n»",
    "a decorator on what was deleted.py": "«def f(): ...\n¦¦@x\ndef f(): ...\n»def g(): ...\n",
    "a move and a deletion.py": "«a()\n¦¦»b()\nc()\n«¦a()\n¦»",
    "code after a return.py": "def f():\n    a()\n«¦    return 1\n¦    b()\n»",
    "code far after a raise.py": "def f():\n«¦    raise E\n¦»    a()\n«¦¦    b()\n»",
    "two bodies for a stub.py": "def f():\n    «pass¦a()¦b()»\n",
    "two updates whose order matters.py": "n = 0\n«¦n += 1\n¦n *= 2\n»",
    "one call at two places.py": "«¦x()\n¦»a()\n«¦¦x()\n»",
    "one comment.py": "# «a¦b¦c»\nx = 1\n",
    "a line for a block that was indented anew.py": "if x:\n«  a()\n  b()\n¦    a()\n    b()\n¦"
    "  a()\n  if y:\n   c()\n  else:\n   d()\n  b()\n»",
    "a side that does not parse.py": "a = 1\n«¦def f(:\n¦b = 2\n»",
    "one constant.js": "«¦const x = 1;\n¦»f();\n«¦¦export const { x } = o;\n»",
    "one import binding.js": "«¦import x from 'a';\n¦import { y as x } from 'b';\n»f();\n",
    "two default exports.js": "f();\n«¦export default 1;\n¦export default 2;\n»",
    "lines that would join.js": "f();\n«¦let a = b\n¦[c].map(g)\n»",
    "one attribute.jsx": 'x = <A«¦ b="1"¦ b="2"» />;\n',
    "one case.js": "switch (x) {\n«¦  case 1: a(); break;\n¦  case 1: b(); break;\n»}\n",
    "one member.ts": "interface A {\n«¦  a: 1;\n¦  a: 2;\n»}\n",
    "a union type.ts": "type A = 1«¦ | 2¦ | 3»;\n",
    "one method.go": "package p\n«¦func (a A) F() {}\n¦func (b *A) F() { g() }\n»",
    "one package name.go": 'package p\nimport (\n«¦\t"a/log"\n¦\t"b/log"\n»)\n',
    "one variable.go": "package p\nfunc f() {\n\tg()\n«¦\tx := 1\n¦\tx, y := 2, 3\n»}\n",
    "one method in two blocks.rs": "struct S;\n«¦impl S { fn f() {} }\n¦impl S { fn f() { g() } }\n»",
    "one use.rs": "«¦use a::X;\n¦use b::{X, Y};\n»fn f() {}\n",
    "an arm after a wildcard.rs": "fn f() { match x { A => 1, «¦_ => 0, ¦B => 2, »} }\n",
    "one key.json": '{«¦"k": 1, ¦»"a": 0«¦¦, "k": 2»}\n',
    "both created one value.json": "«¦1¦2»",
    "a version.json": '{"v": [«1¦2¦1», «0¦0¦1»]}\n',
    "one requirement.toml": 'd = [«¦"a>=1"¦"a<1"»]\n',
    "a key and a table.toml": "«¦a.b = 1\n¦[a]\nb = 2\n»",
    "one key.yaml": "«¦k: 1\n¦»a: 0\n«¦¦'k': 2\n»",
    "one named item.yaml": "- name: A\n«¦- name: B\n  value: 1\n¦- name: B\n  value: 2\n»",
    "a script.yaml": "run: |\n  a\n«¦  b\n¦  c\n»",
    "an alias of a removed anchor.yaml": "«a: &x 1\n¦¦a: &x 1\n»b: 2\n«¦¦c: *x\n»",
    "another language.hs": "a\n«¦b\n¦c\n»",
}


@pytest.mark.parametrize("path", MERGES)
def test_independent_changes_are_both_kept(path):
    *inputs, expected = versions(MERGES[path], 4)
    assert merged(path, *inputs) == expected


@pytest.mark.parametrize("path", MERGES)
def test_crlf_and_a_bom_are_kept(path):
    saved = [text and b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") for text in versions(MERGES[path], 4)]
    assert merged(path, *saved[:3]) == saved[3]


@pytest.mark.parametrize("path", CONFLICTS)
def test_what_would_take_a_guess_is_left(path):
    assert merged(path, *versions(CONFLICTS[path], 3)) is None


def test_mixed_line_ends_and_a_missing_final_newline_are_kept():
    *inputs, expected = versions("a = 1\r\nb = 2\n[«¦x¦y¦x, y»]", 4)
    assert merged("a.py", *inputs) == expected


@pytest.mark.parametrize(
    ("path", "start"),
    [
        pytest.param("a.py", b"# \0\n", id="binary"),
        pytest.param("a.py", b"# caf\xe9\n", id="Latin-1"),
        pytest.param("a.py", b"#" * MAX_BYTES + b"\n", id="huge"),
        pytest.param("a.yaml", b"".join(b" " * n + b"k:\n" for n in range(500)), id="deeply indented"),
    ],
)
def test_a_file_that_is_not_ordinary_source_is_left(path, start):
    sides = (b"a: 1\n", b"a: 1\nb: 2\n", b"a: 1\nc: 3\n")
    assert merged(path, *sides) is not None
    assert merged(path, *(start + side for side in sides)) is None


@pytest.mark.parametrize("path", ["a.json", "a.py", "a.js", "a.yaml"])
def test_a_very_deep_file_is_left(path):
    assert merged(path, *(b"[" * 5000 + item + b"]" * 5000 for item in (b"", b"1", b"2"))) is None


def test_merges_in_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda path: merged(path, *versions(MERGES[path], 3)), MERGES)
    assert list(results) == [versions(case, 4)[3] for case in MERGES.values()]


def test_warnings_about_the_users_code_are_not_printed():
    sides = versions("x = y is 1\n«¦a = 1\n¦b = 2\n»", 3)
    code = (
        f"from harness.merging.syntax.merge import merge_by_syntax; assert merge_by_syntax('a.py', *{sides})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""


def test_a_grammar_that_cannot_be_imported_declines_the_file(monkeypatch):
    sides = b"f(a)\n", b"f(a, x=1)\n", b"f(a, y=2)\n"
    assert merge_by_syntax("a.py", *sides)
    parsing._grammar.cache_clear()
    monkeypatch.setitem(sys.modules, "tree_sitter_python", None)
    assert merge_by_syntax("a.py", *sides) is None
