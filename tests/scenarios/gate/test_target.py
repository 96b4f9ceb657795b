"""Git is the truth about the target, since people squash, revert and rebase without the harness."""

import pytest

from tests.support.outcomes import attempt, files


@pytest.mark.xfail(strict=True, reason="a branch brings back the commits that an undo moved the target from")
def test_undone_work_does_not_come_back_inside_a_branch_that_was_cut_before_the_undo(project, crew):
    crew.hire()
    project.harness("run", "undone")
    project.branch("feature", {"feature.txt": "new\n"})
    project.harness("undo")
    merged = attempt(project, "merge", "feature")
    assert files(project) == {"a.txt", "b.txt", "feature.txt"}
    assert merged.status == 0


@pytest.mark.xfail(strict=True, reason="the change is measured from before the branch that was squashed")
def test_a_branch_on_top_of_one_that_was_squashed_by_hand_brings_its_deletions(project, crew):
    crew.hire()
    project.branch("lower", {"scaffold.txt": "for now\n", "lower.txt": "lower\n"})
    project.branch("upper", {"scaffold.txt": None, "upper.txt": "upper\n"}, start="lower")
    project.git("merge", "--squash", "lower")
    project.git("commit", "-m", "Squash lower")
    project.harness("merge", "upper")
    assert files(project) == {"a.txt", "b.txt", "lower.txt", "upper.txt"}
