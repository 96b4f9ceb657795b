"""A conflict loses neither side's change, and the person who resolves it is not made to do so twice."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.outcomes import attempt, files, refused

RESOLVE = "echo both > a.txt"


def conflicting_task(project, crew, resolution):
    """Leave the task `t` ready, in conflict with main over a.txt. Each side also adds a file."""
    crew.hire("echo task > a.txt; echo new > task.txt")
    project.harness("run", "t", "--no-merge")
    project.commit({"a.txt": "main\n", "main.txt": "mine\n", "b.txt": "mine\n"})
    crew.hire(resolution, max_rework=1)


def kept_worktree(project, task):
    return Path(project.harness("path", task).stdout.strip())


@pytest.mark.parametrize("dropping", ["rm -f main.txt", "rm -f task.txt", "git checkout main~ b.txt"])
@pytest.mark.slow
def test_an_unreviewed_resolution_cannot_drop_a_change_that_had_no_conflict(project, crew, dropping):
    conflicting_task(project, crew, f"{RESOLVE}; {dropping}")
    before = project.head
    said = refused(project, "merge", "t", "--no-review")
    assert f"the resolution of {dropping.split()[-1]} is one side's version" in said
    assert project.head == before


def test_a_writer_that_aborts_the_merge_does_not_take_back_what_has_landed(project, crew):
    conflicting_task(project, crew, f"git merge --abort || true; {RESOLVE}")
    project.harness("merge", "t")
    assert (project.read("a.txt"), project.read("b.txt")) == ("both\n", "mine\n")
    assert {"task.txt", "main.txt"} <= files(project)


def test_an_unreviewed_resolution_cannot_drop_what_git_merged_in_the_same_file(project, crew):
    crew.hire("git show feature:a.txt | sed s/feature/both/ > a.txt", max_rework=1)
    project.commit({"a.txt": "base\n1\n2\n3\n"})
    project.branch("feature", {"a.txt": "feature\n1\n2\n3\n"})
    project.commit({"a.txt": "main\n1\n2\n3\nlanded\n"})
    command = ("merge", "feature", "--no-review", "--backend", "scripted")
    assert "a.txt is one side's version" in refused(project, *command)
    crew.hire("true", max_rework=0)
    (kept_worktree(project, "feature") / "a.txt").write_text("both\n1\n2\n3\nadapted\n")
    project.harness(*command)
    assert project.read("a.txt") == "both\n1\n2\n3\nadapted\n"


def test_an_unreviewed_resolution_may_adapt_other_files(project, crew):
    conflicting_task(project, crew, f"{RESOLVE}; echo adapted >> main.txt; echo new > helper.txt")
    project.harness("merge", "t", "--no-review")
    assert project.read("main.txt") == "mine\nadapted\n" and {"task.txt", "helper.txt"} <= files(project)


@pytest.mark.slow
def test_the_printed_command_brings_back_work_that_a_resolution_reset_away(project, crew):
    conflicting_task(project, crew, "git reset -q --hard main")
    restore = re.search(r"git restore .*", refused(project, "merge", "t"))
    worktree = kept_worktree(project, "t")
    subprocess.run(restore[0].split(), cwd=worktree, check=True)
    assert "<<<<<<<" in (worktree / "a.txt").read_text()
    (worktree / "a.txt").write_text("both\n")
    project.harness("merge", "t")
    assert project.read("a.txt") == "both\n" and {"task.txt", "main.txt"} <= files(project)


@pytest.mark.slow
def test_repeating_the_merge_of_a_branch_lands_the_resolution_in_its_kept_worktree(project, crew):
    crew.hire("true", max_rework=0)
    project.branch("feature", {"a.txt": "feature\n"})
    project.commit({"a.txt": "main\n"})
    refused(project, "merge", "feature")
    (kept_worktree(project, "feature") / "a.txt").write_text("both\n")
    project.harness("merge", "feature")
    assert project.read("a.txt") == "both\n"
    landed = project.head
    assert "has it already" in project.harness("merge", "feature").stdout and project.head == landed


def test_a_branch_whose_conflict_has_gone_from_the_target_lands_as_it_is(project, crew):
    crew.hire("true", max_rework=0)
    project.branch("feature", {"a.txt": "feature\n"})
    project.commit({"a.txt": "main\n"})
    refused(project, "merge", "feature")
    project.git("revert", "--no-edit", "HEAD")
    project.harness("merge", "feature")
    assert project.read("a.txt") == "feature\n"


def test_an_earlier_message_does_not_let_a_resolution_drop_a_file(project, crew):
    crew.hire("echo task > a.txt; echo new >> task.txt")
    project.harness("run", "t", "--no-merge")
    project.harness("send", "t", "Add a line to task.txt")
    project.commit({"a.txt": "main\n"})
    crew.hire(f"{RESOLVE}; rm -f task.txt", max_rework=1)
    assert "task.txt is one side's version" in refused(project, "merge", "t", "--no-review")


@pytest.mark.slow
def test_a_resolution_that_drops_a_file_needs_approval_even_if_a_message_names_the_file(project, crew):
    crew.hire("echo task > a.txt")
    project.harness("run", "t", "--no-merge", "--no-review")
    project.commit({"a.txt": "main\n", "main.txt": "mine\n"})
    crew.hire("true", max_rework=0)
    refused(project, "merge", "t")
    crew.hire(f"{RESOLVE}; rm -f main.txt", max_rework=0)
    attempt(project, "send", "t", "Don't delete main.txt")
    said = refused(project, "merge", "t", "--no-review")
    assert "main.txt is one side's version" in said and "harness approve" in said
    assert "main.txt" in files(project)
    project.harness("approve", "t")
    project.harness("merge", "t", "--no-review")
    assert project.read("a.txt") == "both\n" and "main.txt" not in files(project)


def test_a_persons_resolution_is_not_called_a_writers(project, crew):
    conflicting_task(project, crew, "true")
    refused(project, "merge", "t")
    (kept_worktree(project, "t") / "a.txt").write_text("both\n")
    assert "combined by: a resolution of the conflict" in project.harness("merge", "t").stdout
