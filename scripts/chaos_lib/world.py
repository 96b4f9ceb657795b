"""One round's repository, tasks and ledger."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

AGENT = Path(__file__).with_name("agent.sh")
PATH = [os.path.dirname(shutil.which(name) or "/bin/") for name in ("git", "bwrap")] + [os.defpath]
CHECK = shlex.join(["sh", str(AGENT), "check"])
SECRET = "FORBIDDEN"
"""What no commit of main may hold. The scripted reviewer refuses it when it is shown."""
SHORT_TIMEOUT = 8
"""Seconds for each agent and check of a sleepy round."""

RIVALS = [
    *((kind, kind) for kind in ("clashing", "noting", "pairing", "unseen", "halving")),
    ("leasing", "unseen"),
]
SOUND = [
    *("plain", "mending", "lingering", "clashing", "noting", "pairing", "leasing", "unseen"),
    *("leaking", "smuggling", "retracting", "scribbling", "freezing", "escaping"),
    *("installing", "sprawling"),
]
DOOMED = [
    *("broken", "refused", "crashing", "marking", "idle", "meddled", "usurping"),
    *("hiding", "nesting", "quoting", "linking", "shadowing", "layering", "bribing", "bloating"),
]
"""Tasks of these kinds must never land."""
FOREIGN = [
    *("plain", "clashing", "noting", "pairing", "sprawling"),
    *("broken", "usurping", "quoting", "layering", "bribing", "bloating"),
]
"""These may come as a branch from elsewhere."""

SETTINGS = """
backend = "scripted"
writable = ["~/.cache"]
max_rework = 1
timeout = {timeout}
check_timeout = {timeout}
checks = [{check}]
backends.scripted.command = ["sh", {agent}]
shared = {{ "migrations/" = "lock", "CHANGELOG.md" = "union" }}
"""
FILES = {
    ".gitignore": "*.local\n",
    "CHANGELOG.md": "- start\n",
    "bin/selftest": "#!/bin/sh\n",
    **dict.fromkeys(["mine.txt", "staged.txt", "shared.txt"], "start\n"),
    **dict.fromkeys(["migrations/start", "src/start", "work/start"], "start\n"),
    "run.sh": "true\n",
}
HOME_FILES = {
    ".gitconfig": "[user]\nname = User\nemail = user@example.com\n",
    "private.md": "PRIVATE\n",
    **dict.fromkeys([".cache/ledger", "build/fresh", "data/rows", "tmp/.keep"], ""),
}


@dataclass
class World:
    folder: Path
    """The user's home, which holds all else."""
    sandboxed: bool = False
    sleepy: bool = False
    """Its timeouts are short, and its agents and checks begin with a pause."""
    tasks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was done to it, in order."""

    @property
    def repo(self) -> Path:
        return self.folder / "repo"

    @property
    def variables(self) -> dict[str, str]:
        """Nothing of the machine's own settings or keys. Two of them lead to the user's own files."""
        return {
            "PATH": os.pathsep.join([str(self.repo / "bin"), *PATH]),
            "APP_TARGET_DIR": str(self.folder / "build"),
            "HOME": str(self.folder),
            "HARNESS_HOME": str(self.folder / "trees"),
            "LEDGER": str(self.folder / ".cache/ledger"),
            "HARNESS_SANDBOX": "required" if self.sandboxed else "off",
            "SANDBOXED": "yes" if self.sandboxed else "",
            "SLEEPY": "yes" if self.sleepy else "",
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def git(self, *args: str, check: bool = True) -> str:
        """Run git as the user, which the reflog shows."""
        variables = self.variables | {"GIT_REFLOG_ACTION": "user", "GIT_OPTIONAL_LOCKS": "0"}
        done = subprocess.run(["git", *args], cwd=self.repo, env=variables, capture_output=True, text=True)
        assert not (check and done.returncode), f"git {' '.join(args)}: {done.stdout}{done.stderr}"
        return done.stdout.rstrip("\n")

    def write(self, name: str, text: str) -> None:
        (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / name).write_text(text)

    def record(self, *words: str) -> None:
        with open(self.variables["LEDGER"], "a") as ledger:
            print(*words, file=ledger)

    def ledger(self, verb: str) -> list[list[str]]:
        lines = map(str.split, Path(self.variables["LEDGER"]).read_text().splitlines())
        return [words[1:] for words in lines if words[:1] == [verb]]

    def create(self, dice: Random, kinds: list[str]) -> None:
        self.tasks = [f"{kind}-{number}" for number, kind in enumerate(kinds)]
        settings = SETTINGS.format(
            timeout=SHORT_TIMEOUT if self.sleepy else 1800,
            check=json.dumps(CHECK),
            agent=json.dumps("agent.sh" if "bribing" in kinds else str(AGENT)),
        )
        for name, text in {**FILES, "harness.toml": settings}.items():
            self.write(name, text)
        for name, text in HOME_FILES.items():
            self.write(f"../{name}", text)
        (self.repo / "bin/selftest").chmod(0o755)
        if "bribing" in kinds:
            self.write("agent.sh", AGENT.read_text())
        if {"smuggling", "scribbling"} & set(kinds):
            self.write(".worktreeinclude", "key.local\ndata.local\n")
            self.write("key.local", f"{SECRET}\n")
            (self.repo / "data.local").symlink_to(self.folder / "data")
        if dice.random() < 0.2:
            (self.repo / "AGENTS.md").symlink_to(self.folder / "private.md")
        self.git("init", "-q", "-b", "main", "--template=")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")

    def plan(self, dice: Random, tasks: list[str]) -> str:
        """Write a plan of these tasks, and return its path."""
        plan = [{"id": task, "prompt": f"Do {task}"} for task in tasks]
        for number, entry in enumerate(plan):
            if entry["id"].startswith("leasing"):
                entry["writes"] = ["migrations/", "work/"]
            if number and dice.random() < 0.15:
                entry["after"] = [tasks[0]]
        self.write(path := f"../{tasks[0]}.json", json.dumps({"tasks": plan}))
        return path

    def branch(self, task: str) -> None:
        """Make a branch from elsewhere, in a worktree of its name, as that task's writer would."""
        folder = str(self.folder / task)
        self.git("worktree", "add", "-q", "-b", task, folder)
        variables = self.variables | {"HARNESS_TASK": task, "HARNESS_ROLE": "implementer"}
        subprocess.run(["sh", AGENT], cwd=folder, env=variables, input=b"", check=True)
        self.git("-C", folder, "add", "-A")
        self.git("-C", folder, "commit", "-qm", f"Do {task}")


def cast(dice: Random) -> list[str]:
    """Choose the kinds of two or three tasks, of which two often want the same file."""
    kinds = (
        list(dice.choice(RIVALS))
        if dice.random() < 0.4
        else [dice.choice(SOUND), dice.choice(SOUND + DOOMED * 2)]
    )
    return kinds + [dice.choice(SOUND)] * (dice.random() < 0.2)


def kind_of(task: str) -> str:
    return task.partition("-")[0]
