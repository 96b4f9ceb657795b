"""The harness's end of a CLI's hooks: a socket in the kit, which the sandbox can reach."""

import asyncio
import json
import os
import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from harness.backends.clis.job import Job
from harness.core.errors import AgentError
from harness.core.threads import end_all

Json = dict[str, Any]
Judge = Callable[[Job, Json], Awaitable[str | None]]
"""Gets a tool call as the hook saw it, and gives the reason to refuse it."""

CALL_LIMIT = 64 * 2**20
_PATIENCE = 2_000_000
"""Seconds. A hook that times out allows the call, and a JavaScript timer holds little more than this."""


def socket_path(job: Job) -> str:
    return os.fspath(job.kit / "gate")


def hook_settings(job: Job, tools: str) -> Json:
    """Hooks in the form that Claude Code and Codex share: before these tools, and after all."""
    script = Path(__file__).with_name("hook.py")
    command = shlex.join([sys.executable, "-I", "-S", "-X", "utf8", os.fspath(script), socket_path(job)])

    def hook(matcher: str, line: str) -> list[Json]:
        return [{"matcher": matcher, "hooks": [{"type": "command", "command": line, "timeout": _PATIENCE}]}]

    # Any other status would allow the call, and so would a refusal with no reason.
    closed = f"{command} || {{ echo ' (Refused.)' >&2; exit 2; }}"
    return {"PreToolUse": hook(tools, closed), "PostToolUse": hook("*", command)}


@asynccontextmanager
async def answering(job: Job, judge: Judge) -> AsyncIterator[None]:
    """One line of JSON comes in and one goes out. A call that gets no answer is refused by its hook."""
    waiting: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(_answer(job, judge, reader, writer))
        waiting.add(task)
        task.add_done_callback(waiting.discard)

    try:
        server = await asyncio.start_unix_server(accept, socket_path(job), limit=CALL_LIMIT)
    except OSError as error:
        raise AgentError(
            f"Could not make a socket in {job.kit}: {error}.", "Set TMPDIR to a folder with a short path."
        ) from error
    try:
        yield
    finally:
        server.close()
        await end_all(waiting)


async def _answer(job: Job, judge: Judge, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    refusal = notices = None
    try:
        try:
            call = json.loads(await reader.readline())
            if call["hook_event_name"] == "PreToolUse":
                refusal = await judge(job, call)
            else:
                notices = await job.gate.unheard()
        except (KeyError, TypeError, ValueError, ConnectionError) as error:
            refusal = f"The harness could not read this call: {error!r}."
        writer.write(json.dumps({"refusal": refusal, "notices": notices}).encode() + b"\n")
        with suppress(ConnectionError):
            await writer.drain()
    finally:
        writer.close()
