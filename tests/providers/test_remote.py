"""What holds in all three formats."""

import json

import pytest

from harness.core.conversation import DEFAULT_WINDOW, Message, Request, ToolSpec
from harness.core.errors import AgentError, ContextOverflow
from tests.support.model_server import Call, Fail, Raw, Say, call

READ = ToolSpec(name="read", description="Read a file.", parameters={"type": "object", "properties": {}})


def answered(request, reply):
    results = [
        Message(role="tool", call_id=one.id, text=f"result of {one.id}") for one in reply.message.calls
    ]
    return request.model_copy(update={"messages": [*request.messages, reply.message, *results]})


async def test_a_turn_comes_back_whole_and_its_results_are_sent_on(serve, api, hello):
    calls = [Call("read", {"path": "a"}, "one"), Call("read", {"path": "é"}, "two")]
    model, server = serve(api, [Say("Looking.", calls, 120, 30, cached_tokens=100), "Done."])
    request = hello.model_copy(update={"tools": [READ]})

    reply = await model.complete(request)
    await model.complete(answered(request, reply))

    assert (reply.message.text, reply.cut) == ("Looking.", False)
    got = [(one.id, one.name, json.loads(one.arguments)) for one in reply.message.calls]
    assert got == [("one", "read", {"path": "a"}), ("two", "read", {"path": "é"})]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (120, 30)
    seen = server.requests[1]
    assert (seen.system, seen.prompt, seen.tools) == ("Be brief.", "Hello", ["read"])
    assert seen.results == ["result of one", "result of two"]
    assert "Looking." in seen.text


@pytest.mark.parametrize("cut", [True, False])
async def test_a_call_cut_in_mid_string_is_never_repaired(serve, api, hello, cut):
    broken = '{"path": "a.txt", "content": "half of'
    model, _ = serve(api, [Say(calls=[Call("write", broken)], cut=cut)])
    reply = await model.complete(hello)
    assert (reply.message.calls[0].arguments, reply.cut) == (broken, cut)


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_a_broken_call_goes_back_as_an_empty_object(serve, api, hello):
    model, server = serve(api, [Say(calls=[Call("write", '{"content": "half of')], cut=True), "Sorry."])
    await model.complete(answered(hello, await model.complete(hello)))
    assert "half of" not in server.requests[1].text
    assert "{}" in server.requests[1].text


async def test_lone_surrogates_are_neither_sent_nor_handed_on(serve, api):
    model, server = serve(api, ["a\ud83db"])
    reply = await model.complete(Request(system="", messages=[Message(role="user", text="caf\udce9.txt")]))
    assert server.requests[0].prompt == "caf?.txt"
    assert json.loads(reply.message.model_dump_json())["text"] == "a\ufffdb"


async def test_a_character_split_between_two_deltas_is_joined(serve, hello):
    model, _ = serve("chat", ["\ud83d\ude00"])
    assert (await model.complete(hello)).message.text == "😀"


@pytest.mark.parametrize(
    ("api", "name", "dollars"),
    [
        ("messages", "claude-haiku-4-5", (1_000 * 1 + 9_000 * 0.1 + 500 * 5) / 1e6),
        ("responses", "gpt-4o-2024-08-06", (1_000 * 2.5 + 9_000 * 1.25 + 500 * 10) / 1e6),
        ("chat", "a-model-that-nobody-lists", None),
        ("ollama", "gpt-oss-20b", None),
    ],
)
async def test_cost_counts_cached_tokens_at_their_price_and_is_never_guessed(
    serve, hello, api, name, dollars
):
    model, _ = serve(api, [Say("Hi", input_tokens=10_000, cached_tokens=9_000, output_tokens=500)], name)
    assert (await model.complete(hello)).usage.cost_usd == pytest.approx(dollars)


@pytest.mark.parametrize("say", [Say("Hi", [], 0, 0), Say("Hi", [], 10, 5, cached_tokens=99)])
async def test_missing_or_impossible_counts_have_no_cost(serve, hello, say):
    model, _ = serve("chat", [say], "gpt-4o")
    assert (await model.complete(hello)).usage.cost_usd is None


async def test_the_window_is_the_users_figure_else_the_listed_one_else_the_default(serve):
    assert serve("messages", [], "claude-haiku-4-5", window=5000)[0].window == 5000
    assert serve("messages", [], "claude-haiku-4-5")[0].window == 200_000
    assert serve("chat", [])[0].window == DEFAULT_WINDOW


async def test_the_window_is_learnt_from_a_refusal(serve, hello):
    error = {"type": "exceed_context_size_error", "n_prompt_tokens": 9031, "n_ctx": 8192}
    model, _ = serve("chat", [Fail(400, "try increasing it", error=error)])
    with pytest.raises(ContextOverflow) as raised:
        await model.complete(hello)
    assert raised.value.window == model.window == 8192


async def test_reasoning_that_went_stale_is_left_out_from_then_on(serve, hello):
    def thought(signature):
        return Say(
            calls=[Call("ls", {})], thinking=[{"type": "thinking", "thinking": "", "signature": signature}]
        )

    stale = Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    model, server = serve("messages", [thought("OLD"), stale, thought("NEW"), "Done."])
    request = hello
    for _ in range(3):
        request = answered(request, await model.complete(request))
    sent = [("OLD" in seen.text, "NEW" in seen.text) for seen in server.requests]
    assert sent == [(False, False), (True, False), (False, False), (False, True)]


async def test_a_conversation_continues_under_another_api(serve, api, hello):
    blocks = {
        "chat": {"type": "chat", "fields": {"reasoning_content": "FOREIGN"}},
        "responses": {"type": "reasoning", "encrypted_content": "FOREIGN"},
        "messages": {"type": "redacted_thinking", "data": "FOREIGN"},
    }
    model, server = serve(api, [call("ls"), call("ls")])
    for other in blocks.keys() - {api}:
        turn = Message(role="assistant", text="Earlier.", blocks=[blocks[other]])
        await model.complete(Request(system="", messages=[*hello.messages, turn, *hello.messages]))
        assert "Earlier." in server.requests[-1].text
        assert "FOREIGN" not in server.requests[-1].text


async def test_a_turn_that_a_content_filter_ended_is_an_error(serve, hello):
    model, _ = serve("chat", [Raw([{"choices": [{"delta": {}, "finish_reason": "content_filter"}]}])])
    with pytest.raises(AgentError, match="content policy"):
        await model.complete(hello)
