"""pi."""

import json
import os
from fnmatch import fnmatchcase
from pathlib import Path

from harness.backends.clis.base import (
    key_variables,
    own_servers,
    skill_folders,
    spec_with_state,
    state_folder,
)
from harness.backends.clis.invocation import Invocation, Launch, text_of
from harness.backends.clis.settings import Json, read_keys
from harness.backends.clis.streaming import Exchange, StreamingCli, socket_path
from harness.core.results import Usage
from harness.settings.inputs import Inputs

TOOLS = {name: name for name in ("read", "grep", "find", "ls", "write", "edit", "bash")}
STATE_VARIABLE = "PI_CODING_AGENT_DIR"
CODE = ("settings.json", "trust.json", "extensions/")
CONFIG = (
    "models.json",
    "AGENTS.md",
    "SYSTEM.md",
    "APPEND_SYSTEM.md",
    "skills/",
    "prompts/",
    "git/",
    "bin/",
    "npm/",
    "mcp.json",
)


class Pi(StreamingCli):
    """Runs `pi -p`, with the extension in pi_extension.ts."""

    name = "pi"

    def __init__(self, inputs: Inputs, model: str | None = None) -> None:
        super().__init__(inputs, model)
        self._state = state_folder(STATE_VARIABLE, "~/.pi/agent")
        keys = ("defaultProvider", "defaultModel", "defaultThinkingLevel")
        self._settings = read_keys(inputs.path(".pi/settings.json"), *keys)

    def account(self) -> tuple[object, list[Path]]:
        return self._settings, [self._state / "settings.json", self._state / "models.json"]

    def launch(self, invocation: Invocation) -> Launch:
        # No flag keeps pi from obeying .pi/ in the folder where it starts. So it starts in one of ours,
        # and the extension roots its tools in the worktree.
        folder = invocation.envelope.memory / "pi"
        settings, session = folder / ".pi/settings.json", folder / "sessions/session.jsonl"
        for file in (settings, session):
            file.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(json.dumps(self._settings))
        if invocation.memory.session is None or not session.exists():
            session.unlink(missing_ok=True)
            invocation.memory.forget()
        spec = spec_with_state(invocation, self._state, STATE_VARIABLE, code=CODE, config=CONFIG)
        if spec.sandbox:
            # It takes a lock beside the settings that it reads.
            spec.sandbox.writable += [session.parent, settings.parent]
            spec.sandbox.protected.append(settings)
        argv = ["pi", "-p", "--mode", "json", "--session", os.fspath(session)]
        argv += ["--no-extensions", "--no-skills", "--no-prompt-templates", "--no-context-files"]
        for skills in skill_folders(invocation, self._state):
            argv += ["--skill", os.fspath(skills)]
        servers = self._servers(invocation, spec.path)
        argv += ["--extension", os.fspath(Path(__file__).with_name("pi_extension.ts"))]
        argv += ["--append-system-prompt", invocation.file("system.md", invocation.system)]
        tools = [*invocation.tools(TOOLS), *(f"mcp__{name.replace('-', '_')}__*" for name in servers)]
        argv += ["--tools", ",".join(tools)] if tools else ["--no-tools"]
        if invocation.model:
            argv += ["--model", invocation.model]
        setup = {
            "worktree": os.fspath(spec.path),
            "checkout": os.fspath(self._inputs.checkout),
            "socket": socket_path(invocation),
            "keys": key_variables(spec),
            # A file, since a server's settings may hold a key, and the shell inherits this variable.
            "servers": invocation.file("mcp.json", json.dumps(servers)) if servers else None,
        }
        return Launch(argv, spec.model_copy(update={"path": folder}), {"HARNESS_PI": json.dumps(setup)})

    def _servers(self, invocation: Invocation, worktree: Path) -> Json:
        """Return the user's MCP servers that the role grants, each showing only the granted tools."""
        if not (granted := invocation.envelope.cli_tools.mcp):
            return {}
        configured = read_keys(self._state / "mcp.json", "mcpServers").get("mcpServers", {})
        usable = {
            name: server
            for name, server in (configured.items() if isinstance(configured, dict) else ())
            if isinstance(server, dict) and server.get("enabled", True)
        }
        return {
            name: {"cwd": os.fspath(worktree)} | server | _exposure(server, granted[name])
            for name, server in own_servers(invocation, usable).items()
        }

    async def judge(self, invocation: Invocation, call: Json) -> str | None:
        if call["tool_name"] == "bash":
            return invocation.gate.run(call["tool_input"]["command"])
        return await invocation.gate.write([call["tool_input"]["path"]])

    def read(self, invocation: Invocation, event: Json, exchange: Exchange) -> None:
        match event:
            case {"type": "session"}:
                exchange.session = event["id"]
            case {"type": "turn_start"}:
                invocation.transcript.turn()
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                _assistant(invocation, message, exchange)
            case {"type": "tool_execution_start"}:
                invocation.transcript.called(event["toolCallId"], event["toolName"], event["args"])
            case {"type": "tool_execution_end"}:
                invocation.transcript.returned(event["toolCallId"], event["result"], failed=event["isError"])
            case {"type": "agent_end"}:
                exchange.finished = True
            case {"type": "agent_start" | "auto_retry_start" | "compaction_start"}:
                exchange.finished = False


def _exposure(server: Json, granted: list[str]) -> Json:
    """Return the settings that declare a server's granted tools to the model, unless the user hides them."""
    default, rules = server.get("exposure"), server.get("toolExposure") or {}

    def shown(exposure: object) -> str:
        return "hidden" if exposure == "hidden" else "direct"

    def of_tool(tool: str) -> object:
        return rules.get(tool) or next((rules[one] for one in rules if fnmatchcase(tool, one)), default)

    if granted:
        return {"exposure": "hidden", "toolExposure": {tool: shown(of_tool(tool)) for tool in granted}}
    return {"exposure": shown(default), "toolExposure": {name: shown(rules[name]) for name in rules}}


def _assistant(invocation: Invocation, message: Json, exchange: Exchange) -> None:
    exchange.reply = text_of(message["content"])
    stop = message["stopReason"]
    failed = stop in ("error", "aborted", "length")
    exchange.error = (message.get("errorMessage") or f"the reply ended with {stop!r}") if failed else None
    invocation.transcript.said(exchange.reply)
    usage = message["usage"]
    inputs = usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
    # A model whose price pi does not know costs 0.
    cost = usage["cost"]["total"] or None
    invocation.transcript.spent(Usage(input_tokens=inputs, output_tokens=usage["output"], cost_usd=cost))
