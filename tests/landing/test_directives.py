"""A writer's message closes no issue and skips no CI, unless the user's words call for it."""

import json
import shlex

import pytest


def landed_messages(project, crew, prompt, message, *, commits=False):
    proposed = shlex.quote(json.dumps({"status": "ok", "commit_message": message}))
    ending = f"git commit -qam {shlex.quote(message)}" if commits else f"result {proposed}"
    crew.hire(f"echo more >> a.txt; {ending}")
    project.harness("run", prompt)
    assert project.read("a.txt") == "a\nmore\n"
    return project.git("log", "--format=%B")


@pytest.mark.parametrize("commits", [False, True])
@pytest.mark.parametrize(
    "directive",
    [
        "Fixes #12",
        "closes: o/r#12",
        "Resolves https://example.com/o/r/issues/12",
        "Closes #7, #12",
        "[skip ci]",
    ],
)
@pytest.mark.slow
def test_a_directive_that_the_writer_made_up_does_not_land(project, crew, directive, commits):
    said = landed_messages(project, crew, "Do issue 7", f"Add more\n\n{directive}", commits=commits)
    assert directive not in said


@pytest.mark.parametrize("commits", [False, True])
def test_an_issue_that_the_task_names_is_closed_and_others_are_mentioned(project, crew, commits):
    message = "Add more\n\nFixes #7. The prefix #3 stays, see #12."
    assert message in landed_messages(project, crew, "Do issue 7", message, commits=commits)


def test_a_persons_branch_keeps_its_directives(project, crew):
    project.branch("mine", {"c.txt": "c\n"}, "Fixes #12")
    crew.hire()
    project.harness("merge", "mine")
    assert "Fixes #12" in project.git("log", "--format=%B")
