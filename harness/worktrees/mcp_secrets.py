"""The tokens of the MCP servers in the user's settings for the agent CLIs. A role can grant those servers."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.core.paths import read_text
from harness.process import secret_values
from harness.process.logins import entry_for
from harness.process.redaction import Secret

_SERVER_TABLES = ("mcpServers", "mcp_servers", "mcp")
_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\{env:(\w+)\}")
"""How the CLIs let a setting take its value from the environment."""
_TRANSPORT = re.compile(r"/(mcp|sse)/?$")
"""What follows the token in the address of a hosted server."""


def mcp_secrets() -> Iterator[Secret]:
    """Yield the secrets of every server, granted or not. A file that cannot be parsed has none."""
    for file in _settings_files():
        for server, settings in _servers(_parsed(file)):
            for name, text in _named_texts("", settings):
                origin = f"{name} of the MCP server {server} in {entry_for(os.fspath(file))}"
                yield from (Secret(value, origin) for value in _secrets_in(name, text))


def _settings_files() -> list[Path]:
    def folder(variable: str, default: str) -> Path:
        return Path(os.path.expanduser(os.environ.get(variable) or default))

    opencode = folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
    return [
        folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json",
        folder("CODEX_HOME", "~/.codex") / "config.toml",
        Path("/etc/codex/config.toml"),
        folder("GEMINI_CLI_HOME", "~") / ".gemini/settings.json",
        folder("PI_CODING_AGENT_DIR", "~/.pi/agent") / "mcp.json",
        *(opencode / name for name in ("opencode.json", "opencode.jsonc", "config.json")),
    ]


def _parsed(file: Path) -> Any:
    try:
        if "mcp" not in (text := read_text(file).removeprefix("\ufeff")):
            return None
        if file.suffix == ".toml":
            return tomllib.loads(text)
        try:
            return json.loads(text)
        except ValueError:
            if file.name == ".claude.json":  # It has no comments, and is too large for the slower parser.
                raise
            import json5

            return json5.loads(text)
    except (OSError, ValueError):
        return None


def _servers(settings: Any) -> Iterator[tuple[str, Any]]:
    """Yield each server's name and settings, also those that are set for one project only."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key in _SERVER_TABLES and isinstance(value, dict):
            yield from value.items()
        else:
            yield from _servers(value)


def _named_texts(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield each text with the name of its setting. A command's arguments are one text."""
    match value:
        case str():
            yield name, _REFERENCE.sub(lambda one: os.environ.get(one[1] or one[3], one[2] or ""), value)
        case list():
            yield from _named_texts(name, " ".join(one for one in value if isinstance(one, str)))
        case dict():
            for key, item in value.items():
                yield from _named_texts(key, item)


def _secrets_in(name: str, text: str) -> Iterator[str]:
    yield from secret_values.in_variable(name, text)
    if name.lower() == "cookie":  # There even an ID lets its holder in.
        yield from secret_values.random_values(text)
    words = [_TRANSPORT.sub("", word) for word in text.split()]
    # An argument that is no address may be a commit or an image's digest.
    values = [word for word in words if name not in ("args", "command") or "://" in word]
    settings = "\n".join([*(f"{name}={value}" for value in values), *words])
    yield from (token for _, token in secret_values.opaque_tokens(settings))
