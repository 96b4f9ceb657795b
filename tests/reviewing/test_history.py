"""What lands is what was reviewed, history included."""

# ruff: noqa: F811

import shutil
import signal
from pathlib import Path

import pytest

from harness.repo.history import builds_on_replaced_attempt
from harness.repo.repository import Repository
from tests.support.faults import interrupt
from tests.support.github_server import hub  # noqa: F401
from tests.support.project import Project

KEY = "KEY-$((6 * 7))"
REFUSE_KEY = 'if grep -q "^+.*KEY-42" "$PROMPT"; then reject leak; else approve; fi'


def attempts(first, later):
    return f'if [ "$HARNESS_ATTEMPT" = 1 ]; then {first}; else {later}; fi'


def history(project, ref="main"):
    return project.git("log", "-p", "-m", "--text", ref)


@pytest.mark.parametrize("strategy", ["merge", "rebase", "squash"])
def test_an_attempt_that_was_sent_back_does_not_land_and_stays_under_a_ref(project, crew, strategy):
    crew.hire(attempts(f"echo {KEY} | tee .env app.py", "rm .env; echo ok > app.py"), REFUSE_KEY)
    project.harness("run", "x", "--strategy", strategy)
    assert project.read("app.py") == "ok\n" and "KEY-42" not in history(project)
    assert "KEY-42" in history(project, "--glob=refs/harness/attempts")


@pytest.mark.slow
def test_an_attempt_that_the_user_sent_back_does_not_land(project, crew):
    crew.hire(attempts(f"echo {KEY} > app.py", "echo ok > app.py"))
    project.harness("run", "x", "--no-merge")
    project.harness("send", "x", "Take the key out")
    project.harness("merge", "x")
    assert project.read("app.py") == "ok\n" and "KEY-42" not in history(project)


@pytest.mark.parametrize(
    "writer",
    [
        "git add -f .env; git commit -qm mine",
        f"echo {KEY} > app.py; git add app.py; git commit -qm mine",
        f"echo {KEY} >> a.txt; git commit -qam mine; git revert --no-edit HEAD",
        f"git switch -qc side; echo {KEY} > k; git add k; git commit -qm k; git switch -q -"
        "; git merge -s ours side",
        "git switch -qc side; git commit -q --allow-empty -m side; git switch -q -; git merge --no-ff -n side"
        f"; echo {KEY} > k; git add k; git commit -q --amend --no-edit; git rm -q k",
    ],
    ids=["included file", "earlier version", "reverted", "side branch", "inside a merge"],
)
@pytest.mark.slow
def test_a_writers_own_commits_are_folded_when_they_hold_what_the_diff_lacks(project, crew, writer):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "KEY-42\n"})
    crew.hire(f"{writer}; echo ok > app.py")
    project.harness("run", "x")
    assert project.read("app.py") == "ok\n" and "KEY-42" not in history(project)


@pytest.mark.parametrize(
    ("then", "lost"), [("resume", False), ("resume", True), ("merge x", False), ("merge x", True)]
)
@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_an_included_file_that_a_killed_writer_committed_reaches_nobody(project, crew, then, lost, by):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "KEY-42\n"})
    crew.hire(checks=["test -f .env"])
    crew.run("earlier")  # It leaves idle worktrees.
    first = "echo ok > app.py; git add -f .env app.py; git commit -qm Env; signal working; await never"
    crew.hire(f"if [ ! -e app.py ]; then {first}; fi; test -f .env")
    interrupt(project, crew, "run", "x", by=by)
    if lost:
        shutil.rmtree(project.harness("path", "x").stdout.strip())
    if lost and then == "merge x" and by == signal.SIGKILL:  # Nothing was saved but the writer's commit.
        for verb in ("review", "merge"):
            assert "committed your .env" in project.harness(verb, "x", status=2).stderr
        then = "resume"
    project.harness(*then.split())
    assert project.read("app.py") == "ok\n"
    assert "KEY-42" not in history(project) + "".join(crew.prompts("x", "reviewer"))
    crew.hire("test -f .env && touch next.py")
    assert crew.run("next").states == {"next": "merged"}


def test_a_writers_own_commits_stay_when_the_diff_shows_all_that_they_hold(project, crew):
    crew.hire(
        "echo 1 >> a.txt; git commit -qam One; echo 2 >> a.txt; git mv b.txt c.txt; git commit -qam Two"
    )
    project.harness("run", "x")
    assert project.git("log", "--format=%s", "main^2").split() == ["Two", "One", "Start"]


def test_a_refused_resolution_is_folded_and_the_branchs_own_commits_stay(project, crew):
    theirs = project.branch("p", {"a.txt": "p\n"})
    project.commit({"a.txt": "main\n"})
    crew.hire(attempts(f"echo both {KEY} > a.txt", "echo both > a.txt"), REFUSE_KEY)
    project.harness("merge", "p")
    assert project.read("a.txt") == "both\n" and "KEY-42" not in history(project)
    assert theirs in project.git("rev-list", "main")


