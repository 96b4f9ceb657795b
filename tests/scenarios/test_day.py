"""The manual's working day, and each of its parts: `open`, `--push`, `--try` and `notify`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.parent import notifier
from harness.settings.reader import user_file
from tests.support.crew import until
from tests.support.faults import states, with_git
from tests.support.project import Project
from tests.support.transcripts import blocks

PICKS = (
    """if grep -q "# Change 2" "$PROMPT"; then result '{"status": "ok", "choice": %s}'; else approve; fi"""
)


@pytest.fixture
def colleague(project, tmp_path):
    """Another clone of the bare repository that `project` tracks."""
    project.git("clone", "-q", "--bare", ".", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    project.git("push", "-qu", "origin", "main")
    who = ("-c", "user.name=Colleague", "-c", "user.email=colleague@example.com")
    project.git("clone", "-q", *who, tmp_path / "remote.git", tmp_path / "colleague")
    return Project(tmp_path / "colleague")


def pushes(colleague, files):
    colleague.git("pull", "-q")
    commit = colleague.commit(files)
    colleague.git("push", "-q")
    return commit


def on_remote(project):
    return project.git("ls-remote", "origin", "refs/heads/main").split()[0]


def opened(project, name):
    return Project(Path(project.harness("open", name).stdout.strip()))


def rivals(crew, scripts, **settings):
    """A scripted writer behind each of several backends."""
    crew.hire(
        {f"*.{number}": script for number, script in enumerate(scripts.values(), 1)}
        | settings.pop("others", {}),
        backends={name: {"command": ["sh", str(crew.folder / "agent.sh")]} for name in scripts},
        **settings,
    )
    return list(scripts)


@pytest.mark.slow
def test_the_day_of_the_manual_runs_as_written(project, crew, colleague):
    rivals(crew, {"claude": "seq 3 > fast", "codex": "seq 9 > fast"}, checks=["true"])
    user_file().parent.mkdir(parents=True)
    (project.path / "harness.toml").rename(user_file())
    page = (Path(__file__).parents[2] / "docs/day.md").read_text()
    assert len(page.splitlines()) < 150
    script = "".join(blocks(page, "sh"))
    with_researcher = (
        (crew.folder / "agent.sh")
        .read_text()
        .replace("esac", """researcher:*) result '{"status": "ok"}';;\nesac""")
    )
    (crew.folder / "agent.sh").write_text(with_researcher)
    done = subprocess.run(["bash", "-ec", script], cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    colleague.git("pull", "-q")
    assert colleague.git("ls-files").split() == ["NOTES.md", "a.txt", "add-quiet-flag.txt", "b.txt"]
    assert [(task["id"], task["state"]) for task in project.json("list")["tasks"]] == [
        ("speed-up-importer.1", "ready")
    ]


@pytest.mark.slow
def test_an_opened_worktree_is_set_up_listed_compared_kept_by_clean_and_landed(project, crew):
    crew.hire(setup="echo made > ignored", checks=["test -e mine"], env={"PORT": "{port}"})
    project.commit({".gitignore": "ignored\n"})
    mine = opened(project, "fix")
    mine.write({"mine": "", "a.txt": "mine\n"})
    other = opened(project, "other")
    other.write({"a.txt": "other\n"})
    project.harness("clean")
    project.harness("resume", status=1)
    assert mine.read("ignored") == "made\n" and opened(project, "fix").path == mine.path
    ports = {
        project.harness("open", name, "--", "sh", "-c", "echo $PORT; pwd").stdout.split()[0]
        for name in ("fix", "other")
    }
    assert len(ports) == 2 and all(port.isdecimal() for port in ports)
    assert [(one["path"], one["conflict"]) for one in project.json("overlap")["overlaps"]] == [
        ("a.txt", True)
    ]
    (task,) = (one for one in project.json("list")["tasks"] if one["id"] == "fix")
    assert states(project.json(*task["next"].split()[1:])) == {"fix": "merged"}
    assert "+mine" in crew.prompts("fix", "reviewer")[0] and not crew.prompts("fix") and mine.path.exists()
    project.harness("clean")
    assert not mine.path.exists() and other.path.exists()


@pytest.mark.slow
def test_a_persons_worktree_stays_after_a_refused_merge_and_while_they_stand_in_it(project, crew):
    crew.hire(checks=["test ! -e bad"])
    mine = opened(project, "fix")
    mine.commit({"good": ""}, "Add the good file")
    mine.write({"bad": ""})
    assert states(mine.json("merge", status=1)) == {"fix": "failed"} and not crew.prompts("fix")
    project.harness("clean")
    mine.write({"bad": None})
    assert states(mine.json("merge")) == {"fix": "merged"} and mine.path.exists()
    assert project.git("log", "-1", "--format=%s") == "Merge fix: Add the good file"


@pytest.mark.parametrize("verb", [["merge", "x"], ["send", "x", "Go on"]])
@pytest.mark.slow
def test_open_stops_an_agent_and_the_task_goes_on_with_the_persons_edits(project, crew, verb):
    crew.hire('touch theirs; [ "$HARNESS_ATTEMPT" != 1 ] || { signal working; await never; }')
    running = project.start("run", "x")
    crew.wait("working")
    opened(project, "x").write({"mine": ""})
    running.communicate()
    project.harness("resume", status=1)
    assert len(crew.prompts("x")) == 1
    project.harness(*verb)
    if verb[0] == "send":
        assert not project.git("ls-files", "mine", "theirs")
        project.harness("merge", "x")
    assert project.git("ls-files", "mine", "theirs").split() == ["mine", "theirs"]


def test_open_refuses_what_it_cannot_do_and_makes_nothing(project, crew):
    crew.hire()
    project.git("branch", "feature")
    assert "harness merge PATH" in project.harness("open", "feature", status=2).stderr
    assert "no conversation" in project.harness("open", "new", "--chat", status=2).stderr
    assert "`--`" in project.harness("open", "two", "words", status=2).stderr
    assert project.json("list")["tasks"] == []
    crew.run("x", no_merge=True)
    assert "cannot be continued" in project.harness("open", "x", "--chat", status=2).stderr
    assert states(project.json("list")) == {"x": "ready"}
    project.harness("clean")
    assert "is gone" in project.harness("open", "x", "--chat", status=2).stderr


@pytest.mark.slow
def test_a_writer_is_warned_of_a_persons_worktree(project, crew):
    heard = []

    class ScriptedWriter:
        async def run(self, envelope, parent):
            (envelope.site.path / "a.txt").write_text("theirs\n")
            heard.extend(await parent.notices())
            return {"status": "ok"}

    crew.hire()
    opened(project, "fix").write({"a.txt": "mine\n"})
    crew.run("x", backend=ScriptedWriter(), no_review=True)
    assert "'fix'" in heard[0] and "a.txt" in heard[0]


@pytest.mark.slow
def test_merge_lands_any_worktree_through_the_hooks_and_leaves_it_as_it_is(project, crew, tmp_path):
    crew.hire()
    project.write({".git/hooks/pre-commit": "#!/bin/sh\ntest ! -e secret\n"})
    (project.path / ".git/hooks/pre-commit").chmod(0o755)
    project.git("worktree", "add", "-qb", "hotfix", tmp_path / "hotfix")
    there = Project(tmp_path / "hotfix")
    head = there.commit({"committed": ""})
    there.write({"a.txt": "edited\n", "secret": ""})
    assert states(project.json("merge", "../hotfix", status=1)) == {"hotfix": "failed"}
    (there.path / "secret").rename(there.path / "new")
    assert states(project.json("merge", "../hotfix")) == {"hotfix": "merged"}
    assert (
        project.read("a.txt") == "edited\n" and project.git("ls-files", "committed", "new").count("\n") == 1
    )
    assert (there.head, there.git("status", "--porcelain")) == (head, "M a.txt\n?? new")


@pytest.mark.parametrize("own_settings", [{}, {"harness.toml": "checks = []"}])
def test_a_worktree_that_merges_itself_is_judged_by_the_targets_settings(
    project, crew, tmp_path, own_settings
):
    crew.hire(checks=["test ! -e bad"], max_rework=0)
    project.git("worktree", "add", "-qb", "hotfix", tmp_path / "hotfix")
    there = Project(tmp_path / "hotfix")
    there.write({"bad": "", **own_settings})
    assert states(there.json("merge", ".", status=1)) == {"hotfix": "failed"}


@pytest.mark.parametrize("strategy", ["merge", "squash"])
@pytest.mark.slow
def test_a_worktree_merged_again_lands_what_is_new_in_it(project, crew, tmp_path, strategy):
    crew.hire("exit 1", strategy=strategy)
    project.git("worktree", "add", "-qb", "hotfix", tmp_path / "hotfix")
    there = Project(tmp_path / "hotfix")
    there.commit({"list": "1\n"})
    there.write({"b.txt": "landed, and then discarded there\n"})
    for text in ("1\n2\n", "1\n2\n3\n", "1\n2\n3\n4\n", "1\n2\n3\n4\n"):
        there.write({"list": text})
        project.harness("merge", "../hotfix")
        assert project.read("list") == text and project.read("b.txt") == there.read("b.txt")
        there.git("checkout", "b.txt")
    assert "no folder" in project.harness("merge", "../hotfx", status=2).stderr


@pytest.mark.slow
def test_a_persons_own_commits_stay_beside_what_they_left_uncommitted(project, crew):
    crew.hire(checks=["test ! -e secret"], max_rework=0, strategy="rebase")
    start, there = project.head, opened(project, "mine")
    commits = [there.commit({"list": text}) for text in ("one", "two")]
    there.write({"secret": "", "left": ""})
    project.harness("merge", "mine", status=1)
    (there.path / "secret").unlink()
    project.harness("merge", "mine")
    assert project.git("rev-list", "--reverse", f"{start}..").split()[:-1] == commits
    assert project.git("ls-files", "left") and not project.git("log", "--", "secret")


def test_an_opened_task_that_changes_nothing_is_empty(project, crew):
    crew.hire()
    crew.run("earlier", strategy="rebase")
    opened(project, "mine")
    assert states(project.json("merge", "mine", status=1)) == {"mine": "empty"}


def test_open_says_whether_the_task_is_new_and_names_one_like_it(project, crew):
    crew.hire()
    run = crew.run("importer", no_merge=True).report.run
    said = project.harness("open", "importr").stderr
    assert "is a new task" in said and f"harness open {run}/importer" in said
    assert "You take over" in project.harness("open", "importer").stderr


def test_the_current_branch_lands_on_the_main_branch(project, crew):
    crew.hire()
    project.git("switch", "-qc", "mine")
    project.commit({"mine": "1"})
    assert crew.merge("mine").report.onto == "main" and project.git("show", "main:mine") == "1"


def test_a_target_that_is_behind_is_named_before_any_agent_starts(project, crew, colleague):
    crew.hire()
    pushes(colleague, {"theirs": ""})
    project.git("fetch", "-q")
    assert (
        "main is 1 commit behind origin/main" in project.harness("run", "x").stderr.partition("x: setup")[0]
    )
    assert on_remote(project) == colleague.head


@pytest.mark.parametrize("checked_out", [True, False])
def test_a_branch_cut_from_the_upstream_is_reviewed_without_its_commits(
    project, crew, colleague, checked_out
):
    crew.hire()
    pushes(colleague, {"theirs": ""})
    project.git("fetch", "-q")
    project.branch("mine", {"mine": ""}, start="origin/main")
    project.git("switch", "-q", "mine" if checked_out else "main")
    crew.review("mine")
    assert "b/mine" in (seen := crew.prompts("mine", "reviewer")[0]) and "b/theirs" not in seen


def test_push_builds_on_the_remotes_tip_and_goes_round_again_when_it_loses_the_race(project, crew, colleague):
    crew.hire("cp first x", checks=[crew.shell('git rev-parse "HEAD^{tree}" >> "$CREW/checked"')])
    pushes(colleague, {"first": "1"})
    colleague.commit({"second": ""})
    race = with_git(crew, "push", f"(cd '{colleague.path}' && git push -q); {{go}}")
    project.harness("run", "x", "--push", env=race)
    assert on_remote(project) == project.head and project.git("rev-parse", "HEAD^") == colleague.head
    assert (crew.folder / "checked").read_text().split()[-1] == project.git("rev-parse", "HEAD^{tree}")
    assert "git push" in project.harness("undo").stdout and not (project.path / "x").exists()


def test_a_push_that_a_crash_cut_off_is_not_made_twice(project, crew, colleague):
    crew.hire()
    project.harness("run", "x", "--push", env=with_git(crew, "push", "{go}; kill -9 $PPID"), status=-9)
    pushed = on_remote(project)
    assert states(project.json("resume")) == {"x": "merged"} and on_remote(project) == pushed


def test_a_local_branch_that_cannot_follow_is_left_as_it_is(project, crew, colleague):
    crew.hire("echo theirs > a.txt")
    project.write({"a.txt": "mine\n"})
    report = crew.run("x", push=True).report
    assert report.ok and any("could not follow" in warning for warning in report.warnings)
    assert any("move them away, then run `git pull`" in warning for warning in report.warnings)
    assert on_remote(project) != project.head and project.read("a.txt") == "mine\n"
    assert "git pull" in project.harness("undo", status=1).stderr


@pytest.mark.slow
def test_a_refused_push_leaves_the_task_ready_with_the_remotes_words(project, crew, colleague, tmp_path):
    crew.hire()
    (hook := tmp_path / "remote.git/hooks/pre-receive").write_text("#!/bin/sh\necho Protected; exit 1\n")
    hook.chmod(0o755)
    start, task = project.head, crew.run("x", push=True)["x"]
    assert task.state == "ready" and "Protected" in task.reason and "--pr" in task.reason
    assert on_remote(project) == project.head == start
    hook.unlink()
    project.harness(*task.reason.rpartition("run: harness ")[2].split())
    assert on_remote(project) == project.head != start


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda project, _: project.git("remote", "remove", "origin"), "needs a remote"),
        (lambda project, _: project.git("branch", "--unset-upstream"), "git push -u origin main"),
        (lambda project, _: project.git("remote", "set-url", "origin", "../gone"), "cannot be fetched"),
        (lambda project, _: project.commit({"mine": ""}), "is ahead of origin/main"),
        (lambda project, other: (project.commit({"mine": ""}), pushes(other, {"x": ""})), "has diverged"),
    ],
)
def test_push_is_refused_before_any_agent_starts(project, crew, colleague, spoil, cause):
    crew.hire()
    spoil(project, colleague)
    assert cause in project.harness("run", "x", "--push", status=2).stderr and not crew.prompts("x")


def test_strategy_is_a_setting_and_a_flag_wins(project, crew):
    crew.hire(strategy="squash")
    crew.run("x")
    assert not project.git("log", "--merges")
    crew.run("y", no_merge=True, strategy="merge")
    project.harness(*project.json("list")["tasks"][0]["next"].split()[1:])
    assert project.git("log", "--merges")


@pytest.mark.parametrize(("choice", "winner"), [(1, "x.1"), (2, "x.3"), (7, "x.3"), ("null", "x.3")])
@pytest.mark.slow
def test_a_blind_reviewer_picks_among_the_rivals_that_pass_or_the_smallest_wins(
    project, crew, choice, winner
):
    meets = "signal $HARNESS_TASK; await x.1; await x.2; await x.3"
    scripts = {
        "alpha": f"{meets}; seq 9 > a.txt",
        "beta": f"{meets}; touch bad",
        "gamma": f"{meets}; seq 2 > a.txt",
    }
    tries = rivals(
        crew,
        scripts,
        reviewer=PICKS % choice,
        checks=["test ! -e bad"],
        shared={"a.txt": "lock"},
        max_rework=0,
    )
    tasks = crew.run({"id": "x", "writes": ["a.txt", "bad"]}, tries=tries)
    assert tasks.report.ok and tasks.states == dict.fromkeys(("x.1", "x.2", "x.3"), "dropped") | {
        winner: "merged"
    }
    asked = "".join(crew.prompts("x", "reviewer"))
    assert "# Change 2" in asked and not any(word in asked for word in (*scripts, "x.1", "# Change 3"))
    assert len(project.git("for-each-ref", "refs/harness/saved/dropped-*").splitlines()) == 2
    assert project.git("branch", "--list", "harness/*").count("harness/") == 1
    assert re.search(r"x\.2 +beta +failed +0", project.harness("status").stdout)


def test_what_comes_after_a_tried_task_starts_from_its_winner(project, crew):
    tries = rivals(
        crew, {"alpha": "[ $HARNESS_TASK != x.1 ]; cp x y", "beta": "echo 2 > x; seq 5 > $HARNESS_TASK"}
    )
    tasks = crew.run("x", {"id": "y", "after": "x"}, tries=tries, no_review=True)
    assert tasks.states == {"x.1": "dropped", "x.2": "merged", "y.1": "merged", "y.2": "dropped"}
    assert (
        project.read("y") == "2\n"
        and project.harness("diff", "x").stdout == project.harness("diff", "x.2").stdout
    )


def test_rivals_that_all_fail_stay_open(project, crew):
    tasks = crew.run("x", tries=rivals(crew, {"alpha": "exit 3", "beta": "exit 3"}))
    assert not tasks.report.ok and tasks.states == {"x.1": "failed", "x.2": "failed"}


def test_with_confirm_the_person_picks(project, crew):
    rivals(crew, {"alpha": "seq 2 > x", "beta": "seq 9 > x"})
    running = project.start("run", "x", "--try", "alpha", "--try", "beta:large", "--confirm", "--json")
    until(lambda: [bool(one["next"]) for one in project.json("list")["tasks"]] == [True, True])
    project.harness("approve", "x.2")
    assert states(json.loads(running.communicate()[0])) == {"x.1": "dropped", "x.2": "merged"}
    assert not crew.prompts("x", "reviewer")


def test_a_repeated_backend_is_warned_of(project, crew):
    crew.hire()
    assert (
        "--try a --try scripted"
        in project.harness("run", "x", "--backend", "a", "--backend", "scripted").stderr
    )


def test_notify_hears_of_a_task_that_needs_a_person_and_of_the_end(project, crew, home):
    crew.hire(reviewer={"bad": "reject no"}, max_rework=0)
    plan = crew.plan("good", "bad", {"id": "later", "after": "bad"})
    project.harness("run", "--plan", plan, env=os.environ | {"HARNESS_NOTIFY": "cat >> notices"}, status=1)
    task, run = map(json.loads, (home / "notices").read_text().splitlines())
    assert (task["event"], task["task"], task["state"]) == ("task", "bad", "rejected")
    assert (run["event"], run["ok"], len(run["tasks"])) == ("run", False, 3)
    assert b"cat >> notices" not in b"".join(
        one.read_bytes() for one in project.path.glob(".git/harness/journal*")
    )


@pytest.mark.parametrize(
    ("command", "words"), [("echo Broken >&2; exit 3", "Broken"), ("sleep 60", "did not end")]
)
def test_a_notifier_that_fails_or_hangs_is_only_a_warning(crew, monkeypatch, command, words):
    crew.hire()
    monkeypatch.setenv("HARNESS_NOTIFY", command)
    if "sleep" in command:
        monkeypatch.setattr(notifier, "TIMEOUT", 0.1)
    report = crew.run("x").report
    assert report.ok and any(words in warning for warning in report.warnings)


def test_a_repository_cannot_set_notify(project, crew):
    crew.hire(notify="true")
    assert "HARNESS_NOTIFY" in project.harness("run", "x", status=2).stderr
