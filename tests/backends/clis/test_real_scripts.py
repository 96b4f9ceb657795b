"""The real Codex, with a scripted model of the kind that calls its tools from JavaScript."""

import os
import shutil

import pytest

from tests.support.cli_agents import APPROVE
from tests.support.model_server import Call, Say
from tests.support.processes import each_sandbox  # noqa: F401
from tests.support.real_clis import TOOLS

pytestmark = pytest.mark.real

READ = 'text((await tools.exec_command({cmd: "cat new.txt"})).output);'


@pytest.fixture
def merge(project, install, model):
    """Have Codex review a branch: it runs these scripts, and then approves."""
    install("codex")
    project.branch("p", {"new.txt": "NEW LINE\n"})

    def merge(*scripts, status, name="gpt-6.2-sol"):
        model.replies = [*(Say(calls=[Call("exec", script, custom=True)]) for script in scripts), APPROVE]
        options = ("--review-backend", "codex", "--review-model", name)
        return project.json("merge", "p", *options, status=status)["tasks"][0]

    return merge


@pytest.fixture
def without_script_host(merge, tmp_path, monkeypatch):
    """An install that lacks the program which runs the scripts."""
    [program] = TOOLS.glob("node_modules/@openai/codex-*/vendor/*/bin/codex")
    (folder := tmp_path / "bin").mkdir()
    try:
        os.link(program, folder / "codex")
    except OSError:
        shutil.copy(program, folder)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.mark.parametrize("scripts", [[READ], []])
def test_an_approval_does_not_count_when_its_tools_cannot_start(merge, without_script_host, scripts):
    task = merge(*scripts, status=1)
    assert task["state"] == "failed" and "code-mode" in task["reason"]


def test_a_model_that_needs_no_scripts_works_in_such_an_install(merge, without_script_host):
    assert merge(status=0, name="gpt-5.5")["state"] == "merged"


@pytest.mark.parametrize(
    "script", ["missing()", "try { await tools.exec_command({}) } catch (e) { text(e) }"]
)
@pytest.mark.usefixtures("each_sandbox")
def test_an_approval_does_not_count_when_no_script_reached_a_tool(merge, script):
    assert merge(script, status=1)["state"] == "failed"


def test_a_script_of_many_commands_is_one_turn_and_makes_up_for_one_that_failed(merge, model, monkeypatch):
    monkeypatch.setenv("HARNESS_MAX_TURNS", "4")
    assert merge("missing()", READ * 8, status=0)["state"] == "merged"
    assert "NEW LINE" in model.turns[-1].results[-1]
