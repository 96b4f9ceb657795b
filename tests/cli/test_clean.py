import os
import re
import signal
from pathlib import Path

import pytest

from tests.support.faults import interrupt, latest, states
from tests.support.processes import sleepers  # noqa: F401
from tests.support.project import Project

BEGINS = 'if [ "$HARNESS_ATTEMPT" = 1 ]; then echo half > new; rm b.txt; signal working; await never; fi'


def refs(project):
    return project.git("for-each-ref", "--format=%(refname)").split()


def test_clean_saves_and_removes_what_a_dead_run_left_and_nothing_else(project, crew, tmp_path, sleepers):  # noqa: F811
    dirty = f"await begun; echo half > new; {sleepers.command('detached')}; signal working; await never"
    crew.hire({"dirty": dirty, "idle": "signal begun; await never"})
    interrupt(project, crew, "run", "--plan", crew.plan("dirty", "idle"))
    project.git("worktree", "add", "-q", "-b", "harness/mine", tmp_path / "mine")
    (tmp_path / "mine/notes").write_text("mine\n")
    ours, before = [task.checkout.worktree for task in latest(project).tasks.values()], refs(project)

    listed = project.harness("clean", "--dry-run").stdout
    assert re.search(rf"{ours[0]} \(unsaved, [\d.]+ kB\)", listed) and f"{ours[1]} (clean" in listed
    assert refs(project) == before and all(map(os.path.isdir, ours)) and sleepers.alive()

    (saved,) = re.findall(r"git switch -c rescued (\S+)", project.harness("clean").stdout)
    assert project.git("show", f"{saved}:new") == "half" and set(refs(project)) == {*before, saved}
    assert not any(map(os.path.exists, ours)) and not sleepers.alive()
    assert (tmp_path / "mine/notes").exists() and len(project.git("worktree", "list").splitlines()) == 2
    assert [task.checkout.worktree for task in latest(project).tasks.values()] == [None, None]


def test_a_stopped_task_goes_on_with_its_saved_work_after_clean(project, crew):
    crew.hire(f"{BEGINS}; echo whole >> new")
    interrupt(project, crew, "run", "x", by=signal.SIGINT)
    project.harness("clean")
    assert states(project.json("resume")) == {"x": "merged"}
    assert project.read("new") == "half\nwhole\n" and not (project.path / "b.txt").exists()


@pytest.mark.slow
def test_clean_empties_the_pool_and_deletes_only_its_own_landed_branches(project, crew, home):
    crew.hire(reviewer={"bad": "reject no"}, max_rework=0)
    tasks = crew.run("x", "looked-at", "bad")
    project.branch("feature", {"f": "f\n"})
    crew.merge("feature")
    project.git("switch", "-q", tasks["looked-at"].branch)
    project.harness("clean")
    left = {"main", "feature", tasks["bad"].branch, tasks["looked-at"].branch}
    assert refs(project) == sorted(f"refs/heads/{name}" for name in left)
    assert not list(home.rglob("a.txt")) and "nothing to clean" in project.harness("clean").stdout


def test_conversations_go_only_when_no_task_of_their_run_can_go_on(project, crew):
    crew.hire({"asks": """result '{"status": "blocked"}'"""})
    folders = [
        project.path / ".git/harness/runs" / crew.run(name).report.run / name for name in ("x", "asks")
    ]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    project.harness("clean")
    assert [folder.exists() for folder in folders] == [False, True]


def test_saved_work_expires_only_when_asked_and_never_as_it_is_saved(project, crew):
    crew.hire(BEGINS)
    interrupt(project, crew, "run", "x")
    for options in (["--expire", "0"], ["--expire", "1"], ["--expire", "0", "--dry-run"]):
        project.harness("clean", *options)
        assert project.git("for-each-ref", "refs/harness/saved")
    project.harness("clean", "--expire", "0")
    assert not project.git("for-each-ref", "refs/harness/saved")


def test_clean_leaves_a_live_run_alone(project, crew):
    crew.hire("echo half > new; signal working; await go")
    process = project.start("run", "x")
    crew.wait("working")
    assert "a running command uses it" in project.harness("clean").stdout
    crew.signal("go")
    process.communicate()
    assert project.read("new") == "half\n"


def test_a_worktree_that_git_cannot_read_stays_with_its_branch(project, crew):
    crew.hire('touch new.txt; echo junk > "$(git rev-parse --git-dir)/index"')
    task = crew.run("x")["x"]
    assert task.state == "stopped" and "git" in task.reason
    assert "git cannot read it" in project.harness("clean").stdout
    assert (Path(task.worktree) / "new.txt").exists() and f"refs/heads/{task.branch}" in refs(project)


@pytest.mark.parametrize("edited", [False, True])
def test_a_worktree_stays_only_when_its_submodule_was_edited(project, crew, tmp_path, edited):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
    project.git("commit", "-qm", "Add the library")
    crew.hire("cp library/a.txt copy" + "; echo more >> library/a.txt" * edited, max_rework=0)
    task = crew.run("x", no_merge=True)["x"]
    said = project.harness("clean").stdout
    assert Path(task.worktree).exists() == ("submodule" in said) == edited
