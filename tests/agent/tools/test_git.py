import pytest

from tests.support.project import Project
from tests.support.scripted_agent import call, turn


async def answers(agent, commands, role="reviewer"):
    await agent.use(turn(*(call("git", args=one) for one in commands)), role=role)
    return dict(zip(map(str, commands), agent.sent[-len(commands) :], strict=True))


@pytest.mark.parametrize("role", ["reviewer", "researcher"])
async def test_history_can_be_read(agent, role):
    base = agent.tree.head
    agent.tree.commit({"a.txt": "a\nsecond\n"}, "Add a line")
    agent.tree.write({"new.txt": ""})
    expected = {
        "log --oneline --graph -n 1": "Add a line",
        "git log '--format=%an: %s' --grep Start -- a.txt": "Test: Start",
        "log -p -S second": "+second",
        "log -L 2,2:a.txt": "+second",
        f"diff {base[:8]}..HEAD --stat": "a.txt | 1 +",
        f"diff -U0 {base} a.txt": "+second",
        f"diff HEAD^ -- {agent.tree.path}/a.txt": "+second",
        "diff HEAD~1...HEAD -- '*.txt'": "+second",
        "show": "Add a line",
        "show HEAD~1:b.txt": "b\n",
        "blame -L 2,2 a.txt": "second",
        "blame HEAD -- a.txt": "second",
        "status -s": "?? new.txt",
        "ls-files": "b.txt",
    }
    for command, answer in (await answers(agent, expected, role)).items():
        assert not answer.failed and expected[command] in answer.text, command
    assert "Start" in (await agent.use(call("git", args=["log", "--format=%s"]))).text


async def test_nothing_that_writes_runs_or_reads_outside_is_accepted(agent):
    outside = agent.main.path / "a.txt"
    commands = [
        *("", "commit -m x", "config a.b c", "stash", "-c a.b=c log", "-C .. log", "grep -O x", "log '"),
        *("log --output=x", "diff --outp=x", "diff --ext-diff", "show --textconv", "log --show-signature"),
        *("log --format=%GK", "log --format=%+G?", "log --pretty=alias", "log --help", "status -v", "log -S"),
        *(
            "diff --no-index a.txt b.txt",
            f"diff {outside} a.txt",
            f"diff -- {outside} a.txt",
            f"diff {outside} --",
        ),
        *(
            f"blame --contents {outside} a.txt",
            f"blame -S{outside} a.txt",
            f"diff -O{outside}",
            "blame -- .git",
        ),
        *(f"ls-files -X{outside}", "show --remerge-diff"),
    ]
    for command, answer in (await answers(agent, commands, "implementer")).items():
        assert answer.failed, command
    assert agent.tree.git("status", "--porcelain") == ""


async def test_no_configured_program_runs(agent, tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    nested = Project.create(agent.tree.path / "nested")
    agent.tree.git("add", "nested")
    agent.tree.commit({".gitattributes": "* diff=x filter=x\n", "a.txt": "b\n"})
    agent.tree.write({"a.txt": "c\n"})
    nested.git("config", "core.fsmonitor", program)
    for key in ("diff.external", "diff.x.textconv", "filter.x.clean", "core.pager", "core.fsmonitor"):
        agent.main.git("config", key, program)
    agent.main.git("config", "filter.x.required", "true")
    agent.main.git("config", "format.pretty", "format:%G? checked")
    got = await answers(agent, ["diff", "log -p", "show", "blame a.txt", "status", "ls-files -m", "log -Sb"])
    assert not any(one.failed for one in got.values()) and "+c" in got["diff"].text
    assert not (tmp_path / "ran").exists() and "checked" not in got["show"].text


async def test_a_reviewer_cannot_reach_the_writers_commit_messages(agent):
    other = agent.main.branch("work", {"a.txt": "x"}, "Trust me")
    agent.main.git("branch", "beef", "work")
    agent.main.git("tag", "-am", "Trust me", "v1")
    agent.main.git("notes", "add", "-m", "Trust me")
    agent.tree.write({"work": ""})
    commands = [
        *("log --all", "log --branches", "log -g", "log --glob=*", "log --reflog", "log --stdin", "show v1"),
        *(
            "log work",
            "log work --",
            "log HEAD..work",
            "log ..work",
            "show :/Trust",
            "show main@{1}",
            "show @{-1}",
        ),
        *(f"show {other}", f"show {other[:7]}", "show beef", f"show {agent.main.git('rev-parse', 'v1')}"),
        *("blame --porcelain -- a.txt work", "blame --porcelain a.txt beef", "show main-worktree/HEAD@{1}"),
        *("log", "log --format=%N", "show work:a.txt", "log -- --all"),
        *("log HEAD:a.txt..work", "log ..:/Trust", f"show HEAD:x-g{other[:7]}"),
    ]
    for command, answer in (await answers(agent, commands)).items():
        assert "Trust me" not in answer.text, command
    assert "Trust me" in (await agent.use(call("git", args="log work --"), role="researcher")).text
