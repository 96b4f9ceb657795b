"""Anthropic's Messages API, with prompt caching and thinking blocks."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator

from harness.core.conversation import Message, Request, ToolCall
from harness.providers.wire import Json, Turn, as_object

PATH = "/v1/messages"
MAX_TOKENS = 32_000
"""The API requires a limit on the output. Every model since Claude 4 allows this one."""
VERSION = "2023-06-01"
"""Anthropic keeps each version working, and this is the one that gateways and local servers imitate."""
THINKING = ("thinking", "redacted_thinking")
CACHED = {"cache_control": {"type": "ephemeral"}}


def headers(key: str) -> dict[str, str]:
    return {"anthropic-version": VERSION, **({"x-api-key": key} if key else {})}


def body(model: str, request: Request) -> Json:
    turns = _turns(request.messages)
    # The last cache breakpoint writes the cache. The one before it is where the previous request wrote, which
    # the API would not find by itself behind a turn of many calls.
    for turn in [turn for turn in turns if turn["role"] == "user"][-2:]:
        turn["content"][-1] |= CACHED
    system = [{"type": "text", "text": request.system, **CACHED}]
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in request.tools
    ]
    return {
        "model": model,
        "max_tokens": MAX_TOKENS,
        **({"system": system} if request.system.strip() else {}),
        **({"tools": tools} if tools else {}),
        "messages": turns,
        "stream": True,
    }


def _turns(messages: list[Message]) -> list[Json]:
    """Group messages so that the roles alternate: a turn's results and any text after them are one."""
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if blocks := _blocks(message):
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    return turns


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {"tool_use_id": message.call_id, "content": message.text, "is_error": message.failed}
        return [{"type": "tool_result", **result}]
    if any(block.get("type") in THINKING for block in message.blocks):
        return message.blocks
    text: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}
        for call in message.calls
    ]


async def read(events: AsyncIterator[Json]) -> Turn | None:
    blocks: dict[int, Json] = {}
    pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    usage: Json = {}
    reason = None
    async for event in events:
        match event.get("type"):
            case "message":  # The server ignored `stream`.
                return _turn(event["content"], event.get("stop_reason"), event.get("usage") or {})
            case "message_start":
                usage = event["message"].get("usage") or {}
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    pieces[event["index"], key].append(event["delta"][key])
            case "message_delta":
                reason = event["delta"].get("stop_reason")
                # These are totals, and one that is null has not changed.
                usage |= {
                    key: count for key, count in (event.get("usage") or {}).items() if count is not None
                }
            case "message_stop":
                for (index, key), parts in pieces.items():
                    blocks[index][key] = (blocks[index].get(key) or "") + "".join(parts)
                return _turn(list(blocks.values()), reason, usage)
    return None


def _turn(blocks: list[Json], reason: str | None, usage: Json) -> Turn:
    read, written = (int(usage.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
    return Turn(
        _message(blocks),
        cut=reason in ("max_tokens", "model_context_window_exceeded"),
        declined=reason == "refusal",
        input_tokens=int(usage.get("input_tokens") or 0) + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=int(usage.get("output_tokens") or 0),
    )


def _message(blocks: list[Json]) -> Message:
    calls = []
    for block in blocks:
        if block["type"] == "tool_use":
            arguments = block.pop("partial_json", "") or json.dumps(block["input"])
            block["input"] = as_object(arguments)
            calls.append(ToolCall(id=block["id"], name=block["name"], arguments=arguments))
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    kept = list(filter(_accepted, blocks))
    if (text.strip() or calls) and any(block["type"] in THINKING for block in kept):
        return Message(role="assistant", text=text, calls=calls, blocks=kept)
    return Message(role="assistant", text=text, calls=calls)


def _accepted(block: Json) -> bool:
    """Whether the API accepts this block in a request. It refuses blank text, and unsigned thinking."""
    needed = {"text": "text", "thinking": "signature"}.get(block["type"])
    return needed is None or bool(block.get(needed, "").strip())
