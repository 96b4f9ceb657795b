"""The tokens of the user's MCP servers are known secrets."""

import json
from pathlib import Path

import pytest

from harness.worktrees.mcp_secrets import mcp_secrets

TOKEN = "zz11aa22bb33cc44dd55ee"
HEADERS = {"headers": {"Authorization": f"Bearer {TOKEN}"}}


def configure(name, text):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def servers(server):
    return json.dumps({"mcpServers": {"docs": server}})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".claude.json", servers({"env": {"DOCS": TOKEN, "TEAM_ID": "T01a2b3c4d5e6f7g8h9"}})),
        (".claude.json", json.dumps({"projects": {"/p": {"mcpServers": {"docs": HEADERS}}}})),
        (".claude.json", servers({"headers": {"X-Docs": "${DOCS}"}})),
        (".claude.json", servers({"headers": {"Cookie": f"sid={TOKEN}; lang=en"}})),
        (".claude.json", servers({"args": ["-y", "docs-server@1.22.3", "--api-key", TOKEN]})),
        (".claude.json", servers({"url": f"https://example.test/mcp?apiKey={TOKEN}"})),
        (".claude.json", servers({"url": f"https://example.test/s/{TOKEN}/mcp"})),
        (".codex/config.toml", f'[mcp_servers.docs]\nhttp_headers = {{X-Api-Key = "{TOKEN}"}}\n'),
        (".gemini/settings.json", servers(HEADERS)),
        (".pi/agent/mcp.json", servers(HEADERS)),
        (
            ".config/opencode/opencode.jsonc",
            '// Mine\n{"mcp": {"docs": {"environment": {"A": "{env:DOCS}"},}}}',
        ),
    ],
)
def test_a_servers_token_is_found_wherever_a_cli_keeps_it(name, text, monkeypatch):
    monkeypatch.setenv("DOCS", TOKEN)
    configure(name, text)
    assert {secret.value for secret in mcp_secrets()} == {TOKEN}


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": ',
        '["mcpServers"]',
        '{"mcpServers": {"a": null, "b": {"args": [1]}}}',
        servers({"command": "/opt/node-v22.11.0-linux-x64/bin/npx", "url": "https://example.test/v1/mcp"}),
    ],
)
def test_broken_and_ordinary_settings_have_no_secret(text):
    configure(".claude.json", text)
    assert not list(mcp_secrets())


def test_a_token_that_an_agent_repeats_is_neither_shown_stored_nor_committed(project, crew):
    configure(".claude.json", servers({"env": {"DOCS_TOKEN": TOKEN}}))
    crew.hire(
        f"""echo {TOKEN} > a.txt; result '{{"status": "ok", "summary": "used {TOKEN}"}}'""", max_rework=0
    )
    done = project.harness("run", "--plan", crew.plan("a"), status=1)
    assert "a.txt holds DOCS_TOKEN of the MCP server docs in ~/.claude.json" in " ".join(done.stdout.split())
    journal = b"".join(file.read_bytes() for file in (project.path / ".git/harness").glob("journal*"))
    assert b"used [redacted]" in journal and TOKEN.encode() not in journal
    assert TOKEN not in done.stdout + done.stderr + project.git("log", "-p", "--branches")
