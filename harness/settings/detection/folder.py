"""What a detector looks at, and what it gives back."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError
from harness.settings.documents import parse_toml, read_text


@dataclass(frozen=True)
class Folder:
    path: Path
    files: frozenset[str]
    """All under it that git does not ignore."""
    committed: frozenset[str]
    """What a worktree will have."""
    ignores: Callable[[Path], bool]

    def inner(self, name: str) -> "Folder":
        def under(paths: frozenset[str]) -> frozenset[str]:
            return frozenset(path.removeprefix(f"{name}/") for path in paths if path.startswith(f"{name}/"))

        return Folder(self.path / name, under(self.files), under(self.committed), self.ignores)

    def holds(self, name: str, pattern: bytes) -> bool:
        return self._has(name) and bool(re.search(pattern, (self.path / name).read_bytes(), re.MULTILINE))

    def table(self, name: str, *keys: str) -> dict[str, Any]:
        """A table in a TOML or JSON file. Empty when it is not there."""
        text, source = read_text(self.path / name) if self._has(name) else "", str(self.path / name)
        try:
            data = json.loads(text or "{}") if name.endswith(".json") else parse_toml(text, source)
        except ValueError as error:
            raise HarnessError(f"{source} is not valid JSON: {error}.", "Mend it, and try again.") from None
        for key in keys:
            data = data.get(key) if isinstance(data, dict) else None
        return data if isinstance(data, dict) else {}

    def hiding(self, name: str) -> list[str]:
        """A setup command that keeps a tool's folder out of commits, where no .gitignore does."""
        return (
            []
            if self.ignores(self.path / name / "x")
            else [f"mkdir -p {name} && echo '*' > {name}/.gitignore"]
        )

    def _has(self, name: str) -> bool:
        return name in self.files and (self.path / name).is_file()


@dataclass
class Toolchain:
    name: str
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    lock_files: dict[str, str] = field(default_factory=dict)
    """Each with the command that makes it anew."""
    keep: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    untested: str = ""
    """Set when the project has no tests yet: what to do once it has."""
