import re
from pathlib import Path

import pytest

from harness.core.conversation import Message
from harness.core.errors import ContextOverflow
from tests.support.scripted_agent import DONE, call, turn


def reads(agent, count, size=3000):
    agent.tree.write({f"{n}.txt": f"text of {n}\n" + "word\n" * (size // 9) for n in range(count)})
    return [call("read", path=f"{n}.txt") for n in range(count)]


def overflow(window=None):
    error = ContextOverflow("too long")
    error.window = window
    return error


async def test_a_long_conversation_stays_in_the_window_with_its_requests_and_latest_turns(agent):
    await agent.run(DONE)
    agent.parent.news = ["Use tabs."]
    await agent.run(*reads(agent, 40), DONE, window=8000, followup="Mend the test.")
    for number, request in enumerate(agent.model.requests[1:]):
        assert len(request.model_dump_json(exclude_defaults=True)) < 8000 * 5
        assert request.messages[0].text.startswith("Do the task.") and request.messages[1].role != "tool"
        assert f"text of {number}\n" in request.messages[-1].text
    head = agent.sent[0].text
    assert "Mend the test." in head and "Use tabs." in head and '"0.txt"' in head
    await agent.run(DONE, window=8000, followup="More.")
    assert agent.sent[0].text == head


async def test_what_compaction_drops_can_be_read(agent):
    await agent.run(*reads(agent, 10), overflow(), DONE)
    assert "text of 0\n" not in "".join(one.text for one in agent.sent)
    assert "text of 0\n" in Path(re.search(r"is in (\S+)", agent.sent[0].text)[1]).read_text()


async def test_a_servers_own_token_count_brings_compaction_forward(agent):
    def dense(step):
        def reply(request):
            said = turn(step)
            said.usage.input_tokens = len(request.model_dump_json(exclude_defaults=True)) // 2
            assert said.usage.input_tokens < 12_000
            return said

        return reply

    assert (await agent.run(*map(dense, reads(agent, 20)), DONE, window=12_000)).status == "ok"


async def test_one_turn_with_too_many_results_is_shortened_not_dropped(agent):
    await agent.run(turn(*reads(agent, 10, 7000)), DONE, window=8000)
    assert all(f"text of {n}\n" in one.text and "[Cut." in one.text for n, one in enumerate(agent.sent[-10:]))


async def test_a_first_prompt_that_cannot_fit_is_never_sent_or_cut(agent):
    with pytest.raises(ContextOverflow) as raised:
        await agent.run(window=8000, prompt="diff " * 8000)
    assert raised.value.window == 8000 and not agent.model.requests
    await agent.run(DONE, window=8000, prompt="One part.")
    assert [one.text for one in agent.sent] == ["One part."]


async def test_a_servers_refusal_of_the_first_prompt_comes_with_its_window(agent):
    with pytest.raises(ContextOverflow) as raised:
        await agent.run(overflow(512))
    assert raised.value.window == 512


async def test_a_reply_to_a_prompt_that_the_server_must_have_cut_does_not_count(agent):
    def learn(request):
        agent.model.window = 4096
        return DONE

    with pytest.raises(ContextOverflow):
        await agent.run(learn, role="reviewer", prompt="diff " * 8000)


async def test_a_server_that_refuses_everything_is_not_asked_for_ever(agent):
    with pytest.raises(ContextOverflow):
        await agent.run(*reads(agent, 10), *[overflow()] * 8)


async def test_an_inherited_history_gives_way_to_the_task(agent):
    history = [Message(role="user", text="Old."), *[Message(role="assistant", text="word " * 2000)] * 9]
    await agent.run(DONE, window=8000, history=history)
    assert len(agent.sent) == 1 and agent.sent[0].text.startswith("Do the task.")
