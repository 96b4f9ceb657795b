"""All that a worktree can hold is saved before it goes, or keeps it. None of it reaches the next task."""

import ctypes
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.faults import interrupt, states
from tests.support.project import Project

START = Project.start
PRECIOUS = "echo precious > b.txt"
COMMIT = f"{PRECIOUS}; git commit -qam Precious"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def kept(project, crew):
    """The worktree of a task that changed a.txt and did not land. main has changed that file since."""
    crew.hire("echo task > a.txt")
    project.harness("run", "x", "--no-merge", "--no-review")
    project.commit({"a.txt": "main\n"})
    return Project(Path(project.harness("path", "x").stdout.strip()))


def saved_texts(project, output, path="b.txt"):
    """A file in each saved commit that the output names."""
    project.shell("git reflog expire --expire=now --all; git gc -q --prune=now")
    return {project.git("show", f"{ref}:{path}") for ref in re.findall(r"refs/harness/saved/\S+", output)}


@pytest.mark.parametrize(
    "command",
    [
        f"{PRECIOUS}; git rebase --autostash main",
        f"{PRECIOUS}; git rebase --apply --autostash main",
        f"{PRECIOUS}; git merge --autostash main",
        f"{PRECIOUS}; git add b.txt; git restore --source=HEAD b.txt",
        f"{PRECIOUS}; git add b.txt; echo later > b.txt",
        f"git switch -q --detach; {COMMIT}; git switch -q -",
        f"{COMMIT}; git reset -q --hard HEAD^",
        f"git switch -q --detach; {COMMIT}; git rebase main",
        f"{PRECIOUS}; git update-ref refs/worktree/mine $(git stash create); git restore b.txt",
        f"git update-index --skip-worktree b.txt; {PRECIOUS}",
        f"git sparse-checkout set --no-cone a; git config --worktree core.sparseCheckout 0; {PRECIOUS}",
    ],
)
@pytest.mark.slow
def test_clean_saves_and_names_what_only_gits_state_for_the_worktree_has(project, kept, command):
    kept.shell(f"{command} || true")
    assert "(unsaved" in project.harness("clean", "--dry-run").stdout
    done = project.harness("clean")
    assert not kept.path.exists() and "precious" in saved_texts(project, done.stdout + done.stderr)


@pytest.mark.parametrize(
    "command",
    [
        "git commit -q --amend -m Better",
        "git rebase -q -X theirs main",
        "git add -A; git status; git switch -q --detach main; git switch -q -",
        "mkdir empty; mkfifo pipe; chmod 600 b.txt; touch new; git add -N new; rm new",
    ],
)
def test_ordinary_use_of_git_leaves_nothing_to_save(project, kept, command):
    kept.shell(command)
    done = project.harness("clean")
    assert not kept.path.exists() and "saved" not in done.stdout + done.stderr


@pytest.mark.parametrize("sandbox", ["off", pytest.param("required", marks=pytest.mark.real)])
def test_a_commit_that_an_amend_replaced_outlives_its_worktree(project, crew, sandbox):
    amend = f"{COMMIT}; echo other > b.txt; git commit -qa --amend -m Other"
    crew.hire(amend, sandbox=sandbox, writable=[str(crew.folder)])
    project.harness("run", "x", "--no-review")
    assert "precious" in saved_texts(project, project.git("for-each-ref"))


def test_what_was_written_after_the_commit_is_named_when_the_task_lands(project, crew):
    crew.hire(
        'echo task > a.txt; pwd > "$CREW/path"',
        reviewer='echo precious > "$(cat "$CREW/path")/b.txt"; approve',
    )
    assert saved_texts(project, project.harness("run", "x").stderr) == {"precious"}


def test_the_next_commit_saves_the_state_that_it_clears(project, crew):
    crew.hire(f"git switch -q --detach; {COMMIT}; git switch -q -; echo task > a.txt")
    assert saved_texts(project, project.harness("run", "x").stderr) == {"precious"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("mkdir d; touch d/f; git add d; git commit -qm D; git init -q d", "nested repository"),
        ("git format-patch -1 --stdout main | git am || true", "git am"),
    ],
)
def test_what_no_ref_can_hold_keeps_the_worktree(project, kept, command, cause):
    kept.shell(command)
    assert cause in project.harness("clean").stdout and kept.path.exists()


def test_a_stash_in_a_submodule_keeps_the_worktree(project, crew, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "lib")
    project.git("commit", "-qm", "Add lib")
    crew.hire(f"touch new; cd lib; {PRECIOUS}; git stash -q")
    project.harness("run", "x")
    assert "submodule" in project.harness("clean").stdout


