"""Merging work that an earlier command has seen: its checks, its stack and its base."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest


@pytest.mark.slow
def test_a_review_does_not_take_away_a_tasks_checks_stack_or_writer(project, crew):
    crew.hire(max_rework=0)
    crew.run("x", {"id": "y", "after": "x"}, {"id": "z", "checks": "test ! -e z.txt"}, no_merge=True)
    crew.review("y", "z")
    project.harness("send", "y", "Once more")
    crew.review("y")
    assert crew.merge("y", "z").states == {"x": "merged", "y": "merged", "z": "failed"}
    assert project.read("y.txt") == "y\ny\n"


def test_a_merge_takes_neither_base_nor_checks_from_a_review(project, crew):
    project.branch("one", {"one.txt": ""})
    project.branch("two", {"two.txt": ""}, start="one")
    crew.hire(checks=["test ! -e one.txt"])
    crew.review("two", base="two~1", check="true")
    assert crew.merge("two").states == {"two": "failed"}


def test_a_runs_check_flag_does_not_replace_the_checks_of_other_work(project, crew):
    project.branch("bad", {"bad.txt": ""})
    crew.hire(checks=["test ! -e bad.txt"])
    crew.run("x", no_merge=True, check="test -e x.txt")
    tasks = crew.merge("x", "bad")
    assert tasks.states == {"x": "merged", "bad": "failed"} and len(tasks["x"].checks) == 2


def test_a_bare_merge_goes_on_with_what_the_last_one_left(crew):
    crew.hire()
    crew.run("x", "y", no_merge=True)
    crew.merge("x")
    assert crew.merge().states == {"y": "merged"}


def test_a_new_task_is_not_taken_for_the_reverted_one_of_its_name(project, crew):
    crew.hire("rm -f old.txt; touch x.txt")
    crew.run("x")
    project.commit({"old.txt": "old"})
    project.harness("undo")
    crew.run("x", no_merge=True)
    assert crew.merge().report.ok and project.git("ls-files", "old.txt", "x.txt") == "x.txt"


def test_after_an_undo_a_task_lands_only_if_what_it_comes_after_is_named_too(project, crew):
    crew.hire()
    crew.run("x", {"id": "y", "after": "x"})
    project.harness("undo")
    assert crew.merge("y").states == {"y": "ready"} and not project.git("ls-files", "x.txt", "y.txt")
    assert crew.merge("y", "x").states == {"x": "merged", "y": "merged"} and project.read("x.txt") == "x\n"


def test_a_landing_that_the_user_reverted_comes_back(project, crew):
    project.branch("p", {"p.txt": "p"})
    crew.merge("p", no_review=True)
    project.git("revert", "--no-edit", "-m1", "HEAD")
    assert crew.merge("p", no_review=True).report.ok and project.read("p.txt") == "p"


@pytest.mark.parametrize("calls", [[["p", "q"]], [["p"], ["q"]]], ids=["together", "in turn"])
@pytest.mark.parametrize("strategy", ["squash", "rebase"])
def test_a_stack_of_branches_from_elsewhere_does_not_conflict_with_itself(project, crew, strategy, calls):
    project.branch("p", {"a.txt": "p\n"})
    project.branch("q", {"a.txt": "q\n"}, start="p")
    project.commit({"b.txt": "moved\n"})
    assert all(crew.merge(*names, strategy=strategy, no_review=True).report.ok for names in calls)
    assert project.git("log", "-3", "--format=%s").split("\n") == ["Work on q", "Work on p", "Change"]


@pytest.mark.slow
def test_a_reopened_lease_holder_does_not_stack_on_its_follower(project, crew):
    crew.hire('mkdir -p m; touch "m/$HARNESS_TASK-$HARNESS_ATTEMPT"', shared={"m/": "lock"})
    crew.run({"id": "x", "writes": "m/"}, {"id": "y", "writes": "m/"}, no_merge=True)
    project.harness("send", "x", "Once more")
    assert crew.merge("x", "y").states == {"x": "merged", "y": "merged"}


@pytest.mark.parametrize("between", [[], ["middle"]], ids=["next", "further on"])
@pytest.mark.slow
def test_a_task_never_stacks_on_one_that_comes_after_it(project, crew, between):
    """The last task is redone while the first is not ready, and so no longer stands on it."""
    migrate = 'mkdir -p m; touch "m/$HARNESS_TASK"'
    writers = {
        "first": f'touch first; [ "$HARNESS_ATTEMPT" = 1 ] || {{ signal reopened; await ready; {migrate}; }}',
        "middle": 'touch middle; [ "$HARNESS_ATTEMPT" = 1 ] || { signal again; await ready; }',
        "last": f"signal started; await reopened; {migrate}",
    }
    crew.hire(writers, shared={"m/": "lock"})
    names = ["first", *between, "last"]
    later = [{"id": name, "after": before} for before, name in pairwise(names)]

    def upset():
        crew.wait("started")
        project.commit({"m/mine": ""})
        for name in between:
            project.harness("send", name, "Once more")
            crew.wait("again")
        project.harness("send", "first", "Once more")

    with ThreadPoolExecutor() as threads:
        done = threads.submit(upset)
        crew.run("first", *later, no_merge=True, on_event=crew.on("TaskEnded", "last", "ready"))
        done.result()
    assert crew.merge("first").states == {"first": "merged"}
    assert set(crew.merge("last").states.values()) == {"merged"}
    assert project.git("ls-files", "m").split() == ["m/first", "m/last", "m/mine"]


def test_a_dry_run_blocks_what_stacks_on_a_conflict(project, crew):
    crew.hire({"x": "echo x > a.txt"})
    crew.run("x", {"id": "y", "after": "x"}, no_merge=True)
    project.commit({"a.txt": "mine\n"})
    assert crew.merge(dry_run=True).states == {"x": "conflict", "y": "blocked"}


def test_another_backend_reviews_again(project, crew):
    project.branch("p", {"p.txt": ""})
    crew.hire(backends={"strict": {"command": ["echo", '{"status": "ok", "verdict": "request_changes"}']}})
    crew.review("p")
    assert crew.merge("p", backend="strict").states == {"p": "rejected"}
