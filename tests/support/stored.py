"""Rebuilding a repository as an earlier release left it, from the fixtures in tests/journal.

A fixture is three files that the release itself produced. NAME.sql is its journal. NAME.fast-export has the
commits and refs, with unreachable objects under refs/unreachable/. NAME.json has the worktrees in use, the
harness's files in the git folder, and what the release showed: `status`, `list`, and each entry of `log` up
to its third quoted line, in UTC. @ROOT@ and @TREES@ stand for the test's folder and that of the worktrees.
"""

import hashlib
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.project import Project

FIXTURES = Path(__file__).parents[1] / "journal"


def rebuild(project, name):
    """Turn a new project into the fixture's, and return what the release showed of it."""
    common = project.path / ".git"
    digest = hashlib.sha256(json.dumps([str(common)]).encode()).hexdigest()[:8]
    trees = Path.home().resolve() / f".local/share/worktree-harness/project-{digest}"

    def read(suffix):
        text = (FIXTURES / f"{name}.{suffix}").read_text()
        return text.replace("@ROOT@", str(project.path.parent)).replace("@TREES@", str(trees))

    stored = json.loads(read("json"))
    _import_refs(project, FIXTURES / f"{name}.fast-export")
    for path, worktree in stored["worktrees"].items():
        project.git("worktree", "add", "--lock", "--reason", worktree["locked"], path, worktree["branch"])
        Project(Path(path)).write(worktree["files"])
    Project(common / "harness").write(stored["files"])
    with closing(sqlite3.connect(common / "harness/journal.sqlite")) as database:
        database.executescript(f"{read('sql')} PRAGMA journal_mode = WAL;")
    return stored["shown"]


def _import_refs(project, export):
    def feed(data, *args):
        subprocess.run(["git", *args], input=data, cwd=project.path, capture_output=True, check=True)

    feed(export.read_bytes(), "fast-import", "--force")
    deletions = project.git("for-each-ref", "--format=delete %(refname)%00%00", "refs/unreachable")
    feed(deletions.replace("\n", "").encode(), "update-ref", "-z", "--stdin")
    project.git("reset", "--hard")


def holds(now, then):
    """Whether every field that was there is still there, with its value."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then
