"""What a merge says of a branch or a worktree is true of it."""

import pytest


@pytest.mark.slow
def test_a_branch_that_lands_under_its_fix_is_merged(project, crew):
    crew.hire(checks=["! grep -q bad a.txt b.txt"], backend=None)
    project.branch("other", {"b.txt": "bad\n"})
    project.branch("first", {"a.txt": "bad\n"})
    project.git("switch", "-qc", "fix", "first")
    project.commit({"a.txt": "good\n"})
    project.git("switch", "-q", "main")
    tasks = project.json("merge", "first", "other", "fix", "--no-review", status=1)["tasks"]
    assert [task["state"] for task in tasks] == ["merged", "failed", "merged"]
    assert "a part of 'fix'" in tasks[0]["reason"] and project.read("a.txt") == "good\n"
    project.harness("undo", "fix")
    assert "/first " in project.harness("list").stdout


def test_a_kept_worktree_that_nobody_touched_held_no_changes(project, crew):
    crew.hire(backend=None)
    project.branch("feature", {"a.txt": "feature\n"})
    project.commit({"a.txt": "main\n"})
    project.harness("merge", "feature", "--no-review", status=1)
    project.git("reset", "-q", "--hard", "HEAD~")
    done = project.harness("merge", "feature", "--no-review")
    assert "uncommitted" not in done.stdout + done.stderr
