"""`--pr` against a bare repository and a mock of GitHub, with a stand-in for gh."""

# ruff: noqa: F811

from pathlib import Path

import pytest

from harness import HarnessError
from tests.support.github_server import hub, script  # noqa: F401
from tests.support.project import Project

ANOTHER_TRY = 'echo "$$" > a.txt'


def test_the_approved_commit_is_proposed_and_nothing_else_changes(project, crew, hub):
    project.git("tag", "-am", "Private", "private")
    project.git("config", "push.followTags", "true")
    before = project.head, project.read(".git/config")
    tasks = crew.run("a", pr=True)
    (pull,) = hub.pulls
    assert tasks.report.ok and tasks.states == {"a": "ready"}
    assert (tasks["a"].pull_request, tasks["a"].commit) == (pull["url"], hub.tip(1))
    assert (pull["title"], pull["base"]) == ("Do a", "main") and "`reviewer` approved" in pull["body"]
    assert (project.head, project.read(".git/config")) == before
    assert hub.git("rev-parse", "main") == project.head and not hub.git("tag")


def test_nothing_is_pushed_without_the_flag_or_without_approval(project, crew, hub):
    start = project.head
    crew.hire(reviewer={"b": "reject No"}, max_rework=0)
    assert crew.run("b", pr=True).states == {"b": "rejected"}
    assert crew.run("a").states == {"a": "merged"}
    assert (hub.branches, hub.pulls, hub.git("rev-parse", "main")) == (["main"], [], start)


@pytest.mark.slow
def test_running_again_updates_and_keeps_what_people_wrote(crew, hub):
    crew.hire(ANOTHER_TRY)
    first = crew.run("a", pr=True)["a"]
    hub.change(1, body=f"Closes #7\r\n{hub.pulls[0]['body']}\r\nThanks")
    assert crew.merge("a", pr=True, intent="Other words")["a"].pull_request == first.pull_request
    second = crew.run("a", pr=True)["a"]
    (pull,) = hub.pulls
    assert hub.tip(1) == second.commit != first.commit
    assert second.commit[:12] in pull["body"] and first.commit[:12] not in pull["body"]
    assert pull["body"].startswith("Closes #7") and pull["body"].endswith("Thanks")


def test_another_task_with_the_same_id_gets_its_own_pull_request(crew, hub):
    first = crew.run("a", pr=True)["a"]
    second = crew.run({"id": "a", "prompt": "Something else"}, pr=True)["a"]
    assert (hub.tip(1), hub.tip(2)) == (first.commit, second.commit)


@pytest.mark.slow
def test_a_colleagues_commit_is_never_overwritten(crew, hub):
    crew.hire(ANOTHER_TRY)
    crew.run("a", pr=True)
    branch = hub.pulls[0]["head"]
    theirs = hub.push_as_a_colleague(branch)
    assert crew.merge("a", pr=True).report.ok and hub.tip(1) == theirs

    again = crew.run("a", pr=True)["a"]
    assert again.state == "stopped" and hub.tip(1) == theirs
    assert f"git pull --no-rebase origin {branch}" in again.reason

    Project(Path(again.worktree)).git("pull", "-q", "--no-rebase", "-Xours", "origin", branch)
    joined = crew.merge("a", pr=True)["a"].commit
    assert hub.tip(1) == joined
    assert crew.run("a", pr=True).states == {"a": "stopped"} and hub.tip(1) == joined


@pytest.mark.slow
def test_the_users_branch_keeps_its_name_and_description_and_is_never_forced(project, crew, hub):
    project.branch("feature", {"f.txt": "1\n"})
    crew.merge("feature", pr=True)
    hub.change(1, body="My own words")
    project.git("switch", "-q", "feature")
    pushed = project.commit({"f.txt": "2\n"})
    crew.merge("feature", pr=True, onto="main")
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    assert crew.merge("feature", pr=True, onto="main").states == {"feature": "stopped"}
    assert crew.merge("origin/feature", pr=True, onto="main").report.ok
    (pull,) = hub.pulls
    assert (pull["head"], pull["body"], hub.tip(1)) == ("feature", "My own words", pushed)


@pytest.mark.slow
def test_a_task_is_stacked_on_its_one_parent_and_lists_several(crew, hub):
    plan = "a", {"id": "b", "after": "a"}, {"id": "c", "after": "b"}, "x", {"id": "y", "after": ["b", "x"]}
    assert crew.run(*plan, pr=True).report.ok
    pulls = {pull["title"][-1]: pull for pull in hub.pulls}
    heads = {pull["head"]: name for name, pull in pulls.items()}
    bases = {name: heads.get(pull["base"], pull["base"]) for name, pull in pulls.items()}
    assert bases == {"a": "main", "b": "a", "c": "b", "x": "main", "y": "main"}
    assert [name for name in "abcx" if pulls[name]["url"] in pulls["y"]["body"]] == ["a", "b", "x"]


