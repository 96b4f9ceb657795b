"""A task outlives the command that started it: what later commands do to it."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.crew import until
from tests.support.faults import interrupt, states, with_git

ASKS = """result '{"status": "blocked", "summary": "Which?"}'"""
NUMBERED = 'touch "$HARNESS_TASK.$HARNESS_ATTEMPT"'


def files(project):
    return set(project.git("ls-files").split()) - {"a.txt", "b.txt"}


def listed(project, *options):
    return {task["name"]: task for task in project.json("list", *options)["tasks"]}


def type_in(project, command, status=0):
    return project.harness(*shlex.split(command)[1:], status=status)


@pytest.mark.parametrize("then", ["true", "git add -A; git commit -qm Mine"])
def test_after_an_undo_a_message_lands_the_whole_change(project, crew, then):
    crew.hire(f"{NUMBERED}; {then}")
    crew.run("x")
    project.commit({"other": ""})
    project.harness("undo")
    project.harness("send", "x", "Also fix y")
    assert files(project) == {"other", "x.1", "x.2"}


@pytest.mark.slow
def test_a_message_does_not_get_a_task_past_the_checks_of_one_that_has_landed(project, crew):
    crew.hire({"b": "await landed; touch b"}, max_rework=0)
    plan = {"id": "a", "checks": "test ! -e b"}, "b"
    assert crew.run(*plan, on_event=crew.on("WorktreeClosed", "a", "landed"))["b"].state == "failed"
    assert states(project.json("send", "b", "Again", status=1))["b"] == "failed"
    assert "together with" in crew.merge("b")["b"].reason and "b" not in files(project)


def test_a_landed_tasks_check_no_longer_counts_once_the_target_has_left_it_behind(project, crew):
    crew.hire(
        {
            "b": ASKS + '; [ "$HARNESS_ATTEMPT" = 1 ] || { touch b; result \'{"status": "ok"}\'; }',
            "a": "touch a",
        }
    )
    crew.run({"id": "a", "checks": "test -e a"}, "b")
    project.commit({"a": None})
    project.harness("send", "b", "Go on")
    assert files(project) == {"b"}


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGKILL])
def test_a_message_wakes_only_its_own_task(project, crew, by):
    first = "signal $HARNESS_TASK; await x; await y; signal working; await never"
    crew.hire(f'if [ "$HARNESS_ATTEMPT" = 1 ]; then {first}; fi; {NUMBERED}')
    interrupt(project, crew, "run", "x", "y", by=by)
    assert states(project.json("send", "x", "Go on")) == {"x": "merged", "y": "stopped"}
    assert len(crew.prompts("y")) == 1


def test_a_message_also_starts_what_was_blocked_behind_its_task(project, crew):
    crew.hire({"x": f'[ "$HARNESS_ATTEMPT" != 1 ] || {ASKS}; touch x'})
    crew.run("x", {"id": "y", "after": "x"})
    assert states(project.json("send", "x", "This one")) == {"x": "merged", "y": "merged"}


@pytest.mark.slow
def test_a_printed_command_names_its_own_task_and_a_bare_id_says_which_it_took(project, crew):
    crew.hire('echo "$HARNESS_TASK_NAME" > helper')
    first, second = (project.json("run", "--no-merge", "Add helper")["run"] for _ in range(2))
    said = project.harness("diff", "add-helper")
    assert f"+{second}/" in said.stdout and f"Also open: {first}/add-helper" in said.stderr
    type_in(project, re.search(r"Land it: (.*)", project.harness("status", first).stdout)[1])
    assert project.read("helper") == f"{first}/add-helper\n"


def test_two_tasks_of_one_id_can_be_merged_in_one_call(project, crew):
    crew.hire('touch "$(dirname "$HARNESS_TASK_NAME")"')
    runs = [crew.run("x", no_merge=True).report.run for _ in range(2)]
    said = project.harness("merge", *(f"{run}/x" for run in runs)).stdout
    assert files(project) == set(runs) and all(f"{run}/x" in said for run in runs)


@pytest.mark.slow
def test_a_message_reaches_the_writer_of_a_task_whose_merge_failed(project, crew):
    crew.hire(NUMBERED)
    first = crew.run("t", no_merge=True).report.run
    assert crew.merge("t", check="test ! -e t.1 || test -e t.2").states == {"t": "failed"}
    project.harness("send", "t", "Fix it")
    assert "Fix it" in crew.prompts("t")[1] and "test ! -e t.1" in crew.prompts("t")[1]
    assert states(project.json("status", first)) == {"t": "ready"} and not files(project)
    project.harness("merge", "t")
    assert states(project.json("status", first)) == {"t": "merged"} and files(project) == {"t.1", "t.2"}


def test_resume_lands_a_task_that_a_dirty_file_held_up(project, crew):
    crew.hire("echo theirs > a.txt")
    project.write({"a.txt": "mine\n"})
    assert crew.run("x").states == {"x": "ready"}
    project.git("checkout", "a.txt")
    assert states(project.json("resume")) == {"x": "merged"} and len(crew.prompts("x", "reviewer")) == 1


def test_resume_does_not_land_again_what_was_undone(project, crew):
    crew.hire()
    crew.run("x")
    project.harness("undo")
    assert states(project.json("resume", status=1)) == {"x": "ready"} and not files(project)


@pytest.mark.slow
def test_messages_at_once_are_all_delivered_and_none_is_refused(project, crew):
    crew.hire(f'[ "$HARNESS_ATTEMPT" != 1 ] || {ASKS}; touch "$HARNESS_TASK"')
    crew.run(*"wxyz")
    sends = [project.start("send", task, f"For {task}") for task in "wxyz"]
    for process in sends:
        said = "".join(process.communicate())
        assert process.returncode in (0, 1) and "error" not in said, said
    assert files(project) == set("wxyz") and all(f"For {task}" in crew.prompts(task)[1] for task in "wxyz")


@pytest.mark.slow
def test_a_message_takes_a_task_out_of_the_queue_to_its_writer(project, crew):
    crew.hire(NUMBERED, checks=[crew.shell("[ ! -e mine ] || [ -e x.2 ] || { signal queued; await go; }")])
    crew.run("x", no_merge=True)
    project.commit({"mine": ""})
    merging = project.start("merge", "x")
    crew.wait("queued")
    assert states(project.json("send", "x", "One more thing")) == {"x": "ready"}
    crew.signal("go")
    merging.communicate()
    assert files(project) == {"mine"}
    project.harness("merge", "x")
    assert (
        files(project) == {"mine", "x.1", "x.2"}
        and project.git("log", "--merges", "--oneline").count("Merge x") == 1
    )


@pytest.mark.slow
def test_a_message_to_a_landed_task_starts_a_follow_up_with_its_conversation(project, crew):
    crew.hire('touch "$(dirname "$HARNESS_TASK_NAME")"')
    first = crew.run("x", check="test ! -e bad").report.run
    (kept := project.path / f".git/harness/runs/{first}/tasks/x/implementer").mkdir(
        parents=True, exist_ok=True
    )
    (kept / "turns").write_text("earlier")
    report = project.json("send", "x", "Now the docs")
    (task,) = report["tasks"]
    assert (task["state"], task["checks"][0]["command"]) == ("merged", "test ! -e bad")
    assert "Now the docs" in crew.prompts("x")[1] and "Do x" in crew.prompts("x")[1]
    assert project.read(f".git/harness/runs/{report['run']}/tasks/x/implementer/turns") == "earlier"
    project.harness("undo")
    assert files(project) == {first}


def test_a_message_gives_a_reviewed_branch_to_an_implementer_on_a_copy(project, crew):
    crew.hire(
        "echo mended > a.txt", reviewer='if grep -q mended a.txt; then approve; else reject "Say mended"; fi'
    )
    start, tip = project.head, project.branch("codex/fix", {"a.txt": "broken\n"})
    assert crew.review("codex/fix").states == {"codex/fix": "rejected"} and not listed(project)
    assert states(project.json("send", "codex/fix", "Mend it")) == {"codex/fix": "ready"}
    assert "Say mended" in crew.prompts("codex/fix")[0] and project.head == start
    project.harness("merge", "codex/fix")
    assert project.read("a.txt") == "mended\n" and project.git("rev-parse", "codex/fix") == tip


def test_a_message_makes_a_task_of_a_branch_that_was_never_named(project, crew):
    crew.hire()
    project.branch("feature", {"f": ""})
    (task,) = project.json("send", "feature", "Add a file")["tasks"]
    assert project.git("diff", "--name-only", "main", task["branch"]).split() == ["f", "feature.txt"]


def test_a_branch_is_the_same_task_each_time_and_an_earlier_report_stays_true(project, crew):
    crew.hire(checks=["test ! -e bad"])
    project.branch("dev", {"f": ""})
    first = crew.merge("dev").report.run
    project.git("switch", "-q", "dev")
    project.commit({"bad": ""})
    project.git("switch", "-q", "main")
    assert crew.merge("dev").states == {"dev": "failed"} and list(listed(project, "--all")) == [
        f"{first}/dev"
    ]
    assert states(project.json("status", first)) == {"dev": "merged"}


def test_a_later_review_moves_a_task_to_rejected_and_its_writer_hears_why(project, crew):
    crew.hire(NUMBERED)
    crew.run("x", no_merge=True)
    crew.hire(NUMBERED, reviewer='if [ -e x.2 ]; then approve; else reject "Needs a second"; fi')
    crew.review("x")
    (task,) = listed(project).values()
    assert task["state"] == "rejected"
    type_in(project, task["next"])
    assert "Needs a second" in crew.prompts("x")[1]


@pytest.mark.parametrize("strategy", ["merge", "squash", "rebase"])
def test_clean_removes_the_branch_of_a_task_that_landed_again_after_an_undo(project, crew, strategy):
    crew.hire()
    crew.run("x", strategy=strategy)
    project.commit({"other": ""})
    project.harness("undo")
    crew.merge("x", strategy=strategy)
    project.harness("clean")
    assert project.git("branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize("again", [("merge", "x"), ("send", "x", "Go on")])
@pytest.mark.parametrize("since", [{}, {"other": ""}])
@pytest.mark.slow
def test_a_squashed_task_can_be_undone_and_landed_again_after_git_gc(project, crew, again, since):
    crew.hire(NUMBERED)
    crew.run("x", strategy="squash")
    if since:
        project.commit(since)
    project.harness("clean")
    project.git("gc", "-q", "--prune=now")
    project.harness("undo")
    project.harness(*again)
    assert files(project) >= {"x.1", *since}


def test_merge_lands_a_stopped_tasks_work_after_clean_has_removed_its_worktree(project, crew):
    crew.hire("echo half > new; signal working; await never")
    interrupt(project, crew, "run", "x", by=signal.SIGINT)
    project.harness("clean")
    assert states(project.json("merge", "x")) == {"x": "merged"} and files(project) == {"new"}


@pytest.mark.slow
def test_a_task_lands_although_its_worktree_is_cleaned_away_while_merge_looks_at_it(project, crew):
    crew.hire()
    crew.run("x", no_merge=True)
    clean = shlex.join(["env", f"PATH={os.environ['PATH']}", sys.executable, "-P", "-m", "harness", "clean"])
    script = f"(unset $(git rev-parse --local-env-vars); cd {project.path}; {clean} >&2); {{go}}"
    _, progress = project.start("merge", "x", env=with_git(crew, "status", script)).communicate()
    assert files(project) == {"x.txt"}, progress


@pytest.mark.parametrize("commands", [["upper"], ["lower", "upper"]])
@pytest.mark.parametrize("strategy", ["merge", "squash"])
@pytest.mark.slow
def test_a_task_is_reviewed_on_the_mended_work_of_the_one_that_it_builds_on(
    project, crew, commands, strategy
):
    lower = 'if [ "$HARNESS_ATTEMPT" = 1 ]; then echo secret; else echo mended; fi > conf'
    crew.hire({"lower": lower, "upper": "touch upper"}, reviewer="grep -q mended conf && approve")
    crew.run("lower", {"id": "upper", "after": "lower"}, no_merge=True, no_review=True)
    project.harness("send", "lower", "Take the secret out")
    for name in commands:
        assert crew.merge(name, strategy=strategy)[name].state == "merged"
    assert files(project) == {"conf", "upper"} and "secret" not in project.git("log", "-p", "--format=")


DIE_AT_A_RENAME = """
import os, pathlib, signal, sys
from harness.cli.main import main

