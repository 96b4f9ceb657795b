"""A private repository has the user's current refs, which git lists only when they have changed."""

import os

import pytest

from harness.process.children import execute
from tests.support.pools import commit, pool_for


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE", str(file := tmp_path / "trace"))
    return file


async def in_private_git(worktree, command):
    worktree.files.commands_git.use_private_git()
    done = await execute(command, worktree.process_spec(worktree.files.record.base), timeout=60)
    assert done.status == 0, done.output
    return done.output.split()


@pytest.mark.parametrize(
    "change",
    [
        "git commit -q --allow-empty -m Moved",
        "git branch -f deep/er/branch HEAD^",
        "git branch new/folder",
        "git tag -d packed",
        "git tag -a -m Text annotated",
        "git update-ref refs/remotes/origin/main HEAD; git remote set-head origin main",
    ],
)
async def test_the_next_command_sees_a_change_to_the_users_refs(project, change):
    project.commit({"c.txt": ""})
    project.shell("git tag packed; git tag é; git pack-refs --all; git branch deep/er/branch")
    listing = "git for-each-ref --format='%(refname):%(objectname):%(symref)'; git rev-parse é main"
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/run-1/a")
        make_old(project)
        await in_private_git(worktree, listing)
        project.shell(change)
        expected = project.git("for-each-ref", "--format=%(refname):%(objectname):%(symref)").split()
        expected += project.git("rev-parse", "é", "main").split()
        assert await in_private_git(worktree, listing) == expected


def make_old(project):
    for path in (project.path / ".git/packed-refs", *project.path.glob(".git/refs/**/")):
        if path.exists():
            os.utime(path, (1, 1))


async def test_tags_are_listed_once_and_branches_again_when_the_target_moves(project, trace):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/run-1/a")
        make_old(project)
        for number in range(3):
            await commit(worktree, {"a.txt": f"{number}\n"})
            assert await in_private_git(worktree, "git rev-parse HEAD") == [await worktree.head()]
            worktree.files.commands_git.use_real_git()
        project.commit({"c.txt": ""})
        await in_private_git(worktree, ":")
    listings = [line.split()[-1] for line in trace.read_text().splitlines() if "git for-each-ref" in line]
    assert listings == ["refs/heads", "refs/tags", "refs/heads"]


async def test_a_branch_that_a_command_made_and_packed_stays(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/run-1/a")
        await in_private_git(worktree, "git branch mine; git pack-refs --all")
        for name in ("one", "two"):
            project.git("tag", name)
            assert await in_private_git(worktree, f"git rev-parse mine {name}") == [project.head] * 2
