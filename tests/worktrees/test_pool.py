import asyncio
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.core.errors import GitError, HarnessError
from harness.settings.confinement import remember_answer
from harness.worktrees import inventory
from tests.support.pools import commit, files_of, inside, listed, pool_for, saved_refs, script
from tests.support.processes import no_sandbox  # noqa: F401

KILLED = """
import asyncio, os, sys
from pathlib import Path
from tests.support.pools import pool_for
from tests.support.project import Project

async def main():
    project = Project(Path(sys.argv[1]))
    async with pool_for(project) as pool:
        await pool.open(project.head, branch="harness/clean")
        dirty = await pool.open(project.head, branch="harness/dirty")
        (dirty.path / "new.txt").write_text("unsaved")
        (dirty.git.git_dir / "index.lock").touch()
        async with pool.throwaway(project.head):
            print(dirty.path, flush=True)
            os.kill(os.getpid(), 9)

asyncio.run(main())
"""


@pytest.fixture
def orphan(project):
    """The dirty one of three worktrees that a killed run left."""
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", KILLED, project.path], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == -9, done.stderr
    return Path(done.stdout.strip())


async def test_a_released_worktree_looks_gone_and_its_branch_is_free(project):
    config = project.read(".git/config")
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        assert not worktree.path.is_relative_to(project.path)
        made = await commit(worktree, {"new.txt": "new"})
        assert await pool.release(worktree) is None
        assert not worktree.path.exists() and listed(project) == 1
    assert project.git("rev-parse", "harness/a") == made and saved_refs(project) == []
    project.git("branch", "-D", "harness/a")
    project.git("fsck", "--strict")
    assert project.read(".git/config") == config


