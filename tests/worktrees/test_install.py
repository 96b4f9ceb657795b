import asyncio
import os
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from harness.core.errors import MachineError
from harness.core.threads import end_all, gather_or_cancel
from harness.process import sandbox
from harness.process.children import execute
from harness.worktrees import install_trace, pool_limit
from harness.worktrees.setup import SetupFailed
from tests.support.pools import commit, files_of, inside, listed, pool_for, script
from tests.support.processes import each_sandbox  # noqa: F401

INSTALL = "mkdir -p deps; cat uv.lock > deps/lib; echo install >> $LOG"


@pytest.fixture(autouse=True)
def locked(project):
    project.commit({".gitignore": "deps/\ndist/\ntarget/\n", "uv.lock": "v1", "src/a.txt": "a"})


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The words that commands appended to $LOG."""
    (file := tmp_path / "log").touch()
    monkeypatch.setenv("LOG", str(file))
    return lambda: file.read_text().split()


async def use(project, files=None, said=None, **settings):
    """One command with one worktree. Gives the untracked files that it found there."""
    settings = {"install": [INSTALL], **settings}
    async with pool_for(project, said, **settings) as pool, pool.throwaway(project.head) as worktree:
        found = {name: inside(worktree).read(name) for name in worktree.git.fields("ls-files", "-oz")}
        inside(worktree).write(files or {})
        return found


def stored(home, pattern):
    return list(home.glob(f"**/.installs/{pattern}"))


async def test_commands_at_once_install_once_and_each_worktree_gets_a_copy_that_names_itself(project, log):
    install = [
        INSTALL,
        'echo "$PWD/src" > deps/path; ln -s "$PWD/src" deps/link; echo "[$HARNESS_SLOT$DB$X]" > deps/env',
    ]
    settings = {"install": install, "setup": ["cp deps/lib deps/set-up"], "env": {"DB": "db{slot}", "X": "x"}}
    async with AsyncExitStack() as stack:
        pools = [await stack.enter_async_context(pool_for(project, **settings)) for _ in range(2)]
        worktrees = await gather_or_cancel(pool.open(project.head) for pool in pools * 2)
        assert log() == ["install"] and listed(project) == 5
        inside(worktrees[0]).write({"deps/lib": "changed"})
        for worktree in worktrees[1:]:
            read = inside(worktree).read
            assert (read("deps/lib"), read("deps/set-up"), read("deps/env").strip()) == ("v1", "v1", "[x]")
            assert (
                read("deps/path").strip()
                == os.readlink(worktree.path / "deps/link")
                == f"{worktree.path}/src"
            )


async def test_an_altered_copy_is_replaced_and_the_user_hears_why_anything_runs_again(project, log):
    said = []
    await use(project, {"deps/lib": "planted"}, said, setup=["true"])
    project.commit({"src/a.txt": "other code", "README.md": "text"})
    assert await use(project, None, said, setup=["true"]) == {"deps/lib": "v1"} and log() == ["install"]
    project.commit({"uv.lock": "v2"})
    assert await use(project, None, said, setup=["true"]) == {"deps/lib": "v2"} and len(log()) == 2
    assert said == [
        "`setup` runs again, because an earlier task or check changed deps/lib.",
        "`setup` runs again, because uv.lock changed.",
        "`install` runs again, because uv.lock changed.",
    ]


async def test_an_outside_script_is_an_input_and_a_log_is_not(project, log, tmp_path):
    install = [f"{tmp_path}/install.sh >> {tmp_path}/log"]
    for word in ("one", "one", "two"):
        script(tmp_path / "install.sh", f"echo {word}")
        await use(project, install=install)
    assert log() == ["one", "two"]


@pytest.mark.parametrize("notes_reads", [True, False])
async def test_what_an_install_built_from_the_source_is_never_stale(project, log, monkeypatch, notes_reads):
    if not notes_reads:
        monkeypatch.setattr(install_trace.Trace, "_was_read", lambda self, path: False)
        monkeypatch.setattr(install_trace, "_notes_reads", lambda root: False)
    said, install = [], ["git status -s; cp -R src dist; echo install >> $LOG"]
    await use(project, install=install)
    project.commit({"src/a.txt": "new"})
    assert await use(project, None, said, install=install) == {"dist/a.txt": "new"}
    assert said == ["`install` runs again, because src/a.txt changed, and it reads the project's own files."]
    project.commit({"src/more/b.css": "b"})
    assert await use(project, install=install) == {"dist/a.txt": "new", "dist/more/b.css": "b"}
    project.commit({"tests/b.txt": "b"})
    await use(project, install=install)
    assert len(log()) == (3 if notes_reads else 4)


async def test_an_install_runs_again_for_a_new_file_that_it_would_list_or_look_for(project, log):
    index = "mkdir dist; ls src > dist/index; [ ! -e extra.cfg ] || echo extra >> dist/index; ls lib >&2"
    project.commit({"index.sh": index, "lib/one.txt": "1"})
    install = ["sh index.sh; echo install >> $LOG"]
    await use(project, install=install)
    project.commit({"src/b.txt": "b"})
    assert (await use(project, install=install))["dist/index"].split() == ["a.txt", "b.txt"]
    project.commit({"extra.cfg": "on"})
    assert (await use(project, install=install))["dist/index"].split() == ["a.txt", "b.txt", "extra"]
    project.commit({"src/a.txt": "edited", "lib/two.txt": "2"})
    await use(project, install=install)
    assert len(log()) == 3


async def test_a_binary_file_that_names_its_folder_is_installed_in_each_worktree(project):
    said = []
    async with pool_for(project, said, install=[r'mkdir deps; printf "\0%s" "$PWD" > deps/bin']) as pool:
        for worktree in await gather_or_cancel(pool.open(project.head) for _ in range(2)):
            assert inside(worktree).read("deps/bin") == f"\0{worktree.path}"
    assert (
        len(said) == 1 and "because deps/bin is a binary file that contains the path of the folder" in said[0]
    )


@pytest.mark.parametrize("setting", ["install", "setup"])
async def test_rewriting_a_lock_file_is_done_once_and_never_committed(project, log, setting):
    settings = {"install": [], setting: ["echo new >> uv.lock; echo ran >> $LOG"]}
    for name in ("a", "b"):
        async with pool_for(project, **settings) as pool:
            worktree = await pool.open(project.head, branch=name)
            assert inside(worktree).read("uv.lock").strip() == "v1new"
            assert project.git("diff", "--name-only", "HEAD", await commit(worktree, {name: "x"})) == name
            await pool.release(worktree)
        project.commit({"src/a.txt": name * 2})
    assert log() == ["ran"]


async def test_hooks_and_settings_that_an_install_gives_git_reach_each_worktree(project):
    hook = '"$(git rev-parse --git-path hooks)/pre-commit"'
    install = [f'printf "#!/bin/sh\\ntouch $PWD/hooked" > {hook}; chmod +x {hook}; git config my.key 1']
    async with pool_for(project, install=install, setup=["git config my.key"]) as pool:
        worktree = await pool.open(project.head, branch="a")
        await commit(worktree, {"b.txt": "b"})
        assert (worktree.path / "hooked").exists()


async def test_a_writer_that_catches_up_gets_a_copy_unless_it_changed_what_was_installed(project, log):
    async with pool_for(project, install=[INSTALL]) as pool:
        plain, changed = [await pool.open(project.head, branch=name) for name in "ab"]
        inside(changed).write({"deps/mine": "x"})
        project.commit({"uv.lock": "v2"})
        async with pool.throwaway(project.head):
            pass
        for worktree, installs in ((plain, 2), (changed, 3)):
            await worktree.merge_in(project.head, project.git("rev-parse", "HEAD^{tree}"))
            assert inside(worktree).read("deps/lib") == "v2" and len(log()) == installs
            assert "deps/lib" not in files_of(project, await worktree.snapshot())
        assert inside(changed).read("deps/mine") == "x"


async def test_an_installed_file_that_one_task_tracked_is_there_for_the_next(project):
    settings = {"install": ["echo made > generated"]}
    project.branch("other", {"generated": "by hand"})
    async with pool_for(project, **settings) as pool:
        worktree = await pool.open(project.head, branch="a")
        await worktree.restore(project.git("rev-parse", "other^{tree}"))
        await pool.release(worktree)
    assert await use(project, **settings) == {"generated": "made\n"}


async def test_an_install_that_fails_or_is_stopped_is_not_stored(project, log, home):
    async with pool_for(project, install=[f"{INSTALL}; exit 3"]) as pool:
        errors = await asyncio.gather(*(pool.open(project.head) for _ in range(2)), return_exceptions=True)
    assert all(isinstance(one, SetupFailed) and "Install command" in one.message for one in errors)
    async with pool_for(project, install=[f"{INSTALL}; sleep 60"]) as pool:
        before, opening = len(log()), asyncio.create_task(pool.open(project.head))
        while len(log()) == before and not opening.done():
            await asyncio.wait([opening], timeout=0.01)
        await end_all([opening])
    assert not stored(home, "*") and listed(project) == 1


async def test_a_damaged_store_or_a_copy_on_a_full_disk_is_never_used(
    project, log, home, tmp_path, monkeypatch
):
    said = []
    await use(project, pool_size=0)
    stored(home, "*/made/files/deps/lib")[0].write_text("")
    assert await use(project, None, said, pool_size=0) == {"deps/lib": "v1"} and len(log()) == 2
    assert said == ["`install` runs again, because its stored result was changed or removed."]
    script(tmp_path / "bin/cp", f'{shutil.which("cp")} "$@"; echo "No space left on device" >&2; exit 1')
    with monkeypatch.context() as patch, pytest.raises(MachineError, match="No space left"):
        patch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
        await use(project)
    assert await use(project) == {"deps/lib": "v1"} and len(log()) == 2 and len(stored(home, "*")) == 1


async def test_the_pool_at_rest_drops_builds_and_stays_within_its_limit(project, log, home, monkeypatch):
    async def rest(**settings):
        install = [INSTALL, "head -c 1000000 /dev/urandom > deps/big"]
        async with pool_for(project, install=install, keep=["dist/"], **settings) as pool:
            for worktree in await gather_or_cancel(pool.open(project.head) for _ in range(3)):
                inside(worktree).write({"target/built": "x", "dist/cache": "x"})
                await pool.release(worktree)
        # Unlike `**`, os.walk goes on when a folder that is being deleted vanishes under it.
        idle = [Path(folder) for folder, _, _ in os.walk(home) if folder.endswith("/.idle")]
        return sorted(file.name for one in idle for file in one.glob("*/*/*") if file.parent.name != "src")

    assert await rest() == ["big"] * 3 + ["cache"] * 3 + ["lib"] * 3
    monkeypatch.setattr(pool_limit, "_SMALL_POOL", 0)
    assert await rest() == ["big", "cache", "lib"]
    project.commit({"uv.lock": "v2"})
    assert await rest(pool_gb=0) == []
    assert [file.read_text() for file in stored(home, "*/made/files/deps/lib")] == ["v2"] and len(log()) == 2


@pytest.mark.real
@pytest.mark.usefixtures("each_sandbox")
async def test_an_unlanded_installs_cache_goes_with_each_copy_and_holds_no_login(
    project, log, home, tmp_path
):
    cache = "${XDG_CACHE_HOME:-~/.cache}"
    for name in ("tool/old", "huggingface/token"):
        (home / ".cache" / name).parent.mkdir(parents=True)
        (home / ".cache" / name).write_text("user")
    install = (
        f"cd {cache}; rm -r tool; mkdir tool; echo $OLDPWD > tool/new; echo install >> $LOG; "
        "rm huggingface/token; echo renewed > huggingface/token"
    )
    project.branch("change", {"uv.lock": "v2"})
    change = project.git("rev-parse", "change")
    settings = {"install": [install], "sandbox": "required", "writable": [str(tmp_path / "log")]}

    async def look(worktree):
        command = f"cat {cache}/tool/*; echo spoiled > {cache}/tool/new"
        return (await execute(command, worktree.process_spec(change), timeout=60)).output.strip()

    async with pool_for(project, **settings) as pool:
        for _ in range(2):  # New worktrees, and then the same ones from the pool.
            async with pool.throwaway(change) as one, pool.throwaway(change) as other:
                assert [await look(one), await look(other)] == [str(one.path), str(other.path)]
        if sandbox.kind() == "bubblewrap":  # A reviewer's commands see it too, but not its own program.
            async with pool.throwaway(change) as strict:
                await strict.use_strict_sandbox([])
                spec = strict.process_spec(change)
                for spec.sandbox.own_logins, seen in ((None, "new"), ([], "old")):
                    assert (await execute("ls ~/.cache/tool", spec, timeout=60)).output.strip() == seen
        async with pool.throwaway(change, setup=False) as reviewers:
            assert await look(reviewers) == "user"
    assert log() == ["install"] and os.listdir(home / ".cache/tool") == ["old"]
    tokens = [Path(folder, "token") for folder, _, names in os.walk(home) if "token" in names]
    assert {file.read_text() for file in tokens if file.is_file()} == {"user"}


@pytest.mark.parametrize("setting", ["install", "setup"])
async def test_a_tracked_file_as_install_left_it_is_not_the_writers_even_if_it_commits_it(project, setting):
    project.commit({"gone": "x", "edited": "1", "same": "1"})
    said, settings = [], {"install": [], setting: ["rm -f gone; echo 2 | tee -a uv.lock edited same"]}

    async def changed(worktree):
        return project.git("diff", "--name-only", "main", await worktree.snapshot()).split()

    async with pool_for(project, said, **settings) as pool:
        worktree = await pool.open(project.head, branch="a")
        mine = inside(worktree)
        mine.write({"edited": "mine", "same": mine.read("same")})
        await worktree.call(worktree.git, "commit", "-qam", "Everything")
        assert await changed(worktree) == ["edited"] and any("uv.lock" in text for text in said)
        await worktree.refresh()  # It runs again, on top of what it left before.
        await worktree.call(worktree.git, "commit", "-qm", "Again", "uv.lock")
        mine.write({"same": mine.read("same")})
        assert await changed(worktree) == ["edited"]

        # The same bytes are real work once they come from the target branch.
        project.commit({"uv.lock": mine.read("uv.lock")})
        await worktree.call(worktree.git, "reset", "-q", "--hard", "main")
        assert await changed(worktree) == []


@pytest.mark.parametrize("setting", ["install", "setup"])
async def test_a_writer_can_commit_the_lock_file_that_install_made_from_its_manifest(project, setting):
    project.commit({"package.json": "{}", "package-lock.json": "{}"})
    async with pool_for(
        project, [], **{"install": [], setting: ["cp package.json package-lock.json"]}
    ) as pool:
        worktree = await pool.open(project.head, branch="a")
        inside(worktree).write({"package.json": '{"dependencies": {"new": "1"}}'})
        await worktree.call(worktree.git, "commit", "-qam", "Add a package")
        await worktree.refresh()
        await worktree.call(worktree.git, "commit", "-qam", "Lock it")
        assert "new" in project.git("show", f"{await worktree.snapshot()}:package-lock.json")


async def test_going_back_to_an_earlier_lock_file_installs_again_since_the_caches_have_moved_on(project, log):
    said, settings = [], {"install": ["cat uv.lock >> $LOG; echo >> $LOG"]}
    first = project.head
    async with pool_for(project, said, **settings) as pool:
        async with pool.throwaway(first):
            project.commit({"uv.lock": "v2"})
            async with pool.throwaway(project.head):
                pass
        async with pool.throwaway(first):  # A task that started earlier pays for nothing.
            assert log() == ["v1", "v2"]
        project.commit({"uv.lock": "v1"})
        async with pool.throwaway(project.head), pool.throwaway(project.head):
            assert log() == ["v1", "v2", "v1"] and "a later install" in said[-1]


async def test_a_new_file_or_folder_that_the_script_looks_for_installs_again(project):
    looks = "mkdir deps; if [ -f .flag ]; then touch deps/flag; fi; if [ -d extra ]; then touch deps/more; fi"
    project.commit({"install.sh": looks})
    assert not await use(project, install=["sh install.sh"])
    project.commit({".flag": ""})
    assert list(await use(project, install=["sh install.sh"])) == ["deps/flag"]
    project.commit({"extra/a": ""})
    assert "deps/more" in await use(project, install=["sh install.sh"])


async def test_an_install_runs_again_once_its_cache_or_interpreter_is_removed(project, log, tmp_path):
    said, cached, python = [], Path.home() / ".cache/tool/v1", tmp_path / "python"
    cached.mkdir(parents=True)
    python.touch()
    install = [INSTALL, 'ln -s "$(cat interpreter)" deps/python']
    project.commit({"interpreter": str(python)})
    for remove in (lambda: None, cached.rmdir, python.unlink, lambda: None):
        remove()
        async with pool_for(project, said, install=install) as pool, pool.throwaway(project.head):
            pass
    assert said == [f"`install` runs again, because {path} was removed." for path in (cached, python)]
    assert len(log()) == 3
