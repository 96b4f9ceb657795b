"""The demo's repository and its tasks."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from harness.core.model import Model
from harness.core.tasks import Task
from harness.repo.git import Git
from harness.repo.repository import Repository

# The user's own git settings must not ask for a signature, run a hook or hide a file here.
CONFIG = {
    "user.name": "Demo",
    "user.email": "demo@localhost",
    "commit.gpgSign": "false",
    "core.hooksPath": os.devnull,
    "core.excludesFile": os.devnull,
}


class Mend(Model):
    when: str
    """Words that the feedback must hold."""
    code: str


class Feature(Model):
    task: Task
    code: str
    test: str
    migration: str = ""
    mend: Mend | None = None


def features() -> list[Feature]:
    return [Feature.model_validate(entry) for entry in _data("features.yaml")]


@contextmanager
def temporary_project() -> Iterator[Repository]:
    """The repository, in a folder that also takes this process's worktrees and is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="harness-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        (folder / "bin").mkdir()
        (folder / "bin" / "python").symlink_to(os.path.realpath(sys.executable))
        os.environ["PATH"] = os.pathsep.join([str(folder / "bin"), *os.get_exec_path()])
        os.environ["HARNESS_HOME"] = str(folder / "worktrees")
        yield _create(folder / "ledger")


def _create(root: Path) -> Repository:
    for name, text in _data("files.yaml").items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git = Git(root)
    git("init", "--template=", "--initial-branch=main")
    for name, value in CONFIG.items():
        git("config", name, value)
    git("add", "--all")
    git("commit", "--message=Record expenses")
    return Repository.find(root)


def _data(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(name).read_bytes())
