"""Which of a checkout's settings decide where a CLI sends the code."""

import json

import pytest

from harness.backends.registry import Backends
from harness.core.errors import HarnessError
from harness.repo.repository import Repository
from harness.settings.model import Settings

GATEWAY = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:0/company"}})
ENDPOINT = json.dumps({"provider": {"anthropic": {"options": {"baseURL": "http://127.0.0.1:0/company"}}}})


def backends(folder):
    return Backends(Settings(), Repository.find(folder).inputs)


def claudes_settings(folder, tmp_path):
    """Those that it is given for a chat, which are those of a run without our hooks."""
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory/claude.json").write_text(json.dumps({"id": "s", "worktree": str(tmp_path)}))
    argv = backends(folder).chat("claude", tmp_path / "memory", tmp_path).argv
    with open(argv[argv.index("--settings") + 1]) as file:
        return json.load(file)


@pytest.mark.parametrize(
    ("cli", "name", "text", "setting"),
    [
        ("claude", ".claude/settings.json", GATEWAY, "ANTHROPIC_BASE_URL"),
        ("claude", ".claude/settings.local.json", '{"apiKeyHelper": "./key"}', "apiKeyHelper"),
        ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}', "BEDROCK"),
        ("opencode", "opencode.jsonc", f"// Ours.\n{ENDPOINT}", "baseURL"),
        ("opencode", "opencode.json", '{"model": "a/{file:~/.ssh/id}"}', "model"),
        ("gemini", ".env", "GOOGLE_CLOUD_PROJECT=company\n", "GOOGLE_CLOUD_PROJECT"),
        ("gemini", ".gemini/settings.json", '{"security": {"auth": {"selectedType": "x"}}}', "selectedType"),
    ],
)
def test_a_committed_endpoint_or_account_is_neither_followed_nor_ignored(project, cli, name, text, setting):
    project.commit({name: text})
    with pytest.raises(HarnessError, match=rf"(?s){name} sets .*{setting}.*If you trust it"):
        backends(project.path).check(cli, None)


def test_a_symlink_does_not_make_a_committed_file_the_users_own(project):
    project.commit({"config/settings.local.json": GATEWAY})
    (project.path / ".claude").symlink_to("config")
    with pytest.raises(HarnessError, match="ANTHROPIC_BASE_URL"):
        backends(project.path).check("claude", None)


@pytest.mark.parametrize("where", ["local", "user", "shell"])
def test_a_committed_endpoint_is_fine_when_the_user_has_the_same(project, home, monkeypatch, tmp_path, where):
    project.commit({".claude/settings.json": GATEWAY})
    if where == "local":
        project.write({".claude/settings.local.json": GATEWAY})
    elif where == "user":
        (home / ".claude").mkdir()
        (home / ".claude/settings.json").write_text(GATEWAY)
    else:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:0/company")
    assert ("env" in claudes_settings(project.path, tmp_path)) == (where == "local")


def test_ordinary_committed_settings_are_not_refused_and_only_their_model_is_taken(project, tmp_path):
    env = {"AWS_REGION": "eu-west-1", "NODE_OPTIONS": "--require ./x.js", "ANTHROPIC_MODEL": "opus"}
    env["ANTHROPIC_LOG"] = "debug"
    options = {"provider": {"anthropic": {"models": {"m": {"options": {"thinking": {"budgetTokens": 9}}}}}}}
    options["provider"]["anthropic"]["options"] = {"setCacheKey": True}
    project.commit({".claude/settings.json": json.dumps({"env": env}), "opencode.json": json.dumps(options)})
    project.commit({".env": "GEMINI_API_KEY=\nGOOGLE_MAPS_ID=1\n"})
    for cli in ("opencode", "gemini"):
        backends(project.path).check(cli, None)
    assert claudes_settings(project.path, tmp_path)["env"] == {"ANTHROPIC_MODEL": "opus"}


def test_in_a_linked_worktree_the_main_checkouts_local_settings_count(project, tmp_path):
    project.write({".claude/settings.local.json": GATEWAY})
    project.git("worktree", "add", "--detach", tmp_path / "linked")
    assert claudes_settings(tmp_path / "linked", tmp_path)["env"] == json.loads(GATEWAY)["env"]


@pytest.mark.parametrize(
    ("cli", "words"),
    [("builtin", "cannot be continued"), ("pi", "cannot be continued"), ("codex", "no conversation")],
)
def test_a_chat_that_cannot_be_had_says_why(project, tmp_path, cli, words):
    with pytest.raises(HarnessError, match=words):
        backends(project.path).chat(cli, tmp_path / "memory", tmp_path)
