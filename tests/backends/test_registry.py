import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.backends.configured import ConfiguredBackend
from harness.backends.registry import TESTED, Backends, choose
from harness.core.errors import HarnessError
from harness.settings.model import BackendSettings, Settings
from tests.support.model_server import ModelServer


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda *names: [(tmp_path / name).touch(0o755) for name in names]


def test_what_the_user_named_wins_and_needs_no_note(installed):
    installed("claude")
    assert choose(Settings(backend="codex", model="openai/x")) == ("codex", "openai/x", None)
    assert choose(Settings(model="openai/x")) == ("builtin", "openai/x", None)


def test_a_model_that_the_named_cli_cannot_run_gets_a_note():
    choice = choose(Settings(backend="codex", model="sonnet"))
    assert choice.model is None and "cannot run the model 'sonnet'" in choice.note


def test_an_installed_cli_comes_before_a_key(installed, monkeypatch):
    installed("pi", "codex")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-secret-key")
    choice = choose(Settings())
    assert choice[:2] == ("codex", None) and "login" in choice.note and "\n" not in choice.note


def test_the_note_names_a_key_that_a_cli_bills_in_place_of_its_login(installed, monkeypatch):
    installed("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-secret-key")
    assert "paid for by ANTHROPIC_API_KEY" in choose(Settings()).note


def test_a_bare_model_goes_to_its_makers_cli(installed):
    installed("claude", "codex")
    assert choose(Settings(model="gpt-5.5"))[:2] == ("codex", "gpt-5.5")


def test_a_key_comes_before_ollama_and_ollama_before_nothing(monkeypatch):
    with pytest.raises(HarnessError, match="no model to use"):
        choose(Settings())
    tags = {"models": [{"name": "small", "model": "small", "modified_at": "2026-01-01T00:00:00Z"}]}
    with ModelServer(pages={"/api/tags": tags, "/api/show": {"capabilities": ["tools"]}}) as ollama:
        monkeypatch.setenv("OLLAMA_HOST", ollama.url)
        assert choose(Settings())[:2] == ("builtin", "ollama/small")
        monkeypatch.setenv("OPENAI_API_KEY", "a-secret-key")
        choice = choose(Settings())
    assert choice.model.startswith("openai/") and "OPENAI_API_KEY" in choice.note


def test_the_builtin_backend_by_name_passes_over_the_clis(installed, monkeypatch):
    installed("claude")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-secret-key")
    assert choose(Settings(backend="builtin")).model.startswith("anthropic/")


def test_an_unknown_backend_gets_the_nearest_name(tmp_path):
    with pytest.raises(HarnessError, match="Did you mean 'claude'"):
        Backends(Settings(), tmp_path).check("cluade", None)


def test_a_missing_key_is_refused_before_anything_starts(tmp_path):
    with pytest.raises(HarnessError, match="ANTHROPIC_API_KEY"):
        Backends(Settings(), tmp_path).check("builtin", "anthropic/x")


def test_a_configured_backend_hides_a_ready_name(tmp_path):
    backends = Backends(Settings(backends={"claude": BackendSettings(command="mine")}), tmp_path)
    assert isinstance(backends.get("claude"), ConfiguredBackend)


def test_a_backend_imports_only_what_it_needs(tmp_path):
    code = (
        "import sys, pathlib; from harness.backends.registry import Backends, Settings;"
        "Backends(Settings(), pathlib.Path()).get('claude'); print({'acp', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


def test_the_versions_called_tested_are_those_that_the_tests_install():
    script = (Path(__file__).parents[2] / "scripts/install-clis").read_text()
    assert sorted(re.findall(r'"(?:@[^"]+|opencode-ai)": "([\d.]+)"', script)) == sorted(
        itertools.chain(*TESTED.values())
    )
