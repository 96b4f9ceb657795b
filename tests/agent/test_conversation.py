import pytest

from harness.core.protocols import Tool
from tests.support.scripted_agent import DONE, call, turn

KEY = "sk-test-0123456789"


@pytest.mark.parametrize("ending", [[DONE], ["Hm.", '{"status": "ok"}']])
async def test_after_a_crash_at_any_point_no_turn_is_paid_for_and_no_tool_run_again(agent, ending):
    ran = []
    tools = {"further": [Tool("mark", "", {}, lambda args, _: str(ran.append(args["n"])))], "tools": ["mark"]}
    script = [turn(call("mark", n=0), call("mark", n=0.5)), call("mark", n=1), *ending]
    await agent.run(*script, **tools)
    file = agent.memory / "conversation.jsonl"
    lines = file.read_bytes().splitlines(keepends=True)
    for count, line in enumerate(lines):
        for torn in (b"", line[: len(line) // 2], line[:-1], b"\0" * 9 + b"\n"):
            saved = b"".join(lines[:count])
            file.write_bytes(saved + torn)
            ran.clear()
            paid = saved.count(b'"reply": true')
            assert (await agent.run(*script[paid:], **tools)).status == "ok"
            assert not agent.model.steps and all(n >= paid for n in ran)
            for request in agent.model.requests:
                calls = sum(len(one.calls) for one in request.messages)
                assert calls == sum(one.role == "tool" for one in request.messages)
            assert (await agent.run(**tools)).status == "ok"


async def test_a_key_reaches_neither_the_model_nor_the_disk_nor_the_journal(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    agent.tree.write({"env": f"KEY={KEY}\n"})
    await agent.run(call("read", path="env"), call("bash", command="seq 30000; cat env"), DONE, prompt=KEY)
    assert KEY not in str(agent.model.requests) and "KEY=[redacted]" in agent.sent[-1].text
    said = turn(call("grep", pattern=KEY), text=KEY)
    said.message.blocks = [{"type": "thinking", "thinking": KEY}]
    await agent.use(said)
    saved = [file.read_text() for file in agent.memory.rglob("*") if file.is_file()]
    assert len(saved) == 2 and KEY not in str([saved, agent.parent.events])
    await agent.use()
    assert not any(one.blocks for one in agent.sent)
