"""After work has left the target, or reached it in part, the commands say so and offer a way on."""

import re

import pytest

from harness.api import reverted
from harness.api.project import Project as OpenProject
from harness.repo.repository import Repository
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
    assert (
        states(project, "status") == states(project, "list", "--all") == states(project, "list") == ["ready"]
    )
    assert "taken back by hand" in project.harness("report", "-o", "-").stdout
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
    follow_up = project.json("send", "t", "More")["run"]
    assert f"harness undo {run}/t" in project.harness("undo", f"{follow_up}/t").stdout
    type_printed(project, "undo", attempt(project, "undo", f"{follow_up}/t").text)
    assert "t.txt" not in files(project)


@pytest.mark.parametrize("since", [{}, {"later.txt": ""}])
def test_undoing_a_task_takes_its_follow_ups_back_with_it(project, crew, since):
    crew.hire()
    project.harness("run", "t")
    project.harness("send", "t", "More")
    if since:
        project.commit(since)
    said = project.harness("undo", "t").stdout
    assert files(project) == {"a.txt", "b.txt", *since} and states(project, "list") == ["ready", "ready"]
    for command in re.findall(r"harness (merge \S+)", said):
        project.harness(*command.split())
    assert project.read("t.txt") == "t\nt\n"


def test_list_shows_a_revert_behind_later_landings_and_asks_git_only_once(project, crew, tmp_path):
    crew.hire()
    project.harness("run", "t")
    assert states(project, "list") == []
    project.git(*TAKING_BACK[1])
    project.harness("run", "later")
    assert states(project, "list") == ["ready"]
    trace = tmp_path / "trace"
    trace.touch()
    assert "taken back by hand" in project.harness("list", "--json", env={"GIT_TRACE": str(trace)}).stdout
    assert not re.search("cat-file|diff-tree|merge", trace.read_text())
    project.harness("drop", "t")
    assert states(project, "list") == []


def test_a_revert_is_shown_however_old_the_landing_is_and_after_an_edit(project, crew, monkeypatch):
    crew.hire({"old": "echo old > a.txt"})
    landed = crew.run("old", no_review=True).report
    crew.run("later", no_review=True)
    project.git("revert", "--no-edit", "-m1", landed.head)
    revert = project.head
    project.commit({"a.txt": "mine\n"})
    monkeypatch.setattr(reverted, "MOST_RECENT", 1)
    with OpenProject(Repository.find(project.path)) as opened:
        assert reverted.reverted_by_hand(opened) == [f"{landed.run}/old"]
    assert states(project, "list") == ["ready"] and states(project, "status", landed.run) == ["ready"]
    project.git("revert", "--no-edit", "-Xtheirs", revert)
    project.commit({"a.txt": "old and mine\n"})
    assert states(project, "list") == []


def test_an_approval_is_followed_by_a_merge_that_skips_no_review(project, crew):
    crew.hire(reviewer="reject No", max_rework=0)
    project.harness("run", "t", status=1)
    refused(project, "merge", "t", "--no-review")
    said = project.harness("approve", "t").stdout
    assert "--no-review" not in said
    type_printed(project, "merge", said)
    assert "t.txt" in files(project)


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
