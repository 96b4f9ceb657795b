"""Claude Code."""

import json
import os
from pathlib import Path

from harness.backends.clis.base import (
    key_variables,
    prelude,
    read_keys,
    site_with_state,
    state_folder,
    unset,
)
from harness.backends.clis.invocation import Invocation, Launch, TurnLimit, text_of
from harness.backends.clis.streaming import Exchange, Json, StreamingCli, hook_settings
from harness.core.results import Usage

TOOLS = {
    "read": "Read",
    "grep": "Grep",
    "find": "Glob",
    "ls": "Glob",
    "write": "Write",
    "edit": "Edit",
    "bash": "Bash",
}
CODE = ("settings.json", "agents/", "commands/", "plugins/", "skills/")
CONFIG = ("settings.local.json", "CLAUDE.md", "hooks/", "rules/", "output-styles/", "local/", ".claude.json")
ENV = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # These two would show a reviewer the writer's notes and commit messages.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
}


class Claude(StreamingCli):
    """Runs `claude -p`."""

    name = "claude"

    def __init__(self, root: Path, model: str | None = None) -> None:
        super().__init__(root, model)
        self._settings: Json = {"permissions": {"deny": []}}
        for name in ("settings.json", "settings.local.json"):
            found = read_keys(root / ".claude" / name, "model", "effortLevel", "permissions")
            match found.pop("permissions", None):
                case {"deny": list(rules)}:
                    self._settings["permissions"]["deny"] += rules
            self._settings |= found

    def launch(self, invocation: Invocation) -> Launch:
        tools = invocation.tools(TOOLS)
        hooks = {"hooks": hook_settings(invocation, "Write|Edit|Bash"), "disableAllHooks": False}
        argv = ["claude", "-p", "--output-format=stream-json", "--verbose"]
        argv += ["--setting-sources=user", "--strict-mcp-config", "--disable-slash-commands"]
        argv += ["--settings", invocation.file("settings.json", json.dumps(self._settings | hooks))]
        argv += ["--append-system-prompt-file", invocation.file("system.md", invocation.system)]
        argv += ["--permission-mode", "acceptEdits" if invocation.gate.writes else "dontAsk"]
        argv += [f"--tools={','.join(tools)}", f"--max-turns={invocation.envelope.max_turns}"]
        if "Bash" in tools:
            argv += ["--allowedTools=Bash"]
        if invocation.model:
            argv += [f"--model={invocation.model}"]
        if invocation.memory.session:
            argv += [f"--resume={invocation.memory.session}"]
        site = site_with_state(
            invocation, state_folder("CLAUDE_CONFIG_DIR", "~/.claude"), code=CODE, config=CONFIG
        )
        return Launch(argv, site, ENV | prelude(invocation, "CLAUDE_ENV_FILE", unset(key_variables(site))))

    async def judge(self, invocation: Invocation, call: Json) -> str | None:
        if call["tool_name"] == "Bash":
            return invocation.gate.run(call["tool_input"]["command"])
        path = Path(call["cwd"], os.path.expanduser(call["tool_input"]["file_path"]))
        return await invocation.gate.write([os.fspath(path)])

    def read(self, invocation: Invocation, event: Json, exchange: Exchange) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                exchange.session = event["session_id"]
            case {"type": "assistant", "message": message}:
                _assistant(invocation, message, exchange)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block["type"] == "tool_result":
                        invocation.transcript.returned(
                            block["tool_use_id"], block, failed=bool(block.get("is_error"))
                        )
            case {"type": "result"}:
                _result(invocation, event, exchange)


def _assistant(invocation: Invocation, message: Json, exchange: Exchange) -> None:
    for block in message["content"]:
        if block["type"] == "tool_use":
            invocation.transcript.called(block["id"], block["name"], block["input"])
        elif block["type"] == "text":
            invocation.transcript.said(block["text"])
    # Each block of a message repeats the usage as it was when the message began.
    if message["id"] not in exchange.counted:
        exchange.counted[message["id"]] = _tokens(message["usage"])
        invocation.transcript.spent(exchange.counted[message["id"]])


def _result(invocation: Invocation, event: Json, exchange: Exchange) -> None:
    exchange.finished = True
    whole, counted = _tokens(event.get("usage") or {}), sum(exchange.counted.values(), Usage())
    if exchange.session:
        rest = Usage(
            input_tokens=max(0, whole.input_tokens - counted.input_tokens),
            output_tokens=max(0, whole.output_tokens - counted.output_tokens),
        )
        invocation.transcript.spent(
            rest + invocation.memory.added(Usage(cost_usd=event.get("total_cost_usd")))
        )
    if event.get("subtype") == "error_max_turns":
        raise TurnLimit
    exchange.reply = text_of(event.get("result"))
    # An API error has the subtype "success".
    if event.get("is_error") or event.get("subtype") != "success":
        exchange.error = exchange.reply or text_of(event.get("errors")) or str(event.get("subtype"))


def _tokens(usage: Json) -> Usage:
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(
        input_tokens=sum(usage.get(key) or 0 for key in inputs), output_tokens=usage.get("output_tokens") or 0
    )
