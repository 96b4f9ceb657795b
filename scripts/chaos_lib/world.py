"""One round's repository, plan and ledger."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

AGENT = Path(__file__).with_name("agent.sh")
PATH = os.pathsep.join([os.path.dirname(shutil.which("git") or ""), os.defpath])
RIVALS = [("clashing",) * 2, ("noting",) * 2, ("pairing",) * 2, ("leasing", "unseen"), ("unseen",) * 2]
SOUND = ["plain", "mending", "lingering", "clashing", "noting", "pairing", "leasing", "unseen"]
DOOMED = ["broken", "refused", "crashing", "marking", "idle", "meddled", "usurping"]
"""Tasks of these kinds must never land."""

SETTINGS = f"""
backend = "scripted"
sandbox = "off"
max_rework = 1
checks = [{json.dumps(shlex.join(["sh", str(AGENT), "check"]))}]
backends.scripted.command = {json.dumps(["sh", str(AGENT)])}
shared = {{ "migrations/" = "lock", "CHANGELOG.md" = "union" }}
"""
FILES = {
    "harness.toml": SETTINGS,
    ".gitignore": "*.local\n",
    "CHANGELOG.md": "- start\n",
    **dict.fromkeys(["mine.txt", "staged.txt", "shared.txt", "migrations/start", "work/start"], "start\n"),
}


@dataclass
class World:
    folder: Path
    tasks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was done to it, in order."""

    @property
    def repo(self) -> Path:
        return self.folder / "repo"

    @property
    def variables(self) -> dict[str, str]:
        """Nothing of the machine's own settings or keys."""
        own = {"HOME": self.folder, "HARNESS_HOME": self.folder / "trees", "LEDGER": self.folder / "ledger"}
        return {"PATH": PATH, "GIT_CONFIG_NOSYSTEM": "1", **{k: str(v) for k, v in own.items()}}

    def git(self, *args: str, check: bool = True) -> str:
        """As the user, which the reflog shows."""
        variables = self.variables | {"GIT_REFLOG_ACTION": "user", "GIT_OPTIONAL_LOCKS": "0"}
        done = subprocess.run(["git", *args], cwd=self.repo, env=variables, capture_output=True, text=True)
        assert not (check and done.returncode), f"git {' '.join(args)}: {done.stdout}{done.stderr}"
        return done.stdout.rstrip("\n")

    def write(self, name: str, text: str) -> None:
        (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / name).write_text(text)

    def ledger(self, verb: str) -> list[list[str]]:
        lines = map(str.split, (self.folder / "ledger").read_text().splitlines())
        return [words[1:] for words in lines if words[:1] == [verb]]

    def create(self, dice: Random, kinds: list[str]) -> None:
        for name, text in FILES.items():
            self.write(name, text)
        (self.folder / "ledger").touch()
        (self.folder / ".gitconfig").write_text("[user]\nname = User\nemail = user@example.com\n")
        self.git("init", "-q", "-b", "main", "--template=")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")
        self.tasks = [f"{kind}-{number}" for number, kind in enumerate(kinds)]
        plan = [
            {
                "id": task,
                "prompt": f"Do {task}",
                "after": [self.tasks[0]] if number == 2 and dice.random() < 0.3 else [],
                "writes": ["migrations/", "work/"] if task.startswith("leasing") else [],
            }
            for number, task in enumerate(self.tasks)
        ]
        (self.folder / "plan.json").write_text(json.dumps({"tasks": plan}))


def cast(dice: Random) -> list[str]:
    """Two or three tasks, of which two often want the same file."""
    kinds = list(dice.choice(RIVALS)) if dice.random() < 0.5 else [dice.choice(SOUND), dice.choice(DOOMED)]
    return kinds + [dice.choice(SOUND)] * (dice.random() < 0.25)


def kind_of(task: str) -> str:
    return task.partition("-")[0]
