import json

import pytest

from harness.core.conversation import Request
from tests.support.model_server import Raw


def stream(*deltas, usage=None):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Raw([*chunks, {"choices": [{"finish_reason": "stop"}], "usage": usage}, "[DONE]"])


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


A, B = '{"path": "a"}', '{"path": "b"}'
WAYS = {
    "both at index 0": [
        piece(A[:4], "read", id="x", index=0),
        piece(A[4:], index=0),
        piece(B[:4], "read", id="y", index=0),
        piece(B[4:], index=0),
    ],
    "no index": [piece(A[:4], "read", id="x"), piece(A[4:]), piece(B[:4], "read", id="y"), piece(B[4:])],
    "interleaved": [
        piece(A[:4], "read", id="x", index=0),
        piece(B[:4], "read", id="y", index=1),
        piece(A[4:], index=0, id=""),
        piece(B[4:], index=1, id=None),
    ],
    "id and name repeated": [
        piece(A[:4], "read", id="x"),
        piece(B, "read", id="y"),
        piece(A[4:], "read", id="x"),
    ],
    "no id": [piece(A, "read", index=0), piece(B, "read", index=1)],
    "one id for both": [piece(A, "read", id="x", index=0), piece(B, "read", id="x", index=1)],
    "objects": [piece({"path": "a"}, "read", id="x"), piece({"path": "b"}, "read", id="y")],
}


@pytest.mark.parametrize("way", WAYS)
async def test_two_calls_keep_their_own_arguments_however_they_are_streamed(serve, hello, way):
    model, _ = serve("chat", [stream(*WAYS[way])])
    calls = (await model.complete(hello)).message.calls
    assert [(call.name, call.arguments) for call in calls] == [("read", A), ("read", B)]
    assert len({call.id for call in calls} - {""}) == 2


async def test_a_server_that_ignores_stream_is_understood(serve, hello):
    calls = [{"function": {"name": "read", "arguments": arguments}} for arguments in (A, B)]
    whole = {"choices": [{"message": {"content": "Hi", "tool_calls": calls}}], "usage": {"prompt_tokens": 7}}
    model, _ = serve("chat", [Raw([json.dumps(whole, indent=2).encode()], "application/json")])
    reply = await model.complete(hello)
    assert (reply.message.text, reply.usage.input_tokens) == ("Hi", 7)
    assert [call.arguments for call in reply.message.calls] == [A, B]


async def test_reasoning_and_signatures_go_back_with_their_turn(serve, hello):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    extra = {"google": {"thought_signature": "abc"}}
    first = stream(
        {"reasoning_content": "Let me ", "reasoning_details": [{**text, "text": "Let me "}]},
        {"reasoning_content": "look.", "reasoning_details": [{**text, "text": "look."}]},
        {"reasoning_details": [{**text, "signature": "sig"}, sealed]},
        piece(A, "read", id="x", extra_content=extra),
    )
    model, server = serve("chat", [first, "Done."])
    reply = await model.complete(hello)
    await model.complete(Request(system="", messages=[reply.message]))

    sent = server.requests[1].messages[0]
    assert reply.message.text == ""
    assert sent["reasoning_content"] == "Let me look."
    assert sent["reasoning_details"] == [{**text, "text": "Let me look.", "signature": "sig"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == extra


async def test_openrouter_is_asked_to_cache_and_its_own_charge_is_the_cost(serve, hello):
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.25}
    model, server = serve(
        "openrouter", [stream({"content": "Hi"}, usage=usage)], "anthropic/claude-haiku-4.5"
    )
    assert (await model.complete(hello)).usage.cost_usd == 0.25
    assert server.requests[0].body["cache_control"] == {"type": "ephemeral"}
