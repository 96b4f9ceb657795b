"""The private repository is seeded before a writer runs and collected from afterwards, in each sandbox."""

import pytest

from harness.process.children import execute
from tests.support.pools import commit, files_of, inside, pool_for, saved_refs
from tests.support.processes import each_sandbox  # noqa: F401

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("each_sandbox")]


@pytest.fixture
async def worktree(project):
    async with pool_for(project, sandbox="required") as pool:
        yield await pool.open(project.head, branch="harness/run-1/a")


async def run(worktree, command):
    done = await execute(f"set -e; {command}", worktree.process_spec(worktree.files.record.base), timeout=60)
    assert done.status == 0, done.output
    return done.output.splitlines()


async def test_a_writers_commit_is_on_its_branch_when_it_ends(project, worktree):
    async with worktree.lent():
        await run(worktree, "echo own > a.txt; git commit -qam Own; touch new")
        assert await worktree.changed_paths(project.head) == {"a.txt": False, "new": False}
        assert project.git("rev-parse", worktree.branch) == project.head
    assert project.git("log", "-1", "--format=%s", worktree.branch) == "Own"


async def test_the_next_writer_sees_what_the_harness_and_a_person_did_meanwhile(worktree):
    async with worktree.lent():
        await run(worktree, "echo own > a.txt; git commit -qam Own")
    await commit(worktree, {"new": ""}, "By the harness")
    inside(worktree).commit({"mine": ""}, "By hand")
    async with worktree.lent():
        seen = await run(worktree, "git status --porcelain; git log -3 --format=%s")
    assert seen == ["By hand", "By the harness", "Own"]


async def test_an_update_under_a_running_writer_keeps_its_commits_and_what_it_only_staged(project, worktree):
    tip = project.commit({"landed": ""})
    async with worktree.lent():
        await run(worktree, "echo own > a.txt; git commit -qam Own")
        await run(worktree, "echo staged > b.txt; git add b.txt; git restore --source=HEAD b.txt")
        merged = project.git("merge-tree", "--write-tree", tip, await worktree.head())
        await worktree.merge_in(tip, merged)
        assert await run(worktree, "git rev-parse MERGE_HEAD; git commit -qm Merged") == [tip]
    assert files_of(project, worktree.branch) == ["a.txt", "b.txt", "landed"]
    assert project.git("log", "-2", "--first-parent", "--format=%s", worktree.branch) == "Merged\nOwn"
    assert "staged" in {project.git("show", f"{ref}:b.txt") for ref in saved_refs(project)}


async def test_a_writer_that_ends_in_an_error_loses_no_commit(project):
    async with pool_for(project, sandbox="required") as pool:
        worktree = await pool.open(project.head, branch="harness/run-1/a")
        with pytest.raises(TimeoutError):
            async with worktree.lent():
                await run(worktree, "echo own > a.txt; git commit -qam Own")
                raise TimeoutError
    assert project.git("log", "-1", "--format=%s", worktree.branch) == "Own"
