"""One side gives up a way of writing something, while the other adds more of it."""

import pytest

from tests.merging.syntax.cases import merged, versions


def changed(line, old, new, count=3):
    """Lines in each of which our side writes `new` for `old`."""
    return "".join(line.replace("@", f"«{old}¦{new}¦{old}¦{new}»").replace("#", str(n)) for n in range(count))


def added(line):
    return f"«¦¦{line}¦{line}»"


PRICES = "p# = @\n", "shop.get('tax')", "shop.tax()"
STALE = {
    "a signature.go": "package p\n"
    + changed("func on#(e Event) @{ run(#) }\n", "", "bool ")
    + added("func onQuit(e Event) { stop() }\n"),
    "a scope.cpp": changed("int n# = @INK_#;\n", "", "Ink::") + added("int last = INK_RED;\n"),
    "a key in a string.py": changed(*PRICES) + added("total = 2 * shop.get('tax')\n"),
    "a command.yaml": changed("job#: @ part#\n", "make", "ninja") + added("docs: make manual\n"),
}
SOUND = {
    "the new way is followed.py": changed(*PRICES) + added("total = 2 * shop.tax()\n"),
    "the old way is still in use.py": "q = shop.get('tax')\n"
    + changed(*PRICES)
    + added("total = 2 * shop.get('tax')\n"),
    "two lines are no habit.yaml": changed("job#: @ part#\n", "make", "ninja", 2)
    + added("docs: make manual\n"),
    "the old way is in a comment.py": changed(*PRICES) + added("total = 2  # not shop.get('tax')\n"),
    "a longer word.yaml": changed("job#: @ part#\n", "make", "ninja") + added("docs: makeinfo manual\n"),
    "only spacing changed.py": changed("p# = @\n", "f( a )", "f(a)") + added("total = f( a )\n"),
}


@pytest.mark.parametrize("path", STALE)
def test_new_code_in_a_way_that_the_other_side_gave_up_is_declined(path):
    base, ours, theirs = versions(STALE[path], 3)
    assert merged(path, base, ours, theirs) is None
    assert merged(path, base, theirs, ours) is None


@pytest.mark.parametrize("path", SOUND)
def test_other_new_code_beside_a_repeated_change_merges(path):
    *inputs, expected = versions(SOUND[path], 4)
    assert merged(path, *inputs) == expected
