"""Runs beside each other, and beside a user who goes on using git."""

import json

import pytest

from tests.support.faults import states, with_git

# The second check of a task is that of its candidate, once the target has moved.
AT_THE_CANDIDATE = 'if [ -e first ] && mkdir "$CREW/once" 2>/dev/null; then signal checking; await go; fi'


def subjects(project, branch="main"):
    return project.git("log", "--first-parent", "--format=%s", branch).split("\n")


@pytest.mark.slow
def test_commands_at_once_all_land_in_one_line(project, crew):
    crew.hire('signal "$HARNESS_TASK"; await x; await y; touch "$HARNESS_TASK"', checks=["true"])
    project.branch("feature", {"f": "f\n"})
    calls = (["run", "x"], ["run", "y"], ["merge", "feature"], ["clean"])
    for process in [project.start(*call) for call in calls]:
        assert "Traceback" not in (said := "".join(process.communicate())) and not process.returncode, said
    assert project.git("ls-files").split() == ["a.txt", "b.txt", "f", "x", "y"]
    assert len(subjects(project)) == 4 and project.git("status", "--porcelain") == ""


ACTS = {
    "commits": ("commit --allow-empty -m Second", ["Second", "First", "Start"]),
    "amends": ("commit --amend -m Amended", ["Amended", "Start"]),
    "rebases": ("rebase upstream", ["First", "Work on upstream", "Start"]),
    "drops a commit": ("reset --hard HEAD^", ["Start"]),
    "switches branch": ("switch -c elsewhere", ["First", "Start"]),
    "collects garbage": ("gc --prune=now", ["First", "Start"]),
}


@pytest.mark.parametrize("act", ACTS)
@pytest.mark.slow
def test_a_task_lands_on_what_the_user_has_made_of_the_branch_meanwhile(project, crew, act):
    command, history = ACTS[act]
    project.branch("upstream", {"theirs": ""})
    crew.hire("signal writing; await moved; touch x", checks=[crew.shell(AT_THE_CANDIDATE)])
    process = project.start("run", "x", "--json")
    crew.wait("writing")
    project.commit({"first": ""}, "First")
    crew.signal("moved")
    crew.wait("checking")
    project.git(*command.split())
    crew.signal("go")
    assert states(json.loads(process.communicate()[0])) == {"x": "merged"}
    assert subjects(project) == ["Merge x: x", *history] and project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("act", ["commits", "drops a commit", "switches branch", "collects garbage"])
@pytest.mark.slow
def test_that_holds_in_the_last_instant_before_the_move_too(project, crew, act):
    command, history = ACTS[act]
    project.commit({"first": ""}, "First")
    crew.hire()
    project.harness("run", "x", env=with_git(crew, "merge", f"git {command} >&2; {{go}}"))
    assert subjects(project)[1:] == history and project.git("status", "--porcelain") == ""
    assert project.git("diff", "--name-only", "main^", "main") == "x.txt"
    assert act != "switches branch" or subjects(project, "elsewhere") == history


@pytest.mark.parametrize("after", ["merge-tree", "commit-tree"])
def test_a_candidate_that_gc_takes_before_its_check_is_made_again(project, crew, after):
    project.branch("feature", {"f": "f\n"})
    project.commit({"first": ""})
    crew.hire(checks=["true"])
    project.harness("merge", "feature", env=with_git(crew, after, "{go}; git gc -q --prune=now"))
    assert project.read("f") == "f\n"


def test_the_branch_does_not_move_under_a_rebase_in_progress(project, crew):
    project.branch("upstream", {"a.txt": "theirs\n"})
    start = project.commit({"a.txt": "mine\n"})
    crew.hire(f"touch x; git -C '{project.path}' rebase upstream || :")
    task = crew.run("x")["x"]
    assert task.state == "ready" and project.git("rev-parse", "main") == start
    project.git("rebase", "--abort")
    assert crew.merge().states == {"x": "merged"}


def test_eight_writers_start_at_once_beside_a_config_lock_and_leave_the_config_alone(project, crew):
    project.git("config", "branch.autoSetupMerge", "always")
    project.git("config", "core.hooksPath", ".hooks")
    config = project.read(".git/config")
    project.write({".git/config.lock": ""})
    everyone = "; ".join(f"await {name}" for name in "stuvwxyz")
    crew.hire(f'signal "$HARNESS_TASK"; {everyone}; touch "$HARNESS_TASK"', jobs=8)
    tasks = crew.run(*"stuvwxyz", no_review=True)
    assert set(tasks.states.values()) == {"merged"} and project.read(".git/config") == config


def test_an_agents_change_to_the_config_is_in_the_report(project, crew):
    crew.hire("touch x; git config core.bare true")
    assert any("core.bare" in warning for warning in crew.run("x").report.warnings)


def test_the_branch_does_not_move_under_a_merge_in_progress(project, crew):
    project.branch("upstream", {"a.txt": "theirs\n"})
    project.commit({"a.txt": "mine\n"})
    crew.hire(f"touch x; git -C '{project.path}' merge upstream || :")
    assert crew.run("x").states == {"x": "ready"} and project.git("status", "--porcelain") == "UU a.txt"
