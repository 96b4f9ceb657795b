"""Every role file that applies to a repository, read once from its inputs."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from harness.core.agents import TOOLS, AgentSpec, Instruction
from harness.core.errors import HarnessError, nearest
from harness.core.results import AgentRole
from harness.roles.instructions import joined, read_instructions
from harness.roles.role_file import Dialect, read_role
from harness.settings.inputs import Inputs

PACKAGE = Path(__file__).parent.parent
# A wheel has them inside the package, a checkout beside it.
BUILT_IN = PACKAGE / "agents" if (PACKAGE / "agents").is_dir() else PACKAGE.parent / "agents"


@dataclass
class Catalog:
    """The role files and instructions of one repository."""

    inputs: Inputs
    specs: dict[str, AgentSpec] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """One line for each file that could not be used."""
    instructions: str = ""
    """The project's instructions for all work."""
    local_instructions: list[Instruction] = field(default_factory=list)
    """The instructions that apply only to some paths. `governing` selects from them."""
    _broken: dict[str, HarnessError] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, source: Inputs | Path, tools: Iterable[str] = ()) -> Self:
        """Read the role files and instructions. `tools` are custom tools that role files may list."""
        catalog = cls(Inputs.of(source))
        known = (*TOOLS, *tools)
        for folder, dialect in _folders(catalog.inputs).items():
            for path in catalog._markdown_files(folder):
                name = path.relative_to(folder).with_suffix("").as_posix()
                catalog._add(path, name, known, dialect)
        found = read_instructions(catalog.inputs, catalog._report)
        catalog.instructions = joined([one for one in found if not one.paths])
        catalog.local_instructions = [one for one in found if one.paths]
        return catalog

    def get(self, name: str) -> AgentSpec:
        if name in self.specs:
            return self.specs[name]
        raise self._broken.get(name) or HarnessError(f"Unknown agent {name!r}.", nearest(name, self.specs))

    def offered_to(self, caller: AgentRole) -> dict[str, str]:
        """Describe the agents that this role may delegate to. Only a writer can start a writer."""
        return {
            name: spec.description
            for name, spec in self.specs.items()
            if caller is AgentRole.IMPLEMENTER or spec.role is not AgentRole.IMPLEMENTER
        }

    def _add(self, path: Path, name: str, tools: Collection[str], dialect: Dialect) -> None:
        try:
            self.inputs.check(path)
            spec = read_role(path, name, tools, dialect)
        except HarnessError as error:
            self._report(error)
            self._broken[name] = error
            return
        if spec:
            source = "built-in" if path.parent == BUILT_IN else spec.source
            hidden = self.specs.get(spec.name)
            overrides = [hidden.source, *hidden.overrides] if hidden else []
            self.specs[spec.name] = spec.model_copy(update={"source": source, "overrides": overrides})

    def _markdown_files(self, folder: Path) -> list[Path]:
        """List a folder's role files. Collections are often symlinked, so each symlink is followed once."""
        files, seen = [], set()
        for current, inner, names in os.walk(folder, followlinks=True):
            try:
                self.inputs.check(Path(current))
            except HarnessError as error:
                self._report(error)
                inner.clear()
                continue
            seen.add(os.path.realpath(current))
            inner[:] = [n for n in inner if n[0] != "." and os.path.realpath(Path(current, n)) not in seen]
            files += [Path(current, n) for n in names if n.lower().endswith(".md") and n[0] != "."]
        return sorted(files)

    def _report(self, error: HarnessError) -> None:
        self.problems.append(f"{error.message} {error.hint}".strip())


def _folders(inputs: Inputs) -> dict[Path, Dialect]:
    """Return the folders of role files, lowest precedence first: built-in, the user's, the project's.

    At each level, our folder overrides those of other tools.
    """
    home = Path.home()
    opencode = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "opencode"
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    pi = Path(os.environ.get("PI_CODING_AGENT_DIR") or home / ".pi/agent")
    folders: dict[Path, Dialect] = {BUILT_IN: "harness", opencode / "agent": "opencode"}
    folders |= {opencode / "agents": "opencode", claude / "agents": "claude", pi / "agents": "pi"}
    folders[home / ".harness/agents"] = "harness"
    folders[inputs.path(".opencode/agent")] = "opencode"
    dialects: tuple[Dialect, ...] = ("opencode", "claude", "pi", "harness")
    folders |= {inputs.path(f".{dialect}/agents"): dialect for dialect in dialects}
    return folders
