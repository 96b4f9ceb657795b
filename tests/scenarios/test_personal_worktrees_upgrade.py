"""A worktree that an earlier release opened is its person's too. That release itself makes the data."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import Project

RELEASE = "690ee78"
pytestmark = pytest.mark.slow


@pytest.fixture
def old(project, tmp_path):
    """`old(ARGS)` runs that release's command, and returns its output."""
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "archive", RELEASE, "harness", "agents"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"this copy of the repository lacks the commit {RELEASE}")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    code = f"import sys; sys.path.insert(0, {str(folder)!r}); from harness.cli.main import main; main()"

    def run(*args, status=0):
        command = [sys.executable, "-P", "-c", code, *args]
        done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.strip()

    return run


def test_it_outlasts_its_landing_even_if_that_release_left_a_conflict_in_it(project, crew, old):
    project.commit({".gitignore": "*.db\n"})
    crew.hire(max_rework=0)
    mine = Project(Path(old("open", "t")))
    mine.write({"a.txt": "mine\n", "dev.db": "rows"})
    project.commit({"a.txt": "theirs\n", "other": "kept"})
    old("merge", "t", status=1)
    assert "<<<<<<<" in mine.read("a.txt")
    mine.write({"a.txt": "both\n"})
    project.harness("merge", "t")
    project.harness("clean")
    assert (project.read("a.txt"), project.read("other"), mine.read("dev.db")) == ("both\n", "kept", "rows")
