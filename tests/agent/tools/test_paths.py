import shutil

import pytest

from tests.support.scripted_agent import call, turn


def every_file_tool(path):
    return turn(
        call("write", path=path, content="x"),
        call("edit", path=path, old="a", new="x"),
        call("read", path=path),
        call("grep", pattern="a", path=path),
        call("find", pattern="*", path=path),
        call("ls", path=path),
    )


@pytest.mark.parametrize(
    "path", ["{main}/a.txt", "../project/a.txt", "link/a.txt", "alias", "new/../link/a.txt"]
)
async def test_a_path_in_the_users_checkout_is_refused_with_the_one_to_use(agent, path):
    (agent.tree.path / "link").symlink_to(agent.main.path)
    (agent.tree.path / "alias").symlink_to(agent.main.path / "a.txt")
    await agent.use(every_file_tool(path.format(main=agent.main.path)))
    assert all(one.failed and f"{agent.tree.path}/a.txt" in one.text for one in agent.sent[-6:])
    assert agent.main.read("a.txt") == "a\n" and not agent.parent.writes


async def test_odd_paths_are_refused(agent):
    (agent.tree.path / "loop").symlink_to("loop")
    (agent.tree.path / "out").symlink_to(agent.main.path)
    (agent.tree.path / "pointer").symlink_to(".git")
    (agent.tree.path / "dangling").symlink_to(agent.main.path / "new.txt")
    odd = [
        ".git",
        ".GIT",
        "sub/.Git/config",
        "pointer",
        "dangling",
        "loop",
        "loop/../out/a.txt",
        "a\0b",
        "~/x",
    ]
    for path in [*odd, "x" * 5000, str(agent.memory / "conversation.jsonl")]:
        await agent.use(every_file_tool(path))
        assert all(one.failed for one in agent.sent[-6:]), path
    assert agent.main.git("status", "--porcelain") == "" and agent.tree.read(".git").startswith("gitdir")


async def test_a_worktree_that_is_gone_is_not_made_again_by_a_write(agent):
    shutil.rmtree(agent.tree.path)
    assert "is gone" in (await agent.use(call("write", path="a.txt", content="x"))).text
    assert not agent.tree.path.exists()
