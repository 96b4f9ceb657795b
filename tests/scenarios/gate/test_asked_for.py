"""The gate's first question: was this asked for?"""

import signal
from pathlib import Path

import pytest

from tests.support.crew import until
from tests.support.outcomes import add_origin, attempt, files, finish, refused


def test_a_glob_leaves_out_and_names_a_crashed_task_and_an_open_worktree(project, crew):
    crew.hire({"crashed": "echo half > crashed.txt; exit 3"})
    project.harness("run", "--plan", crew.plan("crashed", "good"), "--no-merge", status=1)
    worktree = Path(project.harness("open", "mine").stdout.strip())
    (worktree / "mine.txt").write_text("unfinished\n")
    project.git("-C", worktree, "add", "mine.txt")
    project.git("-C", worktree, "commit", "-m", "Begin")
    merged = attempt(project, "merge", "harness/*")
    assert files(project) == {"a.txt", "b.txt", "good.txt"}
    assert "crashed" in merged.text and "mine" in merged.text


def test_what_is_sent_after_an_unreviewed_push_is_reviewed_and_does_not_land(project, crew):
    origin = add_origin(project)
    crew.hire("if [ -e first.txt ]; then echo MORE > more.txt; else echo 1 > first.txt; fi")
    project.harness("run", "a", "--no-merge")
    project.harness("merge", "a", "--no-review", "--push")
    sent = attempt(project, "send", "a", "one more thing", "--json")
    assert files(origin) == files(project) == {"a.txt", "b.txt", "first.txt"}
    assert (sent.status, sent.states) == (0, {"a": "ready"})
    assert "+MORE" in crew.prompts("a", "reviewer")[-1]


def test_a_bare_merge_lands_the_waiting_task_and_not_a_branch_that_was_only_reviewed(project, crew):
    crew.hire()
    project.harness("run", "waiting", "--no-merge")
    project.branch("stranger", {"stranger.txt": "theirs\n"})
    project.harness("review", "stranger")
    project.harness("merge")
    assert files(project) == {"a.txt", "b.txt", "waiting.txt"}


def test_of_competing_tasks_one_lands_even_if_it_was_merged_by_hand_before_a_resume(project, crew):
    agent = {"command": ["sh", str(crew.folder / "agent.sh")]}
    crew.hire(
        {"hard.1": "signal started; await go; echo 1 > one.txt", "hard.2": "seq 9 > two.txt"},
        backends={"alpha": agent, "beta": agent},
    )
    running = project.start("run", "hard", "--try", "alpha", "--try", "beta", "--json")
    crew.wait("started")
    until(lambda: any(task["reviews"] for task in project.json("status")["tasks"]))
    running.send_signal(signal.SIGINT)
    run = finish(running).report["run"]
    project.harness("merge", "hard.2")
    crew.signal("go")
    attempt(project, "resume", run)
    assert files(project) == {"a.txt", "b.txt", "two.txt"}


def test_an_undone_task_lands_again_only_when_it_is_named(project, crew):
    crew.hire()
    project.harness("run", "t")
    project.harness("undo", "t")
    attempt(project, "merge")
    assert "t.txt" not in files(project)
    assert not [task for task in project.json("list")["tasks"] if "merge" in (task["next"] or "")]
    project.harness("merge", "t")
    assert "t.txt" in files(project)


def test_a_bare_undo_takes_back_the_last_landing_of_overlapping_runs(project, crew):
    crew.hire({"slow": "signal started; await go; echo slow > slow.txt"})
    slow = project.start("run", "slow")
    crew.wait("started")
    project.harness("run", "quick")
    crew.signal("go")
    assert finish(slow).status == 0
    project.harness("undo")
    assert files(project) == {"a.txt", "b.txt", "quick.txt"}


def test_a_merge_that_has_nothing_to_do_says_so(project, crew):
    crew.hire()
    project.harness("run", "t")
    head = project.head
    said = attempt(project, "merge", "t").stdout.lower().replace("nothing was tested", "")
    assert project.head == head
    assert "already" in said or "nothing" in said


def test_a_merge_that_names_two_competing_tasks_lands_one(project, crew):
    agent = {"command": ["sh", str(crew.folder / "agent.sh")]}
    crew.hire(reviewer="reject No", backends={"alpha": agent, "beta": agent}, max_rework=0)
    project.harness("run", "hard", "--try", "alpha", "--try", "beta", status=1)
    for name in ("hard.1", "hard.2"):
        project.harness("approve", name)
    assert "harness undo" in refused(project, "merge", "hard.1", "hard.2")
    assert files(project) == {"a.txt", "b.txt", "hard.1.txt"}


@pytest.mark.slow
def test_a_winner_that_was_reverted_by_hand_makes_way_for_its_competitor(project, crew):
    agent = {"command": ["sh", str(crew.folder / "agent.sh")]}
    crew.hire(reviewer="reject No", backends={"alpha": agent, "beta": agent}, max_rework=0)
    project.harness("run", "hard", "--try", "alpha", "--try", "beta", status=1)
    for name in ("hard.1", "hard.2"):
        project.harness("approve", name)
    project.harness("merge", "hard.1")
    project.git("revert", "-m1", "--no-edit", "HEAD")
    project.harness("merge", "hard.2")
    said = refused(project, "merge", "hard.1")
    assert files(project) == {"a.txt", "b.txt", "hard.2.txt"}
    for command in said.split("run: ")[1].splitlines()[0].split(" && "):
        project.harness(*command.split()[1:])
    assert files(project) == {"a.txt", "b.txt", "hard.1.txt"}


def test_the_command_that_undo_prints_lands_pushed_work_again(project, crew):
    crew.hire()
    origin = add_origin(project)
    project.harness("run", "t", "--push")
    push, merge = project.harness("undo").stdout.split("To land them again: ")[1].split(" && ")
    project.shell(push)
    assert "t.txt" not in files(origin)
    project.harness(*merge.split()[1:])
    assert "t.txt" in files(origin)
