"""What all worktrees of one command have in common."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from harness.core.site import Sandbox, Site
from harness.process import sandbox
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.workspace.checkout import Checkout
from harness.workspace.imports import Imports
from harness.workspace.includes import read_includes
from harness.workspace.products import Stamps
from harness.workspace.records import Records
from harness.workspace.slots import Slot


class Grounds:
    def __init__(self, repo: Repository, settings: Settings, run: str, notify: Callable[[str], None]) -> None:
        self.repo = repo
        self.settings = settings
        self.run = run
        self.records = Records(repo)
        self.imports = Imports(repo, self.warn)
        self._notify = notify
        self._said: set[str] = set()

    def warn(self, text: str) -> None:
        """Tell the user, once. Only to be called on the loop."""
        if text not in self._said:
            self._said.add(text)
            self._notify(text)

    @cached_property
    def includes(self) -> Stamps:
        return read_includes(self.repo)

    def site(self, checkout: Checkout, slot: Slot, base: str, env: dict[str, str]) -> Site:
        settings = self.settings
        variables = {
            name: value.replace("{slot}", str(slot.number)).replace("{port}", str(slot.port))
            for name, value in settings.env.items()
        }
        variables |= {"HARNESS_BASE": base, "HARNESS_SLOT": str(slot.number), "HARNESS_PORT": str(slot.port)}
        return Site(
            path=checkout.path,
            git_dir=checkout.linked.git_dir,
            env=variables | env,
            secrets=settings.key_variables,
            sandbox=self._sandbox(checkout.path),
            run=self.run,
        )

    @property
    def sandboxed(self) -> bool:
        return self.settings.sandbox != "off" and not self._no_sandbox

    def _sandbox(self, worktree: Path) -> Sandbox | None:
        if self.settings.sandbox == "off":
            return None
        if self.settings.sandbox == "auto" and (reason := self._no_sandbox):
            offline = "" if self.settings.network else " and reach the network"
            self.warn(
                f"There is no sandbox: {reason}. Agents and checks can write wherever you can{offline}. "
                'Set sandbox = "required" to refuse that, or "off" to accept it.'
            )
            return None
        return Sandbox(
            writable=[worktree, *self._writable],
            protected=[self.repo.root, self.repo.common, worktree.parent.parent, worktree / ".git"],
            network=self.settings.network,
        )

    @cached_property
    def _no_sandbox(self) -> str | None:
        return sandbox.unavailable()

    @cached_property
    def _writable(self) -> list[Path]:
        locks = self.repo.state / "locks"  # For `harness lock`.
        locks.mkdir(parents=True, exist_ok=True)
        return [locks, *(self.repo.root / os.path.expanduser(path) for path in self.settings.writable)]
