import pytest

from tests.merging.syntax.cases import both, merged, versions

FENCE = "```python\ndef {}():\n\n    # A comment\n    pass\n```\n"
MERGES = {
    "paragraphs.md": "# T\n\nIntro.\n"
    + both("\nIt exports\nto a file.\n", "\nTags are free.\n")
    + "\nEnd.\n",
    "sections.md": "# T\n\n## A\n\nText.\n"
    + both("\n## B\n\nReturns:\n\nb.\n", "\n## C\n\nReturns:\n\nc.\n"),
    "a paragraph stays above a new section.md": "## A\n\nText.\n«¦\n## B\n\nb.\n¦\nMore.\n¦"
    "\nMore.\n\n## B\n\nb.\n»",
    "a subsection stays in its section.md": "## A\n«¦\n## B\n¦\n### A2\n¦\n### A2\n\n## B\n»",
    "items.md": "Has:\n\n- one\n" + both("- two, which\n  wraps\n", "- three\n  - nested\n") + "\nEnd.\n",
    "first items.md": "# T\n«¦\n- a\n¦\n- b\n¦\n- a\n- b\n»",
    "an item that both have.md": "- a\n«¦- b\n- z\n¦- c\n- z\n¦- b\n- c\n- z\n»",
    "an item and a paragraph.md": "- a\n«¦\nNote.\n¦- b\n¦- b\n\nNote.\n»",
    "items that differ in their code.md": "- a\n"
    + both("- The list command now has a `--json` flag\n", "- The list command now has a `--csv` flag\n"),
    "one new heading for two lists.md": "# T\n«¦\n## New\n\n- a\n¦\n## New\n\n- b\n¦\n## New\n\n- a\n- b\n»",
    "rows.md": "| a | b |\n|---|---|\n| x | 1 |\n" + both("| y | 1 |\n", "| z | 1 |\n") + "\nEnd.\n",
    "neighbouring rows.md": "| a | b |\n|---|---|\n| x | «1¦2¦1¦2» |\n| y | «1¦1¦3¦3» |\n",
    "a row and a paragraph.md": "a | b\n--|--\n«¦\nNote.\n¦x | 1\n¦x | 1\n\nNote.\n»",
    "blocks.md": "Use:\n" + both("\nFirst:\n\n" + FENCE.format("a"), "\nSecond:\n\n" + FENCE.format("b")),
    "blocks with no space.md": "# API\n" + both("## a\n" + FENCE.format("a"), "## b\n" + FENCE.format("b")),
    "commands.md": "```sh\ntodo add\n" + both("todo done 1\n", "todo tag 1 x\n") + "```\n",
    "links.md": "[a]: http://a\n" + both("[b]: http://b\n", "[c]: http://c\n"),
    "an edit beside an addition.md": "It is «slow¦quick¦slow¦quick» to start.\n«¦¦\nMore.\n¦\nMore.\n»",
    "what git merges stays merged.md": "«One¦1¦One¦1»,\ntwo,\n«three¦three¦3¦3».\n\n- a\n"
    + both("- b\n", "- c\n"),
    "front matter.md": "---\na: 1\nb: 2\n---\n\nText.\n" + both("\nOne.\n", "\nTwo.\n"),
    "sections.rst": "T\n===\n\nText.\n"
    + both("\nA\n---\n\n.. autoclass:: A\n", "\nB\n---\n\n::\n\n    b()\n"),
    "directives.rst": "T\n===\n" + both("\n.. class:: A\n   :members:\n", "\n.. class:: B\n   :members:\n"),
    "a table of contents.rst": ".. toctree::\n\n   a\n" + both("   b\n", "   c\n"),
    "a grid.rst": "+---+\n| a |\n+---+\n" + both("| b |\n+---+\n", "| c |\n+---+\n"),
    "paragraphs.txt": "One thing.\n" + both("\nA second thing.\n", "\nSomething else.\n"),
    "requirements.txt": "a==1\n" + both("b>=2\n", "c\n"),
}

CONFLICTS = {
    "two edits to one sentence.md": "It is «slow¦quick¦slow» to «start¦start¦stop».\n",
    "two edits to one wrapped sentence.md": "It is «slow¦quick¦slow» to\n«start¦start¦stop» at night.\n",
    "two ends for one paragraph.md": "It is slow\n«¦and it is big.\n¦but it is small.\n»",
    "two rewrites.md": "# T\n\n«Old words.¦Something new.¦Quite another thing.»\n",
    "an edit and a deletion.md": "# T\n«\n- one thing\n¦¦\n- one more thing\n»",
    "two versions of one item.md": "- a\n«¦- Fixed the crash\n¦- Fixed the crash at start\n»",
    "two versions of one section.md": "# T\n«¦\n## Install\n\nUse pip.\n¦\n## Install\n\nRun make.\n»",
    "one section at two levels.md": "# T\n«¦\n## New\n\n- a\n¦\n### New\n\n- a\n»",
    "one text under two headings.md": f"# T\n«¦\n## A\n\n{'word ' * 21}\n¦\n## B\n\n{'word ' * 21}\n»",
    "one number.md": "1. a\n«¦2. b\n¦2. c\n»",
    "one row.md": "| a | b |\n|---|---|\n«¦| x | 1 |\n¦| x | 2 |\n»",
    "one cell.md": "| a | b |\n|---|---|\n| x | «1¦2¦3» |\n",
    "one link.md": "[a]: http://a\n«¦[b]: http://b\n¦[b]: http://c\n»",
    "lines of a program.md": "```python\ndef f():\n«¦    a()\n¦    b()\n»```\n",
    "an entry for a release that was cut.md": "## «Unreleased¦1.1¦Unreleased»\n\n- a\n«¦- b\n¦- c\n»",
    "front matter.md": "---\na: 1\n«¦b: 2\n¦b: 3\n»---\n",
    "requirements.txt": "a\n«¦b==1\n¦b==2\n»",
    "both wrote it.md": "«¦One thing.\n¦Another.\n»",
    "lines of one paragraph.txt": "a\n«¦b\n¦c\n»",
    "CMakeLists.txt": "project(a)\n«¦\nadd(b)\n¦\nadd(c)\n»",
}


@pytest.mark.parametrize("path", MERGES)
def test_whole_blocks_that_both_sides_added_are_both_kept(path):
    *inputs, expected = versions(MERGES[path], 4)
    assert merged(path, *inputs) == expected


@pytest.mark.parametrize("path", MERGES)
def test_prose_keeps_crlf_and_a_bom(path):
    saved = [b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") for text in versions(MERGES[path], 4)]
    assert merged(path, *saved[:3]) == saved[3]


@pytest.mark.parametrize("path", CONFLICTS)
def test_prose_that_needs_an_author_is_left(path):
    base, ours, theirs = versions(CONFLICTS[path], 3)
    assert merged(path, base, ours, theirs) is None
    assert merged(path, base, theirs, ours) is None
