import subprocess
import sys

import pytest

from tests.merging.syntax.cases import both, merged, versions


def java(members):
    return f"class A {{\n{members}}}\n"


def function(statements):
    return f"void f() {{\n{statements}}}\n"


def php(code):
    return f"<?php\n{code}"


MERGES = {
    "imports.java": "import a.A;\n«¦import a.B;\nimport a.Z;\n¦import a.C;\nimport a.Z;\n¦"
    "import a.B;\nimport a.C;\nimport a.Z;\n»class A {}\n",
    "members.java": java("  int a;\n" + both("  @Test\n  void b() {}\n", "  @Test\n  void c() {}\n")),
    "parameters.java": java("  void f(int a" + both(", int b", ", String c") + ") {}\n"),
    "constants.java": "enum E {\n  A" + both(",\n  B", ",\n  C") + ";\n  int x;\n}\n",
    "cases.java": java(
        function("switch (x) {\n" + both("case 1: a(); break;\n", "case 2: return;\n") + "}\n")
    ),
    "interfaces.java": "class A implements B" + both(", C", ", D") + " {}\n",
    "usings.cs": "using A;\n" + both("using B.X;\n", "using C.X;\n") + "class A {}\n",
    "members.cs": "namespace N;\nclass A {\n  #region Members\n"
    + both("  public int B { get; set; }\n", "  [Test]\n  void C() {}\n")
    + "  #endregion\n}\n",
    "members beside a branch.cs": java("#if X\n  int a;\n#endif\n" + both("  int b;\n", "  int c;\n")),
    "named arguments.cs": java(function("g(a" + both(", b: 1", ", c: 1") + ");\n")),
    "initializers.cs": java(function("var t = new T { A = x" + both(", B = y", ", C = z") + " };\n")),
    "includes.c": "#include <a.h>\n«¦int b(void);\n¦#include <c.h>\n¦#include <c.h>\nint b(void);\n»",
    "a guarded header.h": "#ifndef A\n#define A\nint a(void);\n"
    + both("char *b(int);\n", "#define C 1\n")
    + "#endif\n",
    "fields.c": "typedef struct {\n  int a;\n" + both("  char *b;\n", "  int c[2];\n") + "} t;\n",
    "enumerators.c": "enum e { A" + both(", B", ", C") + " };\n",
    "statements beside a branch.c": "#ifdef X\nint x;\n#endif\n"
    + function("a();\n" + both("b();\n", "c();\n")),
    "a class in a header.h": "class A {\npublic:\n  A();\n"
    + both("  int b() const;\n", "  void c();\n")
    + "private:\n  int x;\n};\n",
    "a member stays public.cpp": "class A {\npublic:\n  A();\n«¦private:\n  int x;\n¦  void c();\n¦"
    "  void c();\nprivate:\n  int x;\n»};\n",
    "tests.cpp": "namespace n {\nint a;\n" + both("TEST(A, B) { b(); }\n", "TEST(A, C) { c(); }\n") + "}\n",
    "initializers.cpp": "A::A() : a(1)" + both(", b(x)", ", c(y)") + " {}\n",
    "requires.rb": "require 'a'\n«¦B = 1\n¦require 'c'\n¦require 'c'\nB = 1\n»",
    "methods.rb": "class A\n  def a\n  end\n"
    + both("\n  def b\n    1\n  end\n", "\n  def self.c\n  end\n")
    + "end\n",
    "a method stays public.rb": "class A\n  X = 1\n«¦  private\n  def b; end\n¦  def c; end\n¦"
    "  def c; end\n  private\n  def b; end\n»end\n",
    "keywords.rb": "def f(a" + both(", b: 1", ", c: 1") + ")\n  g a" + both(", b: b", ", c: c") + "\nend\n",
    "examples.rb": "describe A do\n  x\n"
    + both("  it 'b' do\n    b\n  end\n", "  it 'c' do\n    c\n  end\n")
    + "end\n",
    "branches.rb": "case x\nwhen :a\n  a\n" + both("when :b\n  b\n", "when :c, :d\n  c\n") + "end\n",
    "Gemfile": "gem 'a'\n" + both("gem 'b', '~> 1'\n", "gem 'c'\n"),
    "uses.php": php("namespace N;\nuse A\\B;\n" + both("use A\\C;\n", "use A\\D;\n") + "class E {}\n"),
    "members.php": php(java("  const A = 1;\n" + both("  private ?int $b = null;\n", "  function c() {}\n"))),
    "keys.php": php("return [\n  'a' => x(),\n" + both("  'b' => y(),\n", "  'c' => y(),\n") + "];\n?>\n"),
    "parameters.php": php("function f($a" + both(", $b = 1", ", ?C $c = null") + ") {}\n"),
}

