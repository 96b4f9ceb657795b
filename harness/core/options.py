"""What a command was asked to do, and what that means for each of its tasks. Both are in the journal."""

from collections.abc import Mapping
from typing import Literal

from harness.core.model import Model, Texts
from harness.core.results import AgentRole
from harness.core.tasks import Strategy

Command = Literal["run", "review", "merge", "ask", "open"]
BACKEND_FLAGS = ("backend", "review_backend", "model", "review_model")


class Options(Model):
    """A call's options, apart from those that are settings."""

    command: Command
    goal: str | None = None
    plan_only: bool = False
    workflow: str | None = None
    agent: str | None = None
    reviewer: Texts = []
    intent: str | None = None
    after: Texts = []
    strategy: Strategy = "merge"
    no_review: bool = False
    exec: bool = False
    no_merge: bool = False
    dry_run: bool = False
    pr: bool = False
    post: bool = False
    push: bool = False
    tries: Texts = []
    """Each BACKEND or BACKEND:MODEL that does every task."""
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


class Policy(Options):
    """How one task is written, judged and landed. The flags among it hold until a later call has its own."""

    onto: str | None = None
    checks: list[str] = []
    backend: str | None = None
    """None where no agent may change the work."""
    review_backend: str | None = None
    model: str | None = None
    review_model: str | None = None

    @classmethod
    def of(cls, options: Options, settings: Mapping[str, object], onto: str | None) -> "Policy":
        """Make the policy that a call gives to a new task."""
        chosen = {name: settings[name] for name in ("checks", *BACKEND_FLAGS) if name in settings}
        return cls.model_validate({**dict(options), **chosen, "onto": onto})

    @property
    def given_flags(self) -> dict[str, object]:
        """The settings that a call gave as flags, with their values."""
        return {name: getattr(self, name) for name in ("checks", *BACKEND_FLAGS) if name in self.flags}

    def flag_words(self) -> list[str]:
        """Return the options that make another call judge as this policy does."""
        pairs = [("reviewer", name) for name in self.reviewer]
        pairs += [("check", check) for check in self.checks if "checks" in self.flags]
        pairs += [
            (name, getattr(self, name))
            for name in BACKEND_FLAGS
            if name in self.flags and getattr(self, name)
        ]
        pairs += [("intent", self.intent)] if self.intent else []
        return [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", value)]

    def landing_words(self, current_branch: str | None) -> list[str]:
        """Return the options that make a `merge` land as this policy does."""
        words = []
        if self.onto and self.onto != current_branch:
            words += ["--onto", self.onto]
        if self.strategy != "merge" or "strategy" in self.flags:
            words += ["--strategy", self.strategy]
        if self.no_review:
            words.append("--no-review")
        if self.pr:
            words.append("--pr")
        if self.push:
            words.append("--push")
        return words

    @property
    def runs_code(self) -> bool:
        """Whether a review may run the change. A plain `review` may be of a stranger's branch."""
        if self.command == "review":
            return self.exec or "checks" in self.flags
        return self.command != "ask"

    @property
    def reviewer_backend(self) -> str:
        return self.review_backend or self.backend or ""

    def model_for(self, role: AgentRole, backend: str) -> str | None:
        """Return the model for an agent. A name means something only to the backend that it was given for."""
        if role is AgentRole.REVIEWER and self.review_model:
            return self.review_model
        return self.model if backend in (self.backend, "builtin") else None
