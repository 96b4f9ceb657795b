import pytest

from harness.backends.builtin import BuiltinBackend
from harness.core.errors import AgentError, HarnessError
from harness.core.protocols import Tool
from harness.providers.models import Providers
from tests.support.model_server import Call, Fail, ModelServer, Say, call
from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture
def agent(project):
    return ScriptedAgent(project)


@pytest.fixture
def over_http(agent, monkeypatch):
    async def run(model, script, **fields):
        with ModelServer(script) as server:
            for name, url in (("OPENAI", f"{server.url}/v1"), ("ANTHROPIC", server.url)):
                monkeypatch.setenv(f"{name}_BASE_URL", url)
                monkeypatch.setenv(f"{name}_API_KEY", "scripted-key")
            providers = Providers({})
            try:
                envelope = agent.envelope(model=model, **fields)
                return await BuiltinBackend(providers.get).run(envelope, agent.parent), server.requests
            finally:
                await providers.aclose()

    return run


@pytest.mark.parametrize("model", ["openai/scripted", "anthropic/scripted"])
async def test_a_retried_or_cut_turn_runs_no_tool_twice_or_in_part(agent, over_http, model):
    cut = Say(calls=[Call("write", '{"path": "a.txt", "content": "hal')], cut=True)
    busy = Fail(429, headers={"Retry-After": "0"})
    script = [call("bash", command="echo x >> a.txt"), busy, cut, call("finish", status="ok")]
    result, requests = await over_http(model, script)
    assert result.status == "ok" and agent.tree.read("a.txt") == "a\nx\n"
    assert "smaller" in requests[-1].results[-1]


async def test_thinking_is_sent_back_unchanged_by_a_later_start(over_http):
    thinking = [
        {"type": "thinking", "thinking": "Hm \u2028 é", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "b3BhcXVl"},
    ]
    await over_http("anthropic/scripted", [Say(calls=[Call("ls", {})], thinking=thinking)], max_turns=1)
    _, requests = await over_http("anthropic/scripted", [call("finish", status="ok")])
    assert requests[0].messages[1]["content"][:2] == thinking


async def test_a_memory_that_cannot_be_written_fails_that_agent(agent):
    agent.memory.write_text("a file")
    with pytest.raises(AgentError, match="memory"):
        await agent.run()


def test_a_programs_tool_cannot_take_a_built_in_name():
    with pytest.raises(HarnessError, match="two tools named 'read'"):
        BuiltinBackend(lambda _: None, [Tool("read", "", {}, str, read_only=True)])
