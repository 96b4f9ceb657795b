"""The harness as the client of an agent that speaks the Agent Client Protocol."""

import asyncio
import json
from typing import Any

from acp import schema

from harness.backends.clis.job import Job
from harness.backends.clis.transcript import TurnLimit, text_of
from harness.core.results import Usage
from harness.process.child import Child
from harness.process.output import Excerpt

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate
Json = dict[str, Any]


class Pipes:
    """The package's transport over a child, whose lines are bounded and may be anything."""

    def __init__(self, child: Child) -> None:
        self.noise = Excerpt(1000)
        self._child = child
        self._lines = child.lines()

    async def send(self, message: Json) -> None:
        if not self._child.stdin.is_closing():
            self._child.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json | None:
        async for line in self._lines:
            try:
                message = json.loads(line)
            except (ValueError, RecursionError):
                message = None
            if isinstance(message, dict) and "jsonrpc" in message:
                return message
            self.noise.add(f"{line}\n".encode())
        return None

    async def close(self) -> None:
        self._child.stdin.close()


class Client:
    """Turns an agent's updates into events, and answers its requests from the role's rights."""

    def __init__(self, job: Job) -> None:
        self.listening = False
        """False while the agent replays an earlier conversation."""
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done when the agent has gone past its last turn."""
        self._job = job
        self._text = ""
        self._calls: dict[str, Json] = {}

    def reply(self) -> str:
        """What the agent has said since its last tool call."""
        text, self._text = self._text, ""
        self._job.transcript.said(text)
        return text

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        if not self.listening:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._text += text
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._follow(update)
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)) if amount:
                self._job.transcript.spent(self._job.memory.added(Usage(cost_usd=amount)))

    async def request_permission(
        self, session_id: str, tool_call: ToolUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        call, gate = self._follow(tool_call, asking=True), self._job.gate
        # Until the agent has heard why it was refused, a second try could come from the same stale text.
        allowed = not gate.owed and not self.stopped.done()
        if allowed and (refusal := await self._judge(call)):
            gate.owed.append(f"The harness refused your call `{call.get('title', '')}`: {refusal}")
        wanted = "allow_once" if allowed and not gate.owed else "reject_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def _judge(self, call: Json) -> str | None:
        gate = self._job.gate
        match call.get("kind"):
            case "edit" | "delete" | "move":
                return await gate.write(_paths(call))
            case "execute":
                return gate.run(_command(call))
            case "read" | "search" | "think":
                return None
        return "Your role does not have that tool."

    def _follow(self, update: ToolUpdate, *, asking: bool = False) -> Json:
        """All that is known of a call, which arrives in parts."""
        transcript, key = self._job.transcript, update.tool_call_id
        call = self._calls.setdefault(key, {})
        call |= {name: value for name, value in update.model_dump(exclude_none=True).items() if value}
        status = call.get("status", "pending")
        if not transcript.knows(key) and (asking or status != "pending"):
            self.reply()
            self._count_turn()
            arguments = call.get("raw_input") or {"title": call.get("title")}
            transcript.called(key, call.get("kind", "tool"), arguments)
        if status in ("completed", "failed"):
            transcript.returned(key, text_of(call.get("content")), failed=status == "failed")
            del self._calls[key]
        return call

    def _count_turn(self) -> None:
        try:
            if self._job.transcript.idle:
                self._job.transcript.turn()
        except TurnLimit:
            if not self.stopped.done():
                self.stopped.set_result(None)


def _paths(call: Json) -> list[str]:
    parts = [*call.get("locations", []), *call.get("content", [])]
    return list(dict.fromkeys(part["path"] for part in parts if "path" in part))


def _command(call: Json) -> str:
    match call:
        case {"raw_input": {"command": str(command)}}:
            return command
    return str(call.get("title", ""))
