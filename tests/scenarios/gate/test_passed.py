"""The gate's fifth question: did this exact tree pass?"""

import pytest

from tests.support.outcomes import attempt, files


@pytest.mark.xfail(strict=True, reason="undo runs no checks")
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
