import json

from harness.core.conversation import Message, Request, ToolCall
from tests.support.model_server import Call, Raw, Say, messages_events

THINKING = [
    {"type": "thinking", "thinking": "First, look.\n", "signature": "c2ln+/=="},
    {"type": "redacted_thinking", "data": "b3BhcXVl"},
]


async def test_thinking_goes_back_unchanged_and_in_order_after_a_save(serve, hello):
    say = Say("Looking.", [Call("read", {"path": "a"}, "one")], thinking=THINKING)
    model, server = serve("messages", [say, "Done."])
    saved = (await model.complete(hello)).message.model_dump_json()
    result = Message(role="tool", call_id="one", text="alpha")
    await model.complete(
        Request(system="", messages=[*hello.messages, Message.model_validate_json(saved), result])
    )

    assert server.requests[1].messages[1]["content"] == [
        *THINKING,
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "one", "name": "read", "input": {"path": "a"}},
    ]


async def test_thinking_that_was_cut_off_does_not_go_back(serve, hello):
    model, server = serve("messages", [Say(thinking=[{**THINKING[0], "signature": ""}], cut=True), "Done."])
    reply = await model.complete(hello)
    await model.complete(Request(system="", messages=[*hello.messages, reply.message, *hello.messages]))
    assert reply.cut
    assert [turn["role"] for turn in server.requests[1].messages] == ["user"]


async def test_results_share_a_turn_and_the_system_prompt_and_last_two_turns_are_cached(serve, hello):
    def round_trip(*ids):
        calls = [ToolCall(id=id, name="ls", arguments="{}") for id in ids]
        results = [Message(role="tool", call_id=id, text="x", failed=id == "c") for id in ids]
        return [Message(role="assistant", text="\n", calls=calls), *results]

    model, server = serve("messages", ["Done."])
    notice = Message(role="user", text="A notice.")
    await model.complete(
        Request(system="Rules.", messages=[*hello.messages, *round_trip("a"), *round_trip("b", "c"), notice])
    )

    seen = server.requests[0]
    marks = [["cache_control" in block for block in turn["content"]] for turn in seen.messages]
    assert marks == [[False], [False], [True], [False, False], [False, False, True]]
    assert [block.get("is_error") for block in seen.messages[-1]["content"]] == [False, True, None]
    assert seen.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert (seen.path, seen.headers["x-api-key"]) == ("/v1/messages", "sk-secret-123")


async def test_cache_writes_count_as_input_at_their_own_price(serve, hello):
    events = list(messages_events(Say("Hi", input_tokens=100)))
    events[-2]["usage"] = {"input_tokens": None, "cache_creation_input_tokens": 8000, "output_tokens": 0}
    model, _ = serve("messages", [Raw([{"type": "something_new"}, *events])], "claude-haiku-4-5")
    usage = (await model.complete(hello)).usage
    assert (usage.input_tokens, usage.cost_usd) == (8100, (100 * 1 + 8000 * 1.25) / 1e6)


async def test_a_server_that_ignores_stream_is_understood(serve, hello):
    content = [{"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "one", "name": "ls", "input": {}}]
    whole = {"type": "message", "content": content, "stop_reason": "tool_use", "usage": {"input_tokens": 7}}
    model, _ = serve("messages", [Raw([json.dumps(whole).encode()], "application/json")])
    reply = await model.complete(hello)
    assert (reply.message.text, reply.usage.input_tokens) == ("Hi", 7)
    assert reply.message.calls == [ToolCall(id="one", name="ls", arguments="{}")]
