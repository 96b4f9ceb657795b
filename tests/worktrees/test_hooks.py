import pytest

from harness.core.errors import HookRejected, MachineError
from harness.process.children import execute
from tests.support.pools import commit, inside, pool_for, script


@pytest.fixture(params=["off", pytest.param("required", marks=pytest.mark.real)])
def sandbox(request, need):
    if request.param == "required":
        need("bwrap")
    return request.param


async def committed(project, files, **settings):
    async with pool_for(project, **settings) as pool:
        return await commit(await pool.open(project.head, branch="harness/a"), files)


async def test_a_hook_sees_the_staged_work_and_its_complaint_is_raised(project, sandbox):
    hook = "git branch --show-current; git diff --cached --name-only main; exit 1"
    script(project.path / ".git/hooks/pre-commit", hook)
    with pytest.raises(HookRejected, match=r"pre-commit hook refused the commit\.\nharness/a\nnew\.txt$"):
        await committed(project, {"new.txt": ""}, sandbox=sandbox)
    assert project.git("rev-parse", "harness/a") == project.head


@pytest.mark.parametrize(
    "hook",
    [
        "set -e; git write-tree; git stash; git stash pop; echo tidy > lib/x; cd lib; git add x",
        "grep -q tidy lib/x || { echo tidy > lib/x; exit 1; }",
    ],
)
async def test_what_a_hook_reformats_is_committed(project, sandbox, hook):
    script(project.path / ".git/hooks/pre-commit", hook)
    made = await committed(project, {"lib/x": "messy"}, sandbox=sandbox)
    assert project.git("show", f"{made}:lib/x") == "tidy" and project.git("stash", "list") == ""


async def test_message_hooks_can_change_the_message(project, sandbox):
    script(project.path / ".git/hooks/prepare-commit-msg", 'echo "Source: $2" >> "$1"')
    script(project.path / ".git/hooks/commit-msg", "").write_text('echo "Change-Id: 1" >> "$1"')
    made = await committed(project, {"new.txt": ""}, sandbox=sandbox)
    assert project.git("log", "-1", "--format=%B", made) == "Work\nSource: message\nChange-Id: 1"


async def test_no_hook_runs_when_there_is_nothing_to_commit(project):
    script(project.path / ".git/hooks/pre-commit", "exit 1")
    assert await committed(project, {}) == project.head


@pytest.mark.real
async def test_a_hook_that_the_writer_edited_has_only_the_writers_rights(project, need):
    need("bwrap")
    script(project.path / "hooks/pre-commit", "true")
    project.commit({"hooks/pre-commit": "#!/bin/sh\n"})
    project.git("config", "core.hooksPath", "hooks")
    with pytest.raises(MachineError, match="Read-only file system"):
        hook = f"#!/bin/sh\necho x > {project.path}/a.txt\n"
        await committed(project, {"hooks/pre-commit": hook}, sandbox="required")
    assert project.read("a.txt") == "a\n"


@pytest.mark.real
async def test_a_sandboxed_writer_can_write_only_its_own_worktree(project, tmp_path, need):
    need("bwrap")
    (extra := tmp_path / "extra").mkdir()
    async with pool_for(project, sandbox="required", writable=[str(extra)]) as pool:
        mine, other = await pool.open(project.head), await pool.open(project.head)

        async def works(command):
            return (await execute(command, mine.process_spec(project.head), timeout=30)).status == 0

        for path in ("a.txt", extra / "x", project.path / ".git/harness/locks/x"):
            assert await works(f"echo x >> {path}")
        for path in (".git", other.path / "a.txt", project.path / "a.txt", mine.git.git_dir / "index"):
            assert not await works(f"echo x >> {path}")
        assert await works("git status && git log && git diff")
        assert inside(mine).read("a.txt") == "a\nx\n"
