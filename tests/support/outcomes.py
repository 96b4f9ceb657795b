"""What a command did, for tests in which more than one exit status would be right."""

import json
from dataclasses import dataclass

from tests.support.project import Project


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def report(self):
        """The JSON document, or an empty report if the call was refused before it made one."""
        return json.loads(self.stdout) if self.stdout.startswith("{") else {"run": None, "tasks": []}

    @property
    def states(self):
        return {task["id"]: task["state"] for task in self.report["tasks"]}


def finish(process):
    """Wait for a command, which must end without a traceback."""
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr, stderr
    return Outcome(process.returncode, stdout, stderr)


def attempt(project, *args):
    """Run `harness ARGS`, whatever its exit status."""
    return finish(project.start(*args))


def files(project, ref="main"):
    """List the paths that a commit holds."""
    return set(project.git("ls-tree", "-r", "--name-only", ref).splitlines())


def add_origin(project):
    """Give main an upstream in a bare repository, and return that repository."""
    origin = Project(project.path.with_name("origin.git"))
    project.git("clone", "-q", "--bare", ".", origin.path)
    project.git("remote", "add", "origin", origin.path)
    project.git("fetch", "-q", "origin")
    project.git("branch", "-q", "--set-upstream-to", "origin/main", "main")
    return origin


def refused(project, *arguments):
    """Run a command that must end with status 1, and return all that it printed."""
    outcome = attempt(project, *arguments)
    assert outcome.status == 1, outcome.text
    return outcome.text
