import json
import os
import shutil

import pytest

from harness.core.threads import gather_or_cancel
from harness.worktrees import inventory
from harness.worktrees.setup import SetupFailed
from tests.support.pools import commit, files_of, inside, listed, pool_for, saved_refs

INSTALL = "mkdir -p deps/empty; cat uv.lock > deps/lib"


@pytest.fixture(autouse=True)
def locked(project):
    project.commit({".gitignore": "deps/\n.env\n", "uv.lock": "v1"})


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The words that commands appended to $LOG."""
    (file := tmp_path / "log").touch()
    monkeypatch.setenv("LOG", str(file))
    return lambda: file.read_text().split()


async def use(project, files=None, **settings):
    """One command with one worktree. Gives the untracked files that it found there."""
    settings = {"setup": [f"{INSTALL}; echo up >> $LOG"], **settings}
    async with pool_for(project, **settings) as pool, pool.throwaway(project.head) as worktree:
        found = {name: inside(worktree).read(name) for name in worktree.git.fields("ls-files", "-oz")}
        inside(worktree).write(files or {})
        return found


async def test_setup_lasts_across_commands_and_additions_to_it_do_not(project, log):
    await use(project, {"deps/planted": "", "deps/cache/x": ""})
    project.commit({"a.txt": "code"})
    assert await use(project) == {"deps/lib": "v1"} and log() == ["up"]


@pytest.mark.parametrize("altered", ["v0", None])
async def test_altered_products_are_made_anew(project, log, altered):
    await use(project, {"deps/lib": altered})
    assert await use(project) == {"deps/lib": "v1"} and log() == ["up", "up"]


async def test_an_alteration_that_keeps_size_and_time_is_noticed(project):
    async with pool_for(project, setup=[INSTALL]) as pool:
        async with pool.throwaway(project.head) as worktree:
            before = (file := worktree.path / "deps/lib").stat()
            file.write_text("v0")
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        async with pool.throwaway(project.head) as worktree:
            assert inside(worktree).read("deps/lib") == "v1"


@pytest.mark.parametrize(
    ("files", "settings", "runs"),
    [
        ({"uv.lock": "v2"}, {}, 2),
        ({"web/package.json": "{}"}, {}, 2),
        ({"a.txt": "code"}, {"env": {"X": "1"}}, 2),
        ({"a.txt": "code"}, {"setup": ["echo up >> $LOG"]}, 2),
        ({"a.txt": "code"}, {"checks": ["true"]}, 1),
    ],
)
async def test_setup_runs_again_when_what_it_depends_on_changes(project, log, files, settings, runs):
    await use(project)
    project.commit(files)
    await use(project, **settings)
    assert len(log()) == runs


@pytest.mark.parametrize("settings", [{"setup_inputs": ["*.sh"]}, {"setup": ["sh ./bin/prepare.sh"]}])
async def test_inputs_are_those_given_or_those_that_a_command_names(project, log, settings):
    for files in ({"bin/prepare.sh": "echo up >> $LOG"}, {"a.txt": "x"}, {"bin/prepare.sh": "echo up>>$LOG"}):
        project.commit(files)
        await use(project, **settings)
    assert log() == ["up", "up"]


@pytest.mark.parametrize(("editable", "runs"), [(True, 1), (False, 2)])
async def test_an_installed_copy_of_the_project_is_never_reused(project, log, editable, runs):
    origin = json.dumps({"url": "file://%s", "dir_info": {"editable": editable}})
    install = f"mkdir -p deps/p.dist-info; printf '{origin}' $PWD > deps/p.dist-info/direct_url.json"
    for _ in range(2):
        await use(project, setup=[install, "echo up >> $LOG"])
    assert len(log()) == runs


async def test_what_setup_made_enters_a_commit_only_once_the_writer_changes_it(project):
    setup = ["echo x > made.txt; echo x > draft.txt; echo local >> a.txt; git init -q tool; touch tool/x"]
    async with pool_for(project, setup=setup) as pool:
        worktree = await pool.open(base := project.head, branch="harness/a")
        assert await commit(worktree, {}) == base and not await worktree.tampered(base)
        made = await commit(worktree, {"draft.txt": "the writer's"})
        assert project.git("diff", "--name-only", base, made) == "draft.txt"
        await worktree.restore(project.git("rev-parse", "HEAD^{tree}"))
        assert inside(worktree).read("made.txt") == "x\n" and "local" in inside(worktree).read("a.txt")
        inside(worktree).write({"tool/x": "the writer's"})
        assert "tool" in await pool.release(worktree)


@pytest.mark.parametrize("staged", [False, True])
async def test_an_included_secret_is_copied_and_never_committed(project, staged):
    project.write({".env": "KEY=1", "draft.txt": "", ".worktreeinclude": "\ufeff.env\r\n*.txt\r\n"})
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        assert inside(worktree).read(".env") == "KEY=1" and not (worktree.path / "draft.txt").exists()
        inside(worktree).write({".gitignore": "", ".env": "KEY=1\nMORE=2"})
        if staged:
            inside(worktree).git("add", "-A")
        assert ".env" not in files_of(project, await commit(worktree, {}))
    assert project.read(".env") == "KEY=1"


async def test_a_changed_include_reaches_a_reused_worktree(project):
    for text in ("KEY=1", "KEY=22"):
        project.write({".env": text, ".worktreeinclude": ".env"})
        assert await use(project, setup=[]) == {".env": text}


async def test_an_included_link_does_not_lead_to_the_users_file(project, tmp_path):
    (secrets := tmp_path / "secrets").write_text("KEY=1")
    (project.path / ".env").symlink_to(secrets)
    project.write({".worktreeinclude": ".env"})
    assert await use(project, {".env": "overwritten"}, setup=[]) == {".env": "KEY=1"}
    assert secrets.read_text() == "KEY=1"


async def test_an_include_that_becomes_tracked_is_the_writers_to_edit(project):
    project.write({".env": "KEY=1", ".worktreeinclude": ".env"})
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        await worktree.merge_in(project.commit({".env": "public"}), project.git("rev-parse", "HEAD^{tree}"))
        assert project.git("show", f"{await commit(worktree, {'.env': 'edited'})}:.env") == "edited"


async def test_bring_sets_up_again_without_taking_the_work_for_a_product(project):
    async with pool_for(project, setup=[INSTALL, "touch *.txt"]) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        onto = project.commit({"uv.lock": "v2"})
        merged = project.branch("merged", {"mine.txt": "mine"})
        await worktree.merge_in(onto, project.git("rev-parse", f"{merged}^{{tree}}"))
        assert inside(worktree).read("deps/lib") == "v2"
        assert "mine.txt" in files_of(project, await commit(worktree, {}))


async def test_setup_on_reopening_leaves_uncommitted_work_the_writers(project):
    async with pool_for(project) as pool:
        worktree = await pool.open(project.head, branch="harness/a")
        inside(worktree).write({"mine.txt": "mine", "a.txt": "edit"})
    async with pool_for(project, setup=["touch *.txt"]) as pool:
        made = await commit(await pool.reopen(str(worktree.path), "harness/a"), {})
    assert project.git("diff", "--name-only", "main", made).split() == ["a.txt", "mine.txt"]


async def test_a_failed_setup_is_torn_down_and_leaves_nothing(project, log):
    project.write({".env": "KEY=1"})
    async with pool_for(project, setup=["cat .env"], teardown=["echo down >> $LOG"]) as pool:
        with pytest.raises(SetupFailed, match=r"(?s)`cat .env` failed.*No such file.*\.worktreeinclude"):
            await pool.open(project.head, branch="harness/a")
        assert log() == ["down"] and listed(project) == 1
    assert project.git("branch", "--list", "harness/*") == "" and saved_refs(project) == []


DATABASE = {"setup": ["echo +$DB >> $LOG"], "teardown": ["echo -$DB >> $LOG"], "env": {"DB": "app{slot}"}}


async def test_teardown_has_run_once_when_a_worktree_is_released(project, log):
    async with pool_for(project, **DATABASE) as pool:
        await pool.release(await pool.open(project.head, branch="harness/a"))
        assert log() == ["+app1", "-app1"]
        for setup in (False, True):
            async with pool.throwaway(project.head, setup=setup):
                pass
    assert log() == ["+app1", "-app1"] * 2


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_kept_worktree_holds_its_slot_until_clean_tears_it_down(project, log, deleted):
    async with pool_for(project, **DATABASE) as pool:
        await pool.keep(kept := await pool.open(project.head, branch="harness/a"))
        await pool.release(await pool.open(project.head))
    if deleted:
        shutil.rmtree(kept.path)
    async with pool_for(project, **DATABASE) as pool:
        for entry in inventory.worktrees(pool.repo):
            assert not (await inventory.remove(pool, entry)).kept
    assert log() == ["+app1", "+app2", "-app2", "-app1"] and inventory.worktrees(pool.repo) == []


async def test_a_slow_setup_keeps_no_other_worktree_from_opening(project, log, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    meet = 'echo up >> $LOG; until [ "$(wc -l < $LOG)" -ge 4 ]; do sleep 0.02; done'
    async with pool_for(project, setup=[meet], check_timeout=60) as pool:
        await gather_or_cancel(pool.open(project.head, branch=name) for name in "abcd")
    assert log() == ["up"] * 4