def die(folder, aside):
    if {moved}:
        os.rename(folder, aside)
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.rename = die
main()
"""


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.slow
def test_a_worktree_is_saved_for_as_long_as_it_stands_in_its_place(project, crew, moved):
    crew.hire()
    command = [sys.executable, "-c", DIE_AT_A_RENAME.format(moved=moved), "run", "x", "--no-review"]
    assert subprocess.run(command, cwd=project.path).returncode == -signal.SIGKILL
    (task,) = project.json("status")["tasks"]
    if not moved:
        Path(task["worktree"], "mine").touch()
    project.harness("clean")
    assert ("mine" in project.git("log", "--all", "--name-only", "--format=").split()) != moved
    assert len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_undo_takes_back_one_task_alone(project, crew):
    crew.hire()
    run = crew.run("x", {"id": "y", "after": "x"}, "z").report.run
    said = project.harness("undo", "x").stdout
    assert re.findall("To undo it too: (.*)", said) == [f"harness undo {run}/y"]
    assert files(project) == {"y.txt", "z.txt"}
    assert states(project.json("status")) == {"x": "ready", "y": "merged", "z": "merged"}
    assert "nothing to undo" in project.harness("undo", f"{run}/x", status=2).stderr
    assert listed(project)[f"{run}/x"]["next"] is None
    project.harness("merge", "x")
    project.harness("undo", run)
    assert files(project) == {"x.txt"}


def test_an_edit_in_a_kept_worktree_is_committed_checked_reviewed_and_landed(project, crew):
    crew.hire(checks=["test ! -e bad"])
    worktree = Path(crew.run("x", no_merge=True)["x"].worktree)
    (worktree / "bad").touch()
    assert crew.merge("x").states == {"x": "failed"} and len(crew.prompts("x", "reviewer")) == 1
    (worktree / "bad").rename(worktree / "mine")
    assert crew.merge("x").states == {"x": "merged"} and files(project) == {"x.txt", "mine"}
    assert "b/mine" in crew.prompts("x", "reviewer")[1] and len(crew.prompts("x")) == 1


@pytest.mark.parametrize("strategy", ["merge", "squash"])
@pytest.mark.parametrize("lost", [["one"], ["one", "two"]])
@pytest.mark.slow
def test_merged_means_that_the_target_has_the_change(project, crew, strategy, lost):
    crew.hire("echo 1 > one; echo 2 > two")
    crew.run("x", strategy=strategy)
    project.commit(dict.fromkeys(lost), "A merge that dropped it")
    said = project.harness("merge", "x").stderr
    assert files(project) == {"one", "two"} and "no longer has all of its change" in said


def test_commits_that_were_merged_without_their_change_are_not_called_merged(project, crew):
    crew.hire()
    project.git("merge", "-s", "ours", "--no-ff", "-m", "Ours", crew.run("x", no_merge=True)["x"].branch)
    assert crew.merge("x").states == {"x": "merged"} and files(project) == {"x.txt"}


def test_a_change_that_was_built_on_is_still_merged_and_a_glob_brings_nothing_back(project, crew):
    crew.hire()
    project.branch("p/edited", {"a.txt": "first\n"})
    project.branch("p/removed", {"gone": "1"})
    crew.merge("p/*")
    head = project.commit({"a.txt": "second\n", "gone": None})
    tasks = crew.merge("p/*")
    assert (tasks.states, project.head) == ({"p/edited": "merged"}, head)
    assert "p/removed has landed before" in tasks.report.warnings[0]


@pytest.mark.slow
def test_list_puts_those_that_need_a_person_first_each_with_a_command_that_works(project, crew):
    crew.hire({"slow": "signal working; await go; touch slow"}, reviewer={"bad": "reject no"}, max_rework=0)
    done, ready, bad = (
        crew.run(name, no_merge=name == "ready").report.run for name in ("done", "ready", "bad")
    )
    running = project.start("run", "slow")
    crew.wait("working")
    tasks = list(listed(project).values())
    assert [(one["id"], one["state"]) for one in tasks] == [
        ("bad", "rejected"),
        ("ready", "ready"),
        ("slow", "running"),
    ]
    assert [one["next"] for one in tasks] == [
        f'harness send {bad}/bad "..."',
        f"harness merge {ready}/ready",
        None,
    ]
    assert "In other runs: 1 ready, 1 rejected" in project.harness("status").stdout.splitlines()[-1]
    assert "3 tasks, of which 2 need you" in project.harness("list").stdout
    crew.signal("go")
    running.communicate()
    assert f"{done}/done" in listed(project, "--since", "1h") and f"{done}/done" not in listed(
        project, "--since", "0s"
    )
    assert "such as: --since 2d" in project.harness("list", "--since", "soon", status=2).stderr


def test_an_unknown_task_is_answered_with_the_nearest_open_ones(project, crew):
    crew.hire()
    run = crew.run("invoices", no_merge=True).report.run
    for number in range(30):
        project.git("branch", f"branch-{number}")
    assert f"'{run}/invoices'" in project.harness("drop", "invoice", status=2).stderr
    said = project.harness("merge", "zzz", status=2).stderr
    assert f"{run}/invoices" in said and "branch-" not in said


def test_drop_stops_a_task_saves_its_work_and_removes_its_worktree_and_branch(project, crew):
    crew.hire({"x": "echo half > new; signal working; await never"})
    running = project.start("run", "--plan", crew.plan("x", {"id": "y", "after": "x"}), "--json")
    crew.wait("working")
    worktree = project.harness("path", "x").stdout.strip()
    saved = re.search(r"rescued (\S+)", project.harness("drop", "x").stdout)[1]
    assert states(json.loads(running.communicate()[0]))["y"] == "blocked"
    assert project.git("show", f"{saved}:new") == "half" and not Path(worktree).exists()
    assert project.git("branch", "--list", "harness/*") == ""
    assert states(project.json("status"))["x"] == "dropped" and [
        one["id"] for one in listed(project).values()
    ] == ["y"]


def test_drop_leaves_a_branch_from_elsewhere_and_refuses_what_has_landed(project, crew):
    crew.hire(max_rework=0)
    tips = [project.branch(name, {"a.txt": f"{name}\n"}) for name in "pq"]
    assert crew.merge("p", "q").states == {"p": "merged", "q": "conflict"}
    assert "harness undo" in project.harness("drop", "q", "p", status=2).stderr and listed(project)
    project.harness("drop", "q")
    assert project.git("for-each-ref", "--format=%(objectname)", "refs/heads/[pqh]*").split() == tips
    assert project.git("branch", "--list", "harness/*") == "" and not listed(project)


def test_a_task_waits_for_one_of_another_run_and_starts_from_its_change(project, crew):
    crew.hire({"x": "signal working; await go; echo x > x", "y": "cp x y"})
    first = project.start("run", "x")
    crew.wait("working")
    second = project.start("run", "y", "--after", "x")
    until(lambda: len(listed(project)) == 2)
    crew.signal("go")
    first.communicate(), second.communicate()
    assert (second.returncode, project.read("y")) == (0, "x\n")


def test_a_plan_can_stack_on_an_unlanded_task_of_another_run(project, crew):
    crew.hire({"y": "cp x.txt y"})
    run = crew.run("x", no_merge=True).report.run
    assert "has not landed" in crew.run({"id": "y", "after": f"{run}/x"})["y"].reason
    assert crew.merge("y").states == {"x": "merged", "y": "merged"}


@pytest.mark.parametrize("end", ["failed", "dropped", "stopped"])
def test_after_a_task_that_did_not_succeed_a_new_one_is_blocked_with_that_reason(project, crew, end):
    crew.hire({"x": "signal working; await never" if end == "stopped" else "exit 3"})
    if end == "stopped":
        interrupt(project, crew, "run", "x")
    else:
        crew.run("x")
    if end == "dropped":
        project.harness("drop", "x")
    task = crew.run("y", after="x")["y"]
    assert task.state == "blocked" and f"/x', which ended {end}" in task.reason


def test_a_task_that_another_run_blocked_names_the_command_that_starts_it(project, crew):
    crew.hire({"x": '[ "$HARNESS_ATTEMPT" != 1 ]; touch x'})
    crew.run("x")
    said = project.harness("run", "y", "--after", "x", status=1).stdout
    project.harness("send", "x", "Again")
    (run,) = re.findall(r"has succeeded:\s+harness resume (\w+)", said)
    assert states(project.json("resume", run)) == {"y": "merged"}


@pytest.mark.slow
def test_an_agent_cannot_start_a_task_that_waits_for_its_own(project, crew):
    crew.hire('touch x; ! harness run y --after "$HARNESS_TASK_NAME" 2> "$CREW/said"')
    assert crew.run("x").states == {"x": "merged"} and "cycle" in (crew.folder / "said").read_text()


@pytest.mark.slow
def test_stop_says_that_it_waits_for_a_suspended_run(project, crew):
    crew.hire("signal working; await never")
    running = project.start("run", "x")
    crew.wait("working")
    running.send_signal(signal.SIGSTOP)
    stopping = subprocess.Popen(["harness", "stop"], cwd=project.path, stderr=subprocess.PIPE, text=True)
    assert f"kill -CONT {running.pid}" in stopping.stderr.readline()
    running.send_signal(signal.SIGCONT)
    running.communicate(), stopping.communicate()
    assert stopping.returncode == 0


@pytest.mark.slow
def test_a_message_to_a_task_that_is_being_dropped_waits_for_its_worktree_to_go(project, crew):
    crew.hire(teardown=crew.shell("signal tearing; await go"))
    crew.run("x", no_merge=True)
    dropping = project.start("drop", "x")
    crew.wait("tearing")
    sending = project.start("send", "x", "Go on.")
    until(lambda: "back to the writer" in sending.stderr.readline())
    crew.signal("go")
    dropping.communicate()
    sending.communicate()
    assert (dropping.returncode, sending.returncode) == (0, 0)
    assert project.git("show", f"{crew.merge('x')['x'].commit}:x.txt") == "x\nx"
