"""Whatever a user has done to their index, or is in the middle of, moving their branch harms none of it."""

import pytest

from tests.support.faults import with_git
from tests.support.project import Project

FLAGS = ["--skip-worktree", "--assume-unchanged"]
# Each leaves git waiting for the user. `side` conflicts with main in b.txt.
OPERATIONS = {
    "merge": ("git merge --no-ff --no-commit other", "a merge"),
    "rebase": ("git rebase side", "a rebase"),
    "old rebase": ("git rebase --apply side", "a rebase"),
    "cherry-pick": ("git cherry-pick side; git checkout --ours b.txt; git add b.txt", "a cherry-pick"),
    "series": ("git cherry-pick side other; git commit -am Resolved", "a cherry-pick or a revert"),
    "revert": ("git revert --no-commit :/Mine", "a revert"),
    "am": ("git format-patch -1 --stdout side | git am", "git am"),
    "bisect": ("git bisect start", "a bisect"),
    "detached bisect": ("git bisect start HEAD :/Start", "a bisect"),
    "stash": ("git switch side; echo s > b.txt; git stash; git switch main; git stash pop", "conflicts"),
}


def state(project):
    """All that the user could miss: the index with its flags, and the files."""
    files = {file.name: file.read_bytes() for file in project.path.iterdir() if file.is_file()}
    return project.git("ls-files", "--stage", "-v"), project.git("status", "--porcelain=v2"), files


def only_task(project, *args, status=0):
    [task] = project.json(*args, status=status)["tasks"]
    return task


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize("content", ["", "new\n", None])
@pytest.mark.slow
def test_an_edit_that_an_index_flag_hides_holds_the_landing_and_stays(project, crew, flag, content):
    crew.hire("echo new > a.txt")
    project.git("update-index", flag, "a.txt")
    project.write({"a.txt": content})
    before = state(project)
    task = only_task(project, "run", "x", status=1)
    assert state(project) == before
    assert task["state"] == "ready" and "uncommitted changes or ignored files in a.txt" in task["reason"]


@pytest.mark.parametrize("flag", FLAGS)
def test_an_edit_that_an_index_flag_hides_holds_an_undo_and_stays(project, crew, flag):
    crew.hire("echo new > a.txt")
    project.harness("run", "x")
    project.git("update-index", flag, "a.txt")
    project.write({"a.txt": ""})
    before = state(project)
    assert "a.txt" in project.harness("undo", status=1).stderr and state(project) == before


@pytest.mark.parametrize(
    "command",
    [
        "git update-index --skip-worktree b.txt; echo mine > b.txt",
        "git update-index --assume-unchanged b.txt; echo mine > b.txt",
        "git update-index --skip-worktree a.txt",
        "echo mine > new; git add --intent-to-add new",
        "echo mine > b.txt; git add b.txt; git update-index --split-index",
        "git update-index --index-version 4; git rm -q --cached b.txt",
        "git update-index --chmod=+x b.txt",
        "git sparse-checkout set --sparse-index other",
    ],
)
@pytest.mark.slow
def test_an_index_with_nothing_in_the_way_is_the_same_after_a_landing_and_its_undo(project, crew, command):
    project.commit({"far/file": "far\n"})
    crew.hire("echo new > a.txt; mkdir -p far; echo new > far/file")
    project.shell(command)
    before = state(project)
    project.harness("run", "x")
    assert project.read("a.txt") == "new\n" and project.git("show", "main:far/file") == "new"
    project.harness("undo")
    assert state(project) == before


@pytest.mark.parametrize(
    "command",
    [
        ": > new; git add --intent-to-add new",
        "echo mine > new; git add new; rm new",
        "git rm -q --cached a.txt",
        "git sparse-checkout set --no-cone b; git config sparse.expectFilesOutsideOfPatterns 1; : > a.txt",
    ],
)
def test_what_only_the_index_knows_of_holds_the_landing_and_stays(project, crew, command):
    crew.hire("echo new > a.txt; echo new > new")
    project.shell(command)
    before = state(project)
    assert only_task(project, "run", "x", status=1)["state"] == "ready" and state(project) == before


