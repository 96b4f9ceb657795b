"""Every kind of repository, through a new worktree and then a reused one."""

import os
import re
import shlex
import shutil

import pytest

from harness.core.errors import HarnessError
from tests.support.pools import commit, files_of, inside, pool_for, saved_refs, script
from tests.support.project import Project
from tests.support.repositories import KINDS


@pytest.mark.parametrize("kind", KINDS)
async def test_work_is_committed_and_saved_with_no_change_of_config(project, kind):
    project.commit({"far/away.txt": "far\n"})
    project = KINDS[kind](project)
    config = project.git("config", "-l")
    async with pool_for(project) as pool:
        script(pool.repo.common / "hooks/pre-commit", "git diff --cached --name-only | grep -q new.txt")
        paths = set()
        for name in ("one", "two"):
            worktree = await pool.open(project.head, branch=f"harness/{name}")
            paths.add(worktree.path)
            assert not await worktree.tampered(project.head)
            made = await commit(worktree, {"a.txt": f"{name}\n", "far/new.txt": "new\n"})
            assert project.git("diff-tree", "-r", "--name-only", "HEAD", made).split() == [
                "a.txt",
                "far/new.txt",
            ]
            await worktree.restore(project.git("rev-parse", "HEAD^{tree}"))
            assert not (worktree.path / "far/new.txt").exists()
            assert kind != "partial and sparse" or not (worktree.path / "far/away.txt").exists()
            inside(worktree).write({"b.txt": f"{name}\n"})
            assert await pool.release(worktree) is None
    assert {project.git("show", f"{ref}:b.txt") for ref in saved_refs(project)} == {"one", "two"}
    assert len(paths) == 1 and project.git("config", "-l") == config
    project.git("fsck")


async def test_a_reused_worktree_follows_new_attributes_and_sparse_patterns(project):
    project.commit({"far/away.txt": "far\n"})

    async def found():
        async with pool_for(project) as pool, pool.throwaway(project.head) as worktree:
            return (worktree.path / "a.txt").read_bytes(), (worktree.path / "far").exists()

    assert await found() == (b"a\n", True)
    project.commit({".gitattributes": "a.txt eol=crlf\n"})
    assert await found() == (b"a\r\n", True)
    project.git("sparse-checkout", "set")
    assert await found() == (b"a\r\n", False)


async def test_a_copy_of_the_repository_leaves_the_originals_worktrees_alone(project, tmp_path):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
    async with pool_for(Project(shutil.copytree(project.path, tmp_path / "copy"))) as pool:
        assert (await pool.remove(worktree.path.name)).kept and worktree.path.is_dir()
    shutil.rmtree(tmp_path / "copy")
    async with pool_for(moved := Project(project.path.rename(tmp_path / "moved"))) as pool:
        assert "new" in files_of(
            moved, await commit(await pool.reopen(str(worktree.path), "harness/a"), {"new": ""})
        )


@pytest.fixture
def library(project, tmp_path):
    """The submodule `lib`, which has one of its own, and whose origin is out of reach."""
    outer, inner = Project.create(tmp_path / "outer"), Project.create(tmp_path / "inner")
    for parent, child, name in ((outer, inner, "deep"), (project, outer, "lib")):
        parent.git("-c", "protocol.file.allow=always", "submodule", "add", child.path, name)
        parent.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
        parent.git("commit", "-m", f"Add {name}")
    shutil.rmtree(outer.path)
    shutil.rmtree(inner.path)
    library = Project(project.path / "lib")
    library.git("config", "user.name", "Test")
    library.git("config", "user.email", "test@example.com")
    return library


async def test_submodules_come_from_the_local_copy_and_a_clean_one_is_removed(project, library):
    config = project.read(".git/config")
    async with pool_for(project, setup=["echo built > lib/built"]) as pool:
        async with pool.throwaway(project.head) as first:
            inside(first).write({"lib/junk": ""})
            assert not await first.tampered(project.head)
            inside(first).write({"lib/deep/a.txt": "junk"})
            assert await first.tampered(project.head)
        worktree = await pool.open(project.head, branch="harness/a")
        assert inside(worktree).read("lib/deep/a.txt") == "a\n" and not (worktree.path / "lib/junk").exists()
        library.commit({"a.txt": "newer"})
        project.git("commit", "-am", "Update lib")
        await worktree.merge_in(project.head, project.git("rev-parse", "HEAD^{tree}"))
        assert inside(worktree).read("lib/a.txt") == "newer" and await commit(worktree, {}) == project.head
        assert await pool.release(worktree) is None and not worktree.path.exists()
    assert project.read(".git/config") == config and project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("path", ["lib/a.txt", "lib/deep/new.txt"])
async def test_an_edited_submodule_keeps_the_worktree_and_its_edit(project, library, path):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        inside(worktree).write({path: "edit"})
        library.commit({"b.txt": "newer"})
        project.git("commit", "-am", "Update lib")
        await worktree.merge_in(project.head, project.git("rev-parse", "HEAD^{tree}"))
        assert await commit(worktree, {}) == project.head
        assert "submodule" in await pool.release(worktree)
    assert inside(worktree).read(path) == "edit"


async def test_a_submodule_that_the_user_lacks_stays_empty_and_is_watched(project, library):
    project.git("submodule", "deinit", "-f", "lib")
    async with pool_for(project, warnings := []) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        assert "git submodule update" in warnings[0]
        inside(worktree).write({"lib/new.txt": "new"})
        assert "submodule" in await pool.release(worktree)


@pytest.mark.real
async def test_lfs_files_are_whole_in_a_worktree_and_pointers_in_a_commit(project, need):
    need("git-lfs")
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old"})
    config = project.read(".git/config")
    async with pool_for(project) as pool:
        await pool.preflight(project.head)
        worktree = await pool.open(project.head, branch="harness/a")
        assert inside(worktree).read("old.bin") == "old"
        made = await commit(worktree, {"new.bin": "new"})
        assert project.git("show", f"{made}:new.bin").startswith("version https://git-lfs")
        await pool.release(worktree)
    project.git("merge", made)
    assert project.read("new.bin") == "new" and project.read(".git/config") == config


async def test_a_missing_lfs_is_refused_with_a_way_that_works(project, tmp_path, monkeypatch):
    plain = project.head
    project.commit({"data/.gitattributes": "*.bin filter=lfs -text\n", "data/x.bin": "pointer"})
    project.git("config", "filter.lfs.process", "git-lfs-absent filter-process")
    project.git("config", "filter.lfs.required", "true")
    async with pool_for(project) as pool:
        await pool.preflight(plain)
        with pytest.raises(HarnessError, match="git-lfs-absent was not found") as refusal:
            await pool.preflight(project.head)
    monkeypatch.setenv(*shlex.split(re.search("GIT_CONFIG.*", refusal.value.hint)[0])[0].split("=", 1))
    async with pool_for(project) as pool:
        await pool.preflight(project.head)
        assert inside(await pool.open(project.head)).read("data/x.bin") == "pointer"


async def test_a_filter_finds_the_keys_of_git_crypt(project):
    project.commit({".gitattributes": "a.txt filter=git-crypt\n"})
    project.write({".git/git-crypt/keys/default": "plain"})
    project.git(
        "config", "filter.git-crypt.smudge", 'cat "$(git rev-parse --git-dir)/git-crypt/keys/default"'
    )
    async with pool_for(project, pool_size=0) as pool, pool.throwaway(project.head) as worktree:
        assert inside(worktree).read("a.txt") == "plain"
    assert os.path.exists(project.path / ".git/git-crypt/keys/default")
