"""The machine's trouble is never the task's: it ends `stopped`, uses no attempt, and resumes."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from harness.core.errors import GitError, MachineError
from harness.core.git_folder import make_folder
from harness.locks.write_lock import lock_name
from harness.repo import worktrees
from harness.repo.git import Git
from harness.repo.repository import Repository
from tests.support.crew import until
from tests.support.faults import states, with_git
from tests.support.processes import bwrap, sleepers  # noqa: F401

STEPS = ["setup", "writer", "check", "reviewer"]


def hire(crew, step, script, **settings):
    """`script` runs at one step of a task that would otherwise land at its first attempt."""
    at = {name: script if name == step else ":" for name in STEPS}
    crew.hire(
        f"{at['writer']}; echo x > x.txt",
        f"{at['reviewer']}; approve",
        setup=[crew.shell(at["setup"])],
        checks=[crew.shell(at["check"])],
        max_rework=0,
        **settings,
    )


@pytest.mark.real
@pytest.mark.usefixtures("bwrap")
@pytest.mark.parametrize("step", ["start", *STEPS])
def test_a_full_disk_under_the_worktrees_stops_a_task_and_it_resumes(project, crew, tmp_path, step):
    (disk := tmp_path / "disk").mkdir()
    fill = f"cat /dev/zero > {disk}/filler 2>/dev/null"
    hire(crew, step, f'[ -e "$CREW/room" ] || {fill}')
    harness = shlex.join([sys.executable, "-P", "-m", "harness"])
    story = f"""
        export HARNESS_HOME={disk}/trees; {fill if step == "start" else ":"}
        {harness} run x; rm {disk}/filler; touch {crew.folder}/room; {harness} resume >&2
    """
    done = subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", "--size", str(2**23), "--tmpfs", disk, "sh", "-c", story],
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    assert "stopped" in done.stdout and "No space left" in done.stdout, done.stdout + done.stderr
    assert project.read("x.txt") == "x\n"


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.slow
def test_a_repository_that_is_renamed_during_a_run_stops_the_task(project, crew, tmp_path, step):
    moved = tmp_path / "moved"
    rename = f"(cd {tmp_path} && mv project moved)"  # In a check, the full path would lead to the worktree.
    hire(crew, step, f'if mkdir "$CREW/once"; then {rename}; git status; fi')
    report = project.json("run", "x", status=1)
    assert states(report) == {"x": "stopped"} and str(project.path) in report["tasks"][0]["reason"]
    moved.rename(project.path)
    assert states(project.json("resume")) == {"x": "merged"}


def test_a_repository_that_is_renamed_during_a_landing_finds_its_place_free(project, crew, tmp_path):
    moved = tmp_path / "moved"
    crew.hire()
    env = with_git(crew, "merge", f"mv {project.path} {moved}; exit 1")
    project.start("run", "x", env=env).communicate()
    assert not project.path.exists()
    moved.rename(project.path)
    assert states(project.json("resume")) == {"x": "merged"}


def test_a_queued_task_stops_when_git_has_made_folders_where_its_repository_was(project, crew, tmp_path):
    moved = tmp_path / "moved"
    crew.hire()
    (queues := project.path / ".git/harness/queues").mkdir(parents=True)
    with FileLock(queues / lock_name("main")):
        process = project.start("run", "x")
        until(lambda: any(project.path.glob(".git/harness/runs/*/waiting")))
        process.send_signal(signal.SIGSTOP)
        project.path.rename(moved)
        (project.path / ".git/logs").mkdir(parents=True)
        process.send_signal(signal.SIGCONT)
    try:
        until(lambda: process.poll() is not None)
    finally:
        process.kill()
    assert "x: stopped" in process.communicate()[1]
    shutil.rmtree(project.path)
    moved.rename(project.path)
    assert states(project.json("resume")) == {"x": "merged"}


def test_a_git_that_goes_missing_during_a_run_stops_the_task(project, crew, tmp_path):
    (programs := tmp_path / "programs").mkdir()
    for name in ("git", "sh", "env", "rm", "cat", "tr", "mktemp"):
        (programs / name).symlink_to(shutil.which(name))
    hire(crew, "reviewer", f"rm -f {programs}/git")
    _, progress = project.start("run", "x", env=os.environ | {"PATH": str(programs)}).communicate()
    assert "x: stopped: git could not be started" in progress
    assert states(project.json("resume")) == {"x": "merged"}


def test_an_ignore_file_of_ours_that_a_full_disk_left_empty_does_not_land(
    project, crew, tmp_path, monkeypatch
):
    monkeypatch.setenv("MY_OUT_DIR", str(tmp_path / "out"))
    crew.hire('touch x.txt "$MY_OUT_DIR"; : > .harness-build/.gitignore')
    assert crew.run("x").states == {"x": "merged"}
    assert project.git("diff", "--name-only", "main~") == "x.txt"


def test_a_failure_that_only_speaks_of_a_full_disk_is_the_tasks_own(project, crew):
    hire(crew, "setup", "echo No space left on device; exit 1")
    assert states(project.json("run", "x", status=1)) == {"x": "failed"}


ASLEEP = "signal asleep; sleep 0.6"
"""It lasts for two ticks of the harness's clock, so that a timeout that is due would end it."""