@pytest.mark.slow
def test_a_move_that_git_refused_rewrites_no_file(project, crew):
    project.commit({"empty": ""})
    crew.hire("echo new > empty")
    (project.path / "empty").chmod(0o600)
    project.write({".git/index.lock": ""})
    before = (project.path / "empty").stat()
    assert only_task(project, "run", "x", status=1)["state"] == "ready"
    assert (project.path / "empty").stat().st_ctime_ns == before.st_ctime_ns


@pytest.fixture
def branches(project):
    project.branch("side", {"b.txt": "side\n"})
    project.branch("other", {"other.txt": "other\n"})
    project.commit({"b.txt": "mine\n"}, "Mine")


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.slow
def test_undo_refuses_in_the_middle_of_a_git_operation(project, crew, branches, operation):
    command, name = OPERATIONS[operation]
    crew.hire()
    project.harness("run", "x")
    project.shell(f"{command} || true")
    tip, before = project.git("rev-parse", "main"), state(project)
    refusal = project.harness("undo", status=1).stderr
    assert name in refusal and "harness undo" in refusal
    assert (project.git("rev-parse", "main"), state(project)) == (tip, before)


@pytest.mark.parametrize("operation", ["am", "revert", "rebase"])
def test_a_landing_waits_for_the_end_of_a_git_operation(project, crew, branches, operation):
    command, name = OPERATIONS[operation]
    crew.hire()
    project.shell(f"{command} || true")
    task = only_task(project, "run", "x", "--onto", "main", status=1)
    assert task["state"] == "ready" and name in task["reason"]
    project.git(operation, "--abort")
    assert only_task(project, "merge", "x")["state"] == "merged"


@pytest.mark.parametrize("checked_out", [True, False])
def test_a_bare_folder_with_its_own_config_is_no_checkout(project, crew, tmp_path, checked_out):
    top = Project(tmp_path / "top")
    top.write({".git": "gitdir: ./.bare\n"})
    top.git("-C", tmp_path, "clone", "-q", "--bare", project.path, "top/.bare")
    top.shell("git config extensions.worktreeConfig true; git config --unset core.bare")
    top.shell("git config --worktree core.bare true; git worktree add -q -b feature feature")
    if checked_out:
        top.git("worktree", "add", "-q", "main", "main")
    crew.project = feature = Project(top.path / "feature")
    crew.hire()
    assert only_task(feature, "run", "x", "--onto", "main")["state"] == "merged"
    assert top.git("show", "main:x.txt") == "x" and (top.path / "main/x.txt").exists() == checked_out


def test_an_included_link_to_a_folder_is_copied(project, crew, tmp_path):
    data = Project(tmp_path / "data")
    data.write({"deep/rows": "mine\n"})
    (data.path / "latest").symlink_to("deep/rows")
    project.commit({".gitignore": "data\n", ".worktreeinclude": "data\n"})
    (project.path / "data").symlink_to(data.path)
    crew.hire("cp data/latest seen; echo new > data/deep/rows; grep -q new data/latest; touch data/more")
    project.harness("run", "x")
    assert project.read("seen") == data.read("deep/rows") == "mine\n" and not (data.path / "more").exists()


def test_an_included_link_to_a_folder_too_large_to_copy_is_named_before_the_run(project, crew, tmp_path):
    (data := tmp_path / "data").mkdir()
    with (data / "weights").open("wb") as file:
        file.truncate(2**30)
    project.commit({".gitignore": "data\n", ".worktreeinclude": "data\n"})
    (project.path / "data").symlink_to(data)
    crew.hire("test -L data && test -f data/weights && touch seen")
    assert f"can change {data}" in project.harness("run", "x").stderr


def test_a_switch_that_overlaps_the_landing_takes_none_of_it_along(project, crew):
    """`git switch -c` reads HEAD first and writes it last, and leaves the index as it is."""
    crew.hire("echo x | tee x.txt > a.txt")
    project.write({"b.txt": "mine\n"})
    before = project.git("diff", "HEAD"), project.git("status", "--porcelain")
    switch = "git branch other; {go}; git symbolic-ref HEAD refs/heads/other"
    project.harness("run", "x", env=with_git(crew, "--ff-only", switch))
    assert project.git("show", "main:x.txt") == "x" and project.git("branch", "--show-current") == "other"
    assert (project.git("diff", "HEAD"), project.git("status", "--porcelain")) == before
