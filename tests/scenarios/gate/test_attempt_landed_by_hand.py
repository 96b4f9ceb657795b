"""A person lands one attempt of a task with git, and its writer then takes a part of that attempt back."""

import pytest

from tests.support.outcomes import files

REPLACE = "git rm -q first.txt; echo 2 > second.txt"


@pytest.mark.parametrize(
    ("how", "habit"), [("--squash", "true"), ("--no-ff", "git add -A; git commit -q --amend -m Mine")]
)
@pytest.mark.slow
def test_the_next_attempt_deletes_what_was_landed_by_hand(project, crew, how, habit):
    crew.hire("echo 1 > first.txt; echo kept > kept.txt")
    project.harness("open", "t")
    (task,) = project.json("send", "t", "Write it")["tasks"]
    project.git("merge", how, "--no-commit", task["branch"])
    project.git("commit", "-m", "Take it")
    crew.hire(f"{REPLACE}; {habit}")
    project.harness("send", "t", "Replace the first file")
    project.harness("merge", "t")
    assert files(project) == {"a.txt", "b.txt", "kept.txt", "second.txt"}
