import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core.errors import HarnessError
from harness.core.tasks import Task
from harness.settings.ids import check_id, slug
from harness.settings.plans import complete


@pytest.mark.parametrize(
    ("prompt", "name"),
    [
        ("Add a table of invoices.", "add-table-invoices"),
        ("Fix the user's café page\nand more", "fix-users-cafe-page"),
        ("Add A", "add-a"),
        ("../../x", "x"),
        ("修复登录", "task"),
        ("x" * 500, "x" * 32),
    ],
)
def test_an_id_from_a_prompt_is_short_and_readable(prompt, name):
    assert slug(prompt) == name


def test_made_ids_avoid_each_other_and_the_given_ones():
    tasks = [Task(prompt="Fix"), Task(prompt="fix!"), Task(id="FIX-2", prompt="x")]
    assert [task.id for task in complete(tasks)] == ["fix", "fix-3", "FIX-2"]


@pytest.mark.parametrize("name", ["a/b", "..", "a..b", "-a", ".a", "a.", "a.lock", "a b", "a\n", "x" * 61])
def test_an_id_that_is_unsafe_in_a_ref_or_a_path_is_refused(name):
    with pytest.raises(HarnessError, match="cannot name a branch"):
        complete([Task(id=name, prompt="x")])


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*"aé1_.-+/@{~ ", ".lock"]), min_size=1, max_size=4).map("".join))
def test_git_accepts_every_id_that_we_accept_or_make(name):
    try:
        check_id(name)
    except HarnessError:
        name = slug(name)
    assert subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"]).returncode == 0
