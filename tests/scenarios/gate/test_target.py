"""Git is the truth about the target, since people squash, revert and rebase without the harness."""

import re
from pathlib import Path

import pytest

from tests.support.outcomes import attempt, files

START = {"a.txt", "b.txt"}


def commit_on(project, branch, changed):
    project.git("switch", "-q", branch)
    project.commit(changed)
    project.git("switch", "-q", "main")


def squash(project, branch):
    project.git("merge", "--squash", branch)
    project.git("commit", "-m", f"Squash {branch}")


def pick(project, branch):
    project.git("cherry-pick", f"main..{branch}")


@pytest.mark.parametrize("strategy", ["merge", "squash"])
@pytest.mark.parametrize("taken_back", ["undo", "reset"])
@pytest.mark.slow
def test_undone_work_does_not_come_back_inside_a_branch_that_was_cut_before_the_undo(
    project, crew, strategy, taken_back
):
    crew.hire(strategy=strategy)
    project.harness("run", "undone")
    project.branch("feature", {"feature.txt": "new\n"})
    project.harness("undo") if taken_back == "undo" else project.git("reset", "--hard", "HEAD~")
    merged = attempt(project, "merge", "feature")
    assert files(project) == {*START, "feature.txt"}
    assert merged.status == 0 and "was undone" in merged.stderr
    assert "undone.txt" not in project.git("log", "--name-only")


@pytest.mark.parametrize("land", ["harness", "hand"])
def test_reverted_work_does_not_come_back_inside_a_branch_on_top_of_it(project, crew, land):
    crew.hire(strategy="squash")
    project.branch("lower", {"lower.txt": "lower\n"})
    project.branch("upper", {"upper.txt": "upper\n"}, start="lower")
    project.harness("merge", "lower") if land == "harness" else squash(project, "lower")
    project.commit({"other.txt": ""})
    project.harness("undo") if land == "harness" else project.git("revert", "--no-edit", "HEAD~")
    project.harness("merge", "upper")
    assert files(project) == {*START, "other.txt", "upper.txt"}


def test_a_glob_does_not_land_a_branch_that_only_has_undone_work(project, crew):
    crew.hire()
    project.harness("run", "undone")
    project.git("branch", "p/empty")
    project.harness("undo")
    project.branch("p/real", {"real.txt": ""})
    assert "p/empty has landed before" in project.harness("merge", "p/*").stderr
    assert files(project) == {*START, "real.txt"}


def test_a_branch_brings_what_has_landed_only_on_another_branch(project, crew):
    crew.hire()
    project.git("branch", "dev")
    project.harness("run", "first", "--onto", "dev")
    project.branch("feature", {"feature.txt": ""}, start="dev")
    project.harness("merge", "feature")
    assert files(project) == {*START, "first.txt", "feature.txt"}


def test_a_branch_on_top_of_one_that_was_squashed_by_hand_brings_its_deletions(project, crew):
    crew.hire()
    project.branch("lower", {"scaffold.txt": "for now\n", "lower.txt": "lower\n"})
    project.branch("upper", {"scaffold.txt": None, "upper.txt": "upper\n"}, start="lower")
    squash(project, "lower")
    project.harness("merge", "upper")
    assert files(project) == {*START, "lower.txt", "upper.txt"}


@pytest.mark.parametrize("land", [squash, pick])
def test_a_branch_takes_back_a_line_of_one_that_was_landed_by_hand_in_a_file_that_others_edit(
    project, crew, land
):
    def text(*first, last="end"):
        return {"list": "\n".join([*first, *"1234567", last, ""])}

    crew.hire()
    project.commit(text())
    project.branch("lower", text("kept", "draft") | {"image": b"\0one"})
    commit_on(project, "lower", text("kept", "temporary") | {"image": b"\0two"})
    project.branch("upper", text("kept"), start="lower")
    project.commit(text(last="before"))
    land(project, "lower")
    project.git("branch", "-D", "lower")
    project.commit(text("kept", "temporary", last="after") | {"image": b"\0three"})
    project.harness("merge", "upper")
    assert {"list": project.read("list")} == text("kept", last="after")
    assert project.read("image") == "\0three"


def test_a_branch_that_merged_the_target_and_the_one_below_brings_its_deletions(project, crew):
    crew.hire()
    project.branch("lower", {"lower.txt": "lower\n"})
    project.branch("upper", {"upper.txt": "upper\n"}, start="lower")
    project.commit({"other.txt": "other\n"})
    project.shell("git switch -q lower && git merge -q --no-edit main")
    commit_on(project, "lower", {"scaffold.txt": "for now\n"})
    project.shell("git switch -q upper && git merge -q --no-edit lower")
    commit_on(project, "upper", {"scaffold.txt": None})
    squash(project, "lower")
    project.harness("merge", "upper")
    assert files(project) == {*START, "lower.txt", "upper.txt", "other.txt"}


