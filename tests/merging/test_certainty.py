"""Which merges are certain, which are guesses, and what is shown of a guess."""

import pytest

from harness.merging.places import places_of
from harness.merging.syntax.merge import merge_by_syntax
from harness.merging.union import merge_union
from tests.merging.syntax.cases import both, versions

LOG = "# Log\n\n## Unreleased\n\n- Old.\n{}\n## 1.0\n\n- First.\n"
SPACED = "«¦## 2.0\n\n- A\n\n¦## 2.0\n\n- B\n\n¦## 2.0\n\n- A\n\n- B\n\n»## 1.0\n\n- x\n\n- y\n"
PACKAGES = '{{\n"a/x": "^«1¦2¦1¦2».0",\n«¦¦"{0}": "^1.4",\n¦"{0}": "^1.4",\n»"c": 1}}'

# A case whose name ends in `union` is merged by that rule.
CERTAIN = {
    "functions.py": "a()\n" + both("def b(): ...\n", "@cache\ndef c(): ...\n"),
    "methods.py": "class A:\n    x = 1\n" + both("    def b(s): ...\n", "    def c(s): ...\n"),
    "imports.py": both("import a\n", "import b\n") + "from m import z" + both(", x", ", y") + "\n",
    "constants.py": "A = 1\n" + both("B = 'b'\n", "C = 'c'\n"),
    "edits to two functions.py": "def a(): return «1¦2¦1¦2»\ndef b(): return «1¦1¦3¦3»\n",
    "keys.py": "D = {\n    'a': 1,\n" + both("    'b': f,\n", "    'c': g,\n") + "}\n",
    "exports.ts": "a();\n" + both("export const b = 1;\n", "export function c() {}\n"),
    "members.java": "class A {\n" + both("  void b() {}\n", "  int c;\n") + "}\n",
    "members.cs": "namespace N {\nclass A {\n" + both("  void B() {}\n", "  void C() {}\n") + "}\n}\n",
    "members.php": "<?php\nclass A {\n" + both("  function b() {}\n", "  function c() {}\n") + "}\n",
    "members.rb": "class A\n  def a; end\n" + both("  def b; end\n", "  def c; end\n") + "end\n",
    "members.rs": "impl A {\n" + both("  fn b() {}\n", "  fn c() {}\n") + "}\n",
    "imports.go": 'package p\n\nimport (\n\t"a"\n' + both('\t"b"\n', '\t"c"\n') + ")\n",
    "includes.c": "#include <a.h>\n" + both("#include <b.h>\n", "#include <c.h>\n") + "\nint x;\n",
    "keys.json": '{"d": {"a": 1' + both(', "b": 2', ', "c": 3') + "}}\n",
    "keys.yaml": "d:\n  a: x\n" + both("  b: y\n", "  c: z\n"),
    "keys.toml": "[d]\na = 'x'\n" + both("b = 'y'\n", "c = 'z'\n"),
    "sections.md": "# A\n" + both("\n## B\n\nOne.\n", "\n## C\n\nTwo.\n"),
    "entries, union": LOG.format(both("- A.\n", "- B.\n")),
    "one heading, union": LOG.format(
        "«¦\n### Fixed\n\n- A.\n¦\n### Fixed\n\n- B.\n¦\n### Fixed\n\n- A.\n- B.\n»"
    ),
    "lines, union": "a\n" + both("b/\n", "*.c\n"),
    "spaced entries, union": SPACED,
    "constants from calls.py": "A = 1\n" + both("B = compile('b')\n", "C = compile('c')\n"),
    "fields from calls.py": "class A:\n    a = 1\n" + both("    b = Text()\n", "    c = Date()\n"),
    "requires.js": "a();\n" + both("const b = require('b');\n", "const c = require('c');\n"),
    "members of one object.js": "a();\n" + both("exports.b = f;\n", "exports.c = g;\n"),
    "a new version and a new key.yaml": "a: x\nb: x\nc: «x¦y¦x¦y»\n«¦¦d: z\n¦d: z\n»",
    "a new version and another package.json": PACKAGES.format("b/y"),
    "names that share a word.py": "a()\n" + both("def to_csv(): ...\n", "def to_json(): ...\n"),
    "imported names.ts": "import { a" + both(", Cart", ", CartItem") + " } from 'm';\n",
    "fields of a type.ts": "interface A {\n  showName: B;\n"
    + both("  showPrice: B;\n", "  showStock: B;\n")
    + "}\n",
    "beside an edit.py": "def a():\n    return «0¦1¦0¦1»\n"
    + "«¦¦@¦@»".replace("@", "def b():\n    return 0\n"),
}
GUESSES = {
    "a test that the other includes.py": "a()\n"
    + both(
        "def test_sum():\n    cart = Cart(tax=0)\n    cart.add(pen, 2)\n    assert cart.total == 4\n",
        "def test_totals():\n    cart = Cart(tax=0)\n    cart.add(pen, 2)\n    assert cart.total == 4\n"
        "    assert cart.count == 2\n",
    ),
    "a name within the other.py": "a()\n" + both("def retry(): ...\n", "def retry_call(f): ...\n"),
    "a key within the other.yaml": "a: x\n" + both("timeout: 3\n", "timeout_ms: 3000\n"),
    "two fields for one new thing.ts": "interface A {\n  name: B;\n"
    + both("  pickColor: C;\n", "  onColorChange: D;\n")
    + "}\n",
    "a version that was replaced.toml": "a = '«1.2¦2.0¦1.2¦2.0»'\n«¦¦b = '1.2'\n¦b = '1.2'\n»",
    "a package of the same family.json": PACKAGES.format("a/y"),
    "a line that was replaced.py": "def a():\n    serve(«app¦guard(app)¦app¦guard(app)»)\n"
    + "«¦¦@¦@»".replace("@", "def b():\n    log()\n    serve(app)\n"),
    "an import with nothing left.ts": "import { «a, b¦a¦b¦»« ¦ ¦ ¦»} from 'm';\n",
    "one payment, written twice.py": "def buy(o):\n    check(o)\n"
    + both("    gateway.charge(o.total)\n", "    pay(o)\n"),
    "a variable that moved.py": "«n = 1\n¦¦n = 1\n¦»a()\n«¦¦b(n)\n¦b(n)\n»c()\nd()\ne()\n«¦n = 1\n¦¦n = 1\n»"
    + both("def f(): ...\n", "def g(): ...\n"),
    "a signature and its body.py": "def f(a«¦, b¦¦, b»):\n    return «1¦1¦2¦2»\n",
    "beside a new signature.py": "def a()«¦ -> int¦¦ -> int»: ...\n«¦¦def b(): ...\n¦def b(): ...\n»",
    "parameters.py": "def f(a" + both(", x=1", ", y=1") + "): ...\n",
    "statements.js": "a();\n" + both("use(b);\n", "get(c);\n"),
    "routes.py": "a()\n" + both("@get('/{id}')\ndef b(): ...\n", "@get('/me')\ndef c(): ...\n"),
    "a value that the other reads.py": "x = 0\n" + both("x = 1\n", "y = x\n"),
    "fields in their order.py": "class A:\n    a: int\n" + both("    b: int = 0\n", "    c: str = ''\n"),
    "members of an enum.c": "enum E { A" + both(", B", ", C") + " };\n",
    "parts of a version.py": "MINOR = «3¦4¦3¦4»\nSTAGE = «'rc'¦'rc'¦'final'¦'final'»\n",
    "one function under two names.py": "a()\n"
    + both(*(f"def {name}(a, b):\n    return sum(x * y for x in a for y in b)\n" for name in ("f", "g"))),
    "one payment, outside a function.py": "a()\n" + both("paid = charge(card)\n", "receipt = shop.pay(9)\n"),
    "one key in two spellings.py": "S = {}\n" + both('S["t"] = 3\n', "S['t'] = 5\n"),
    "one member of two owners.js": "a();\n" + both("A.prototype.b = f;\n", "B.prototype.b = g;\n"),
    "one method with other variables.java": "class A {\n"
    + both(
        *(
            f"  T {f}(U u) {{ T {v} = one.{f}(u); return {v} == null ? two : {v}; }}\n"
            for f, v in ("fx", "gy")
        )
    )
    + "}\n",
    "a key beside a change to all.yaml": "".join(f"{key}: «x¦y¦x¦y»\n" for key in "abcd")
    + "«¦¦e: z\n¦e: z\n»",
    "a call that was replaced.py": "old.f()\ndef a(): return «old¦new¦old¦new».f()\n"
    + "«¦¦def b(): return old.f(1)\n¦def b(): return old.f(1)\n»",
    "an import beside one that moved.go": 'package p\n\nimport (\n\t"x/«old¦new¦old¦new»/a"\n'
    + '«¦¦\t"x/b"\n¦\t"x/b"\n»)\n',
    "items.yaml": "- a\n" + both("- b\n", "- c\n"),
    "paragraphs.md": "One.\n" + both("\nIt is two.\n", "\nNow three.\n"),
    "spaced entries.md": SPACED,
    "two headings, union": LOG.format(both("\n### Fixed\n\n- A.\n", "\n### Bugs\n\n- B.\n")),
    "an edit, union": "- Add «a¦an¦a¦an» export.\n«¦¦- B.\n¦- B.\n»",
    "two pins, union": "a==1\n" + both("b==1\n", "b==2\n"),
    "one line of two records, union": "Ann\nMIT\n«¦\nBob\nMIT\n¦\nCy\nMIT\n¦\nBob\n\nCy\nMIT\n»",
    "a plain title, union": "- a\n" + both("Fixes:\n- b\n", "- c\n"),
    "one label above two lists, union": "# L\n«¦Was:\n  - b\n¦Was:\n  - c\n¦Was:\n  - b\n  - c\n»",
    "one warning for two entries, union": "- a\n«¦- b\n{0}¦- c\n{0}¦- b\n- c\n{0}»".format(
        "\n.. warning::\n\n   Slow.\n"
    ),
    "one mark for two entries, union": "- a\n«¦- b\n{0}¦- c\n{0}¦- b\n- c\n{0}»".format("\n**Breaking**\n"),
}
DECLINED = {
    "two examples, union": "- a\n«¦- b\n\nBefore:\n\n    b()\n¦- c\n\nBefore:\n\n    c()\n»",
    "two warnings, union": "- a\n«¦\n.. warning::\n\n   Slow.\n¦\n.. warning::\n\n   Big.\n»",
    "parts of a version.py": "V = (2, «3, 1¦4, 0¦3, 1», «'rc'¦'rc'¦'stable'»)\n",
    "parts of a version.json": '[«"a"¦"b"¦"a"», «"rc"¦"rc"¦"stable"»]\n',
    "one release, union": "«¦## 1.1.0 (next)\n\n- A\n\n¦## 1.1.0 (in progress)\n\n- B\n\n»## 1.0\n\n- x\n",
}


