"""A real git repository for tests, and the real command run inside it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.forking import HARNESS, forked


@dataclass
class Project:
    path: Path

    @classmethod
    def create(cls, path, *init_options):
        path.mkdir(parents=True)
        project = cls(path.resolve())
        project.git("init", "-q", "-b", "main", *init_options)
        project.git("config", "user.name", "Test")
        project.git("config", "user.email", "test@example.com")
        project.commit({"a.txt": "a\n", "b.txt": "b\n"}, "Start")
        return project

    def git(self, *args):
        done = subprocess.run(["git", *map(str, args)], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def shell(self, command):
        done = subprocess.run(command, shell=True, cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def write(self, files):
        """Text or bytes for each path; None deletes it."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.path / name).read_text()

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "-f", "--", *files)
        self.git("commit", "-q", "-m", message)
        return self.head

    def branch(self, name, files, message=None, start="main"):
        """A branch with one commit, as someone else would have made it."""
        self.git("switch", "-q", "-c", name, start)
        commit = self.commit(files, message or f"Work on {name}")
        self.git("switch", "-q", "-")
        return commit

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def start(self, *args, cwd=None, env=None, **options):
        """`harness ARGS` as a process that is still running. `env` holds variables to add."""
        args, cwd, env = [*map(str, args)], cwd or self.path, os.environ | (env or {})
        if not options and (process := forked(args, cwd, env)):
            return process
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*HARNESS, *args], cwd=cwd, env=env, text=True, **pipes | options)

    def harness(self, *args, status=0, **options):
        """`harness ARGS`, which must exit with `status` and without a traceback."""
        process = self.start(*args, **options)
        stdout, stderr = process.communicate()
        assert "Traceback" not in stderr and process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *args, status=0):
        return json.loads(self.harness(*args, "--json", status=status).stdout)
