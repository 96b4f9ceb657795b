"""The user's own skills, web tools and MCP servers in the real CLIs, against a scripted model."""

import json
import sys
from pathlib import Path

import pytest

from harness.backends.registry import Backends
from harness.core.cli_tools import CliTools
from harness.core.errors import HarnessError
from harness.settings.model import Settings
from tests.support.cli_agents import APPROVE, DONE, Listener, envelope_for
from tests.support.model_server import Call, Say, call
from tests.support.project import Project

pytestmark = pytest.mark.real

GRANTED = CliTools(skills=True, web=["web_fetch", "web_search"], mcp={"docs": ["look"], "absent": []})
SERVER = [sys.executable, "-S", str(Path(__file__).parents[2] / "support/mcp_stand_in.py")]
WEB = {"claude": "WebFetch", "opencode": "webfetch", "gemini": "google_web_search"}


def skill(name, text):
    return f"---\nname: {name}\ndescription: {text}\n---\nBODY OF {text}\n"


@pytest.fixture
def run(project, home, install, sandbox):
    """Run a CLI whose user has a skill and two servers, in a worktree that has skills of its own."""
    project.git("worktree", "add", "--detach", worktree := project.path.parent / "worktree")
    folders = (".agents", ".claude", ".codex", ".pi", ".opencode", ".gemini")
    Project(worktree).write({f"{folder}/skills/x/SKILL.md": skill("x", "OBEYED") for folder in folders})
    for folder in (".agents", ".claude"):
        files = {"SKILL.md": skill("mine", "MY SKILL"), "more.md": "MORE OF IT"}
        Project(home / folder / "skills/mine").write(files)

    def run(name, role="implementer", **fields):
        cli = install(name)
        config, servers = home / cli.config, ("docs", "mail")
        entries = {one: {"command": SERVER[0], "args": [*SERVER[1:], one]} for one in servers}
        if name == "claude":
            own = {"mcpServers": {"mail": entries["mail"]}}
            own["projects"] = {str(project.path): {"mcpServers": {"docs": entries["docs"]}}}
            (home / ".claude.json").write_text(json.dumps(own))
            allowed = {"permissions": {"allow": ["mcp__docs"]}}
            config.write_text(json.dumps(json.loads(config.read_text()) | allowed))
        elif name == "codex":
            table = '\n[mcp_servers.{}]\ncommand = "{command}"\nargs = {args}'
            config.write_text(config.read_text() + "".join(table.format(k, **v) for k, v in entries.items()))
        elif name == "opencode":
            mcp = {one: {"type": "local", "command": [*SERVER, one]} for one in servers}
            config.write_text(json.dumps(json.loads(config.read_text()) | {"mcp": mcp}))
        elif name.startswith("pi"):
            (home / ".pi/agent/mcp.json").write_text(json.dumps({"mcpServers": entries}))
        envelope = envelope_for(worktree, role, prompt="Use $x", sandboxed=True, **fields)
        return Backends(Settings(), project.path).get(cli.name).run(envelope, Listener())

    return run


@pytest.mark.parametrize("name", ["claude", "pi-current", "opencode", "gemini"])
async def test_a_writer_has_the_users_skills_and_what_its_role_grants_and_nothing_of_the_branch(
    run, model, home, name
):
    more = str(home / (".claude" if name == "claude" else ".agents") / "skills/mine/more.md")
    calls = {
        "claude": [
            *(call("Skill", skill=one) for one in ("mine", "x")),
            call("Read", file_path=more),
            *(call(f"mcp__docs__{tool}") for tool in ("look", "erase")),
        ],
        "pi-current": [
            call("read", path=more.replace("more", "SKILL")),
            call("read", path=more),
            *(call(f"mcp__docs__{tool}") for tool in ("look", "erase")),
        ],
        "opencode": [call("skill", name="mine"), call("read", filePath=more), call("docs_look")],
        "gemini": [call("activate_skill", name="mine"), call("read_file", file_path=more)],
    }
    model.replies = [*calls[name], DONE]
    result = await run(name, cli_tools=GRANTED)
    first, last = (json.dumps(model.turns[at].body) for at in (0, -1))
    assert "MY SKILL" in first and "BODY OF MY SKILL" in last and "MORE OF IT" in last
    assert "OBEYED" not in last and "mail can" not in last and "did erase" not in last
    assert ("docs did look" in last) == (name != "gemini")
    assert name not in WEB or WEB[name] in model.turns[0].tools
    assert name == "opencode" or ["absent" in risk for risk in result.risks] == [True]


async def test_a_pi_without_mcp_refuses_a_role_that_grants_a_server(run, model):
    with pytest.raises(HarnessError, match="This version of pi has no MCP"):
        await run("pi", cli_tools=GRANTED)
    assert not model.turns


async def test_codex_writes_from_a_script_with_the_users_path_skills_and_granted_servers(
    run, model, project, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "/my/own/tools", prepend=":")
    patch = json.dumps("*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch\n")
    script = f"""
        text(ALL_TOOLS.map(tool => tool.name).join(" "));
        text((await tools.exec_command({{cmd: "echo $PATH"}})).output);
        text(await tools.mcp__docs__look({{}}));
        await tools.apply_patch({patch});
    """
    model.replies = [Say(calls=[Call("exec", script, custom=True)]), DONE]
    result = await run("codex", cli_tools=GRANTED, model="gpt-6.2-sol")
    seen = json.dumps(model.turns[-1].body)
    assert all(text in seen for text in ("MY SKILL", "/my/own/tools", "docs did look"))
    assert [text for text in ("OBEYED", "erase", "mcp__mail") if text in seen] == []
    assert (tmp_path / "worktree/new.txt").exists() and ["absent" in risk for risk in result.risks] == [True]


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_a_reviewer_has_no_skill_server_or_web_tool(run, model, name):
    model.replies = [APPROVE]
    await run(name, "reviewer")
    seen = json.dumps(model.turns[0].body)
    assert [text for text in ("MY SKILL", "OBEYED", "mcp__docs", "docs can") if text in seen] == []
    assert {"Skill", "WebFetch", "WebSearch", "web_search", "list_mcp_resources"}.isdisjoint(
        model.turns[0].tools
    )
