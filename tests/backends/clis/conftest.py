import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from harness.backends.registry import Backends
from harness.settings.model import BackendSettings, Settings
from tests.support.cli_agents import Listener, envelope_for
from tests.support.processes import each_sandbox, sandboxed  # noqa: F401
from tests.support.real_clis import CLIS, TOOLS, ScriptedModel, only_loopback


@pytest.fixture
def model(monkeypatch):
    """A scripted model, which is all that a real CLI can reach."""
    with only_loopback() as isolated, ScriptedModel() as server:
        if not isolated:
            for name in ("HTTPS_PROXY", "https_proxy"):
                monkeypatch.setenv(name, server.url)  # It refuses to be one.
        yield server


@pytest.fixture
def install(model, home, project, monkeypatch, need):
    """`install("codex")` puts that real CLI on PATH, set up for the scripted model."""
    monkeypatch.setenv("PATH", f"{TOOLS}/node_modules/.bin{os.pathsep}{os.environ['PATH']}")

    def install(name):
        if folders := getattr(CLIS[name], "folders", ()):
            need(f"{TOOLS / folders[0]}/{CLIS[name].name}")
            monkeypatch.setenv(
                "PATH", os.pathsep.join(str(TOOLS / one) for one in folders), prepend=os.pathsep
            )
        need("node")
        need(CLIS[name].name)
        for variable, value in CLIS[name].set_up(home, model.url, project.path).items():
            monkeypatch.setenv(variable, value)
        return CLIS[name]

    return install


@pytest.fixture
def sandbox(sandboxed):  # noqa: F811
    pass


class StandIn:
    """Runs a backend whose program is tests/support/stand_in_cli.py."""

    def __init__(self, script, worktree):
        self.script, self.worktree = script, worktree

    async def run(self, name, *starts, parent=None, role="implementer", **fields):
        self.script.write_text(json.dumps(starts))
        settings = Settings(backends={"mine": BackendSettings(acp=["gemini", "acp"])})
        backend = Backends(settings, self.worktree.parent).get(name)
        return await backend.run(envelope_for(self.worktree, role, **fields), parent or Listener())

    def logged(self, key):
        """The value under this key in each entry of its log that has one."""
        log = Path(f"{self.script}.log")
        entries = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [entry[key] for entry in entries if key in entry]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    programs, worktree = tmp_path / "bin", tmp_path / "worktree"
    for folder in (programs, worktree):
        folder.mkdir()
    command = shlex.join([sys.executable, "-S", str(Path(__file__).parents[2] / "support/stand_in_cli.py")])
    for name in CLIS:
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SCRIPT", str(tmp_path / "script.json"))
    return StandIn(tmp_path / "script.json", worktree)
