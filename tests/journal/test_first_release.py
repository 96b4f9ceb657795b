"""What the first release stored opens whole. That release, from this repository's history, makes the data."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.faults import states

FIRST_RELEASE = "9356e1a"
STALLS = (
    'if [ "$HARNESS_ATTEMPT" = 1 ]; then echo half > "$HARNESS_TASK"; signal "$HARNESS_TASK"; await go; fi'
)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder with that release's package. It runs on this environment's dependencies."""
    folder, root = tmp_path_factory.mktemp("first-release"), Path(__file__).parents[2]
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "archive", FIRST_RELEASE, "harness", "agents"],
        cwd=root,
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"this copy of the repository lacks the commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def old(project, installed):
    """`old(ARGS)` starts the first release's command."""

    def start(*args):
        code = (
            f"import sys; sys.path.insert(0, {str(installed)!r}); from harness.cli.main import main; main()"
        )
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-P", "-c", code, *map(str, args)]
        return subprocess.Popen(command, cwd=project.path, text=True, **pipes)

    return start


def report_of(process):
    stdout, stderr = process.communicate()
    assert stdout, stderr
    return json.loads(stdout)


def version(file):
    with closing(sqlite3.connect(file)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.slow
def test_its_tasks_worktrees_approvals_and_landings_go_on(project, crew, old):
    crew.hire(reviewer={"refused": "reject no"}, max_rework=0)
    plan = crew.plan("x", {"id": "y", "after": "x"}, "kept", "refused")
    first = report_of(old("run", "--plan", plan, "--no-merge", "--json"))
    project.branch("feature", {"f": ""})
    merged = report_of(old("merge", "y", "feature", "--json"))
    project.commit({"mine": ""})
    for command in (["undo"], ["approve", "refused"]):
        old(*command).communicate()
    before = report_of(old("status", first["run"], "--json"))

    after = project.json("status", first["run"])
    assert states(after) == states(before) == dict.fromkeys(("x", "y", "kept", "refused"), "ready")
    assert [task["commit"] for task in after["tasks"]] == [task["commit"] for task in before["tasks"]]
    names = {task["name"] for task in project.json("list")["tasks"]}
    assert names == {f"{merged['run']}/feature", *(f"{first['run']}/{task}" for task in states(first))}
    folder = project.path / ".git/harness"
    assert (version(folder / "journal-format-1.sqlite"), version(folder / "journal.sqlite")) == (1, 2)

    Path(project.harness("path", "kept").stdout.strip(), "edit").touch()
    assert set(states(project.json("merge", "y", "feature", "kept", "refused")).values()) == {"merged"}
    assert len(project.git("ls-files", "x.txt", "y.txt", "f", "edit", "refused.txt").split()) == 5
    assert [len(crew.prompts(task, "reviewer")) for task in ("x", "y", "feature", "refused")] == [1] * 4
    assert "Upgrade" in old("status").communicate()[1]


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_its_live_run_is_left_alone_and_resumes_once_stopped_or_dead(project, crew, old, by):
    crew.hire({"slow": f"{STALLS}; echo whole >> slow"})
    process = old("run", "--plan", crew.plan("quick", {"id": "slow", "after": "quick"}))
    crew.wait("slow")
    assert "older worktree-harness is still running" in project.harness("list", status=2).stderr
    assert version(project.path / ".git/harness/journal.sqlite") == 1
    process.send_signal(by)
    process.wait()
    assert states(project.json("resume")) == {"quick": "merged", "slow": "merged"}
    process.communicate()
    assert project.read("slow") == "half\nwhole\n" and len(crew.prompts("quick")) == 1
    project.harness("undo")
    assert project.git("ls-files").split() == ["a.txt", "b.txt"]
