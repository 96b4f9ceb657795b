"""The document that `--json` prints and the Python API returns."""

from harness.core.model import Model
from harness.core.results import AgentResult, CheckResult, Review, Usage
from harness.core.tasks import Rung, State


class TaskReport(Model):
    id: str
    state: State = State.WAITING
    reason: str | None = None
    branch: str | None = None
    commit: str | None = None
    worktree: str | None = None
    attempts: int = 0
    result: AgentResult | None = None
    reviews: list[Review] = []
    """Every review, oldest first."""
    checks: list[CheckResult] = []
    """The latest checks."""
    rung: Rung | None = None
    orders: list[str] = []
    """The lines, as `path:first-last`, where the finer merge chose an order that may matter."""
    pull_request: str | None = None
    usage: Usage = Usage()


class Report(Model):
    run: str
    onto: str | None
    base: str
    head: str
    tasks: list[TaskReport]
    usage: Usage
    roles: dict[str, Usage] = {}
    """Usage by role."""
    warnings: list[str] = []
    ok: bool
    """Everything that was asked for succeeded."""
