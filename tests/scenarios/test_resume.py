"""The real command, interrupted at each step and resumed."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from harness.api import control
from harness.api.project import Project
from harness.api.runs import carry_out
from harness.journal.runs import hold_run, observe_run
from harness.journal.store import Journal
from harness.repo.repository import Repository
from tests.support.crew import until
from tests.support.faults import interrupt, latest, states, task_of, with_git
from tests.support.model_server import ModelServer, call
from tests.support.processes import bwrap, sleepers  # noqa: F401

STALL = 'if mkdir "$CREW/stalled" 2>/dev/null; then signal working; await never; fi'
STEPS = ("writing", "checking", "reviewing")


def hire(crew, step, script=STALL):
    """Agents and a check that log their starts. One of them runs the script."""
    extra = {name: f'echo {name} >> "$CREW/steps"; ' + (script if name == step else ":") for name in STEPS}
    writer = f"echo x >> x.txt; echo x > a.txt; rm -f b.txt; {extra['writing']}"
    crew.hire(writer, f"{extra['reviewing']}; approve", checks=[crew.shell(extra["checking"])])


def steps(crew):
    return (crew.folder / "steps").read_text().split()


def landings(project):
    return project.git("log", "--first-parent", "--format=%s").count("Merge x")


@pytest.mark.parametrize(
    ("step", "by"),
    [*((step, signal.SIGKILL) for step in STEPS), ("writing", signal.SIGINT), ("reviewing", signal.SIGTERM)],
)
@pytest.mark.slow
def test_only_the_interrupted_step_is_done_again(project, crew, step, by):
    hire(crew, step)
    assert interrupt(project, crew, "run", "x", by=by) == (-by if by == signal.SIGKILL else 130)
    run = latest(project)
    assert (task_of(run, "x").state, run.process.died) == ("stopped", by == signal.SIGKILL)
    assert states(project.json("resume")) == {"x": "merged"}
    assert steps(crew) == sorted([*STEPS, step], key=STEPS.index)
    assert project.read("x.txt") == "x\n" * steps(crew).count("writing")


MOVES = {
    "before": "kill -9 $PPID",
    "after the files and the index": 'for new; do :; done; git read-tree -m -u HEAD "$new"; kill -9 $PPID',
    "while a file is written": "echo x > a.txt; rm b.txt; : > x.txt; : > .git/index.lock; kill -9 $PPID",
    "with git still to finish": 'kill -9 $PPID; until [ -s "$CREW/again" ]; do sleep 0.02; done; {go}',
    "after": "{go}; kill -9 $PPID",
}


@pytest.mark.parametrize("moment", MOVES)
@pytest.mark.slow
def test_a_landing_that_is_cut_off_happens_once_and_keeps_the_users_work(project, crew, moment):
    hire(crew, None)
    project.commit({"mine": "committed\n"})
    project.write({"mine": "staged\n"})
    project.git("add", "mine")
    project.write({"mine": "edited\n"})
    env = with_git(crew, "merge", MOVES[moment])  # For both commands, since another PATH is checked again.
    project.harness("run", "x", env=env, status=-signal.SIGKILL)
    resuming = project.start("resume", "--json", env=env)
    until(lambda: not latest(project).process.died)
    (crew.folder / "again").write_text("go")
    assert states(json.loads(resuming.communicate()[0])) == {"x": "merged"}
    assert landings(project) == 1 and steps(crew) == list(STEPS)
    assert (project.git("status", "--porcelain"), project.read("mine")) == ("MM mine", "edited\n")


def test_the_lock_of_a_killed_landing_goes_also_where_the_target_is_not_checked_out(project, crew):
    crew.hire()
    project.git("switch", "-qc", "other")
    env = with_git(crew, "fetch", "touch .git/refs/heads/main.lock; kill -9 $PPID")
    project.harness("run", "x", "--onto", "main", env=env, status=-signal.SIGKILL)
    assert states(project.json("resume")) == {"x": "merged"} and project.git("show", "main:x.txt") == "x"


def test_taking_a_landing_back_keeps_what_the_user_did_after_the_crash(project, crew):
    hire(crew, None)
    cut = with_git(crew, "merge", MOVES["after the files and the index"])
    project.harness("run", "x", env=cut, status=-signal.SIGKILL)
    project.write({"a.txt": "mine\n"})
    project.git("switch", "-qc", "elsewhere")
    project.harness("clean")
    assert (project.git("status", "--porcelain"), project.read("a.txt")) == ("M a.txt", "mine\n")


def test_a_crash_before_the_move_keeps_an_edit_that_equals_the_landing(project, crew):
    hire(crew, None)
    project.write({"x.txt": "x\n", "b.txt": None})
    project.harness("run", "x", env=with_git(crew, "-uno", "kill -9 $PPID"), status=-signal.SIGKILL)
    assert latest(project).landing and states(project.json("resume", status=1)) == {"x": "ready"}
    assert project.git("status", "--porcelain") == "D b.txt\n?? x.txt"


def test_a_landing_whose_outcome_git_cannot_tell_is_settled_before_the_next(project, crew):
    crew.hire({"x": "await y; echo x > x.txt", "y": "signal y; await mended; echo y > y.txt"})
    env = with_git(crew, "merge", "{go}; cp .git/config ../config; echo [ > .git/config")
    process = project.start("run", "--plan", crew.plan("x", "y"), "--json", env=env)
    crew.wait("y")
    with closing(Journal(project.path / ".git/harness")) as journal:
        until(lambda: task_of(observe_run(journal), "x").state.ended)
    (project.path.parent / "config").replace(project.path / ".git/config")
    crew.signal("mended")
    assert states(json.loads(process.communicate()[0])) == {"x": "merged", "y": "merged"}
    assert [part.task for part in latest(project).landed] == ["x", "y"]


def test_a_landing_that_the_user_amended_after_the_crash_does_not_land_again(project, crew):
    hire(crew, None)
    project.harness("run", "x", env=with_git(crew, "merge", MOVES["after"]), status=-signal.SIGKILL)
    project.git("commit", "-q", "--amend", "-m", "My own words")
    amended = project.head
    assert states(project.json("resume")) == {"x": "merged"} and project.head == amended


def test_undo_settles_an_interrupted_landing_first(project, crew):
    hire(crew, None)
    start = project.head
    project.harness("run", "x", env=with_git(crew, "merge", MOVES["after"]), status=-signal.SIGKILL)
    project.harness("undo", env=with_git(crew, "read-tree", MOVES["after"]), status=-signal.SIGKILL)
    project.harness("undo")
    assert (project.head, project.git("status", "--porcelain")) == (start, "")


@pytest.mark.slow
def test_the_built_in_agent_continues_its_conversation(project, crew, monkeypatch):
    dead = threading.Event()

    def stall(seen):
        crew.signal("working")
        dead.wait(60)
        return "Nobody hears this."

    crew.hire(backend="builtin", model="openai/scripted", review_backend="scripted")
    script = [call("write", path="x.txt", content="x\n"), stall, call("finish", status="ok")]
    with ModelServer(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        interrupt(project, crew, "run", "x")
        dead.set()
        report = project.json("resume")
    assert states(report) == {"x": "merged"} and project.read("x.txt") == "x\n"
    assert len(server.requests) == 3 and server.requests[2].messages == server.requests[1].messages
    assert report["usage"]["input_tokens"] == 20


@pytest.mark.slow
def test_a_dead_runs_lease_is_free_and_resume_ends_its_processes(project, crew, sleepers):  # noqa: F811
    first = f'[ "$HARNESS_ATTEMPT" != 1 ] || {sleepers.command("detached")}; {STALL}'
    crew.hire({"x": f"{first}; echo x >> a.txt", "y": "echo y >> a.txt"}, shared={"a.txt": "lock"})
    interrupt(project, crew, "run", "--plan", crew.plan({"id": "x", "writes": "a.txt"}))
    run = latest(project).id
    assert crew.run({"id": "y", "writes": "a.txt"}).states == {"y": "merged"} and sleepers.alive()
    assert states(project.json("resume", run)) == {"x": "merged"}
    assert not sleepers.alive() and project.read("a.txt") == "a\ny\nx\n"


def test_a_second_ctrl_c_ends_at_once_and_loses_nothing(project, crew, sleepers):  # noqa: F811
    first = f"echo half > new; {sleepers.command('detached', 'stubborn')}; trap 'signal asked' TERM; set +e"
    crew.hire(f'if [ "$HARNESS_ATTEMPT" = 1 ]; then {first}; {STALL}; fi')
    process = project.start("run", "x")
    for gate in ("working", "asked"):
        crew.wait(gate)
        process.send_signal(signal.SIGINT)
    process.communicate()
    until(lambda: not sleepers.alive())
    assert process.returncode == 130 and latest(project).process.died
    assert states(project.json("resume")) == {"x": "merged"} and project.read("new") == "half\n"


def test_a_deleted_worktree_and_branch_are_made_again_with_the_saved_work(project, crew):
    crew.hire(f'[ "$HARNESS_ATTEMPT" != 1 ] || touch begun; {STALL}; pwd > where')
    interrupt(project, crew, "run", "x", by=signal.SIGINT)
    task = task_of(latest(project), "x")
    shutil.rmtree(task.checkout.worktree)
    project.git("update-ref", "-d", f"refs/heads/{task.checkout.branch}")
    assert states(project.json("resume")) == {"x": "merged"}
    assert "worktree-harness" in project.read("where") and (project.path / "begun").exists()


def test_a_writers_commit_counts_although_the_resumed_writer_does_nothing(project, crew):
    crew.hire(
        f'[ "$HARNESS_ATTEMPT" = 1 ] || exit 0; touch one two; git add one; git commit -qm One; {STALL}'
    )
    interrupt(project, crew, "run", "x")
    assert states(project.json("resume")) == {"x": "merged"}
    assert project.git("ls-files", "one", "two").split() == ["one", "two"]


@pytest.mark.slow
def test_a_live_run_cannot_be_resumed(project, crew):
    crew.hire("signal working; await go; touch x")
    process = project.start("run", "x")
    crew.wait("working")
    assert "still running" in project.harness("resume", status=2).stderr
    crew.signal("go")
    process.communicate()
    assert len(crew.prompts("x")) == 1 and process.returncode == 0


@pytest.mark.real
@pytest.mark.usefixtures("bwrap")
@pytest.mark.parametrize("step", [*STEPS, "landing"])
def test_a_run_that_fills_the_disk_goes_on_once_there_is_room(project, crew, tmp_path, step):
    (disk := tmp_path / "disk").mkdir()
    fill = f'if mkdir "$CREW/filled" 2>/dev/null; then cat /dev/zero > {disk}/filler 2>/dev/null || :; fi'
    hire(crew, step, fill)
    harness = shlex.join([sys.executable, "-P", "-m", "harness"])
    story = f"""
        cp -a {project.path} {disk}; cd {disk}/project; export HARNESS_HOME={disk}/trees
        {harness} run x >&2 && exit 9
        rm {disk}/filler; {harness} resume >&2 || {harness} merge >&2
        git fsck >&2 && git status --porcelain && git log --first-parent --format=%s && cat a.txt
    """
    done = subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", "--size", str(2**23), "--tmpfs", disk, "sh", "-c", story],
        env=with_git(crew, "merge", f"{fill}; {{go}}"),
        capture_output=True,
        text=True,
    )
    assert done.stdout == "Merge x: x\nStart\nx\n" and "Traceback" not in done.stderr, done.stderr


def test_a_stale_write_on_top_of_a_commit_that_the_journal_lacks_is_redone_once(project, crew):
    crew.hire('[ "$HARNESS_ATTEMPT" -le 2 ]; echo x >> a.txt; touch x', shared={"a.txt": "lock"})
    project.harness("run", "x", env=with_git(crew, "reset", MOVES["after"]), status=-signal.SIGKILL)
    project.commit({"a.txt": "mine\n"})
    assert states(project.json("resume")) == {"x": "merged"} and project.read("a.txt") == "mine\nx\n"


def test_an_interrupted_update_is_finished_after_git_has_pruned(project, crew):
    writer = '[ "$HARNESS_ATTEMPT" != 1 ] || touch first; echo x >> a.txt'
    crew.hire(f"{writer}; {STALL}", shared={"a.txt": "lock"})
    interrupt(project, crew, "run", "x")
    project.commit({"a.txt": "mine\n"})
    project.harness("resume", env=with_git(crew, "--reset", "kill -9 $PPID"), status=-signal.SIGKILL)
    assert task_of(latest(project), "x").checkout.pending_tree
    project.git("gc", "-q", "--prune=now")
    assert states(project.json("resume")) == {"x": "merged"}
    assert project.read("a.txt") == "mine\nx\n" and (project.path / "first").exists()


def test_a_stack_is_made_anew_when_git_has_pruned_it_before_its_branch_was_made(project, crew):
    crew.hire({"top": "cat x.txt y.txt > top.txt"})
    plan = crew.plan("x", "y", {"id": "top", "after": ["x", "y"]})
    env = with_git(crew, "-b harness/'*'/top", "kill -9 $PPID")
    project.harness("run", "--plan", str(plan), "--no-merge", env=env, status=-signal.SIGKILL)
    project.git("gc", "-q", "--prune=now")
    assert not Repository.find(project.path).resolve(task_of(latest(project), "top").change.base)
    assert states(project.json("resume"))["top"] == "ready"
    assert project.git("show", f"{task_of(latest(project), 'top').checkout.branch}:top.txt") == "x\ny"


def test_a_message_to_a_task_that_cannot_start_is_tried_once(project, crew):
    crew.hire(setup=[crew.shell('echo setup >> "$CREW/steps"; [ $(wc -l < "$CREW/steps") -gt 3 ]')])
    assert crew.run("x").states == {"x": "failed"}
    project.harness("send", "x", "Try again", status=1)
    assert steps(crew) == ["setup"] * 2


def test_a_blocked_task_starts_once_what_it_comes_after_was_merged_by_hand(project, crew):
    crew.hire(reviewer={"x": "reject no"}, max_rework=0)
    run = crew.run("x", {"id": "y", "after": "x"}).report.run
    project.harness("approve", "x")
    crew.merge("x")
    assert states(project.json("resume", run)) == {"x": "merged", "y": "merged"}


async def test_a_stop_that_comes_as_a_resume_starts_is_obeyed(project, crew):
    hire(crew, "writing")
    interrupt(project, crew, "run", "x")
    with Project(Repository.find(project.path)) as opened:
        request = control.resume(opened, None)
        assert control.stop(opened, None, None, wait=False).asked
    await carry_out(request)
    assert task_of(latest(project), "x").state == "stopped"


@pytest.mark.slow
def test_a_message_is_delivered_although_another_verb_holds_the_dead_runs_lock(project, crew):
    hire(crew, "writing")
    interrupt(project, crew, "run", "x")
    with closing(Journal(project.path / ".git/harness")) as journal:
        lock = hold_run(journal, latest(project).id)
        sending = subprocess.Popen(
            [sys.executable, "-P", "-m", "harness", "send", "x", "Go"], cwd=project.path
        )
        until(lambda: journal.query("SELECT 1 FROM events WHERE kind = 'UserMessage'"))
        with pytest.raises(subprocess.TimeoutExpired):
            sending.wait(1)
        lock.release()
    assert sending.wait() == 0 and landings(project) == 1
