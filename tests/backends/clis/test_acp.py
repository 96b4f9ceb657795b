"""An agent under [backends] that speaks the Agent Client Protocol, played by a scripted stand-in."""

import pytest

from harness.backends.clis import acp
from harness.core.errors import AgentError, UsageLimit
from harness.core.events import AgentOutput, ToolCalled, ToolReturned
from tests.support.cli_agents import APPROVE, DONE, Listener

HELLO = ["answer", {"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}]
NEW = ["answer", {"result": {"sessionId": "s"}}]


def chunk(text):
    return ["update", {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}]


def turn(text, stop="end_turn"):
    return [chunk(text[:5]), chunk(text[5:]), ["answer", {"result": {"stopReason": stop}}]]


def ask(kind, *paths, call="c"):
    return ["ask", {"toolCallId": call, "kind": kind, "locations": [{"path": path} for path in paths]}]


def ended(call):
    return ["update", {"sessionUpdate": "tool_call_update", "toolCallId": call, "status": "completed"}]


def error(code, message):
    return ["answer", {"error": {"code": code, "message": message}}]


def prompts(stand_in):
    return [params["prompt"][0]["text"] for params in stand_in.logged("params") if "prompt" in params]


async def test_updates_become_events_and_unknown_ones_are_ignored(stand_in, capfd):
    steps = [["update", {"sessionUpdate": "new"}], chunk("Let me see."), ask("edit", "a.txt"), ended("c")]
    parent = Listener()
    result = await stand_in.run("mine", ["Starting...", HELLO, NEW, *steps, *turn(DONE)], parent=parent)
    assert result.summary == "Done." and parent.asked == ["a.txt"]
    assert [type(event) for event in parent.events] == [AgentOutput, ToolCalled, ToolReturned, AgentOutput]
    assert stand_in.logged("chosen") == ["allow_once"]
    assert prompts(stand_in)[0].startswith("THE ROLE") and not capfd.readouterr().err


@pytest.mark.parametrize("fresh", [10, 110], ids=["cache-apart", "cache-included"])
async def test_the_tokens_that_end_a_turn_are_counted(stand_in, fresh):
    usage = {"inputTokens": fresh, "cachedReadTokens": 100, "outputTokens": 5, "thoughtTokens": None}
    end = ["answer", {"result": {"stopReason": "end_turn", "usage": usage | {"totalTokens": 115}}}]
    parent = Listener()
    await stand_in.run("mine", [HELLO, NEW, chunk(DONE), end], parent=parent)
    assert (parent.usage.input_tokens, parent.usage.output_tokens) == (110, 5)


@pytest.mark.parametrize("kind", ["edit", "delete", "move", "execute", "fetch", "switch_mode", "other"])
async def test_a_reviewer_is_refused_all_but_reading(stand_in, kind):
    steps = [HELLO, NEW, ask("read", call="r"), ask(kind, "a.txt"), *turn(APPROVE), *turn(APPROVE)]
    await stand_in.run("mine", steps, role="reviewer")
    assert stand_in.logged("chosen") == ["allow_once", "reject_once"]


async def test_nothing_is_allowed_until_the_agent_was_sent_why_it_was_refused(stand_in):
    tries = [ask("edit", "a.txt", call=call) for call in "123"]
    steps = [HELLO, NEW, *tries[:2], *turn("I gave up."), tries[2], *turn(DONE)]
    await stand_in.run("mine", steps, parent=Listener({"a.txt": ["IT HAS CHANGED"]}))
    assert stand_in.logged("chosen") == ["reject_once", "reject_once", "allow_once"]
    assert "IT HAS CHANGED" in prompts(stand_in)[1]


async def test_rework_loads_the_session_and_drops_its_replay(stand_in):
    await stand_in.run("mine", [HELLO, NEW, *turn(DONE)])
    loaded = [chunk("An old reply."), ["answer", {"result": {}}]]
    await stand_in.run(
        "mine", [HELLO, *loaded, *turn(DONE)], parent=(parent := Listener()), followup="Again."
    )
    assert prompts(stand_in)[1] == "Again." and [event.text for event in parent.of(AgentOutput)] == [DONE]


async def test_a_session_that_cannot_be_loaded_starts_again(stand_in):
    await stand_in.run("mine", [HELLO, NEW, *turn(DONE)])
    await stand_in.run("mine", [HELLO, error(-32002, "Not found"), NEW, *turn(DONE)], followup="Again.")
    assert prompts(stand_in)[1] == prompts(stand_in)[0]


@pytest.mark.parametrize(("model", "values"), [("lab/big", ["big"]), ("huge", [])])
async def test_the_model_is_chosen_among_those_on_offer(stand_in, model, values):
    choices = [{"group": "g", "name": "G", "options": [{"value": "big", "name": "Big"}]}]
    option = {
        "id": "m",
        "name": "M",
        "category": "model",
        "type": "select",
        "currentValue": "",
        "options": choices,
    }
    new = ["answer", {"result": {"sessionId": "s", "configOptions": [option]}}]
    chosen = [["answer", {"result": {"configOptions": []}}] for _ in values]
    await stand_in.run("mine", [HELLO, new, *chosen, *turn(DONE)], parent=(parent := Listener()), model=model)
    assert [params["value"] for params in stand_in.logged("params") if "value" in params] == values
    assert ("cannot run" in parent.of(AgentOutput)[0].text) == (not values)


async def test_an_agent_is_stopped_after_its_last_turn(stand_in):
    steps = [step for call in "123" for step in (ask("read", call=call), ended(call))]
    result = await stand_in.run("mine", [HELLO, NEW, *steps, ["hang"]], max_turns=2)
    assert result.status == "failed" and "max_turns" in result.summary


@pytest.mark.parametrize(
    ("steps", "kind", "cause"),
    [
        ([HELLO, error(-32000, "Authentication required")], AgentError, "could not log in"),
        ([HELLO, NEW, error(429, "Quota exceeded until 15:00")], UsageLimit, "until 15:00"),
        ([HELLO, NEW, *turn(DONE, "refusal")], AgentError, "stopped with 'refusal'"),
        ([HELLO, ["answer", {"result": 7}]], AgentError, "does not follow the protocol"),
        ([HELLO, NEW, chunk(DONE), ["exit", 3]], AgentError, "exited with status 3"),
    ],
)
async def test_a_failure_names_its_cause(stand_in, steps, kind, cause):
    with pytest.raises(kind, match=cause):
        await stand_in.run("mine", steps)


async def test_a_program_that_never_opens_a_session_fails_with_that_cause(stand_in, monkeypatch):
    monkeypatch.setattr(acp, "START_SECONDS", 0.05)
    with pytest.raises(AgentError, match="opened no session"):
        await stand_in.run("mine", [["hang"]])


@pytest.mark.slow
async def test_opencode_starts_again_when_another_copy_had_its_database_locked(stand_in):
    locked = [["stderr", "Error: Unexpected error\n\ndatabase is locked"], ["exit", 1]]
    assert (await stand_in.run("opencode", locked, [HELLO, NEW, *turn(DONE)])).status == "ok"
