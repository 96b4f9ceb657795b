"""One start of one agent in a CLI."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.backends.clis.failures import failure
from harness.backends.clis.gate import Gate
from harness.backends.clis.memory import Memory
from harness.backends.clis.transcript import Transcript
from harness.core.agents import TaskEnvelope
from harness.core.contract import result_instructions
from harness.core.errors import AgentError
from harness.core.protocols import Parent
from harness.core.site import Site


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    site: Site
    env: dict[str, str] = field(default_factory=dict)


class Job:
    def __init__(
        self, name: str, envelope: TaskEnvelope, parent: Parent, kit: Path, model: str | None
    ) -> None:
        self.name = name
        self.envelope = envelope
        self.model = model
        self.kit = kit
        """A folder for the files that set the CLI up. In a sandbox the CLI cannot change them."""
        self.gate = Gate(envelope, parent)
        self.transcript = Transcript(envelope, parent.emit)
        self.memory = Memory(envelope.memory / f"{name}.json", envelope.site.path)

    @property
    def system(self) -> str:
        return f"{self.envelope.system}\n\n{result_instructions(self.envelope.role)}"

    def tools(self, names: Mapping[str, str]) -> list[str]:
        """The CLI's names for the granted tools. `names` maps ours to its own."""
        return list(dict.fromkeys(names[tool] for tool in self.envelope.tools if tool in names))

    def file(self, name: str, text: str) -> str:
        """Put a file in the kit, and give its path."""
        path = self.kit / name
        path.write_text(text, encoding="utf-8", errors="replace")
        return os.fspath(path)

    def site(self, writable: Iterable[Path] = (), protected: Iterable[Path] = ()) -> Site:
        """The worktree's site, with the network that a CLI needs to reach its model."""
        site = self.envelope.site.model_copy(deep=True)
        if site.sandbox:
            site.sandbox.network = True
            site.sandbox.writable += writable
            site.sandbox.protected += [*protected, self.kit]
        return site

    def failure(self, cause: str) -> AgentError:
        return failure(self.name, self.transcript.redacted(cause))
