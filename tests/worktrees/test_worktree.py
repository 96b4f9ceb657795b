import os

import pytest

from harness.core.errors import GitError
from harness.repo import repository
from harness.worktrees import inventory
from tests.support.pools import commit, files_of, inside, pool_for, saved_refs, script


@pytest.fixture
async def pool(project):
    project.commit({".gitignore": "*.log\n"})
    async with pool_for(project) as pool:
        yield pool


@pytest.fixture
async def worktree(project, pool):
    return await pool.open(project.head, branch="harness/a")


def parents(project, made):
    return project.git("rev-parse", f"{made}^@").split()


async def test_a_snapshot_has_unstaged_files_and_leaves_the_index_alone(project, pool, worktree):
    index = (worktree.git.git_dir / "index").read_bytes()
    inside(worktree).write({"new.py": "", "x.log": "", "b.txt": None})
    tree = await worktree.snapshot()
    assert files_of(project, tree) == [".gitignore", "a.txt", "new.py"]
    assert (worktree.git.git_dir / "index").read_bytes() == index
    assert inventory.snapshot(pool.repo, worktree.path) == tree


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_an_index_flag_hides_no_edit(project, worktree, flag):
    inside(worktree).git("update-index", flag, "a.txt", "b.txt")
    assert project.git("show", f"{await commit(worktree, {'a.txt': 'one'})}:a.txt") == "one"
    assert project.git("show", f"{await commit(worktree, {'b.txt': 'two'})}:b.txt") == "two"


async def test_odd_names_and_changes_of_kind_are_committed(project, worktree):
    await commit(worktree, {"folder/file": "x"})
    agent = inside(worktree)
    (worktree.path / "folder").rename(worktree.path / "moved")
    (worktree.path / "folder").symlink_to("moved")
    agent.write({"a.txt": None})
    odd = ["a.txt/inner", "-rf", " two  spaces ", "new\nline", ":(top)*", "ü$(x)", 'q"\\']
    made = await commit(worktree, dict.fromkeys(odd, "x"))
    names = worktree.git.fields("ls-tree", "-r", "-z", "--name-only", made)
    assert set(names) == {*odd, ".gitignore", "b.txt", "folder", "moved/file"}
    assert agent.git("status", "--porcelain") == ""


async def test_the_commit_goes_on_top_of_the_writers_own(project, worktree):
    own = inside(worktree).commit({"forced.log": "kept"})
    assert await commit(worktree, {}) == own
    made = await commit(worktree, {"new.txt": ""})
    assert parents(project, made) == [own] and "forced.log" in files_of(project, made)


async def test_a_writer_who_left_the_branch_is_put_back(project, worktree):
    inside(worktree).git("switch", "-c", "feature")
    own = inside(worktree).commit({"one.txt": ""})
    made = await commit(worktree, {"two.txt": ""})
    assert inside(worktree).git("branch", "--show-current") == "harness/a"
    assert parents(project, "harness/a") == [own] == [project.git("rev-parse", "feature")]
    inside(worktree).git("switch", "--detach", "main")
    stray = inside(worktree).commit({"three.txt": ""})
    assert parents(project, await commit(worktree, {})) == [made]
    assert parents(project, saved_refs(project)[0]) == [stray]


async def test_the_dot_git_file_is_not_trusted(project, worktree):
    before = project.head
    made = await commit(worktree, {".git": f"gitdir: {project.path}/.git\n", "new.txt": ""})
    assert project.git("rev-parse", "harness/a") == made
    assert project.head == before and project.git("status", "--porcelain") == ""


async def test_bring_fast_forwards_uncommitted_work(project, worktree):
    inside(worktree).write({"mine.txt": "mine", "stale.txt": "stale", "x.log": "ignored"})
    onto = project.commit({"a.txt": "theirs"})
    merged = project.branch("merged", {"mine.txt": "mine"})
    await worktree.merge_in(onto, project.git("rev-parse", f"{merged}^{{tree}}"))
    assert await worktree.head() == onto and inside(worktree).read("a.txt") == "theirs"
    assert inside(worktree).git("status", "--porcelain", "--ignored") == "A  mine.txt\n!! x.log"
    assert project.git("show", f"{saved_refs(project)[0]}:stale.txt") == "stale"