def merge(name, *sides):
    return merge_union(*sides) if name.endswith("union") else merge_by_syntax(name, *sides)


@pytest.mark.parametrize("name", CERTAIN)
def test_changes_to_different_named_things_are_certain(name):
    base, ours, theirs, expected = versions(CERTAIN[name], 4)
    assert merge(name, base, ours, theirs) == (expected, [])
    assert not merge(name, base, theirs, ours).guessed


@pytest.mark.parametrize("name", GUESSES)
def test_all_else_that_merges_is_a_guess(name):
    base, ours, theirs, expected = versions(GUESSES[name], 4)
    file = merge(name, base, ours, theirs)
    assert file.content == expected
    assert file.guessed and merge(name, base, theirs, ours).guessed


@pytest.mark.parametrize("name", DECLINED)
def test_no_version_or_release_is_made_up(name):
    base, ours, theirs = versions(DECLINED[name], 3)
    assert merge(name, base, ours, theirs) is None
    assert merge(name, base, theirs, ours) is None


def test_only_the_guessed_place_is_shown_in_each_version():
    padding = "".join(f"x{n} = {n}\n" for n in range(30))
    case = (
        both("import a\n", "import b\n")
        + padding
        + "def f():\n    g()\n"
        + both("    one()\n", "    two()\n")
    )
    sides = versions(case, 3)
    (place,) = places_of("m.py", sides, *merge_by_syntax("m.py", *sides))
    assert place.place == "m.py:35-36"
    shown = (place.base, place.target, place.task, place.result)
    assert [text.partition("g()")[2].split() for text in shown] == [
        [],
        ["one()"],
        ["two()"],
        ["one()", "two()"],
    ]
    assert "import" not in place.result
