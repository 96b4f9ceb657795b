"""A scripted user who works in the checkout meanwhile, and remembers what must still be there."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from chaos_lib.world import World


@dataclass
class User:
    world: World
    dice: Random
    lines: dict[str, str] = field(default_factory=dict)
    """For each file that they have written, the last line."""
    commits: list[str] = field(default_factory=list)
    """The subjects of those on main."""
    obstructed: bool = False
    """They have an edit that may hold a landing up."""
    _rest: list[object] = field(default_factory=list)
    _count: int = 0

    def begin(self) -> None:
        self.world.write("mine.txt", "stashed\n")
        self.world.git("stash", "-q")
        self.world.git("worktree", "add", "-q", "--detach", "../theirs")
        self._append("staged.txt")
        self.world.git("add", "staged.txt")
        for name in ("staged.txt", "mine.txt", "untracked.txt", "ignored.local", "../theirs/mine.txt"):
            self._append(name)
        self._append("../data/rows")
        self._rest = self._read_rest()

    def act(self) -> str:
        """Their git may fail, as it does for anyone while the index is locked."""
        acts = [self.commit, self.commit, self.migrate, self.edit, self.obstruct, self.switch, self.amend]
        (act := self.dice.choice([*acts, self.hide]))()
        return act.__name__

    def commit(self, folder: str = ".") -> None:
        self._append(name := f"{folder}/user-{self._count}".removeprefix("./"))
        self.world.git("add", name, check=False)
        if self.world.git("commit", "-m", name, "--", name, check=False).startswith("[main "):
            self.commits.append(name)

    def migrate(self) -> None:
        self.commit("migrations")

    def edit(self) -> None:
        self._append(self.dice.choice(["mine.txt", "staged.txt", "untracked.txt", "ignored.local"]))

    def obstruct(self) -> None:
        """An uncommitted edit to a file that a task may land."""
        self._append(self.dice.choice(["shared.txt", "CHANGELOG.md"]))
        self.obstructed = True

    def hide(self) -> None:
        """Make such an edit behind an index flag."""
        flag = self.dice.choice(["--skip-worktree", "--assume-unchanged"])
        self.world.git("update-index", flag, "shared.txt", check=False)
        self._append("shared.txt")
        self.obstructed = True

    def act_in(self, worktree: Path, task: str) -> str:
        """Do something in a task's kept worktree."""
        (act := self.dice.choice([self.add_to_worktree, self.add_to_worktree, self.empty_worktree]))(
            worktree, task
        )
        return act.__name__

    def add_to_worktree(self, worktree: Path, task: str) -> None:
        self._count += 1
        proof = f"work/{task}.user{self._count}"
        (worktree / proof).write_text(proof)
        self.world.record("wrote", proof)

    def empty_worktree(self, worktree: Path, task: str) -> None:
        for proof in worktree.glob("work/*"):
            self.world.record("erased", f"work/{proof.name}")
        shutil.rmtree(worktree)
        worktree.mkdir()

    def begin_rebase(self, worktree: Path, task: str) -> None:
        """Leave an edit in the autostash of a rebase that has stopped."""
        self.add_to_worktree(worktree, task)
        self.world.git("-C", str(worktree), "add", "work", check=False)
        self.world.git("-C", str(worktree), "rebase", "--autostash", "--exec=false", "HEAD~", check=False)

    def switch(self) -> None:
        on_main = self.world.git("branch", "--show-current") == "main"
        self.world.git("switch", "-q", *(["-c", f"side-{self._count}"] if on_main else ["main"]), check=False)
        self._count += 1
        self._forget_committed()

    def amend(self) -> None:
        if self.world.git("rev-list", "--count", "HEAD") != "1":
            date = f"--date={10**9 + self._count} +0000"
            self.world.git(
                "commit", "-q", "--amend", "--no-edit", "--only", "--allow-empty", date, check=False
            )

    def losses(self) -> list[str]:
        files = {name: self.world.repo / name for name in self.lines}
        lost = [
            f"the edit to {name} is gone"
            for name, file in files.items()
            if not (file.exists() and file.read_text().endswith(self.lines[name]))
        ]
        subjects = self.world.git("log", "--format=%s", "main").split("\n")
        lost += [f"the commit {name} left main" for name in self.commits if name not in subjects]
        return lost + ["the index, the stash or the config changed"] * (self._read_rest() != self._rest)

    def _append(self, name: str) -> None:
        self._count += 1
        self.lines[name] = f"user {self._count}\n"
        with (self.world.repo / name).open("a") as file:
            file.write(self.lines[name])

    def _forget_committed(self) -> None:
        """What they committed on another branch rightly leaves the checkout with it."""
        for name in [name for name in self.lines if "user-" in name]:
            if not (self.world.repo / name).exists():
                del self.lines[name]

    def _read_rest(self) -> list[object]:
        return [
            self.world.git("rev-parse", ":staged.txt", "stash"),
            (self.world.repo / ".git/config").read_text(),
        ]