@pytest.mark.parametrize("by", ["harness", "person"])
async def test_after_bring_the_next_commit_is_the_merge(project, worktree, by):
    ours = await commit(worktree, {"a.txt": "ours"})
    for text in ("first", "second"):
        onto = project.commit({"a.txt": text, "c.txt": "c"})
        await worktree.merge_in(onto, project.git("rev-parse", "HEAD^{tree}"))
    inside(worktree).write({"a.txt": "both"})
    if by == "person":
        inside(worktree).git("commit", "-a", "--no-edit")
    made = await commit(worktree, {})
    assert parents(project, made) == [ours, onto] and "c.txt" in files_of(project, made)
    assert await commit(worktree, {}) == made


async def test_restore_saves_first_and_no_save_replaces_another(project, worktree):
    clean = await worktree.snapshot()
    assert worktree.files.save(await worktree.snapshot()) is None
    for text in ("one", "two"):
        inside(worktree).write({"new/file": text, "a.txt": text})
        await worktree.restore(clean)
        assert inside(worktree).git("status", "--porcelain") == ""
    assert {project.git("show", f"{ref}:new/file") for ref in saved_refs(project)} == {"one", "two"}


async def test_saved_work_outlives_gc_until_it_is_expired(project, pool, worktree):
    inside(worktree).write({"new.txt": "new"})
    ref = worktree.files.save(await worktree.snapshot())
    project.git("gc", "-q", "--prune=now")
    assert project.git("show", f"{ref}:new.txt") == "new"
    [saved] = inventory.saved(pool.repo)
    assert (saved.ref, saved.subject) == (ref, "Work saved from harness/a")
    inventory.expire(pool.repo, [saved])
    assert saved_refs(project) == []


@pytest.mark.parametrize(
    ("command", "tampered"),
    [
        ("echo x > scratch.txt; git status", False),
        ("echo x > a.txt", True),
        ("rm a.txt", True),
        ("chmod +x a.txt", True),
        ("git update-index --assume-unchanged a.txt; echo x > a.txt", True),
        ("git checkout -q HEAD^", True),
    ],
)
async def test_tampering_is_any_change_to_head_or_a_tracked_file(project, pool, command, tampered):
    async with pool.throwaway(project.head) as worktree:
        inside(worktree).git("-c", f"alias.act=!{command}", "act")
        assert await worktree.tampered(project.head) is tampered


@pytest.mark.parametrize("signer", ["exit 1", "exec sleep 30"])
async def test_work_that_cannot_be_signed_is_kept_and_saved(project, tmp_path, monkeypatch, signer):
    monkeypatch.setattr(repository, "SIGNING_TIMEOUT", 0.3)
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", script(tmp_path / "signer", signer))
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        with pytest.raises(GitError, match="could not be signed"):
            await commit(worktree, {"a.txt": "edit"})
    assert project.git("rev-parse", "harness/a") == project.head
    assert inside(worktree).read("a.txt") == project.git("show", f"{saved_refs(project)[0]}:a.txt") == "edit"


async def test_commits_are_signed_when_the_user_signs(project, tmp_path):
    signer = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo SIGNATURE"
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", script(tmp_path / "signer", signer))
    async with pool_for(project) as pool:
        made = await commit(await pool.open(project.head, branch="harness/a"), {"a.txt": "edit"})
    assert "gpgsig SIGNATURE" in project.git("cat-file", "commit", made)


async def test_a_nested_repository_that_the_writer_committed_keeps_the_worktree(pool, worktree):
    agent = inside(worktree)
    type(agent).create(worktree.path / "lib")
    agent.git("add", "-A")
    agent.git("commit", "-m", "Add lib")
    await commit(worktree, {"new.txt": ""})
    assert "lib" in await pool.release(worktree) and os.path.exists(worktree.path / "lib/a.txt")
