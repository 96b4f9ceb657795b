import os
import shutil

import pytest

from harness.agent.tools import search
from tests.support.project import Project
from tests.support.scripted_agent import call


@pytest.fixture
def tree(agent):
    agent.tree.commit(
        {".gitignore": "*.log\n", "src/é [1].py": "x\nhit 1\n", "d/kept.log": "hit 2", "gone.py": ""}
    )
    agent.tree.write({"new.py": "hit 3\n", "out.log": "hit 4\n", "bin": b"\0hit 5", "gone.py": None})
    agent.main.write({"secret.py": "hit 6", "kept.log": "hit 7"})
    (agent.tree.path / "link").symlink_to(agent.main.path)
    (agent.tree.path / "alias").symlink_to(agent.main.path / "secret.py")
    os.mkfifo(agent.tree.path / "fifo")
    return agent.tree


async def test_grep_sees_tracked_and_new_files_and_nothing_ignored_or_outside(agent, tree):
    for key in ("grep.column", "grep.fullName", "color.grep"):
        tree.git("config", key, "always" if "color" in key else "true")
    found = await agent.use(call("grep", pattern=r"(?i)HIT \d"))
    assert found.text == "d/kept.log:1:hit 2\nnew.py:1:hit 3\nsrc/é [1].py:2:hit 1"
    assert (await agent.use(call("grep", pattern="hit", path="src"))).text == "src/é [1].py:2:hit 1"
    assert (await agent.use(call("grep", pattern="hit", path="out.log"))).text == "out.log:1:hit 4"
    assert (await agent.use(call("grep", pattern="--help"))).text == "No matches."
    shutil.rmtree(tree.path / "d")
    (tree.path / "d").symlink_to(agent.main.path)
    assert "hit 7" not in (await agent.use(call("grep", pattern="hit"))).text


async def test_grep_reads_nested_repositories(agent):
    Project.create(agent.tree.path / "vendor/lib").commit({"src/x": "hit\n"})
    for path in (".", "vendor/lib", "vendor/lib/src"):
        assert (await agent.use(call("grep", pattern="hit", path=path))).text == "vendor/lib/src/x:1:hit"
    assert (await agent.use(call("grep", pattern="repositoryformatversion|gitdir"))).text == "No matches."


async def test_grep_reads_an_ignored_folder_only_when_it_is_named(agent):
    agent.main.write({".git/info/exclude": "deps/\n"})
    agent.tree.write({"deps/lib/x": "hit\n"})
    assert (await agent.use(call("grep", pattern="hit"))).text == "No matches."
    assert (await agent.use(call("grep", pattern="hit", path="deps/lib"))).text == "deps/lib/x:1:hit"


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.py"}, "new.py\nsrc/é [1].py"),
        ({"pattern": "**/*.log"}, "d/kept.log"),
        ({"pattern": "./*.py"}, "new.py"),
        ({"pattern": "*", "path": "src"}, "src/é [1].py"),
        ({"pattern": "src/**"}, "src/é [1].py"),
        ({"pattern": "*.{py,log}"}, "d/kept.log\nnew.py\nsrc/é [1].py"),
        ({"pattern": "link/*"}, "No files match."),
    ],
)
async def test_find_matches_files_that_are_there_and_not_ignored(agent, tree, arguments, found):
    assert (await agent.use(call("find", **arguments))).text == found


async def test_a_bad_pattern_is_an_error_and_never_a_hang(agent, monkeypatch):
    monkeypatch.setattr(search, "GIT_SECONDS", 0.5)
    agent.tree.write({"f": "a" * 200 + "!b\n", "a" * 200: ""})
    for step in (
        call("grep", pattern="("),
        call("grep", pattern="(a+)+b"),
        call("find", pattern="../project/*"),
    ):
        answer = await agent.use(step)
        assert answer.failed and "pattern" in answer.text
    assert "aaa\n" not in (await agent.use(call("find", pattern="*a" * 30 + "b"))).text


async def test_grep_says_how_many_matches_it_left_out(agent):
    agent.tree.write({"f": "hit" + "x" * 900 + "\nhit\nhit\n", "g": "hit\n"})
    lines = (await agent.use(call("grep", pattern="hit", limit=2))).text.split("\n")
    assert lines[0].endswith("x [...]") and lines[1] == "f:2:hit" and lines[2].startswith("[2 more matches")


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ({"glob": "*.{js,ts}"}, ["src/a.js:1:hit", "src/deep/b.ts:1:hit"]),
        ({"glob": "!src/"}, ["f.py:1:hit", "f.py:3:hit", "f.py:8:hit"]),
        ({"glob": "deep/*.ts", "path": "src"}, ["src/deep/b.ts:1:hit"]),
        ({"glob": "*.rs"}, ["No matches."]),
        (
            {"files_only": True, "limit": 2},
            ["f.py: 3", "src/a.js: 1", "[1 more files. Narrow the search, or raise `limit`.]"],
        ),
        (
            {"path": "f.py", "context": 1},
            ["--", "f.py:1:hit", "f.py-2-b", "f.py:3:hit", "f.py-4-d", "--", "f.py-7-g", "f.py:8:hit"],
        ),
    ],
)
async def test_grep_narrows_and_widens_what_it_shows(agent, arguments, lines):
    agent.tree.write({"f.py": "hit\nb\nhit\nd\ne\nf\ng\nhit", "src/a.js": "hit\n", "src/deep/b.ts": "hit\n"})
    assert (await agent.use(call("grep", pattern="hit", **arguments))).text.split("\n") == lines
