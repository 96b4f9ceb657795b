"""OpenAI's Responses API. Nothing is stored there, so encrypted reasoning travels with each request."""

from collections.abc import AsyncIterator

from harness.core.conversation import Message, Request, ToolCall
from harness.providers.wire import Json, Turn, bearer

PATH = "/responses"
ITEMS = ("reasoning", "message", "function_call")
headers = bearer


def body(model: str, request: Request) -> Json:
    return {
        "model": model,
        "instructions": request.system,
        "input": [item for message in request.messages for item in _items(message)],
        # A strict schema would make every optional argument required.
        "tools": [{"type": "function", **tool.model_dump(), "strict": False} for tool in request.tools],
        "store": False,
        "stream": True,
    }


def _items(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    if message.blocks and all(block.get("type") in ITEMS for block in message.blocks):
        return message.blocks
    text = [{"role": message.role, "content": message.text}] if message.text else []
    return text + [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]


async def read(events: AsyncIterator[Json]) -> Turn | None:
    items = []
    async for event in events:
        match event.get("type"):
            case "response.output_item.done":
                items.append(event["item"])
            case "response.completed" | "response.incomplete":
                return _turn(event["response"], items or event["response"].get("output") or [])
    return None


def _turn(response: Json, items: list[Json]) -> Turn:
    reason = (response.get("incomplete_details") or {}).get("reason")
    usage = response.get("usage") or {}
    cached = usage.get("input_tokens_details") or {}
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    calls = [
        ToolCall(id=item["call_id"], name=item["name"], arguments=item["arguments"])
        for item in items
        if item["type"] == "function_call"
    ]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    # The API refuses reasoning that comes back without the item that it led to.
    whole = not reason and (text or calls)
    return Turn(
        Message(role="assistant", text=text, calls=calls, blocks=items if whole else []),
        cut=bool(reason),
        declined=reason == "content_filter",
        input_tokens=int(usage.get("input_tokens") or 0),
        cache_read_tokens=int(cached.get("cached_tokens") or 0),
        cache_write_tokens=int(cached.get("cache_write_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
    )