def obey_modes():
    """Take from root the capabilities with which it reads any file."""
    for capability in (1, 2):  # CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH
        ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)  # PR_CAPBSET_DROP


@linux
@pytest.mark.parametrize("path", ["d", "d/f"])
@pytest.mark.slow
def test_what_cannot_be_read_keeps_the_worktree(project, kept, path):
    kept.write({"d/f": "precious\n"})
    (kept.path / path).chmod(0)
    output, _ = START(project, "clean", preexec_fn=obey_modes).communicate()
    assert f"kept worktree {kept.path}" in output
    (kept.path / path).chmod(0o700)
    assert kept.read("d/f") == "precious\n"


@pytest.mark.parametrize(
    ("emptying", "by"),
    [
        ("find . -mindepth 1 -delete", signal.SIGINT),
        ("rm -r ./*", signal.SIGINT),
        ("find . -type f -delete", signal.SIGKILL),
    ],
)
def test_an_emptied_worktree_is_made_again_from_saved_work(project, crew, emptying, by):
    project.commit({"d/f": "f\n", ".hidden": "h\n"})
    crew.hire('[ "$HARNESS_ATTEMPT" != 1 ] || { echo half > new; signal working; await never; }; touch done')
    interrupt(project, crew, "run", "x", by=by)
    Project(Path(project.harness("path", "x").stdout.strip())).shell(emptying)
    assert states(project.json("resume")) == {"x": "merged"}
    added = {"A\tdone", "A\tnew"} if by == signal.SIGINT else {"A\tdone"}
    assert set(project.git("diff", "--name-status", "HEAD^").split("\n")) == added


def test_a_file_that_the_user_deleted_in_a_stopped_worktree_stays_deleted(project, crew):
    crew.hire('[ "$HARNESS_ATTEMPT" != 1 ] || { signal working; await never; }; touch done')
    interrupt(project, crew, "run", "x", by=signal.SIGINT)
    Project(Path(project.harness("path", "x").stdout.strip())).write({"b.txt": None})
    project.harness("resume")
    assert project.git("ls-files").split() == ["a.txt", "done"]


SURVEY = """
import os, sys
for parent, folders, files in sorted(os.walk(".")):
    for path in sorted([parent, *(os.path.join(parent, name) for name in files if name != ".git")]):
        status = os.lstat(path)
        size = os.path.isfile(path) and (status.st_size, status.st_nlink, status.st_mtime > status.st_ctime)
        print(path, oct(status.st_mode), size, os.listxattr(path))
"""


@linux
@pytest.mark.parametrize(
    "command",
    [
        "chmod 444 d/f; git status",
        "chmod 700 d; chmod 750 .",
        "ln d/f $CREW/link-$$; touch -d tomorrow d/f; git status",
        r"printf 'f\r\n' > d/f; git add d/f",
        "mkfifo d/pipe; mkdir d/empty",
        "python -c \"import os; [os.setxattr(path, 'user.x', b'') for path in ('d', 'd/f')]\"; git status",
    ],
)
@pytest.mark.slow
def test_a_reused_worktree_equals_a_new_one_also_in_what_git_does_not_see(project, crew, command):
    project.commit({"d/f": "f\n", ".gitattributes": "* text=auto\n"})
    survey = 'python "$CREW/survey.py" | grep -v "txt" > "$CREW/$HARNESS_TASK"'
    crew.hire({"first": f"{survey}; {command}; touch 1.txt", "second": f"{survey}; touch 2.txt"})
    (crew.folder / "survey.py").write_text(SURVEY)
    for task in ("first", "second"):
        project.harness("run", task, "--no-review")
    assert (crew.folder / "second").read_text() == (crew.folder / "first").read_text()


@pytest.mark.slow
def test_a_repository_that_a_check_hid_in_a_tracked_folder_does_not_reach_the_next_user(project, crew):
    project.commit({"d/f": "f\n"})
    crew.hire(checks=["test ! -e d/.git && git init -q d"], max_rework=0)
    for task in ("first", "second", "third"):
        project.harness("run", task)


def test_on_macos_new_worktrees_have_no_space_in_their_path_and_old_ones_are_found(
    project, crew, home, monkeypatch
):
    crew.hire()
    old = home / "Library/Application Support/worktree-harness"
    project.harness("run", "old", "--no-merge", env=os.environ | {"HARNESS_HOME": str(old)})
    with monkeypatch.context() as patch:
        import platformdirs.macos

        patch.setattr(platformdirs, "PlatformDirs", platformdirs.macos.MacOS)
        project.harness("run", "new", "--no-merge")
    assert " " not in project.harness("path", "new").stdout
    project.harness("merge", "old")
    assert "a.txt" not in [file.name for file in old.rglob("*") if ".trash" not in file.parts]
