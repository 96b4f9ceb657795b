"""Every test gets a temporary HOME, and none of the machine's keys, git settings or coding clients."""

import gc
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

from harness.process.sandbox import unavailable
from tests.support.clocks import Clock
from tests.support.crew import Crew
from tests.support.project import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which all that a test starts would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

KEPT = re.compile(r"PATH|LANG|LC_.*|TMPDIR|CI|PYTEST_.*|TEST_.*")
CLIENTS = ("claude", "codex", "pi", "opencode", "gemini", "gh")
SAMPLES = shutil.ignore_patterns("*.sample")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a test also waits."""
    return (yield) + 1


def pytest_collection_finish():
    """Spare every later search for garbage the modules and the tests, as the command does for itself."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def path_without_clients(tmp_path_factory):
    """The machine's PATH, where a folder that holds a coding client is replaced by links to the rest."""
    folders = [str(Path(sys.executable).parent)]
    for folder in map(Path, os.get_exec_path()):
        if any((folder / client).exists() for client in CLIENTS):
            links = tmp_path_factory.mktemp("bin")
            for program in folder.iterdir():
                if program.name not in CLIENTS:
                    (links / program.name).symlink_to(program)
            folder = links
        folders.append(str(folder))
    return os.pathsep.join(folders)


@pytest.fixture(scope="session")
def machine_has_sandbox():
    return not unavailable()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, path_without_clients, machine_has_sandbox):
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if not KEPT.fullmatch(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", path_without_clients)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TEST_FSYNC", "0")  # No test cuts the power, so git need not wait for the disk.
    # No test may find an Ollama that happens to run on this machine: port 0 cannot be connected to.
    monkeypatch.setenv("OLLAMA_HOST", "127.0.0.1:0")
    monkeypatch.setenv("HARNESS_SANDBOX", "")  # Counts as unset, and undoes what `Crew.hire` sets.
    if not machine_has_sandbox:
        (platformdirs.user_state_path("worktree-harness", ensure_exists=True) / "no-sandbox-accepted").touch()
    return home


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """The place of the repository that `project` copies. The first test to need it makes it, in its HOME."""
    return tmp_path_factory.mktemp("template") / "project"


@pytest.fixture
def project(tmp_path, template, home):
    """A real repository on `main`, with one commit that holds a.txt and b.txt."""
    if not template.exists():
        Project.create(template)
    project = Project(shutil.copytree(template, tmp_path / "project", ignore=SAMPLES).resolve())
    project.git("update-index", "--refresh")  # The index knows files by their inodes.
    return project


@pytest.fixture
def crew(project, tmp_path):
    """Scripted agents for `project`."""
    return Crew(project, tmp_path / "crew")


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def need():
    """`need("bwrap")` gives a program's path. Without it the test skips, or fails in CI."""

    def find(program):
        if found := shutil.which(program):
            return found
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return find
