"""The gate's fifth question: did this exact tree pass?"""

from tests.support.outcomes import attempt, files, refused


def test_undo_refuses_to_take_back_what_a_later_task_needs_and_names_that_task(project, crew):
    crew.hire(checks=["test ! -e caller.txt || test -e library.txt"])
    project.harness("run", "library")
    project.harness("run", "caller")
    head = project.head
    undone = attempt(project, "undo", "library")
    assert (project.head, undone.status) == (head, 1)
    assert "caller" in undone.text.replace("caller.txt", "")  # The check itself names the file.
    project.harness("undo", "library", "--force")
    assert files(project) == {"a.txt", "b.txt", "caller.txt"}


def test_undo_takes_work_back_from_a_branch_that_is_failing_already(project, crew):
    crew.hire(checks=["test ! -e broken.txt"])
    project.harness("run", "t")
    project.commit({"broken.txt": ""})
    project.harness("undo", "t")
    assert files(project) == {"a.txt", "b.txt", "broken.txt"}


def test_undo_runs_no_check_to_go_back_to_where_the_branch_stood(project, crew):
    crew.hire(checks=["test -e fix.txt"])
    project.harness("run", "fix")
    project.harness("undo")
    assert files(project) == {"a.txt", "b.txt"}


def test_undo_checks_a_commit_from_the_middle_of_a_batch(project, crew):
    crew.hire(checks=["test ! -e caller.txt || test -e library.txt"])
    for name in ("caller", "library"):
        project.branch(name, {f"{name}.txt": ""})
    project.harness("merge", "caller", "library", "--no-review")
    assert "--force" in refused(project, "undo", "library")
    assert "library.txt" in files(project)
