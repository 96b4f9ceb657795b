"""A detector's input, `Folder`, and its output, `Toolchain`."""

import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError
from harness.settings.documents import parse_toml, read_text

UNPINNED = "its version is not pinned, and a newer one may find fault with old code"


@dataclass(frozen=True)
class Folder:
    """A folder of the project, as git sees it."""

    path: Path
    files: frozenset[str]
    """The files under it that git does not ignore."""
    committed: frozenset[str]
    """The committed files, which a worktree will have."""
    ignores: Callable[[Path], bool]

    def inner(self, name: str) -> "Folder":
        def under(paths: frozenset[str]) -> frozenset[str]:
            return frozenset(path.removeprefix(f"{name}/") for path in paths if path.startswith(f"{name}/"))

        return Folder(self.path / name, under(self.files), under(self.committed), self.ignores)

    def matches(self, name: str, pattern: bytes) -> bool:
        return self._has(name) and bool(re.search(pattern, (self.path / name).read_bytes(), re.MULTILINE))

    def text(self, name: str) -> str:
        """Return a file's text, to look for commands in. Empty when it is not there."""
        return (self.path / name).read_text("utf-8-sig", "replace") if self._has(name) else ""

    def installed(self, program: str) -> bool:
        """Return whether a worktree here will find this program: on PATH, or committed as in ./gradlew."""
        if program.startswith("./"):
            return program[2:] in self.committed and os.access(self.path / program, os.X_OK)
        found = shutil.which(program)
        active = os.environ.get("VIRTUAL_ENV")  # Checks do not get the user's active virtualenv.
        return bool(found and not (active and Path(found).is_relative_to(active)))

    def table(self, name: str, *keys: str) -> dict[str, Any]:
        """Return a table of a TOML or JSON file. Empty when it is not there."""
        text, source = read_text(self.path / name) if self._has(name) else "", str(self.path / name)
        try:
            data = json.loads(text or "{}") if name.endswith(".json") else parse_toml(text, source)
        except ValueError as error:
            raise HarnessError(f"{source} is not valid JSON: {error}.", "Mend it, and try again.") from None
        for key in keys:
            data = data.get(key) if isinstance(data, dict) else None
        return data if isinstance(data, dict) else {}

    def ignore_commands(self, name: str) -> list[str]:
        """Return the setup commands that make git ignore a tool's folder, if no .gitignore does."""
        if self.ignores(self.path / name / "x"):
            return []
        return [f"mkdir -p {name} && echo '*' > {name}/.gitignore"]

    def _has(self, name: str) -> bool:
        return name in self.files and (self.path / name).is_file()


@dataclass
class Toolchain:
    """How one language's part of a project is set up and checked."""

    name: str
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    lock_files: dict[str, str] = field(default_factory=dict)
    """Each lock file, with the command that regenerates it."""
    keep: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    untested: str = ""
    """Set when the project has no tests yet: what to do once it has."""
    doubtful: dict[str, str] = field(default_factory=dict)
    """Checks that are only suggested, each with the reason."""
    needs: str = ""
    """The program without which none of this runs."""

    def add(self, check: str, doubt: str | None) -> None:
        if doubt:
            self.doubtful[check] = doubt
        else:
            self.checks.append(check)
