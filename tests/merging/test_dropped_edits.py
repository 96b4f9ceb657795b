"""Which resolutions have dropped an edit that git had merged cleanly."""

import pytest

from harness.merging.resolution import lacks_an_edit

OLD = "a b c d e f g h i"
NEW = "a B c D e new f g i"


def lacks(result, old=OLD, new=NEW):
    return lacks_an_edit(*("\n".join(text.split()).encode() for text in (old, new, result, new)))


@pytest.mark.parametrize("edit", [("B", "b"), ("D", "d"), ("new", ""), ("g", "g h")])
def test_one_edit_of_several_that_is_put_back_is_dropped(edit):
    assert lacks(NEW.replace(*edit))


@pytest.mark.parametrize("result", [NEW, "a b2 c d D e newer f g h2 i", "a B c D e f g i new"])
def test_an_edit_may_be_reworked_or_moved(result):
    assert not lacks(result)


def test_the_same_lines_elsewhere_in_the_file_decide_nothing():
    old, new = "one x y z two x y z", "one x Y z two x y z"
    assert not lacks("one x reworked z two x y z", old, new)
    assert lacks("one x y z two x Y z", old, new)
