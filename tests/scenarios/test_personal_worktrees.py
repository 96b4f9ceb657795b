"""A worktree from `open` is its person's: it is read, and never changed or removed with anything in it."""

import shutil
from pathlib import Path

import pytest

from tests.support.faults import states
from tests.support.project import Project

WAITS = "signal reviewing; await go; approve"


def opened(project, name="t"):
    return Project(Path(project.harness("open", name).stdout.strip()))


def state_of(worktree):
    """All that a person could notice of their worktree."""
    files = {path: path.read_bytes() for path in worktree.path.rglob("*") if path.is_file()}
    return files, worktree.git("status", "--porcelain=v2", "--branch"), worktree.git("reflog")


def with_local_files(project, crew, **settings):
    crew.hire(**settings)
    project.commit({".gitignore": ".env\n*.db\nmade\n__pycache__/\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "A=1\n"})


def test_ignored_files_outlast_a_landing_and_go_only_by_force(project, crew):
    with_local_files(project, crew)
    mine = opened(project)
    mine.write({"new": "", "dev.db": "rows", ".env": "A=2\n"})
    before = state_of(mine)
    project.harness("merge", "t")
    project.harness("run", "x")
    assert "dev.db" in project.harness("clean").stdout
    refusal = project.harness("drop", "t", status=1).stdout
    assert ".env, dev.db" in refusal and "drop --force" in refusal and state_of(mine) == before
    project.harness("drop", "--force", "t")
    assert not mine.path.exists() and project.git("ls-files", "new", ".env") == "new"


def test_a_clone_or_worktree_inside_a_cache_is_not_taken_for_the_cache(project, crew):
    crew.hire(setup="git init -q .cache/tool", keep=["kept/"])
    project.commit({".gitignore": ".cache/\nkept/\n"})
    mine = opened(project)
    mine.git("worktree", "add", "--detach", ".cache/inner")
    mine.git("init", "kept/deep/clone")
    mine.write({".cache/inner/draft": "work", ".cache/uv/.git": ""})
    assert "it holds .cache/inner/, kept/deep/clone/, which" in project.harness("drop", "t", status=1).stdout
    assert (mine.path / ".cache/inner/draft").read_text() == "work"
    project.harness("drop", "--force", "t")
    assert not mine.path.exists()


@pytest.mark.parametrize("verb", [["clean"], ["drop", "t"]])
def test_setups_files_and_caches_do_not_keep_a_landed_worktree(project, crew, verb):
    with_local_files(project, crew, setup="echo x > made")
    mine = opened(project)
    mine.write({"new": "", "__pycache__/a.pyc": ""})
    project.harness("merge", "t")
    assert mine.path.exists()
    project.harness(*verb)
    assert not mine.path.exists() and opened(project).path.exists()


def test_a_file_written_after_the_landing_stays_is_listed_and_lands(project, crew):
    crew.hire()
    mine = opened(project)
    mine.write({"first": ""})
    project.harness("merge", "t")
    assert not project.json("list")["tasks"]
    mine.write({"second": "2"})
    project.harness("run", "x")
    project.harness("clean")
    assert list(states(project.json("list"))) == ["t"] and opened(project).path == mine.path
    project.harness("merge", "t")
    assert project.read("second") == "2"


def test_a_conflict_goes_to_a_copy_while_the_person_works_on(project, crew):
    crew.hire(reviewer=WAITS, max_rework=0)
    mine = opened(project)
    mine.write({"a.txt": "mine\n"})
    project.commit({"a.txt": "theirs\n"})
    merging = project.start("merge", "t")
    crew.wait("reviewing")
    mine.write({"b.txt": "meanwhile\n"})
    before = state_of(mine)
    crew.signal("go")
    said = merging.communicate()[0]
    assert merging.returncode == 1 and state_of(mine) == before
    copy = next(word for word in said.split() if word.startswith(str(mine.path.parent)))
    Project(Path(copy)).write({"a.txt": "both\n"})
    project.harness("merge", "t")
    assert (project.read("a.txt"), project.read("b.txt")) == ("both\n", "meanwhile\n")
    assert state_of(mine) == before


@pytest.mark.parametrize("finish", ["git add -A", "git commit -qam Resolve"])
def test_a_person_can_resolve_a_conflict_in_their_own_worktree(project, crew, finish):
    crew.hire(max_rework=0)
    mine = opened(project)
    mine.commit({"a.txt": "mine\n"})
    project.commit({"a.txt": "theirs\n", "other": "kept"})
    project.harness("merge", "t", status=1)
    mine.shell("! git merge main")
    assert "unresolved conflict in a.txt" in project.harness("merge", "t", status=2).stderr
    mine.shell(f"echo both > a.txt; {finish}")
    project.harness("merge", "t")
    assert (project.read("a.txt"), project.read("other")) == ("both\n", "kept")


def test_a_commit_made_during_the_merge_keeps_the_task_open(project, crew):
    crew.hire(reviewer=WAITS)
    mine = opened(project)
    mine.write({"first": ""})
    merging = project.start("merge", "t")
    crew.wait("reviewing")
    late = mine.commit({"late": ""})
    crew.signal("go")
    merging.communicate()
    assert not project.git("ls-files", "late") and list(states(project.json("list"))) == ["t"]
    project.harness("merge", "t")
    assert late in project.git("rev-list", "main") and project.git("ls-files", "first") == "first"


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_is_told_to_overlook_does_not_land(project, crew, flag):
    crew.hire()
    mine = opened(project)
    mine.git("update-index", flag, "a.txt")
    mine.write({"a.txt": "password\n", "new": ""})
    project.harness("merge", "t")
    assert project.read("a.txt") == "a\n" and "password" not in project.git("log", "--all", "-p")


@pytest.mark.parametrize("file", ["other", "t.txt"])
def test_a_persons_commit_on_an_agents_task_keeps_its_author_and_message(project, crew, file):
    crew.hire()
    project.harness("run", "t", "--no-merge")
    mine = opened(project)
    mine.write({file: "by hand\n"})
    mine.shell("git add -A; git commit -qm 'My own words' --author 'Pat <pat@example.com>'")
    mine.write({"left": ""})
    project.harness("merge", "t")
    assert "Pat: My own words" in project.git("log", "--format=%an: %s")
    assert project.read(file) == "by hand\n" and project.git("ls-files", "left")


def own_worktree(project, kind):
    """A person's worktree, and the name by which it is merged."""
    if kind == "opened":
        return opened(project), "t"
    project.git("worktree", "add", "-qb", "t", "../hotfix")
    return Project(project.path.parent / "hotfix"), "../hotfix"


@pytest.mark.parametrize("kind", ["opened", "made with git"])
def test_a_worktree_that_is_stopped_in_a_rebase_is_refused(project, crew, kind):
    crew.hire()
    mine, name = own_worktree(project, kind)
    for file in "123":
        mine.commit({file: ""})
    mine.shell("! git rebase --exec false main")
    assert "middle of a rebase" in project.harness("merge", name, status=2).stderr
    assert not project.git("ls-files", "1")


@pytest.mark.parametrize("strategy", ["merge", "squash"])
@pytest.mark.parametrize("kind", ["opened", "made with git"])
@pytest.mark.slow
def test_what_is_taken_back_after_a_landing_lands_too(project, crew, kind, strategy):
    crew.hire(strategy=strategy)
    mine, name = own_worktree(project, kind)
    mine.write({"a.txt": "edited\n", "gone": "", "stays": ""})
    project.harness("merge", name)
    project.commit({"b.txt": "by others\n"})
    mine.write({"a.txt": "a\n", "gone": None})
    assert "reverts its change to a.txt, gone" in project.harness("merge", name).stderr
    assert project.git("ls-files").split() == ["a.txt", "b.txt", "stays"]
    assert (project.read("a.txt"), project.read("b.txt")) == ("a\n", "by others\n")


@pytest.mark.parametrize(
    "habit",
    [
        "git add -A; git commit -qm Mine",
        "git stash -qu; git rebase -q main",
        "git add -A; git commit -qm Mine; git merge -q --no-edit main",
        "git switch -q --detach",
        "git stash -qu; git switch -qc other main~1",
    ],
)
@pytest.mark.slow
def test_a_second_merge_brings_only_what_is_new(project, crew, habit):
    crew.hire(strategy="squash")
    mine = opened(project)
    mine.write({"first": "1"})
    project.harness("merge", "t")
    mine.shell(habit)
    mine.write({"second": "2"})
    project.harness("merge", "t")
    assert project.git("diff", "--name-status", "HEAD~") == "A\tsecond" and project.read("first") == "1"


def test_work_that_was_undone_lands_whole_with_what_was_added_since(project, crew):
    crew.hire()
    mine = opened(project)
    mine.commit({"committed": ""})
    mine.write({"edit": ""})
    project.harness("merge", "t")
    project.harness("undo")
    mine.write({"fix": ""})
    project.harness("merge", "t")
    assert project.git("ls-files", "committed", "edit", "fix").split() == ["committed", "edit", "fix"]


@pytest.mark.parametrize("taken_over", [False, True])
def test_a_writer_works_on_a_copy_and_nothing_lands_before_merge(project, crew, taken_over):
    crew.hire("if [ -e unfinished ]; then cp unfinished test; else touch start; fi", "reject No")
    if taken_over:
        project.harness("run", "t", status=1)
    crew.hire("cp unfinished test")
    mine, start = opened(project), project.head
    mine.write({"unfinished": "half"})
    before = state_of(mine)
    project.harness("send", "t", "write a test")
    assert project.head == start and state_of(mine) == before
    mine.write({"unfinished": "whole"})
    project.harness("merge", "t")
    assert (project.read("unfinished"), project.read("test")) == ("whole", "half")


def test_an_edit_that_collides_with_the_writers_is_left_to_the_person(project, crew):
    crew.hire("echo writer > a.txt")
    mine = opened(project)
    project.harness("send", "t", "change a")
    mine.commit({"a.txt": "mine\n"})
    command = project.harness("merge", "t", status=2).stderr.partition("and run: ")[2].splitlines()[0]
    mine.shell(f"! {command} && echo both > a.txt && git commit -qam Both")
    project.harness("merge", "t")
    assert project.read("a.txt") == "both\n"


def test_resume_reads_the_worktree_as_it_is_then(project, crew):
    crew.hire(reviewer=WAITS)
    mine = opened(project)
    mine.write({"a.txt": "before\n"})
    merging = project.start("merge", "t")
    crew.wait("reviewing")
    merging.kill()
    crew.signal("go")
    merging.communicate()
    mine.write({"a.txt": "after\n"})
    project.harness("resume")
    assert project.read("a.txt") == mine.read("a.txt") == "after\n"


def test_resume_reads_an_external_branch_as_it_is_then(project, crew):
    crew.hire(reviewer=WAITS)
    project.branch("side", {"a.txt": "before\n"})
    merging = project.start("merge", "side")
    crew.wait("reviewing")
    merging.kill()
    crew.signal("go")
    merging.communicate()
    project.git("switch", "-q", "side")
    project.commit({"a.txt": "after\n"})
    project.git("switch", "-q", "main")
    project.harness("resume")
    assert project.read("a.txt") == "after\n" and "+after" in crew.prompts("side", "reviewer")[-1]


def test_two_opens_at_once_make_one_task(project, crew):
    crew.hire()
    both = [project.start("open", "t") for _ in range(2)]
    assert len({one.communicate()[0] for one in both}) == 1 and len(project.json("list")["tasks"]) == 1


@pytest.mark.parametrize(
    "habit", ["git branch -m renamed", "git switch -q --detach", "git worktree move -ff . ../../moved"]
)
def test_a_worktree_lands_wherever_its_person_has_taken_it(project, crew, habit):
    crew.hire()
    opened(project).shell(habit)
    mine = opened(project)
    mine.commit({"committed": ""})
    mine.write({"edit": ""})
    assert states(mine.json("merge")) == {"t": "merged"}
    assert project.git("ls-files", "committed", "edit").split() == ["committed", "edit"]


def test_the_commits_of_a_worktree_that_was_removed_with_git_are_still_there(project, crew):
    crew.hire()
    mine = opened(project)
    mine.commit({"committed": ""})
    project.git("worktree", "remove", "-ff", mine.path)
    assert (opened(project).path / "committed").exists()
    project.harness("merge", "t")
    assert project.git("ls-files", "committed")


def test_a_nested_repository_is_not_left_out_silently(project, crew, tmp_path):
    crew.hire()
    mine = opened(project)
    mine.git("init", "-q", "inner")
    mine.write({"inner/part.py": "x = 1", "whole.py": "from inner import part"})
    assert "inner/" in project.harness("merge", "t", status=2).stderr
    (mine.path / "inner/.git").rename(tmp_path / "inner.git")
    project.harness("merge", "t")
    assert project.git("ls-files", "inner") == "inner/part.py"


def test_a_nested_repository_goes_only_by_force(project, crew):
    crew.hire()
    mine = opened(project)
    Project.create(mine.path / "inner")
    assert "inner" in project.harness("drop", "t", status=1).stdout
    project.harness("drop", "--force", "t")
    assert not mine.path.exists()


def test_opening_again_neither_sets_up_again_nor_disturbs_git(project, crew):
    with_local_files(project, crew, setup="echo empty > dev.db")
    mine = opened(project)
    mine.write({"dev.db": "rows"})
    mine.commit({"package.json": "{}"})
    lock = Path(mine.git("rev-parse", "--absolute-git-dir"), "index.lock")
    lock.touch()
    assert opened(project).read("dev.db") == "rows" and lock.exists()


def test_an_edit_in_a_submodule_is_not_left_behind(project, crew, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
    project.git("commit", "-qm", "Add the library")
    crew.hire()
    opened(project).write({"library/a.txt": "edited\n", "needs-it": ""})
    assert "library/a.txt" in project.harness("merge", "t", status=2).stderr


def test_ignored_files_stay_even_where_all_tracked_files_were_deleted(project, crew):
    with_local_files(project, crew)
    mine = opened(project)
    mine.write({"a.txt": None, "b.txt": None, ".env": "A=2\n"})
    project.harness("drop", "t", status=1)
    assert mine.read(".env") == "A=2\n"


@pytest.mark.parametrize(("advice", "lands"), [(1, "mine"), (2, "theirs")])
def test_a_look_at_another_branch_does_not_land_it_in_place_of_the_task(project, crew, advice, lands):
    crew.hire()
    project.branch("experiment", {"theirs": ""})
    mine = opened(project)
    mine.commit({"mine": ""})
    mine.git("switch", "-q", "experiment")
    refusal = project.harness("merge", "t", status=2).stderr
    mine.shell(refusal.split("run: ")[advice].splitlines()[0])
    project.harness("merge", "t")
    assert project.git("ls-files", "mine", "theirs") == lands


@pytest.mark.parametrize("switch", ["experiment", "--detach experiment"])
def test_another_branch_does_not_land_in_place_of_stashed_edits(project, crew, switch):
    crew.hire()
    project.branch("experiment", {"theirs": ""})
    mine = opened(project)
    mine.shell(f"touch mine; git stash -qu; git switch -q {switch}")
    refusal = project.harness("merge", "t", status=2).stderr
    mine.shell(refusal.split("run: ")[1].splitlines()[0] + "; git stash pop -q")
    project.harness("merge", "t")
    assert project.git("ls-files", "mine", "theirs") == "mine"


def test_commits_made_in_the_worktree_land_from_a_new_branch(project, crew):
    crew.hire()
    mine = opened(project)
    mine.git("switch", "-qc", "better-name")
    mine.commit({"mine": ""})
    mine.shell("git switch -q -; git switch -q -")
    project.harness("merge", "t")
    assert project.git("ls-files", "mine") == "mine"


@pytest.mark.parametrize("reopen", [False, True])
def test_deleting_the_folder_loses_neither_a_later_commit_nor_a_writers_work(project, crew, reopen):
    crew.hire()
    mine = opened(project)
    mine.commit({"first": ""})
    project.harness("send", "t", "more")
    mine.commit({"later": ""})
    shutil.rmtree(mine.path)
    if reopen:
        done = project.harness("open", "t")
        again = Project(Path(done.stdout.strip()))
        again.git("merge", "--no-edit", done.stderr.partition("git merge ")[2].split()[0])
    project.harness("merge", "t")
    assert project.git("ls-files", "first", "later", "t.txt").split() == ["first", "later", "t.txt"]
