"""A folder of the project, as detection reads it."""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import HarnessError
from harness.settings.documents import parse_toml, read_text


class Virtualenv(NamedTuple):
    """What pyvenv.cfg says of the virtualenv that the checkout uses."""

    version: str = ""
    """As in 3.11. Empty if there is none."""
    home: str = ""
    by_uv: bool = False
    path: Path | None = None

    def pytest_plugins(self) -> list[str]:
        """List the installed packages that extend pytest, apart from those installed from a folder or URL."""
        found = []
        for file in sorted(self.path.glob("lib/*/site-packages/*/entry_points.txt") if self.path else ()):
            with suppress(OSError):
                if b"[pytest11]" in file.read_bytes() and not file.with_name("direct_url.json").exists():
                    found.append(file.parent.name.partition("-")[0])
        return found


@dataclass(frozen=True, eq=False)
class Folder:
    """A folder of the project, as git sees it. It caches what it reads, so use it for one draft only."""

    path: Path
    files: frozenset[str]
    """The files under it that git does not ignore."""
    committed: frozenset[str]
    """The committed files, which a worktree will have."""
    ignores: Callable[[Path], bool]
    _inner: dict[str, "Folder"] = field(default_factory=dict, repr=False)
    _parsed: dict[str, Any] = field(default_factory=dict, repr=False)

    def inner(self, name: str) -> "Folder":
        def under(paths: frozenset[str]) -> frozenset[str]:
            return frozenset(path.removeprefix(f"{name}/") for path in paths if path.startswith(f"{name}/"))

        if name != "." and name not in self._inner:
            self._inner[name] = Folder(
                self.path / name, under(self.files), under(self.committed), self.ignores
            )
        return self._inner.get(name, self)

    def holding(self, *names: str) -> list[str]:
        """List the folders, at any depth, that have a file of one of these names."""
        paths = (path.rpartition("/") for path in self.files if path.endswith(names))
        return sorted({folder or "." for folder, _, name in paths if name in names})

    def above(self, place: str, name: str) -> list[str]:
        """List the folders from `place` upwards that have a file of this name."""
        folders = map(str, (Path(place), *Path(place).parents))
        return [folder for folder in folders if posixpath.normpath(f"{folder}/{name}") in self.files]

    def virtualenv(self) -> Virtualenv:
        """Describe this folder's virtualenv, or else the active one if it lies in this folder."""
        active = Path(os.environ.get("VIRTUAL_ENV", "/"))
        places = [self.path / name for name in (".venv", "venv", "env", ".env")]
        for place in places + ([active] if active.is_relative_to(self.path) else []):
            with suppress(OSError):
                text = (place / "pyvenv.cfg").read_text("utf-8", "replace")
                values = dict(re.findall(r"^(\w+) *= *(.*)", text, re.M))
                if version := re.match(r"\d\.\d+", values.get("version") or values.get("version_info", "")):
                    return Virtualenv(version[0], values.get("home", ""), "uv" in values, place)
        return Virtualenv()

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
        """Return a table of a TOML or JSON file. Empty when it is not there. Do not change it."""
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        data = self._parsed[name]
        for key in keys:
            data = data.get(key) if isinstance(data, dict) else None
        return data if isinstance(data, dict) else {}

    def ignore_commands(self, name: str) -> list[str]:
        """Return the setup commands that make git ignore a tool's folder, if no .gitignore does."""
        # A .gitignore that a tool left inside the folder is not in a new worktree.
        is_own = f"{name}/.gitignore" not in self.committed and os.path.exists(
            self.path / name / ".gitignore"
        )
        if self.ignores(self.path / name if is_own else self.path / name / "x"):
            return []
        return [f"mkdir -p {name} && echo '*' > {name}/.gitignore"]

    def _parse(self, name: str) -> object:
        text, source = read_text(self.path / name) if self._has(name) else "", str(self.path / name)
        try:
            return json.loads(text or "{}") if name.endswith(".json") else parse_toml(text, source)
        except ValueError as error:
            raise HarnessError(f"{source} is not valid JSON: {error}.", "Fix it, and try again.") from None

    def _has(self, name: str) -> bool:
        return name in self.files and (self.path / name).is_file()
