from harness.core.conversation import Message, Request
from tests.support.model_server import Call, Say

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "b3BhcXVl"}


async def test_reasoning_goes_back_before_its_call_and_nothing_is_stored(serve, hello):
    model, server = serve("responses", [Say(calls=[Call("ls", {}, "one")], thinking=[REASONING]), "Done."])
    saved = (await model.complete(hello)).message.model_dump_json()
    result = Message(role="tool", call_id="one", text="a.txt")
    await model.complete(Request(system="", messages=[Message.model_validate_json(saved), result]))

    reasoning, call, output = server.requests[1].messages
    assert reasoning == REASONING
    assert (call["type"], call["id"], call["call_id"]) == ("function_call", "fc_one", "one")
    assert output == {"type": "function_call_output", "call_id": "one", "output": "a.txt"}
    assert server.requests[1].body["store"] is False


async def test_reasoning_that_led_to_nothing_does_not_go_back(serve, hello):
    model, server = serve("responses", [Say(thinking=[REASONING], cut=True), "Done."])
    reply = await model.complete(hello)
    await model.complete(Request(system="", messages=[*hello.messages, reply.message]))
    assert reply.cut
    assert server.requests[1].messages == [{"role": "user", "content": "Hello"}]