def test_a_branch_that_was_squashed_by_hand_is_merged_unless_that_was_reverted(project, crew):
    crew.hire()
    project.branch("edited", {"a.txt": "first\n"})
    project.branch("reverted", {"new.txt": "new\n"})
    squash(project, "edited")
    squash(project, "reverted")
    project.git("revert", "--no-edit", "HEAD")
    head = project.commit({"a.txt": "second\n"})
    assert attempt(project, "merge", "edited", "--json").states == {"edited": "merged"}
    assert project.head == head and not crew.prompts("edited", "reviewer")
    project.harness("merge", "reverted")
    assert files(project) == {*START, "new.txt"}


def listed(project, *options):
    return {task["id"]: task["state"] for task in project.json("list", *options)["tasks"]}


def merge(project, branch):
    project.git("merge", "--no-edit", branch)


@pytest.mark.parametrize("land", [squash, pick, merge])
def test_a_task_that_was_landed_by_hand_is_listed_as_merged_and_cleaned_away(project, crew, land):
    crew.hire()
    tasks = crew.run("landed", "edited", "waits", no_merge=True, no_review=True)
    project.commit({"other.txt": ""})
    land(project, tasks["landed"].branch)
    land(project, tasks["edited"].branch)
    Path(tasks["edited"].worktree, "more.txt").touch()
    states = {"landed": "merged", "edited": "ready", "waits": "ready"}
    assert listed(project) == {"edited": "ready", "waits": "ready"}
    assert listed(project, "--all") == attempt(project, "status", "--json").states == states
    project.harness("clean")
    left = project.git("branch", "--list", "harness/*")
    assert "landed" not in left and "waits" in left


def test_a_task_that_was_landed_and_reverted_by_hand_is_still_open(project, crew):
    crew.hire("echo changed > a.txt")
    squash(project, crew.run("x", no_merge=True)["x"].branch)
    project.git("revert", "--no-edit", "HEAD")
    assert listed(project) == {"x": "ready"}


def test_a_task_starts_after_a_rejected_one_that_was_landed_by_hand(project, crew):
    crew.hire({"second": "cp first.txt second.txt"}, reviewer={"first": "reject no"}, max_rework=0)
    squash(project, crew.run("first")["first"].branch)
    project.harness("run", "second", "--after", "first")
    assert files(project) == {*START, "first.txt", "second.txt"}


def test_a_task_is_blocked_behind_a_reverted_one_until_that_has_landed_again(project, crew):
    crew.hire(strategy="squash")
    crew.run("first")
    project.git("revert", "--no-edit", "HEAD")
    reason = crew.run("second", after="first")["second"].reason
    assert not crew.prompts("second")
    for command in re.findall(r"harness ([^`]+)", reason):
        project.harness(*command.split())
    assert files(project) == {*START, "first.txt", "second.txt"}


def test_a_task_starts_after_one_whose_work_a_later_task_has_replaced(project, crew):
    crew.hire({"second": "mv first.txt second.txt"})
    crew.run("first", {"id": "second", "after": "first"}, {"id": "third", "after": ["first", "second"]})
    assert files(project) == {*START, "second.txt", "third.txt"}


def test_new_work_in_a_persons_worktree_is_open_in_list_and_in_status(project, crew):
    crew.hire()
    project.harness("open", "mine", "--", "touch", "one")
    project.harness("merge", "mine")
    Path(project.harness("path", "mine").stdout.strip(), "two").touch()
    assert attempt(project, "status", "--json").states == listed(project) == {"mine": "stopped"}


def test_a_persons_worktree_is_merged_once_they_have_squashed_it_but_not_for_following_the_target(
    project, crew
):
    crew.hire()
    project.harness("open", "squashed", "--", "sh", "-c", "touch one && git add one && git commit -qm One")
    project.harness("open", "follows", "--", "true")
    squash(project, project.git("branch", "--list", "*/squashed", "--format=%(refname:short)"))
    project.harness("open", "follows", "--", "git", "merge", "main")
    assert listed(project) == {"follows": "stopped"}
    project.harness("clean")
    assert listed(project) == {"follows": "stopped"}


def test_a_second_landing_of_a_persons_worktree_keeps_their_new_commits_under_rebase(project, crew):
    crew.hire(strategy="rebase")
    project.harness("open", "mine", "--", "sh", "-c", "echo 1 > one; echo 1 > other")
    project.harness("merge", "mine")
    first = project.head
    steps = "echo 2 > one; git add one; git commit -qm Second; touch two; git add -A; git commit -qm Third"
    project.harness("open", "mine", "--", "sh", "-c", steps)
    project.harness("merge", "mine")
    shown = project.git("log", "--reverse", "--format=%s", "--name-only", f"{first}..")
    assert shown.split() == ["Second", "one", "Third", "two"] and project.read("one") == "2\n"


def test_a_task_lands_with_its_deletions_on_top_of_one_that_was_squashed_by_hand(project, crew):
    crew.hire({"lower": "echo 1 > kept; echo 2 > scaffold", "upper": "rm scaffold"})
    squash(project, crew.run("lower", {"id": "upper", "after": "lower"}, no_merge=True)["lower"].branch)
    assert crew.merge("upper").states == {"lower": "merged", "upper": "merged"}
    assert files(project) == {*START, "kept"}


