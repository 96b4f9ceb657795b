"""What a person took back with git stays out, and a task that lands again lands whole."""

import pytest

from tests.support.outcomes import attempt, files


def test_a_task_that_was_squashed_and_reverted_by_hand_lands_only_when_it_is_named(project, crew):
    crew.hire()
    [task] = project.json("run", "t", "--no-merge")["tasks"]
    project.git("merge", "--squash", task["branch"])
    project.git("commit", "-m", "Squash")
    project.git("revert", "--no-edit", "HEAD")
    for names in ([], ["harness/*"]):
        assert "landed by hand, and then reverted" in attempt(project, "merge", *names).text
    assert "t.txt" not in files(project)
    crew.merge("t")
    assert "t.txt" in files(project)


@pytest.mark.slow
@pytest.mark.parametrize("by_hand", [False, True])
def test_an_id_lands_a_task_again_together_with_its_follow_up(project, crew, by_hand):
    crew.hire("if [ -f first ]; then echo two > second; else echo one > first; fi")
    crew.run("t")
    project.harness("send", "t", "More")
    project.git("reset", "--hard", "HEAD~2") if by_hand else project.harness("undo", "t")
    project.harness("merge", "t")
    assert {"first", "second"} <= files(project)


def test_a_commit_that_was_amended_on_the_target_does_not_return_inside_a_branch(project, crew):
    crew.hire()
    old = project.commit({"kept": "1\n", "private": "2\n"})
    project.branch("feature", {"new": "3\n"})
    project.git("rm", "private")
    project.git("commit", "--amend", "--no-edit")
    crew.merge("feature")
    assert files(project) == {"a.txt", "b.txt", "kept", "new"}
    assert old not in project.git("rev-list", "main")


def test_a_branch_that_merged_a_target_which_was_then_rebased_lands_all_its_own_commits(project, crew):
    crew.hire()
    project.commit({"private": "1\n"})
    project.branch("feature", {"first": "2\n"})
    project.commit({"kept": "3\n"})
    project.shell("git switch feature && git merge --no-edit main")
    project.commit({"second": "4\n"})
    project.shell("git switch main && git rebase --onto HEAD~2 HEAD~ && git cherry-pick feature")
    crew.merge("feature")
    assert files(project) == {"a.txt", "b.txt", "kept", "first", "second"}


def test_commits_that_were_moved_to_a_branch_by_a_reset_land_with_it(project, crew):
    crew.hire()
    project.commit({"moved": "1\n"})
    project.branch("feature", {"new": "3\n"})
    project.git("reset", "--hard", "HEAD~")
    crew.merge("feature")
    assert {"moved", "new"} <= files(project)


@pytest.mark.parametrize("landing", ["git merge --squash feature && git commit -m All", "git merge feature"])
def test_a_branch_that_was_amended_after_a_hand_landing_is_not_called_merged(project, crew, landing):
    crew.hire()
    project.branch("feature", {"kept": "1\n", "debug": "2\n"})
    project.shell(landing)
    project.shell("git switch feature && git rm debug && git commit --amend --no-edit && git switch main")
    assert "lacks what it had changed in debug" in attempt(project, "merge", "feature").text


def test_a_branch_lands_whole_after_a_copy_of_its_own_commit_was_reverted(project, crew):
    crew.hire()
    project.shell("git switch -c feature")
    first = project.commit({"first": "1\n"})
    project.commit({"second": "2\n"})
    project.shell(f"git switch main && git cherry-pick -x {first} && git revert --no-edit HEAD")
    crew.merge("feature")
    assert {"first", "second"} <= files(project)


def test_undo_names_the_earlier_landing_of_a_branch_that_stays(project, crew):
    crew.hire()
    project.branch("feature", {"first": "1\n"})
    crew.merge("feature")
    project.shell("git switch feature && touch second && git add second && git commit -m Two && git switch -")
    crew.merge("feature")
    assert "stays. To undo it too: harness undo feature" in project.harness("undo", "feature").stdout
    assert "stays" not in project.harness("undo", "feature").stdout
    assert files(project) == {"a.txt", "b.txt"}
