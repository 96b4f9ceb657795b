"""The repository that a sequence plays in, what git says it holds, and the commands that run in it."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL

import git

from tests.support.gate_model.agents import STRICT, WORK_FILE, Agents
from tests.support.github_server import Hub, serving
from tests.support.outcomes import Outcome
from tests.support.project import Project

LOCAL_TARGETS = ("main", "dev")
UPSTREAM = "origin/main"
HANG_SECONDS = 90


@dataclass(frozen=True)
class Tip:
    commit: git.Commit
    files: frozenset


def files_in(commit):
    return frozenset(blob.name for blob in commit.tree.blobs if WORK_FILE.fullmatch(blob.name))


def files_on_disk(folder):
    names = os.listdir(folder) if folder.is_dir() else []
    return frozenset(filter(WORK_FILE.fullmatch, names))


class Command:
    """A `harness` process, whose output a thread collects."""

    def __init__(self, process):
        self.process = process
        thread = ThreadPoolExecutor(1)
        self._output = thread.submit(process.communicate)
        thread.shutdown(wait=False)

    def ends_within(self, seconds):
        return bool(wait([self._output], seconds).done)

    def signal(self, number):
        if not self._output.done():
            os.kill(self.process.pid, number)

    def outcome(self):
        """Wait for the end. A command that hangs is killed, and has no status."""
        if not self.ends_within(HANG_SECONDS):
            self.signal(SIGKILL)
            return Outcome(None, "", "")
        stdout, stderr = self._output.result()
        return Outcome(self.process.returncode, stdout, stderr)


class World(ExitStack):
    """A project with the branches `main` and `dev`. `features` says what else it has."""

    def __init__(self, folder: Path, features):
        super().__init__()
        self.folder, self.features = folder, features
        self.project = Project.create(folder / "project", "--template=")
        (self.project.path / ".git/hooks").mkdir()
        self.agents = Agents(folder / "agents", self.project.path)
        self.callback(self.agents.release)
        role = folder / "home/.harness/agents/strict.md"
        role.parent.mkdir(parents=True)
        role.write_text(f"---\nrole: reviewer\n---\n{STRICT}\n")
        self.env = self.agents.settings | {
            "HOME": str(folder / "home"),
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HARNESS_SANDBOX": "off",
            "HARNESS_MAX_REWORK": "1" if "rework" in features else "0",
            "HARNESS_EVIDENCE_SECONDS": "0",
        }
        self.git("config", "maintenance.auto", "false")
        if "secret" in features:
            self.agents.install_hook()
        if "half" in features:
            library = Project.create(folder / "library", "--template=")
            self.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
            self.git("commit", "-m", "Add a library")
        self.git("branch", "dev")
        # GitPython reads refs itself and objects through one lasting process, so looking starts no git.
        self._local = self.enter_context(git.Repo(self.project.path))
        self.hub = self._remote = None
        if features & {"push", "pr"}:
            self._add_remote()

    def _add_remote(self):
        self.hub = self.enter_context(serving(Hub(self.project, self.folder / "hub.git")))
        self.git("fetch", "-q", "origin")
        self.git("branch", "--set-upstream-to", UPSTREAM, "main")
        self._remote = self.enter_context(git.Repo(self.hub.path))

    def git(self, *args, cwd=None):
        """Run git as the person, who skips the hooks. Return whether it worked."""
        try:
            Project(cwd or self.project.path).git("-c", f"core.hooksPath={os.devnull}", *args)
        except AssertionError:
            return False
        return True

    def start(self, *args, cwd=None, env=None):
        return Command(self.project.start(*args, cwd=cwd, env=self.env | (env or {})))

    def branch(self, name):
        """Read a local branch, or return None if there is none."""
        head = git.Head(self._local, f"refs/heads/{name}")
        return Tip(head.commit, files_in(head.commit)) if head.is_valid() else None

    def targets(self):
        """Read each branch that the harness might move: the two local ones, and all of the remote's."""
        tips = {name: self.branch(name) for name in LOCAL_TARGETS}
        for head in self._remote.heads if self._remote else ():
            commit = head.commit
            tips[f"origin/{head.name}"] = Tip(commit, files_in(commit))
        return tips
