"""The user's own git beside a run: a switch that is under way, and the hooks that its config names."""

import os
import subprocess

import pytest

from tests.support.github_server import script
from tests.support.real_clis import TOOLS


@pytest.mark.slow
def test_nothing_lands_in_a_checkout_whose_switch_of_branch_is_half_done(project, crew):
    project.branch("other", {"b.txt": "other\n"})
    crew.hire()
    project.harness("run", "x", "--no-review", "--no-merge")
    # Git runs this hook when it has written the files and the index, and not yet HEAD.
    script(project.path / ".git/hooks/post-index-change", crew.shell("signal half; await on"))
    with subprocess.Popen(["git", "switch", "-q", "other"], cwd=project.path) as switch:
        try:
            crew.wait("half")
            said = project.start("merge", "x", "--no-review").communicate()
        finally:
            crew.signal("on")
    assert switch.returncode == 0 and not project.git("status", "--porcelain")
    assert "in the middle of a switch" in " ".join("".join(said).split())
    project.harness("merge", "x", "--no-review", "--onto", "main")
    assert project.git("show", "main:x.txt") == "x"


def test_a_rename_that_changes_only_the_case_lands_where_both_names_are_one_file(project, crew):
    crew.hire("git mv a.txt A.txt")
    project.harness("run", "x", "--no-review", "--no-merge")
    project.git("config", "core.ignoreCase", "true")
    if not (project.path / "A.txt").exists():  # A second link stands in for a disk that ignores case.
        os.link(project.path / "a.txt", project.path / "A.txt")
    project.harness("merge", "x", "--no-review")
    assert project.git("ls-files").split() == ["A.txt", "b.txt"] and project.read("A.txt") == "a\n"


@pytest.fixture
def new_git(project, monkeypatch):
    folder = os.environ.get("TEST_NEW_GIT") or TOOLS / "git-new/bin"
    if not os.path.exists(f"{folder}/git"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("scripts/install-clis installs a new git")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def configure_hook(project, command, *events):
    project.git("config", "hook.mine.command", command)
    for event in events:
        project.git("config", "--add", "hook.mine.event", event)


@pytest.mark.real
def test_the_harnesss_own_git_runs_no_hook_that_the_config_names(project, crew, new_git, home):
    project.commit({"tool.sh": "true\n"})
    events = ("post-checkout", "post-index-change", "reference-transaction", "post-merge")
    configure_hook(project, "sh tool.sh", *events)
    crew.hire("echo 'touch ~/ran' > tool.sh", checks=["true"])
    project.harness("run", "x")
    assert not (home / "ran").exists()


@pytest.mark.real
def test_a_commit_hook_that_the_config_names_can_refuse_until_it_is_turned_off(project, crew, new_git):
    configure_hook(project, "echo Not today; exit 1", "pre-commit")
    crew.hire(max_rework=0)
    assert "Not today" in project.harness("run", "x", status=1).stdout
    project.git("config", "hook.mine.enabled", "false")
    project.harness("run", "y")


@pytest.mark.real
def test_a_message_hook_that_the_config_names_gets_the_message(project, crew, new_git):
    configure_hook(project, "echo Ticket: 7 >>", "commit-msg")
    crew.hire()
    project.harness("run", "x")
    assert "Ticket: 7" in project.git("log", "--format=%B")


@pytest.mark.real
def test_a_pre_push_hook_that_the_config_names_judges_the_pushed_files(project, crew, new_git):
    project.shell(
        "git init -q --bare ../origin && git remote add origin ../origin && git push -qu origin main"
    )
    configure_hook(project, "test ! -e x.txt #", "pre-push")
    crew.hire()
    assert "pre-push hook refused" in project.harness("run", "x", "--push", status=1).stdout
