import asyncio

import pytest

from harness.agent.agent import INTERRUPTED, NOT_RUN, TRY_AGAIN
from harness.core.conversation import Message
from harness.core.errors import AgentError
from harness.core.protocols import Tool
from tests.support.scripted_agent import DONE, call, turn


async def test_rework_continues_the_conversation(agent):
    await agent.run(call("ls"), DONE)
    before = agent.sent
    await agent.run(DONE, prompt="Do the task. Mend the test.", followup="Mend the test.")
    assert agent.sent[: len(before)] == before
    assert [one.role for one in agent.sent[len(before) :]] == ["assistant", "tool", "user"]
    assert agent.sent[-1].text == "Mend the test."


async def test_an_agent_without_a_memory_gets_the_whole_prompt(agent):
    await agent.run(DONE, followup="Mend the test.")
    assert [one.text for one in agent.sent] == ["Do the task."]


async def test_a_result_is_not_paid_for_twice_nor_given_for_another_request(agent):
    first = await agent.run(DONE)
    assert await agent.run() == first
    assert (await agent.run(call("finish", status="blocked"), prompt="Other.")).status == "blocked"
    assert agent.sent[-1].text == "Other."


async def test_an_agent_that_the_sandbox_stopped_tries_again(agent):
    await agent.run(call("finish", status="failed", summary="/x: EROFS, EACCES, EPERM"))
    assert (await agent.run(DONE)).status == "ok"
    assert agent.sent[-1].text == TRY_AGAIN


async def test_a_followup_that_was_already_saved_is_not_said_twice(agent):
    await agent.run(DONE)
    with pytest.raises(AgentError):
        await agent.run(AgentError("down"), followup="Mend it.")
    await agent.run(DONE, followup="Mend it.")
    assert [one.text for one in agent.sent].count("Mend it.") == 1


async def test_an_interrupted_turn_says_which_calls_ran(agent):
    reached = asyncio.Event()

    async def hang(arguments, path):
        reached.set()
        await asyncio.Event().wait()

    calls = call("bash", command="echo x >> count"), call("hang"), call("write", path="late", content="")
    further = [Tool("hang", "", {}, hang)]
    running = asyncio.create_task(agent.run(turn(*calls), further=further, tools=["bash", "hang", "write"]))
    await reached.wait()
    running.cancel()
    await asyncio.wait([running])
    await agent.run(DONE)
    assert [one.text for one in agent.sent[-3:]] == ["[Exit status 0, no output]", INTERRUPTED, NOT_RUN]
    assert agent.tree.read("count") == "x\n" and not (agent.tree.path / "late").exists()


async def test_a_forked_child_starts_with_its_history(agent):
    history = [Message(role="user", text="Earlier."), Message(role="assistant", text="Yes.")]
    await agent.run(call("ls"), DONE, history=history)
    await agent.run(DONE, history=history, followup="More.")
    assert [one.text for one in agent.sent[:4]] == ["Earlier.", "Yes.", "Do the task.", ""]