async def test_release_saves_what_is_not_committed(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        inside(worktree).write({"new.txt": "new", "a.txt": "changed", "b.txt": None})
        await pool.release(worktree)
    [ref] = saved_refs(project)
    assert files_of(project, ref) == ["a.txt", "new.txt"]
    assert project.git("show", f"{ref}:a.txt") == "changed"


async def test_release_saves_commits_that_are_on_no_branch(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        inside(worktree).git("switch", "--detach")
        made = inside(worktree).commit({"new.txt": "new"})
        await pool.release(worktree)
    assert project.git("rev-parse", f"{saved_refs(project)[0]}^") == made


async def test_a_worktree_whose_state_is_unknown_is_kept(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        inside(worktree).write({"new.txt": "new"})
        (worktree.git.git_dir / "index").write_text("junk")
        with pytest.raises(GitError):
            await worktree.snapshot()
        assert "git ls-files failed" in await pool.release(worktree)
    assert inside(worktree).read("new.txt") == "new" and project.git("branch", "--list", "harness/a")


@pytest.mark.parametrize("folder", ["vendor/lib", "."])
async def test_a_nested_repository_keeps_the_worktree(project, folder):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        (worktree.path / ".git").unlink()
        inside(worktree).git("init", folder)
        inside(worktree).write({f"{folder}/x.txt": "x"})
        assert "nested repository" in await pool.release(worktree)
    assert inside(worktree).read(f"{folder}/x.txt") == "x"


async def test_reuse_leaves_nothing_of_the_last_task(project):
    base = project.commit({".gitignore": "*.log\n"})
    other = project.branch("other", {"c.txt": "c"})
    async with pool_for(project) as pool, pool.throwaway(base) as first:
        agent = inside(first)
        agent.git("merge", "--no-ff", "--no-commit", other)
        agent.git("update-index", "--assume-unchanged", "a.txt")
        agent.git("update-index", "--skip-worktree", "b.txt")
        agent.git("update-ref", "refs/worktree/mine", "HEAD")
        agent.git("init", "nested")
        agent.write({"a.txt": "hidden", "b.txt": "hidden", "x.log": "x", "deep/er/file": "x", ".git": "junk"})
        (first.git.git_dir / "index.lock").touch()
    async with pool_for(project) as pool, pool.throwaway(base) as second:
        assert second.path == first.path
        assert sorted(file.name for file in second.path.iterdir()) == [".git", ".gitignore", "a.txt", "b.txt"]
        assert (agent.read("a.txt"), agent.read("b.txt")) == ("a\n", "b\n")
        assert agent.git("ls-files", "-v").split()[::2] == ["H"] * 3
        assert agent.git("for-each-ref", "refs/worktree") == ""
        assert not (second.git.git_dir / "MERGE_HEAD").exists()
    assert saved_refs(project) == []


async def test_keep_spares_only_the_ignored_files_that_it_names(project):
    base = project.commit({".gitignore": "*.o\n*.log\n"})
    async with pool_for(project, keep=["build/", "*.o"]) as pool:
        async with pool.throwaway(base) as first:
            inside(first).write(
                {"build/x.o": "", "build/work.c": "", "lib/y.o": "", "lib/y.log": "", "z/z": ""}
            )
        async with pool.throwaway(base) as second:
            assert inside(second).git("ls-files", "--others").split() == ["build/x.o", "lib/y.o"]
            assert not (second.path / "z").exists()


async def test_a_worktree_replaced_by_a_link_is_never_followed(project):
    project.write({"mine.txt": "mine"})
    async with pool_for(project) as pool:
        async with pool.throwaway(project.head) as first:
            shutil.rmtree(first.path)
            first.path.symlink_to(project.path)
        async with pool.throwaway(project.head) as second:
            assert second.path != first.path
    assert project.read("mine.txt") == "mine"


@pytest.mark.parametrize("damage", ["gc", "index", "git folder"])
async def test_a_damaged_idle_worktree_does_not_stop_the_next_task(project, damage):
    async with pool_for(project) as pool:
        gone = project.branch("gone", {"c.txt": "c"})
        async with pool.throwaway(gone) as first:
            project.git("branch", "-D", "gone")
        if damage == "gc":
            project.git("reflog", "expire", "--expire=now", "--all")
            project.git("gc", "-q", "--prune=now")
        elif damage == "index":
            (first.git.git_dir / "index").write_text("junk")
        else:
            shutil.rmtree(first.git.git_dir)
        second = await pool.open(project.head, branch="harness/a")
        assert inside(second).git("status", "--porcelain", "--branch") == "## harness/a"


async def test_the_pool_is_trimmed_at_the_end(project):
    async with pool_for(project, pool_size=1) as pool:
        for worktree in [await pool.open(project.head) for _ in range(3)]:
            await pool.release(worktree)
    assert [entry.state for entry in inventory.worktrees(pool.repo)] == ["idle"]
    assert len(list((project.path / ".git/worktrees").iterdir())) == 1


async def test_two_commands_open_at_once_with_their_own_slots_and_ports(project):
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    (project.path / ".git/config.lock").touch()
    async with pool_for(project) as one, pool_for(project) as other:
        opening = [pool.open(project.head, branch=f"harness/{n}") for n, pool in enumerate([one, other] * 4)]
        worktrees = await asyncio.gather(*opening)
        assert len({worktree.process_spec("").env["HARNESS_SLOT"] for worktree in worktrees}) == len(
            worktrees
        )
        ports = [int(worktree.process_spec("").env["HARNESS_PORT"]) for worktree in worktrees]
        assert len({port + n for port in ports for n in range(10)}) == 80


async def test_a_slot_with_a_busy_port_is_passed_over(project):
    async with pool_for(project) as pool:
        async with pool.throwaway(project.head) as first:
            port = int(first.process_spec("").env["HARNESS_PORT"])
        with socket.create_server(("127.0.0.1", port + 9)):
            async with pool.throwaway(project.head) as second:
                assert second.process_spec("").env["HARNESS_PORT"] != str(port)


async def test_a_failed_checkout_leaves_no_worktree_and_no_branch(project):
    base = project.commit({".gitattributes": "b.txt filter=broken\n"})
    project.git("config", "filter.broken.smudge", "false")
    project.git("config", "filter.broken.required", "true")
    async with pool_for(project) as pool:
        with pytest.raises(GitError, match="smudge filter broken failed"):
            await pool.open(base, branch="harness/a")
        assert listed(project) == 1 and inventory.worktrees(pool.repo) == []
    assert project.git("branch", "--list", "harness/*") == ""


async def test_a_cancelled_open_leaves_no_worktree_and_no_branch(project, tmp_path):
    async with pool_for(project, setup=[f"touch {tmp_path}/started; sleep 60"]) as pool:
        opening = asyncio.create_task(pool.open(project.head, branch="harness/a"))
        while not (tmp_path / "started").exists():
            await asyncio.sleep(0.01)
        opening.cancel()
        await asyncio.wait([opening])
        assert listed(project) == 1 and project.git("branch", "--list", "harness/*") == ""


async def test_a_home_that_cannot_be_written_is_named(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(script(tmp_path / "file", "")))
    async with pool_for(project) as pool:
        with pytest.raises(HarnessError, match="HARNESS_HOME"):
            await pool.preflight(project.head)
        with pytest.raises(HarnessError, match="HARNESS_HOME"):
            await pool.open(project.head)


async def test_a_dead_runs_worktree_is_reopened_as_it_was_left(project, orphan):
    async with pool_for(project) as pool:
        assert (await pool.open(project.head)).path != orphan
        worktree = await pool.reopen(str(orphan), "harness/dirty")
        assert worktree.path == orphan
        assert "new.txt" in files_of(project, await commit(worktree, {}))


async def test_opening_a_dead_runs_branch_saves_its_work_and_brings_it_back(project, orphan):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/dirty")
        assert (worktree.path / "new.txt").exists()
    assert project.git("show", f"{saved_refs(project)[0]}:new.txt") == "unsaved"


async def test_clean_saves_the_orphans_and_leaves_live_and_foreign_worktrees(project, orphan, tmp_path):
    project.git("worktree", "add", "--detach", tmp_path / "mine")
    (tmp_path / "mine").rename(tmp_path / "unmounted")
    async with pool_for(project) as running, pool_for(project) as pool:
        live = await running.open(project.head, branch="harness/live")
        entries = {entry.state: entry for entry in inventory.worktrees(pool.repo)}
        assert entries.keys() == {"live", "idle", "clean", "unsaved"} and saved_refs(project) == []
        dirty = entries["unsaved"]
        assert (dirty.path, dirty.branch, dirty.run) == (orphan, "harness/dirty", "run-1") and dirty.size
        results = {state: await inventory.remove(pool, entry) for state, entry in entries.items()}
        assert [state for state, result in results.items() if result.kept] == ["live"]
        assert project.git("show", f"{results['unsaved'].saved}:new.txt") == "unsaved"
        assert list(orphan.parent.glob("**/harness-*")) == [live.path] and listed(project) == 3


async def test_a_deleted_worktree_is_made_anew_from_its_branch(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        made = await commit(worktree, {"new.txt": "new"})
    shutil.rmtree(worktree.path)
    async with pool_for(project) as pool:
        again = await pool.reopen(str(worktree.path), "harness/a")
        assert await again.head() == made and inside(again).read("new.txt") == "new"


async def test_a_path_that_another_task_has_now_is_not_reopened(project):
    async with pool_for(project) as pool:
        first = await pool.open(project.head, branch="harness/a")
        await pool.release(first)
        await pool.keep(second := await pool.open(project.head, branch="harness/b"))
        assert second.path == first.path
        assert (await pool.reopen(str(first.path), "harness/a")).path != second.path


async def test_a_worktree_in_use_is_not_reopened(project):
    async with pool_for(project) as one, pool_for(project) as other:
        worktree = await one.open(project.head, branch="harness/a")
        with pytest.raises(HarnessError, match="is using"):
            await other.reopen(str(worktree.path), "harness/a")


async def test_an_entry_that_a_crash_left_half_made_blocks_nothing(project, orphan):
    async with pool_for(project) as pool:
        [half] = [entry.path.name for entry in inventory.worktrees(pool.repo) if entry.state == "idle"]
        (project.path / ".git/worktrees" / half / "commondir").write_text("")
        await pool.preflight(project.head)
        await pool.open(project.head, branch="harness/a")
        assert listed(project) == 4


async def test_a_worktree_with_an_unreadable_record_is_listed_and_kept(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
    pool.records.file(worktree.path.name).write_text("")
    async with pool_for(project) as pool:
        [entry] = inventory.worktrees(pool.repo)
        assert entry.state == "unknown" and (await inventory.remove(pool, entry)).kept
    assert worktree.path.is_dir()


@pytest.mark.usefixtures("no_sandbox")
async def test_an_accepted_lack_of_a_sandbox_is_said_once_and_required_refuses(project):
    remember_answer()
    async with pool_for(project, warnings := [], sandbox="auto") as pool:
        worktree = await pool.open(project.head)
        assert (
            worktree.process_spec("").sandbox is worktree.process_spec("").sandbox is None
            and len(warnings) == 1
        )
    async with pool_for(project, sandbox="required") as pool:
        with pytest.raises(HarnessError, match="required"):
            await pool.preflight(project.head)
