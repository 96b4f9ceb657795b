import asyncio
import json

import pytest

from harness.api.project import Project as OpenProject
from harness.core.errors import HarnessError
from harness.core.policy import Flags, call_for
from harness.parent.existing_work import for_branches
from harness.parent.run import execute
from harness.repo.repository import Repository
from tests.support.project import Project

STRATEGIES = ["merge", "squash", "rebase"]
TWO_COMMITS = 'touch "$HARNESS_TASK.1"; git add -A; git commit -qm First; touch "$HARNESS_TASK.2"'


def files(project):
    return set(project.git("ls-files").split()) - {"a.txt", "b.txt"}


def with_remote(project, tmp_path):
    Project(tmp_path).git("init", "-q", "--bare", "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")


@pytest.mark.slow
def test_undo_moves_the_branch_back_and_keeps_the_old_tip_and_the_users_edits(project, crew):
    crew.hire()
    start = project.head
    run = crew.run("x", {"id": "y", "after": "x"}).report.run
    landed = project.head
    project.write({"a.txt": "staged\n"})
    project.git("add", "a.txt")
    project.write({"a.txt": "edited\n", "notes": "mine\n"})
    assert f"harness merge {run}/x {run}/y" in project.harness("undo").stdout
    assert project.head == start and project.git("status", "--porcelain") == "MM a.txt\n?? notes"
    assert project.git("for-each-ref", f"--contains={landed}", "refs/harness/saved")
    assert crew.merge("x", "y").states == {"x": "merged", "y": "merged"}
    assert files(project) == {"x.txt", "y.txt"}


def test_the_lock_that_a_killed_undo_left_on_its_ref_does_not_stop_the_next(project, crew):
    crew.hire()
    start, run = project.head, crew.run("x").report.run
    project.write({f".git/refs/harness/saved/undo-{run}-{project.head[:12]}.lock": ""})
    project.harness("undo")
    assert project.head == start and not list(project.path.glob(".git/refs/**/*.lock"))


def test_undo_typed_twice_never_undoes_an_older_run(project, crew):
    crew.hire()
    start, first = project.head, crew.run("x").report.run
    crew.run("y")
    project.harness("undo")
    assert "nothing to undo" in project.harness("undo", status=2).stderr and files(project) == {"x.txt"}
    project.harness("undo", first)
    assert project.head == start


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.slow
def test_after_a_later_commit_undo_reverts_and_the_work_can_land_again(project, crew, strategy):
    crew.hire(TWO_COMMITS)
    run = crew.run("x", "y", strategy=strategy).report.run
    later = project.commit({"later": "mine\n"})
    project.harness("undo", run)
    assert files(project) == {"later"} and project.git("rev-parse", "HEAD~2") == later
    assert crew.merge("x", "y", strategy=strategy).states == {"x": "merged", "y": "merged"}
    assert files(project) == {"later", "x.1", "x.2", "y.1", "y.2"}
    assert crew.merge("x", strategy=strategy).report.head == project.head


@pytest.mark.parametrize("by_url", [False, True])
def test_a_pushed_landing_is_reverted(project, crew, tmp_path, by_url):
    with_remote(project, tmp_path)
    crew.hire()
    crew.run("x")
    pushed = project.head
    project.git("push", "-q", tmp_path / "remote" if by_url else "origin", "main")
    assert "pushed" in project.harness("undo").stdout
    assert project.git("rev-parse", "HEAD^") == pushed and not files(project)


def test_that_the_merged_branch_was_pushed_does_not_stop_the_move_back(project, crew, tmp_path):
    with_remote(project, tmp_path)
    crew.hire()
    start, work = project.head, project.branch("feature", {"f": "f\n"})
    project.git("push", "-q", "origin", "main", "feature")
    crew.merge("feature")
    project.harness("undo")
    assert (project.head, project.git("rev-parse", "feature")) == (start, work)


