"""Every role file that applies to a repository, read once from the user's own checkout."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from harness.core.agents import TOOLS, AgentSpec
from harness.core.errors import HarnessError, nearest
from harness.roles.role_file import read_role
from harness.settings.documents import read_text

PACKAGE = Path(__file__).parent.parent
# A wheel has them inside the package, a checkout beside it.
BUILT_IN = PACKAGE / "agents" if (PACKAGE / "agents").is_dir() else PACKAGE.parent / "agents"
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")


@dataclass
class Catalog:
    specs: dict[str, AgentSpec] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """One line for each file that could not be used."""
    instructions: str = ""
    _broken: dict[str, HarnessError] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, root: Path, tools: Iterable[str] = ()) -> Self:
        """`tools` names the caller's further tools, which role files may then list."""
        catalog = cls()
        known = (*TOOLS, *tools)
        for path in sorted(BUILT_IN.glob("*.md")):
            catalog._add(path, known, ours=True, source="built-in")
        for folder in _folders(root):
            for path in _markdown_files(folder):
                catalog._add(path, known, ours=folder.parent.name == ".harness", source=str(path))
        catalog._read_instructions(root)
        return catalog

    def get(self, name: str) -> AgentSpec:
        if name in self.specs:
            return self.specs[name]
        raise self._broken.get(name) or HarnessError(f"Unknown agent {name!r}.", nearest(name, self.specs))

    def _add(self, path: Path, tools: Collection[str], *, ours: bool, source: str) -> None:
        try:
            spec = read_role(path, path.stem, tools, ours=ours)
        except HarnessError as error:
            self._report(error)
            self._broken[path.stem] = error
            return
        if spec:
            hidden = self.specs.get(spec.name)
            overrides = [hidden.source, *hidden.overrides] if hidden else []
            self.specs[spec.name] = spec.model_copy(update={"source": source, "overrides": overrides})

    def _read_instructions(self, root: Path) -> None:
        if path := next((root / name for name in INSTRUCTIONS if (root / name).is_file()), None):
            try:
                self.instructions = read_text(path).strip()
            except HarnessError as error:
                self._report(error)

    def _report(self, error: HarnessError) -> None:
        self.problems.append(f"{error.message} {error.hint}".strip())


def _folders(root: Path) -> list[Path]:
    """Weakest first: the user's before the project's, and in each, other tools' before ours."""
    home = Path.home()
    opencode = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "opencode"
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    pi = Path(os.environ.get("PI_CODING_AGENT_DIR") or home / ".pi/agent")
    user = [
        opencode / "agent",
        opencode / "agents",
        claude / "agents",
        pi / "agents",
        home / ".harness/agents",
    ]
    project = (".opencode/agent", ".opencode/agents", ".claude/agents", ".pi/agents", ".harness/agents")
    return list(dict.fromkeys([*user, *(root / folder for folder in project)]))


def _markdown_files(folder: Path) -> list[Path]:
    """Collections are often linked in, so links are followed, each folder once."""
    files, seen = [], set()
    for current, inner, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(current))
        inner[:] = [n for n in inner if n[0] != "." and os.path.realpath(Path(current, n)) not in seen]
        files += [Path(current, n) for n in names if n.lower().endswith(".md") and n[0] != "."]
    return sorted(files)
