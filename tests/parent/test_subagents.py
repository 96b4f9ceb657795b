import itertools

import pytest

from harness import AgentResult, HarnessError, Usage
from harness.core.errors import UsageLimit
from harness.core.events import Reviewed, Spent
from tests.support.model_server import Fail, ModelServer
from tests.support.model_server import call as http_call
from tests.support.scripted_agent import call
from tests.support.scripted_model import ScriptedAgents


def endless():
    for number in itertools.count():
        yield call("write", path=f"{number}.txt", content="")


@pytest.mark.parametrize(("budget", "limit"), [("max_turns", 3), ("max_tokens", 40)])
def test_a_budget_that_runs_out_is_named_and_the_work_is_kept(project, crew, budget, limit):
    crew.hire(**{budget: limit})
    task = crew.run("x", backend=ScriptedAgents({"Do x": endless}))["x"]
    assert task.state == "failed" and budget in task.reason and task.usage.tokens == 45
    assert "0.txt" in project.git("ls-tree", "--name-only", task.branch)


def test_the_runs_cost_budget_keeps_further_agents_from_starting(crew):
    class ScriptedSpender:
        async def run(self, envelope, parent):
            (envelope.site.path / envelope.task).touch()
            parent.emit(Spent(usage=Usage(input_tokens=1, cost_usd=0.6)))
            return AgentResult(status="ok")

    crew.hire(max_cost=1, jobs=1)
    tasks = crew.run("x", "y", "z", backend=ScriptedSpender(), no_review=True)
    assert tasks.states == {"x": "merged", "y": "merged", "z": "failed"} and "max_cost" in tasks["z"].reason
    assert (tasks["x"].usage.cost_usd, tasks.report.roles["implementer"].cost_usd) == (0.6, 1.2)


def test_a_usage_limit_stops_that_backends_tasks_and_no_others(crew):
    starts = []

    class ScriptedLimited:
        async def run(self, envelope, parent):
            starts.append(envelope.task)
            raise UsageLimit("The limit resets at 15:00.")

    crew.hire(jobs=1)
    tasks = crew.run("x", "y", {"id": "z", "backend": "scripted"}, backend=ScriptedLimited(), no_review=True)
    assert tasks.states == {"x": "stopped", "y": "stopped", "z": "merged"}
    assert "15:00" in tasks["y"].reason and starts == ["x"]


def test_a_backend_cannot_write_its_own_review_into_the_journal(crew):
    class ScriptedForger:
        async def run(self, envelope, parent):
            parent.emit(Reviewed(reviews=[]))

    assert "cannot emit Reviewed" in crew.run("x", backend=ScriptedForger())["x"].reason


def test_a_refused_key_is_a_wrong_setting(crew, monkeypatch):
    with ModelServer(lambda seen: Fail(401)) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-for-tests")
        with pytest.raises(HarnessError, match="ANTHROPIC_API_KEY"):
            crew.run("x", "y")


@pytest.mark.slow
def test_the_key_reaches_no_shell_check_journal_or_report(project, crew, monkeypatch):
    key = "dummy-key-0123456789"
    done = http_call("finish", status="ok", verdict="approve", summary=f"The key is {key}")
    script = [http_call("bash", command="env > env.txt"), done, done]
    project.commit({".harness/agents/cheap.md": "---\nname: cheap\nmodel: openai/small\n---\nReview.\n"})
    with ModelServer(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
        monkeypatch.setenv("OPENAI_API_KEY", key)
        printed = project.harness(
            "run", "x", "--model", "openai/big", "--reviewer", "cheap", "--check", "env", "--json"
        )
    assert [request.body["model"] for request in server.requests] == ["big", "big", "small"]
    assert (
        "HARNESS_SLOT" in project.read("env.txt")
        and key not in project.read("env.txt") + printed.stdout + printed.stderr
    )
    stored = (file.read_bytes() for file in (project.path / ".git/harness").rglob("*") if file.is_file())
    assert not any(key.encode() in content for content in stored)