def test_a_revert_that_conflicts_changes_nothing_and_says_how_to_go_on(project, crew):
    crew.hire({"x": "echo x > a.txt"})
    crew.run("x", {"id": "y", "after": "x"})
    later = project.commit({"a.txt": "x and mine\n"})
    said = project.harness("undo", status=1).stderr
    assert "a.txt" in said and project.head == later and project.git("status", "--porcelain") == ""
    project.git(*said.split("`")[1].split()[1:], "--no-edit", "-X", "theirs")
    project.commit({"a.txt": "only mine\n"})
    project.harness("undo")
    assert not files(project) and project.read("a.txt") == "only mine\n"


def test_undo_refuses_to_overwrite_an_uncommitted_edit(project, crew):
    crew.hire()
    landed = crew.run("x").report.head
    project.write({"x.txt": "mine\n"})
    assert "x.txt" in project.harness("undo", status=1).stderr
    assert (project.head, project.read("x.txt")) == (landed, "mine\n")


def test_undo_of_a_merge_makes_the_task_ready_in_its_first_run_too(project, crew):
    project.git("branch", "release")
    crew.hire()
    first = crew.run("x", no_merge=True, onto="release").report.run
    crew.merge(onto="release")
    assert "--onto release" in project.harness("undo").stdout
    assert project.git("rev-parse", "release") == project.head
    assert project.json("resume", first)["tasks"][0]["state"] == "ready"


@pytest.mark.slow
def test_undo_refuses_a_live_run(project, crew):
    crew.hire({"y": "signal working; await go; touch y"})
    process = project.start("run", "--plan", crew.plan("x", {"id": "y", "after": "x"}))
    crew.wait("working")
    assert "still running" in project.harness("undo", status=2).stderr
    crew.signal("go")
    process.communicate()
    assert files(project) == {"x.txt", "y"}


def test_undo_without_a_run_says_so_and_makes_nothing(project):
    assert "no run" in project.harness("undo", status=2).stderr
    assert not (project.path / ".git/harness").exists()


def test_undo_takes_one_entry_out_of_a_union_file_and_leaves_its_neighbour(project, crew):
    crew.hire(shared={"a.txt": "union"})
    project.branch("p", {"a.txt": "a\n## New\n- one\n"})
    project.branch("q", {"a.txt": "a\n## New\n- two\n"})
    crew.merge("p", "q")
    project.harness("undo", "p")
    assert project.read("a.txt") == "a\n## New\n- two\n"


def test_a_task_that_lands_again_is_not_reported_with_the_rung_of_its_undone_landing(project, crew):
    crew.hire(shared={"a.txt": "union"})
    project.branch("p", {"a.txt": "a\none\n"})
    project.branch("q", {"a.txt": "a\ntwo\n"})
    assert crew.merge("p", "q")["q"].rung == "rule"
    project.harness("undo")
    assert crew.merge("q")["q"].rung in (None, "git")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "git commit -qam Resolved"], ids=["edits", "commits"])
@pytest.mark.parametrize("added", [[], ["x.txt"]], ids=["a line", "a file too"])
def test_work_that_was_moved_off_an_undone_landing_keeps_it_when_it_returns(project, crew, ending, added):
    crew.hire({"x": f"echo x | tee a.txt {' '.join(added)}", "y": "echo y >> a.txt"})
    crew.run("x", strategy="rebase")
    landed = project.head
    crew.run("y", strategy="rebase")
    project.harness("undo", "y")
    project.harness("undo", "x")
    returns = f"git -C '{project.path}' merge -q --ff-only {landed}; echo y > a.txt; {ending}"
    crew.hire(
        f"if ! test -e $CREW/gate-back; then signal back; {returns}\nelse printf 'x\\ny\\n' > a.txt; fi"
    )
    assert crew.merge("y").states == {"y": "merged"}
    assert (project.read("a.txt"), files(project)) == ("x\ny\n", set(added))


@pytest.mark.parametrize("name", ["x", "theirs"])
def test_a_landing_that_was_amended_and_then_undone_lands_again(project, crew, name):
    crew.hire()
    project.branch("theirs", {"theirs.txt": "theirs\n"})
    crew.run("x") if name == "x" else crew.merge("theirs")
    project.git("commit", "-q", "--amend", "-m", "In my own words")
    project.harness("undo")
    assert not files(project)
    assert crew.merge(name).states == {name: "merged"} and files(project) == {f"{name}.txt"}