def test_a_file_that_only_a_branchs_history_holds_is_named_to_reviewer_and_user(project, crew):
    leak = project.branch("p", {".env": "KEY\n", "draft.py": "x = 1\n", "app.py": "first\n"})
    project.git("switch", "-q", "p")
    project.commit({".env": None, "draft.py": None, "final.py": "x = 1\n", "app.py": "second\n"})
    project.git("switch", "-q", "main")
    crew.hire(checks=["true"])
    (warning,) = project.json("merge", "p")["warnings"]
    assert warning.endswith(f": .env in {leak[:8]}")
    (seen,) = crew.prompts("p", "reviewer")
    assert f".env in {leak[:8]}" in seen and f"app.py in {leak[:8]}" in seen


def test_a_replaced_object_does_not_stand_in_for_what_lands(project, crew):
    swap = "git replace $(git hash-object -w app.py) $(echo harmless | git hash-object -w --stdin)"
    crew.hire(f"echo {KEY} > app.py; {swap}", REFUSE_KEY, max_rework=0)
    assert project.json("run", "x", status=1)["tasks"][0]["state"] == "rejected"


def mend_by_hand(project, crew):
    """Leave task x refused for a key, which a person then takes out in a commit of their own."""
    crew.hire(f"echo {KEY} > app.py", REFUSE_KEY, max_rework=0, checks=["true"])
    project.harness("run", "x", status=1)
    Project(Path(project.harness("path", "x").stdout.strip())).commit({"app.py": "ok\n"})


@pytest.mark.parametrize("strategy", ["merge", "rebase"])
@pytest.mark.slow
def test_a_refused_attempt_that_a_person_mended_does_not_land(project, crew, strategy):
    mend_by_hand(project, crew)
    assert project.json("merge", "x", "--strategy", strategy)["warnings"] == []
    assert project.read("app.py") == "ok\n" and "KEY-42" not in history(project)
    landed = project.head
    project.harness("merge", "x")
    assert project.head == landed


@pytest.mark.slow
def test_a_refused_attempt_that_a_person_mended_is_not_pushed(project, crew, hub):
    mend_by_hand(project, crew)
    project.harness("merge", "x", "--pr")
    pushed = hub.tip(1)
    assert "+ok" in history(hub, pushed) and "KEY-42" not in history(hub, "--all")
    project.harness("merge", "x", "--pr")
    assert hub.tip(1) == pushed


def test_an_attempt_that_was_sent_back_is_not_pushed(project, crew, hub):
    crew.hire(attempts(f"echo {KEY} > app.py", "echo ok > app.py"), REFUSE_KEY)
    project.harness("run", "x", "--pr")
    assert "+ok" in history(hub, "--all") and "KEY-42" not in history(hub, "--all")


@pytest.mark.slow
def test_a_task_that_builds_on_a_replaced_attempt_neither_pushes_nor_lands_it(project, crew, hub):
    crew.hire({"x": attempts(f"echo {KEY} > app.py", "echo ok > app.py")})
    tasks = crew.run("x", {"id": "y", "after": ["x"]}, no_merge=True)
    project.harness("send", "x", "Take the key out")
    assert builds_on_replaced_attempt(Repository.find(project.path), tasks["x"].commit, project.head)
    project.harness("merge", "y", "--pr")  # This first moves it onto what replaced the attempt.
    assert "+ok" in history(hub, hub.tip(2)) and "KEY-42" not in history(hub, "--all")
    project.harness("merge", "y")
    assert project.read("y.txt") == "y\n" and "KEY-42" not in history(project) + history(hub, "--all")


def test_a_branch_with_two_merge_bases_cannot_take_back_what_its_diff_does_not_show(project, crew):
    fixes = [project.branch(name, {f"{name}.txt": "fixed\n"}) for name in ("one", "two")]
    project.git("merge", "-q", "--no-ff", "--no-edit", *fixes)
    # Git names one of the two as the base. The branch has both as parents, and the files of only that one.
    both = project.git("commit-tree", "main^{tree}", "-p", fixes[0], "-p", fixes[1], "-m", "Join")
    base = project.git("merge-base", "main", both)
    joined = project.git("commit-tree", f"{base}^{{tree}}", "-p", fixes[0], "-p", fixes[1], "-m", "Join")
    work = project.branch("p", {"p.txt": "p\n"}, start=joined)
    crew.hire()
    project.harness("merge", "p")
    assert "deleted file" not in crew.prompts("p", "reviewer")[0] and work in project.git("rev-list", "main")
    assert project.git("diff", "--name-only", "main~1") == "p.txt"


def test_an_attempt_that_its_writer_threw_away_stays_under_a_ref(project, crew):
    crew.hire(attempts(f"echo {KEY} > app.py", "git reset -q --hard HEAD~1; echo ok > app.py"), REFUSE_KEY)
    project.harness("run", "x")
    assert "KEY-42" in history(project, "--glob=refs/harness/attempts")


def test_a_writers_commit_message_brings_no_control_characters_into_the_history(project, crew):
    crew.hire(r"""echo 1 >> a.txt; git commit -qam "$(printf 'Mine \033]0;title\007')" """)
    project.harness("run", "x")
    assert "\x1b" not in history(project)
