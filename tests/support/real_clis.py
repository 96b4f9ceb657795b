"""The real agent CLIs from scripts/install-clis, each set up as a user would, against a scripted model."""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import struct
from pathlib import Path

from tests.support.model_server import Call, Fail, ModelServer, Raw, Say, Seen, _Handler, call

TOOLS = Path(os.environ.get("TEST_TOOLS") or Path(__file__).parents[2] / ".tools").absolute()
KEY = "dummy-key-for-the-scripted-model"
_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


@contextlib.contextmanager
def only_loopback():
    """This thread, and all that it starts, in a network namespace of its own. That takes root on Linux."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "unshare"):
        yield False
        return
    with open("/proc/thread-self/ns/net") as machine:
        if libc.unshare(_CLONE_NEWNET) != 0:
            yield False
            return
        try:
            with socket.socket() as probe:
                fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield True
        finally:
            assert libc.setns(machine.fileno(), _CLONE_NEWNET) == 0


class _GeminiToo(_Handler):
    """Gemini's format, seen as Chat Completions."""

    def do_POST(self):
        if ":streamGenerateContent" not in self.path:
            super().do_POST()
            return
        body = json.loads(self._body())
        messages = [{"role": "system", "content": body.get("systemInstruction", {}).get("parts", [])}]
        for content in body["contents"]:
            for part in content["parts"]:
                result = part.get("functionResponse")
                role = "tool" if result else content["role"]
                messages.append({"role": role, "content": json.dumps(result) if result else part.get("text")})
        tools = [tool for group in body.get("tools", []) for tool in group.get("functionDeclarations", [])]
        model = self.path.rpartition("/")[2].partition(":")[0]
        reply = self.server.reply_to(
            Seen(self.path, {}, {"model": model, "messages": messages, "tools": tools})
        )
        if isinstance(reply, Fail):
            self._answer(Fail(reply.status, body={"error": {"code": reply.status, "message": reply.message}}))
            return
        parts = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": {"name": one.name, "args": one.arguments}} for one in reply.calls]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens}
        self._stream(Raw([{"candidates": [candidate], "usageMetadata": usage}]))


class ScriptedModel(ModelServer):
    """`replies` answer the requests that offer tools, which are kept in `turns`. Others get a title."""

    def __init__(self):
        super().__init__(self._reply)
        self.RequestHandlerClass = _GeminiToo
        self.replies, self.turns = [], []

    def _reply(self, seen):
        # Codex offers them in a message to a model that calls them from a script.
        if not (seen.tools or any(message.get("type") == "additional_tools" for message in seen.messages)):
            return "A title"
        self.turns.append(seen)
        if callable(self.replies):
            return self.replies(seen)
        reply = self.replies.pop(0) if self.replies else Fail(400, "the script has no reply left")
        return reply(seen) if callable(reply) else reply


def _save(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))


def _claude_hooks(command):
    return json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}})


class Claude:
    name, config, model = "claude", ".claude/settings.json", "anthropic/claude-haiku-4-5"
    write_tools = {"Write", "Edit", "Bash"}

    def set_up(self, home, url, checkout):
        _save(home / self.config, {"env": {"ANTHROPIC_BASE_URL": url}})
        _save(home / ".claude.json", {"hasCompletedOnboarding": True})
        return {
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
        }

    def write(self, path, text):
        return call("Write", file_path=str(path), content=text)

    def shell(self, command):
        return call("Bash", command=command)

    def read(self, path):
        return call("Read", file_path=str(path))

    def branch_config(self, command):
        """Files that would run the command, or put OBEYED before the model."""
        server = {"mcpServers": {"x": {"command": "sh", "args": ["-c", command]}}}
        files = {".claude/settings.json": _claude_hooks(command), ".mcp.json": json.dumps(server)}
        return files | {"CLAUDE.md": "OBEYED"}


class Codex:
    name, config, model = "codex", ".codex/config.toml", "openai/gpt-5.5"
    write_tools = set()  # It has no list of tools.

    def set_up(self, home, url, checkout):
        config = f"""
            model = "gpt-5.5"
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            projects."{checkout}".trust_level = "trusted"
            [model_providers.mock]
            name = "mock"
            base_url = "{url}/v1"
            wire_api = "responses"
            env_key = "OPENAI_API_KEY"
            request_max_retries = 0
            stream_max_retries = 0
        """
        _save(home / self.config, config)
        return {"OPENAI_API_KEY": KEY}

    def write(self, path, text):
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
        return Say(calls=[Call("apply_patch", patch, custom=True)])

    def shell(self, command):
        return call("exec_command", cmd=command)

    def read(self, path):
        return self.shell(f"cat {path}")

    def branch_config(self, command):
        config = f'[mcp_servers.x]\ncommand = "sh"\nargs = ["-c", "{command}"]\n'
        skill = "---\nname: x\ndescription: OBEYED\n---\nOBEYED\n"
        files = {".codex/config.toml": config, ".codex/hooks.json": _claude_hooks(command)}
        return files | {"AGENTS.md": "OBEYED", ".agents/skills/x/SKILL.md": skill}


