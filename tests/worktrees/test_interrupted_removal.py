"""No work is lost and nothing is left in the way, at whichever step the disk fills or the command dies."""

import asyncio
import itertools
import os
import sys
import traceback
from contextlib import suppress

import pytest

from harness.core.errors import HarnessError
from harness.repo.worktrees import GitDir
from harness.worktrees import idle, inventory
from tests.support.pools import inside, listed, pool_for, saved_refs

CHANGES = {"os.rename", "os.remove", "os.symlink", "subprocess.Popen"}


def use_with_a_fault(project, branch, step, fault):
    """In a child process: open, write, release. Says whether it wrote, and whether the fault struck."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with open(reader) as pipe:
            said = pipe.read()
        assert os.waitpid(child, 0)[1] == 0
        return "wrote" in said, "struck" in said

    steps = itertools.count()

    def strike(event, _):
        if event in CHANGES and next(steps) == step:
            os.write(writer, b"struck")
            if fault == "crash":
                os._exit(0)
            raise OSError(28, "No space left on device")

    async def use():
        async with pool_for(project) as pool:
            pool.repo.config  # noqa: B018
            sys.addaudithook(strike)
            with suppress(HarnessError):
                worktree = await pool.open(base, branch=branch)
                inside(worktree).write({"work.txt": branch})
                os.write(writer, b"wrote")
                await pool.release(worktree)

    try:
        base = project.head
        asyncio.run(use())
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("fault", ["crash", "full disk"])
@pytest.mark.parametrize("stride", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_a_fault_at_any_step_loses_nothing_and_blocks_nothing(project, fault, stride):
    async def carry_on(branch):
        async with pool_for(project) as pool:
            await pool.preflight(project.head)
            assert await pool.release(await pool.open(project.head, branch=branch)) is None
        assert [entry.state for entry in inventory.worktrees(pool.repo)] in (["idle"], ["idle", "idle"])
        assert listed(project) == 1

    for step in itertools.count(step=stride):
        wrote, struck = use_with_a_fault(project, branch := f"task{step}", step, fault)
        asyncio.run(carry_on(branch))
        refs = [ref for ref in saved_refs(project) if f"/{branch}-" in ref]
        assert [project.git("show", f"{ref}:work.txt") for ref in refs] == [branch] * wrote
        if not struck:
            break
    assert wrote and step > 10
    project.git("fsck")


async def test_a_half_deleted_git_folder_does_not_block_the_branch(project, monkeypatch):
    def cut_off(git_dir):
        (git_dir.path / "HEAD").unlink()
        raise OSError("cut off")

    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="task")
        with monkeypatch.context() as patch, pytest.raises(OSError, match="cut off"):
            patch.setattr(GitDir, "forget", cut_off)
            idle.discard(worktree.files)
        assert not pool.records.read(worktree.path.name).holds_work
    async with pool_for(project) as pool:
        assert await pool.release(await pool.open(project.head, branch="task")) is None
