import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from harness.mcp_server import Server


def connect(folder):
    """The official client, and `harness mcp` as its child."""
    command = ["-P", "-m", "harness", "mcp"]
    return Client(
        StdioServerParameters(command=sys.executable, args=command, cwd=folder, env=dict(os.environ))
    )


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return result.content[0].text


def tokens(document):
    return len(json.dumps(document)) / 4


async def outcome(client, started):
    status = await use(client, "status", run=started["run"], wait=50)
    assert not status["running"]
    return {task["id"]: task for task in status["tasks"]}


@pytest.mark.slow
async def test_a_run_returns_at_once_and_outlives_its_client(crew, project):
    crew.hire({"a": "await go; echo A > a.txt"}, checks=["seq 5000"])
    async with connect(project.path) as client:
        started = await use(client, "run", tasks=[{"id": "a", "prompt": "Do a"}, "plain"])
        assert started["tasks"] == ["a", "plain"]
        short = await client.call_tool("status", {})
        assert short.structured_content["running"]
        assert json.loads(short.content[0].text) == short.structured_content
    crew.signal("go")
    async with connect(project.path) as client:
        tasks = await outcome(client, started)
    assert [task["state"] for task in tasks.values()] == ["merged", "merged"]
    assert project.read("a.txt") == "A\n"
    output = tasks["a"]["checks"][0]["output"]
    assert len(output) < 2100 and output.strip().endswith("5000")


@pytest.mark.slow
async def test_a_client_reviews_merges_and_stops(crew, project):
    crew.hire({"slow": "signal begun; await never"}, reviewer={"bad": "reject Wrong"})
    project.branch("good", {"c.txt": "c\n"})
    project.branch("bad", {"a.txt": "x\n"})
    async with connect(project.path) as client:
        tasks = await outcome(client, await use(client, "review", refs=["good", "bad"]))
        assert tasks["good"]["state"] == "ready"
        assert tasks["bad"]["reviews"][0]["findings"][0]["message"] == "Wrong"

        tasks = await outcome(client, await use(client, "merge", refs=["good"]))
        assert tasks["good"]["state"] == "merged" and project.read("c.txt") == "c\n"

        started = await use(client, "run", tasks=["slow"])
        crew.wait("begun")
        assert f"Did you mean '{started['run']}/slow'" in await refusal(
            client, "stop", run=started["run"], task="slo"
        )
        assert await use(client, "stop") == {"run": started["run"], "stopping": True}
        assert (await outcome(client, started))["slow"]["state"] == "stopped"
        assert not (await use(client, "stop"))["stopping"]


@pytest.mark.slow
async def test_no_tool_takes_a_command_a_backend_or_a_right(crew, project):
    crew.hire()
    async with connect(project.path) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name: sorted(tool.input_schema["properties"]) for tool in tools} == {
            "run": ["goal", "no_merge", "onto", "tasks"],
            "review": ["base", "intent", "refs"],
            "merge": ["intent", "onto", "refs", "strategy"],
            "status": ["run", "wait"],
            "show": ["tasks"],
            "diff": ["offset", "paths", "task"],
            "stop": ["run", "task"],
            "list": ["all"],
            "send": ["at", "finding", "task", "text"],
            "drop": ["tasks"],
        }
        assert tokens([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]) <= 2000
        for name in ("checks", "backend", "tools", "agent"):
            assert name in await refusal(client, "run", tasks=[{"prompt": "Do it", name: "true"}])
        for name in ("check", "backend", "plan", "no_review", "repo"):
            assert f"no argument {name!r}" in await refusal(client, "run", tasks=["Do it"], **{name: "true"})
        assert "There is nothing to do" in await refusal(client, "run")
        assert "nowhere" in await refusal(client, "merge", refs=["nowhere"])
        assert "no run in this repository" in await refusal(client, "status")


async def test_a_wordy_status_stays_short_and_show_and_diff_give_the_rest(crew, project):
    words = "word " * 2000
    findings = [{"path": "big.txt", "line": 1, "severity": "minor", "message": words}] * 9
    verdict = {"status": "ok", "verdict": "approve", "summary": words, "findings": findings}
    done = {"status": "ok", "summary": words, "risks": [words] * 9}
    writer = f"seq 9000 > big.txt; echo x > small.txt; result '{json.dumps(done)}'"
    crew.hire(writer, f"result '{json.dumps(verdict)}'", checks=["seq 5000"])
    await asyncio.to_thread(crew.run, *"abcd", no_merge=True)
    async with Client(Server(project.path)) as client:
        result = await client.call_tool("status", {})
        status, text = result.structured_content, result.content[0].text
        assert len(text + json.dumps(status, separators=",:")) / 4 <= 2000 and "show" in status["shortened"]
        assert [task["state"] for task in json.loads(text)["tasks"]] == ["ready"] * 4 and "`show`" in text
        assert all(task["reviews"][0]["findings"] for task in status["tasks"])
        assert [task["concerns"][-1] for task in status["tasks"]] == ["minor findings"] * 4
        (shown,) = (await use(client, "show", tasks=["a"]))["tasks"]
        assert shown["files"][0] == {"path": "big.txt", "status": "new", "added": 9000, "removed": 0}
        assert len((await use(client, "show"))["tasks"]) == 4
        part, text = {"next_offset": 0}, ""
        while part["next_offset"] is not None:
            part = await use(client, "diff", task="a", offset=part["next_offset"])
            text += part["diff"]
        assert text.strip() == project.git("diff", "main", shown["commit"]) and len(part["diff"]) < len(text)
        assert "big.txt" not in (await use(client, "diff", task="a", paths=["small.txt"]))["diff"]
        assert "no task 'zz'" in await refusal(client, "diff", task="zz")


def test_a_missing_extra_is_named_with_its_install_command():
    without = "import sys; sys.modules['mcp'] = None; from harness.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", without, "mcp"], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install -e '.[mcp]'" in done.stderr and not done.stdout


@pytest.mark.slow
async def test_a_client_lists_sends_and_drops(crew, project):
    asks = """result '{"status": "blocked", "summary": "Which?"}'"""
    crew.hire(f'if grep -q Postgres "$PROMPT"; then echo pg > t.txt; else touch half; {asks}; fi')
    async with connect(project.path) as client:
        await outcome(client, await use(client, "run", tasks=["t", "u"]))
        first, second = (await use(client, "list"))["tasks"]
        assert (first["state"], first["needs_decision"]) == ("blocked", True)
        tasks = await outcome(client, await use(client, "send", task=first["name"], text="Postgres"))
        assert (tasks["t"]["state"], tasks["u"]["state"]) == ("merged", "blocked")
        dropped = await use(client, "drop", tasks=[second["name"]])
        assert project.git("ls-tree", "--name-only", dropped["saved"][0], "half") == "half"
        assert (await use(client, "list"))["tasks"] == []
        crew.hire("echo sqlite > t.txt")
        tasks = await outcome(client, await use(client, "send", task="t", text="Smaller", at="t.txt:1"))
        assert tasks["t"]["state"] == "merged" and "> 1 | pg" in crew.prompts("t")[-1]
