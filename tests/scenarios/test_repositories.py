"""Every kind of repository, from a run through a review and a merge to undo and clean."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from harness.core.errors import HarnessError
from tests.support.crew import Crew
from tests.support.pools import script
from tests.support.project import Project
from tests.support.repositories import KINDS

WRITER = 'mkdir -p far; echo "$HARNESS_TASK" > "far/$HARNESS_TASK -ü*\'"; echo "$HARNESS_TASK" >> b.txt'
SIGNER = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo SIGNATURE"


def goes_the_whole_way(project, crew, **settings):
    crew = Crew(project, crew.folder)
    crew.hire(WRITER, **{"checks": ["test -s a.txt"], **settings})
    config, start = project.git("config", "-l"), project.head
    assert crew.run("x").states == {"x": "merged"}
    assert crew.run("y", no_merge=True, no_review=True).states == {"y": "ready"}
    assert crew.review("y").states == {"y": "ready"} and "+y" in crew.prompts("y", "reviewer")[0]
    assert crew.merge("y", strategy="squash").states == {"y": "merged"}
    assert project.git("show", "HEAD:b.txt").split() == ["b", "x", "y"]
    assert project.git("show", "HEAD:far/y -ü*'") == "y"
    landed = project.git("rev-list", f"{start}..").split()
    project.harness("undo")
    assert project.git("show", "HEAD:b.txt").split() == ["b", "x"]
    assert project.git("config", "-l") == config
    if (project.path / ".git").exists():
        assert project.read("b.txt").split() == ["b", "x"]
        assert project.git("status", "--porcelain", "--no-branch") == ""
    project.git("fsck")
    return landed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_this_kind_of_repository_works(project, crew, kind):
    project.commit({"far/away.txt": "far\n"})
    goes_the_whole_way(KINDS[kind](project), crew)


@pytest.mark.slow
def test_submodules_and_filters_work(project, crew, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
    project.git("config", "submodule.recurse", "true")
    for direction in ("clean", "smudge"):
        project.git("config", f"filter.cipher.{direction}", "tr a-z n-za-m")
    project.commit({".gitattributes": "secret filter=cipher\n", "secret": "plain\n"})
    goes_the_whole_way(project, crew, checks=["test -s library/a.txt && grep plain secret"])


@pytest.mark.slow
def test_every_commit_that_lands_is_signed(project, crew, tmp_path):
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", script(tmp_path / "signer", SIGNER))
    landed = goes_the_whole_way(project, crew)
    assert ["gpgsig" in project.git("cat-file", "commit", commit) for commit in landed] == [True] * 3


def test_a_signer_that_fails_lands_nothing_and_loses_nothing(project, crew, tmp_path):
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", script(tmp_path / "signer", "exit 1"))
    crew.hire()
    tasks = crew.run("x")
    assert "could not be signed" in tasks["x"].reason and tasks.report.head == tasks.report.base
    assert (Path(tasks["x"].worktree) / "x.txt").exists()
    project.harness("clean")
    saved = project.git("for-each-ref", "--format=%(refname)", "refs/harness/saved")
    assert project.git("show", f"{saved}:x.txt") == "x"


@pytest.mark.real
def test_a_file_in_lfs_lands_whole(project, crew, need):
    need("git-lfs")
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "x.txt filter=lfs -text\n"})
    crew.hire(checks=["grep -x x x.txt"])
    assert crew.run("x").states == {"x": "merged"} and project.read("x.txt") == "x\n"
    assert project.git("show", "HEAD:x.txt").startswith("version https://git-lfs")


def with_filter(project, smudge):
    project.commit({".gitattributes": "b.txt filter=needed\n"})
    for key, value in {"smudge": smudge, "clean": "cat", "required": "true"}.items():
        project.git("config", f"filter.needed.{key}", value)


def test_a_missing_filter_is_refused_before_any_agent_starts(project, crew):
    with_filter(project, "not-installed")
    project.git("config", "filter.needed.clean", "not-installed")
    project.write({"b.txt": "c\n"})  # So that `git status` fails too.
    crew.hire()
    with pytest.raises(HarnessError, match="not-installed was not found"):
        crew.run("x")
    assert not crew.prompts("x")


def test_a_filter_that_fails_leaves_no_worktree_and_no_branch(project, crew):
    with_filter(project, "false")
    crew.hire()
    task = crew.run("x")["x"]
    assert task.state == "stopped" and "b.txt" in task.reason and not crew.prompts("x")
    assert project.git("branch") == "* main" and len(project.git("worktree", "list").splitlines()) == 1


def test_a_commit_hooks_complaint_goes_to_the_writer(project, crew):
    script(project.path / ".git/hooks/pre-commit", "test -e licence || { echo Add a licence; exit 1; }")
    crew.hire('touch x; if grep -q "Add a licence" "$PROMPT"; then touch licence; fi')
    task = crew.run("x")["x"]
    assert (task.state, task.attempts) == ("merged", 2)


def test_a_hook_that_the_writer_added_never_runs_in_the_users_checkout(project, crew):
    project.git("config", "core.hooksPath", "hooks")
    hooks = "post-merge post-checkout reference-transaction post-index-change"
    crew.hire(f'mkdir hooks; for h in {hooks}; do echo "touch $CREW/ran" > hooks/$h; done; chmod +x hooks/*')
    assert crew.run("x").states == {"x": "merged"}
    project.harness("undo")
    assert not (crew.folder / "ran").exists()


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems take only UTF-8 names")
def test_names_that_are_not_text_land(project, crew):
    crew.hire("touch \"$(printf 'caf\\351')\" \"$(printf 'two\\nlines')\" ./-rf ':(glob)*'")
    assert crew.run("x").states == {"x": "merged"}
    assert {b"caf\xe9", b"two\nlines", b"-rf", b":(glob)*"} < set(os.listdir(bytes(project.path)))


def test_a_command_works_from_a_subfolder(project, crew):
    project.commit({"far/away.txt": "far\n"})
    crew.hire()
    inside = Project(project.path / "far")
    inside.harness("run", "x")
    assert project.read("x.txt") == "x\n"
    inside.harness("undo")
    assert not (project.path / "x.txt").exists()


def test_from_a_linked_worktree_a_run_lands_in_whichever_checkout_has_the_branch(project, crew, tmp_path):
    project.git("worktree", "add", "-qb", "topic", tmp_path / "linked")
    linked = Crew(Project(tmp_path / "linked"), crew.folder)
    linked.hire()
    linked.run("x")
    linked.run("y", onto="main")
    assert [sorted(path.name for path in one.path.glob("[xy].txt")) for one in (linked.project, project)] == [
        ["x.txt"],
        ["y.txt"],
    ]


@pytest.mark.parametrize(("hook", "call"), [("post-commit", "run x"), ("pre-commit", "review")])
@pytest.mark.slow
def test_a_command_works_from_a_git_hook(project, crew, tmp_path, hook, call):
    project.git("worktree", "add", "-qb", "topic", tmp_path / "linked")
    linked = Project(tmp_path / "linked")
    Crew(linked, crew.folder).hire("touch x.txt; git add x.txt")
    script(project.path / ".git/hooks" / hook, f"{shlex.quote(sys.executable)} -P -m harness {call}")
    linked.write({"a.txt": "mine\n"})
    linked.git("commit", "-am", "Mine")
    assert linked.git("status", "--porcelain") == "" and linked.read("a.txt") == "mine\n"
    assert (
        (linked.path / "x.txt").exists()
        if call == "run x"
        else "+mine" in crew.prompts("topic", "reviewer")[0]
    )


def test_a_run_in_one_worktree_of_a_bare_clone_leaves_the_other_working(project, crew):
    here = KINDS["linked to a bare one"](project)
    here.git("worktree", "add", "-q", "-b", "other", "../other")
    config = here.git("config", "-l")
    crew = Crew(here, crew.folder)
    crew.hire()
    assert crew.run("x").states == {"x": "merged"} and here.git("config", "-l") == config
    assert [one.git("status", "--porcelain") for one in (here, Project(here.path.with_name("other")))] == [
        "",
        "",
    ]
