"""What agents and checks hand back."""

from enum import StrEnum
from typing import Any, Literal

from harness.core.model import Model, Texts


class AgentRole(StrEnum):
    """An agent's part in a run. It fixes its context, its output contract and the most that it may do."""

    PLANNER = "planner"
    RESEARCHER = "researcher"
    IMPLEMENTER = "implementer"
    TESTER = "tester"
    REVIEWER = "reviewer"


def _place(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path


class Finding(Model):
    """One thing that a reviewer wants changed."""

    path: str = ""
    line: int | None = None
    severity: Literal["blocker", "major", "minor"] = "major"
    message: str
    verified: bool = False
    """Set by the parent: the cited line exists."""

    @property
    def place(self) -> str:
        return _place(self.path, self.line)


class Fact(Model):
    """One thing that a researcher found, with the line that shows it."""

    path: str
    line: int | None = None
    quote: str = ""
    claim: str = ""
    verified: bool = False
    """Set by the parent: the quote stands at the cited line."""

    @property
    def place(self) -> str:
        return _place(self.path, self.line)


class AgentResult(Model):
    """An agent's last word. The parent decides from it and never takes it on trust."""

    status: Literal["ok", "blocked", "failed"]
    role: AgentRole | None = None
    summary: str = ""
    artifacts: Texts = []
    evidence: Texts = []
    risks: Texts = []
    next_action: str | None = None
    verdict: Literal["approve", "request_changes"] | None = None
    findings: list[Finding] = []
    facts: list[Fact] = []
    tasks: list[dict[str, Any]] = []


class Review(AgentResult):
    """A reviewer's result for one commit."""

    reviewer: str = ""
    commit: str = ""

    @property
    def approved(self) -> bool:
        return self.status == "ok" and self.verdict == "approve"


class CheckResult(Model):
    """One shell command, run by the parent."""

    command: str
    passed: bool
    exit_code: int | None = None
    """None when the command timed out or did not have to run."""
    output: str = ""
    seconds: float = 0
    flaky: bool = False
    """It failed, and then passed on a retry."""
    remembered: bool = False
    """This tree passed it before, so it was not run again."""


def first_failure(checks: list[CheckResult]) -> CheckResult | None:
    return next((check for check in checks if not check.passed), None)


class Usage(Model):
    """Tokens and money. Input tokens include cached ones; the cost is None where no price is known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [usage.cost_usd for usage in (self, other) if usage.cost_usd is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=sum(costs) if costs else None,
        )