@pytest.mark.slow
def test_a_merged_parent_is_not_proposed_again_and_its_child_moves_down(crew, hub):
    crew.run("a", {"id": "b", "after": "a"}, pr=True)
    hub.change(1, state="merged")
    hub.git("branch", "-D", hub.pulls[0]["head"])
    assert crew.merge("b", pr=True).report.ok
    _, child = hub.pulls
    assert child["base"] == "main" and hub.branches == [child["head"], "main"]


def test_a_pull_request_from_a_fork_is_not_taken_for_ours(crew, hub):
    crew.run("a", pr=True)
    hub.fork("stranger")
    hub.push_as_a_colleague(hub.pulls[0]["head"], owner="stranger", start="main")
    hub.change(1, owner="stranger")
    strangers = dict(hub.pulls[0])
    assert crew.merge("a", pr=True)["a"].pull_request == hub.pulls[1]["url"]
    assert hub.pulls[0] == strangers


@pytest.mark.parametrize("key", ["remote.pushDefault", "branch.main.pushRemote"])
@pytest.mark.slow
def test_a_fork_is_pushed_to_and_the_pull_requests_are_opened_upstream(project, crew, hub, key):
    fork = hub.fork("me")
    project.git("config", key, "me")
    tasks = crew.run("a", {"id": "b", "after": "a"}, pr=True)
    assert crew.merge("b", pr=True).report.ok and hub.branches == ["main"]
    assert [(pull["owner"], pull["base"]) for pull in hub.pulls] == [("me", "main")] * 2
    assert fork.git("rev-parse", hub.pulls[1]["head"]) == tasks["b"].commit
    assert hub.pulls[0]["url"] in hub.pulls[1]["body"]


def test_the_pre_push_hook_can_refuse_and_resume_tries_again(project, crew, hub):
    hook = project.path / ".git/hooks/pre-push"
    script(hook, "echo Not on a Friday; exit 1")
    task = crew.run("a", pr=True)["a"]
    assert task.state == "stopped" and "Not on a Friday" in task.reason and hub.branches == ["main"]
    hook.unlink()
    project.harness("resume")
    assert hub.tip(1) == task.commit and len(crew.prompts("a")) == 1


def test_unpushed_commits_of_the_target_stop_a_run_before_any_agent_starts(project, crew, hub):
    private = project.commit({"mine.txt": "mine\n"})
    assert private[:7] in project.harness("run", "x", "--pr", status=2).stderr
    assert not crew.prompts("x") and not hub.pulls


def test_a_finished_task_publishes_no_unpushed_commit_of_the_target(project, crew, hub):
    private = project.commit({"mine.txt": "mine\n"})
    project.harness("run", "x", "--no-merge")
    assert "git push origin main" in project.harness("merge", "x", "--pr", status=1).stdout
    assert private not in hub.git("rev-list", "--all")
    project.git("push", "-q", "origin", "main")
    project.harness("resume")
    assert len(hub.pulls) == 1


def test_commits_of_the_target_that_were_pushed_to_another_branch_are_pointed_out(project, crew, hub):
    project.commit({"mine.txt": "mine\n"})
    project.git("push", "-q", "origin", "main:mine")
    assert any("commits of main that origin lacks" in text for text in crew.run("a", pr=True).report.warnings)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda project, hub: (hub.path.parent / "bin/gh").unlink(), "not on your PATH"),
        (lambda project, hub: hub.use_stand_in(token=""), "gh auth login"),
        (lambda project, hub: project.git("remote", "remove", "origin"), "needs a remote"),
        (lambda project, hub: hub.use_stand_in(token="old"), "refused gh's login: Bad credentials"),
        (lambda project, hub: project.git("config", "remote.pushDefault", "gone"), "names no remote"),
        (lambda project, hub: project.git("remote", "set-url", "origin", hub.path), "GH_REPO=OWNER/REPO"),
        (lambda project, hub: project.git("switch", "-qc", "local"), "origin has no branch 'local'"),
    ],
)
def test_an_unusable_setup_is_refused_before_any_agent_starts(project, crew, hub, spoil, cause):
    spoil(project, hub)
    with pytest.raises(HarnessError, match=cause):
        crew.run("a", pr=True)
    assert not crew.prompts("a")