CONFLICTS = {
    "one import.java": "«¦import a.List;\n¦import b.List;\n»class A {}\n",
    "one method.java": java("«¦  void f() {}\n¦  void f(int a) {}\n»"),
    "two annotations.java": java("«¦  @A\n¦  @B\n»  void f() {}\n"),
    "two catches.java": java(function("try { a(); }\n«¦catch (A e) {}\n¦catch (B e) {}\n»finally {}\n")),
    "a case that would run on.java": java(function("switch (x) {\n«¦case 1: a();\n¦case 2: b();\n»}\n")),
    "one number.java": "enum E {\n  A(1)«¦,\n  B(2)¦,\n  C(2)»;\n}\n",
    "one property.cs": java("«¦  int B { get; }\n¦  string B { get; }\n»"),
    "two attributes.cs": java("«¦  [A]\n¦  [B]\n»  void F() {}\n"),
    "a branch.cs": java("#if X\n  int a;\n«¦  int b;\n¦  int c;\n»#endif\n"),
    "a method in a branch.cs": java("#if X\n" + function("«¦b();\n¦c();\n»") + "#endif\n"),
    "a member that would be in a branch.cs": java(
        "«¦#if X\n¦»  int a;\n«¦¦  int b;\n»  int z;\n«¦#endif\n¦»"
    ),
    "one function.c": "«¦int *f(void) { return 0; }\n¦static char f(int a) { return a; }\n»",
    "one number.c": "#define A 1\n«¦#define B 2\n¦#define C 2\n»",
    "a branch.c": "int z;\n#ifdef X\nint a;\n«¦int b;\n¦int c;\n»#else\nint d;\n#endif\n",
    "two branches.c": "int a;\n«¦#ifdef X\nint b;\n#endif\n¦#ifdef Y\nint b;\n#endif\n»",
    "a macro.c": "#define M(x) \\\n  a(x); \\\n«¦  b(x); \\\n¦  c(x); \\\n»  z(x)\n",
    "a macro that is no syntax.c": "EXPORT(int) a(void) BEGIN END\n«¦int b;\n¦int c;\n»",
    "one test.cpp": "«¦TEST(A, B) { b(); }\n¦TEST(A, B) { c(); }\n»",
    "a member that would be private.cpp": "class A {\npublic:\n«¦private:\n¦»  int a;\n«¦¦  int b;\n»};\n",
    "one method.rb": "class A\n  X = 1\n«¦  def b; 1; end\n¦  def b(a); end\n»end\n",
    "a here-document.rb": "x = <<~T\n  a\n«¦  b\n¦  c\n»T\n",
    "two here-documents.rb": "a\n«¦x = <<~T\n  b\nT\n¦y = <<~T\n  c\nT\n»",
    "two classes to match.rb": "case x\nwhen 1 then a\n«¦when Integer then b\n¦when Numeric then c\n»end\n",
    "one example.rb": "a\n«¦it 'b' do\n  b\nend\n¦it 'b' do\n  c\nend\n»",
    "one key.php": php("$a = [«¦'k' => 1¦'k' => 2»];\n"),
    "one property.php": php(java("«¦  private $b;\n¦  public int $b = 1;\n»")),
    "a here-document.php": php("$x = <<<T\na\n«¦b\n¦c\n»T;\n"),
    "inside HTML.php": "<p>\n<?php\na();\n«¦b();\n¦c();\n»?>\n</p>\n",
    "around HTML.php": php("if ($a) { ?>\n<p></p>\n<?php }\n«¦b();\n¦c();\n»"),
}


@pytest.mark.parametrize("path", MERGES)
def test_independent_changes_merge_in_every_language(path):
    *inputs, expected = versions(MERGES[path], 4)
    assert merged(path, *inputs) == expected


@pytest.mark.parametrize("path", CONFLICTS)
def test_a_guess_is_declined_in_every_language(path):
    assert merged(path, *versions(CONFLICTS[path], 3)) is None


def test_only_the_grammar_of_the_file_is_imported():
    code = (
        "import sys; from harness.merging.syntax.merge import merge_by_syntax\n"
        f"assert merge_by_syntax('a.java', *{versions(MERGES['members.java'], 3)})\n"
        "print(*{name.split('.')[0] for name in sys.modules if name.startswith('tree_sitter_')})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "tree_sitter_java\n"
