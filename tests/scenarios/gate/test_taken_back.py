"""After work has left the target, or reached it in part, the commands say so and offer a way on."""

import re

import pytest

from tests.support.outcomes import add_origin, attempt, files, refused

TAKING_BACK = [("reset", "--hard", "HEAD~"), ("revert", "--no-edit", "-m1", "HEAD")]


def states(project, *command):
    return [task["state"] for task in project.json(*command)["tasks"]]


def type_printed(project, verb, text):
    """Run the first command with this verb that a message gives."""
    project.harness(*re.search(rf": harness ({verb} .*)", text)[1].split())


@pytest.mark.parametrize("taking_back", TAKING_BACK)
@pytest.mark.slow
def test_a_task_that_was_taken_back_by_hand_is_not_shown_as_merged(project, crew, taking_back):
    crew.hire()
    project.harness("run", "t")
    project.git(*taking_back)
    assert states(project, "status") == states(project, "list", "--all") == ["ready"]
    type_printed(project, "merge", project.harness("status").stdout)
    project.commit({"later.txt": ""})
    assert "t.txt" in files(project) and states(project, "list", "--all") == ["merged"]


def test_a_pushed_task_stays_merged_while_the_local_branch_is_behind(project, crew):
    crew.hire()
    add_origin(project)
    project.harness("run", "t", "--push")
    project.git("reset", "--hard", "HEAD~")
    assert states(project, "status") == ["merged"]


@pytest.mark.parametrize("taking_back", TAKING_BACK)
@pytest.mark.slow
def test_a_message_to_a_task_that_was_taken_back_by_hand_goes_on_from_its_work(project, crew, taking_back):
    crew.hire()
    project.harness("run", "t")
    project.git(*taking_back)
    crew.hire("echo fixed > fix.txt")
    project.harness("send", "t", "Fix it")
    assert {"t.txt", "fix.txt"} <= files(project)


@pytest.mark.slow
def test_undoing_a_follow_up_names_the_landing_that_stays(project, crew):
    crew.hire()
    run = project.json("run", "t")["run"]
    project.harness("send", "t", "More")
    assert f"harness undo {run}/t" in project.harness("undo", "t").stdout
    type_printed(project, "undo", attempt(project, "undo", "t").text)
    assert "t.txt" not in files(project)


@pytest.mark.slow
def test_the_printed_command_lands_a_task_whose_base_was_dropped(project, crew):
    crew.hire()
    project.harness("run", "lower", "--no-merge")
    project.harness("run", "upper", "--after", "lower", "--no-merge")
    project.harness("drop", "lower")
    type_printed(project, "merge", refused(project, "merge", "upper"))
    assert {"lower.txt", "upper.txt"} <= files(project)


def test_a_rebase_leaves_out_the_commits_that_were_picked_by_hand(project, crew):
    crew.hire()
    project.git("switch", "-qc", "feature")
    for name in ("one", "two", "three", "four"):
        project.commit({f"{name}.txt": name}, name)
    project.git("switch", "-q", "main")
    project.git("cherry-pick", "feature~2", "feature")
    picked = project.head
    project.harness("merge", "feature", "--strategy", "rebase")
    assert project.git("log", "--format=%s", f"{picked}..main").split() == ["three", "one"]