def test_a_branch_that_was_merged_and_reverted_by_hand_lands_whole_when_it_is_named(project, crew):
    crew.hire()
    project.branch("lower", {"lower.txt": "lower\n"})
    project.branch("upper", {"upper.txt": "upper\n"}, start="lower")
    project.git("merge", "--no-ff", "--no-edit", "lower")
    project.git("revert", "--no-edit", "-m1", "HEAD")
    assert "was undone" in attempt(project, "merge", "upper", "--no-review").stderr
    assert files(project) == {*START, "upper.txt"}
    commit_on(project, "lower", {"fix.txt": "fix\n"})
    project.harness("merge", "lower", "--no-review")
    assert files(project) == {*START, "upper.txt", "lower.txt", "fix.txt"}


def test_a_fast_forward_that_was_taken_back_lands_again_only_when_its_branch_is_named(project, crew):
    crew.hire()
    project.branch("reset", {"reset.txt": "reset\n"})
    project.branch("upper", {"upper.txt": "upper\n"}, start="reset")
    project.git("merge", "reset")
    project.git("reset", "--hard", "HEAD~")
    project.branch("reverted", {"reverted.txt": "reverted\n"})
    project.git("merge", "reverted")
    project.git("revert", "--no-edit", "HEAD")
    assert "was undone" in attempt(project, "merge", "upper", "rev*", "--no-review").stderr
    assert files(project) == {*START, "upper.txt"}
    commit_on(project, "reset", {"fix.txt": "fix\n"})
    project.git("branch", "-m", "reset", "renamed")
    project.harness("merge", "renamed", "reverted", "--no-review")
    assert files(project) == {*START, "upper.txt", "reset.txt", "fix.txt", "reverted.txt"}


@pytest.mark.parametrize("strategy", ["merge", "squash"])
@pytest.mark.slow
def test_what_an_amend_takes_back_from_a_landed_branch_lands_too(project, crew, strategy):
    crew.hire(strategy=strategy)
    start = project.head
    project.branch("feature", {"feature.txt": "new\n", "debug.txt": "debug\n"})
    project.harness("merge", "feature", "--no-review")
    project.shell("git switch -q feature && git rm debug.txt && git commit --amend --no-edit && git switch -")
    merged = attempt(project, "merge", "feature")
    assert merged.status == 0 and "debug.txt" in merged.text and files(project) == {*START, "feature.txt"}
    assert "debug.txt" in crew.prompts("feature", "reviewer")[0]
    head = project.head
    assert attempt(project, "merge", "feature").status == 0 and project.head == head
    commit_on(project, "feature", {"feature.txt": "newer\n"})
    project.harness("merge", "feature", "--no-review")
    assert project.read("feature.txt") == "newer\n"
    project.git("branch", "-D", "feature")
    project.branch("feature", {"other.txt": "other\n"}, start=start)
    project.harness("merge", "feature", "--no-review")
    assert files(project) == {*START, "feature.txt", "other.txt"}


def test_a_landed_task_whose_commit_got_other_lines_and_another_message_does_not_land_again(project, crew):
    crew.hire({"x": "seq 5 > x.txt", "y": "echo y > y.txt"}, strategy="squash")
    crew.run("x", no_review=True)
    project.shell("git reset -q --soft HEAD~ && seq 4 > x.txt && git commit -qam Mine")
    crew.run("y", no_review=True)
    project.shell("echo mine > y.txt && git commit -qa --amend -m Mine")
    head = project.head
    assert crew.merge("x", "y").states == {"x": "merged", "y": "merged"} and project.head == head


@pytest.mark.parametrize("sent", [False, True])
def test_a_commit_made_on_a_tasks_branch_in_another_checkout_lands_with_it(project, crew, sent):
    crew.hire()
    branch = crew.run("x", no_merge=True)["x"].branch
    project.git("switch", "-q", "--ignore-other-worktrees", branch)
    project.commit({"mine.txt": "mine\n"})
    project.git("switch", "-q", "main")
    if sent:
        project.harness("send", "x", "more")
        assert files(project) == START
    project.harness("merge", "x")
    assert files(project) == {*START, "x.txt", "mine.txt"}


def test_a_task_that_was_landed_by_hand_and_cleaned_is_listed_again_after_a_reset(project, crew):
    crew.hire()
    project.git("merge", crew.run("x", no_merge=True)["x"].branch)
    project.harness("clean")
    assert "taken back" not in attempt(project, "list").stdout
    project.git("reset", "--hard", "HEAD~")
    assert "taken back" in attempt(project, "list").stdout
    project.harness("drop", "x")
    assert "No task is open" in attempt(project, "list").stdout


def test_undo_follows_a_renamed_target_and_does_not_say_that_reverted_work_stays(project, crew):
    crew.hire()
    crew.run("x", {"id": "y", "after": ["x"]})
    project.git("revert", "--no-edit", "-m1", "HEAD")
    project.git("branch", "-m", "trunk")
    undone = attempt(project, "undo", "x")
    assert undone.status == 0 and "stays" not in undone.text and files(project, "trunk") == START
