import pytest

from tests.support.pools import commit, inside, pool_for


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("git status", None),
        ("git config core.bare true", "config changed during the run: core.bare."),
        ("touch $(git rev-parse --git-common-dir)/hooks/pre-push", "hooks changed during the run: pre-push."),
        ("echo x > b.txt; git stash", "An agent left 'WIP on harness/a"),
        ("git stash pop", "'On main: mine' left your stash"),
    ],
)
async def test_an_agents_change_to_what_worktrees_share_is_reported(project, command, warning):
    project.write({"a.txt": "mine"})
    project.git("stash", "push", "-m", "mine")
    async with pool_for(project, warnings := []) as pool:
        await pool.preflight(project.head)
        worktree = await pool.open(project.head, branch="harness/a")
        inside(worktree).git("-c", f"alias.act=!{command}", "act")
        await commit(worktree, {"new.txt": ""})
    assert [warning in text for text in warnings] == [True] * bool(warning)