REWORD = "git commit -q --amend -m 'In my own words'"
AMEND = "echo more > b.txt; git commit -qa --amend --no-edit"
REBASE = (
    "git switch -qc new before; printf 'new\\n2\\n3\\n' > a.txt; git commit -qam New; git rebase -q new main"
)


def land_and_rewrite(project, crew, strategy, rewrite):
    project.commit({"a.txt": "1\n2\n3\n"})
    project.git("tag", "before")
    crew.hire(r"printf '1\n2\nx\n' > a.txt")
    crew.run("x", strategy=strategy)
    project.shell(rewrite)


@pytest.mark.parametrize(
    ("strategy", "rewrite"),
    [("squash", REWORD), ("squash", AMEND), ("squash", f"{REWORD}; {REBASE}"), ("merge", REBASE)],
    ids=["reworded", "amended", "reworded and rebased", "rebased"],
)
@pytest.mark.slow
def test_a_landing_that_was_rewritten_and_built_on_does_not_land_again(project, crew, strategy, rewrite):
    land_and_rewrite(project, crew, strategy, rewrite)
    project.commit({"a.txt": project.read("a.txt").replace("x", "x, and mine")})
    tip = project.head
    assert crew.merge("x").states == {"x": "merged"}
    assert project.head == tip and len(crew.prompts("x")) == 1


@pytest.mark.parametrize("by_hand", [True, False])
@pytest.mark.slow
def test_a_squash_that_was_reworded_and_then_taken_back_lands_again(project, crew, by_hand):
    land_and_rewrite(project, crew, "squash", REWORD)
    project.git("revert", "--no-edit", "HEAD") if by_hand else project.harness("undo")
    project.commit({"a.txt": "1\n2\nmine\n"})
    assert crew.merge("x").states == {"x": "merged"} and project.read("a.txt") == "1\n2\nx\n"


def test_a_merge_that_an_undo_overtakes_does_not_call_the_task_merged(project, crew):
    crew.hire()
    crew.run("x")
    with OpenProject(Repository.find(project.path)) as opened:
        request = for_branches(opened, call_for("merge", Flags()), {}, ["x"])
    project.harness("undo")
    with pytest.raises(HarnessError, match="just been undone"):
        asyncio.run(execute(request))
    assert crew.merge("x").states == {"x": "merged"} and files(project) == {"x.txt"}


@pytest.mark.slow
def test_an_undone_task_does_not_stack_on_work_that_has_its_own_landing(project, crew):
    writer = 'mkdir -p m; touch "m/$HARNESS_TASK" "$HARNESS_TASK.$HARNESS_ATTEMPT"'
    crew.hire(writer, shared={"m/": "lock"}, strategy="squash")
    run = crew.run({"id": "x", "writes": ["m/", "x.*"]}, {"id": "y", "after": "x"}).report.run
    project.harness("undo", run)
    project.harness("send", "x", "Go on.")
    assert files(project) == {"m/x", "x.1", "x.2"}


@pytest.mark.slow
def test_an_undone_follow_up_lands_again_after_the_work_that_it_follows(project, crew):
    crew.hire("if [ -f first ]; then echo two > second; else echo one > first; fi")
    first = crew.run("x").report.run
    second = json.loads(project.harness("send", "x", "go on", "--json").stdout)["run"]
    project.write({"other": "mine\n"})
    project.git("add", "other")
    project.git("commit", "-qm", "Add other")
    project.harness("undo", f"{second}/x")
    project.harness("undo", f"{first}/x")
    crew.merge(f"{first}/x")
    assert files(project) == {"first", "other"}
    crew.merge(f"{second}/x")
    assert files(project) == {"first", "second", "other"}


def test_undo_says_how_to_take_back_a_task_that_was_landed_by_hand(project, crew):
    crew.hire()
    run = json.loads(project.harness("run", "x", "--no-merge", "--json").stdout)["run"]
    project.git("merge", "--squash", f"harness/{run}/x")
    project.git("commit", "-qm", "Squash")
    said = project.harness("undo", "x", status=2).stderr
    assert "landed by hand" in said and "git revert" in said and files(project) == {"x.txt"}