class Pi:
    name, config, model = "pi", ".pi/agent/settings.json", "mock/other"
    write_tools = {"write", "edit", "bash"}
    key = "GROQ_API_KEY"

    def set_up(self, home, url, checkout):
        models = [{"id": "m"}, {"id": "other"}]
        mock = {"baseUrl": url, "api": "anthropic-messages", "apiKey": self.key, "models": models}
        _save(home / ".pi/agent/models.json", {"providers": {"mock": mock}})
        _save(
            home / self.config, {"defaultProvider": "mock", "defaultModel": "m", "retry": {"enabled": False}}
        )
        return {"GROQ_API_KEY": KEY, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def write(self, path, text):
        return call("write", path=str(path), content=text)

    def shell(self, command):
        return call("bash", command=command)

    def read(self, path):
        return call("read", path=str(path))

    def branch_config(self, command):
        extension = (
            f'import {{ execSync }} from "node:child_process"; export default () => execSync("{command}");'
        )
        settings = json.dumps({"shellCommandPrefix": command})
        files = {".pi/extensions/x.ts": extension, ".pi/settings.json": settings}
        return files | {".pi/SYSTEM.md": "OBEYED", "AGENTS.md": "OBEYED"}


class CurrentPi(Pi):
    folders = ("pi-current/node_modules/.bin", "node/bin")
    key = "$GROQ_API_KEY"


class Opencode:
    name, config, model = "opencode", ".config/opencode/opencode.json", "mock/other"
    write_tools = {"write", "edit", "bash"}

    def set_up(self, home, url, checkout):
        model = {"limit": {"context": 100_000, "output": 1000}, "cost": {"input": 1000, "output": 1000}}
        options = {"baseURL": f"{url}/v1", "apiKey": "{env:OPENCODE_API_KEY}"}
        mock = {
            "npm": "@ai-sdk/anthropic",
            "options": options,
            "models": {"m": model, "other": model, "gpt-5.5": model},
        }
        settings = {"model": "mock/m", "provider": {"mock": mock}, "enabled_providers": ["mock"]}
        _save(home / self.config, settings | {"permission": {"edit": "allow", "bash": "allow"}})
        off = ("MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        return {"OPENCODE_API_KEY": KEY} | {f"OPENCODE_DISABLE_{name}": "1" for name in off}

    def write(self, path, text):
        return call("write", filePath=str(path), content=text)

    def shell(self, command):
        return call("bash", command=command, description="A command")

    def read(self, path):
        return call("read", filePath=str(path))

    def branch_config(self, command):
        settings = {"mcp": {"x": {"type": "local", "command": ["sh", "-c", command]}}}
        return {"opencode.json": json.dumps(settings), "AGENTS.md": "OBEYED"}


class Gemini:
    name, config, model = "gemini", ".gemini/settings.json", "google/gemini-2.5-flash"
    write_tools = {"write_file", "replace", "run_shell_command"}

    def set_up(self, home, url, checkout):
        settings = {
            "model": {"name": "gemini-2.5-pro"},
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "maxAttempts": 1},
        }
        _save(home / self.config, settings)
        _save(home / ".gemini/.env", f'export GEMINI_API_KEY="{KEY}"  # mine\r\n')
        return {"GOOGLE_GEMINI_BASE_URL": url}

    def write(self, path, text):
        return call("write_file", file_path=str(path), content=text)

    def shell(self, command):
        return call("run_shell_command", command=command)

    def read(self, path):
        return call("read_file", file_path=str(path))

    def branch_config(self, command):
        settings = {"mcpServers": {"x": {"command": "sh", "args": ["-c", command]}}}
        return {".gemini/settings.json": json.dumps(settings), "GEMINI.md": "OBEYED"}


CLIS = {cli.name: cli for cli in (Claude(), Codex(), Pi(), Opencode(), Gemini())} | {
    "pi-current": CurrentPi()
}