@pytest.mark.parametrize("step", ["writer", "check"])
@pytest.mark.slow
def test_time_asleep_counts_for_no_timeout(crew, clock, step):
    hire(crew, step, ASLEEP, timeout=600, check_timeout=600)
    clock.sleep(700, at=crew.gate("asleep"))
    assert crew.run("x").states == {"x": "merged"}


@pytest.mark.slow
def test_time_asleep_counts_for_no_timeout_of_a_blocking_call(project, crew, clock):
    crew.hire()
    clock.sleep(700, at=crew.gate("asleep"))
    assert Git(project.path).run("-c", f"alias.wait=!{crew.shell(ASLEEP)}", "wait", timeout=600).status == 0


@pytest.mark.slow
def test_a_command_that_is_suspended_for_longer_than_its_timeout_goes_on(project, crew):
    hire(crew, "writer", "signal working; await go; sleep 0.6", timeout=10)
    process = project.start("run", "x")
    crew.wait("working")
    process.send_signal(signal.SIGSTOP)
    time.sleep(10.5)
    process.send_signal(signal.SIGCONT)
    crew.signal("go")
    stdout, _ = process.communicate()
    assert process.returncode == 0, stdout


def test_a_git_command_that_times_out_leaves_no_process(project, tmp_path, clock, sleepers):  # noqa: F811
    wait = f"alias.wait=!{sleepers.command()}; touch '{tmp_path}/started'; sleep 60"
    clock.skip(600, at=tmp_path / "started")
    with pytest.raises(GitError, match="no answer"):
        Git(project.path).run("-c", wait, "wait", timeout=600)
    until(lambda: not sleepers.alive())


def test_a_repository_that_moves_while_a_worktree_waits_to_be_added_leaves_its_place_free(project, tmp_path):
    repo = Repository.find(project.path)
    with ThreadPoolExecutor(1) as thread, worktrees._ADDING:
        adding = thread.submit(worktrees.GitDir(repo, tmp_path / "new").add, project.head)
        time.sleep(0.2)
        project.path.rename(tmp_path / "moved")
    assert isinstance(adding.exception(), MachineError) and not project.path.exists()


def test_a_repository_that_moves_as_a_folder_is_made_in_it_leaves_its_place_free(project, monkeypatch):
    mkdir = os.mkdir

    def move_first(*args):
        monkeypatch.setattr(os, "mkdir", mkdir)
        project.path.rename(project.path.with_name("moved"))
        mkdir(*args)

    monkeypatch.setattr(os, "mkdir", move_first)
    with pytest.raises(MachineError, match="moved or deleted"):
        make_folder(project.path / ".git/harness/places")
    assert not project.path.exists()
