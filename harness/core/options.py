"""What a command was asked to do, apart from settings. It is stored with the run, for `resume`."""

from typing import Literal

from harness.core.model import Model, Texts
from harness.core.tasks import Strategy

Command = Literal["run", "review", "merge", "ask"]


class Options(Model):
    command: Command
    goal: str | None = None
    plan_only: bool = False
    workflow: str | None = None
    agent: str | None = None
    reviewer: Texts = []
    intent: str | None = None
    strategy: Strategy = "merge"
    no_review: bool = False
    no_merge: bool = False
    dry_run: bool = False
    pr: bool = False
    confirm: bool = False
    cluster: str | None = None
    flags: list[str] = []
    """Names of the settings that the call itself gave."""
    insists: list[str] = []
    """What the call named of `intent`, `backend` and `model`. An approval under others does not count."""

    @property
    def lands(self) -> bool:
        """Whether success means that the target moves."""
        return self.command in ("run", "merge") and not (self.no_merge or self.dry_run or self.pr)
