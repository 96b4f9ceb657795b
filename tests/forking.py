"""The command in a fork of the test process, which spares it a second of imports.

A test module that imports `forked` gets this from `Project.start`, and so from `Project.harness`.
"""

import os
import sys
import tempfile
import traceback
import warnings
from importlib import import_module

import pytest

from harness.cli.main import main
from tests.project import Project

PRELOADED = ("git", "harness.cli.runner", "harness.api.control", "harness.api.clean")


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, project, *args, env=None):
        self.args, self.returncode = ["harness", *map(str, args)], None
        self._outputs = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        for name in PRELOADED:
            import_module(name)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of threads and forks.
            self.pid = os.fork()
        if not self.pid:
            try:
                os._exit(self._run(project, env or {}))
            finally:
                traceback.print_exc()
                os._exit(99)

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self):
        self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._outputs[0] as stdout, self._outputs[1] as stderr:
            stdout.seek(0)
            stderr.seek(0)
            return stdout.read(), stderr.read()

    def _run(self, project, env):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number, file in enumerate(self._outputs, 1):
            os.dup2(file.fileno(), number)
        sys.stdin, sys.stdout, sys.stderr, sys.argv = sys.__stdin__, sys.__stdout__, sys.__stderr__, self.args
        os.environ.update(env)
        os.chdir(project.path)
        try:
            main()
        except SystemExit as end:
            sys.stdout.flush()
            return end.code or 0
        return 0


@pytest.fixture(autouse=True)
def forked(monkeypatch):
    if sys.platform == "linux":  # On macOS the system's own libraries do not survive a fork.
        monkeypatch.setattr(Project, "start", lambda *args, **options: Forked(*args, **options))
