"""A run's state, computed from its events. Progress, `status`, `--json` and `resume` all read this."""

from dataclasses import dataclass, field

from harness.core import events
from harness.core.policy import Call, Policy
from harness.core.results import AgentResult, AgentRole, Fact, Report, Usage
from harness.core.tasks import State
from harness.journal.task_state import TaskState

UNCHECKED = (
    "No checks are configured, so nothing was tested. "
    "Give --check CMD, or set `checks` in harness.toml (`harness init` writes one)."
)


@dataclass(slots=True)
class Process:
    """The process that carries out a run."""

    started: float = 0
    ended: float | None = None
    died: bool = False
    pid: int | None = None
    left_alone: set[str] = field(default_factory=set)
    """The tasks that it does not go on with, as it only delivers messages. Only that process knows them."""


@dataclass(slots=True)
class Plan:
    """The progress of planning a run's goal into tasks."""

    stages: dict[str, AgentResult] = field(default_factory=dict)
    """The results of the researchers and the planner."""
    planner: TaskState | None = None
    """The task that represents the planner, once that has ended without a plan."""
    planned: events.Planned | None = None


@dataclass(slots=True)
class OtherRuns:
    """What other runs have had to do with a run's tasks."""

    earlier: str | None = None
    """The run that had the first task which this one adopted."""
    superseded: set[str] = field(default_factory=set)
    """The landed external branches that a later run has adopted with new commits."""
    early_reviews: dict[str, list[events.Event]] = field(default_factory=dict)
    """The reviews of each external branch that is not a task yet."""


@dataclass(slots=True)
class RunState:
    """One call: its options, its budget and what it landed, and the tasks that it made or adopted."""

    id: str = ""
    call: Call = field(default_factory=Call)
    settings: dict[str, object] = field(default_factory=dict)
    onto: str | None = None
    base: str = ""
    head: str = ""
    process: Process = field(default_factory=Process)
    tasks: dict[str, TaskState] = field(default_factory=dict)
    """The current state of each task, by name."""
    other_runs: OtherRuns = field(default_factory=OtherRuns)
    warnings: list[str] = field(default_factory=list)
    roles: dict[AgentRole, Usage] = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    landing: events.LandingStarted | None = None
    """A landing that has begun and not ended."""
    landed: list[events.LandingPart] = field(default_factory=list)
    seq: int = 0
    """The last event that was read from the journal."""

    @property
    def live(self) -> bool:
        """Whether the run has neither ended nor died. Only `observe_run` detects a death."""
        return self.process.ended is None and not self.process.died

    @property
    def usage(self) -> Usage:
        return sum(self.roles.values(), Usage())

    @property
    def planning(self) -> bool:
        """Whether its goal has yet to become tasks."""
        return self.call.goal is not None and self.plan.planned is None

    @property
    def facts(self) -> list[Fact]:
        return [fact for result in self.plan.stages.values() for fact in result.facts]

    @property
    def unchecked(self) -> bool:
        checks = self.settings.get("checks") or any(task.spec.checks for task in self.tasks.values())
        changes = any(task.change.commit for task in self.tasks.values())
        return self.policy.prepares_landing and changes and not checks

    @property
    def ok(self) -> bool:
        wanted = (State.MERGED, State.ANSWERED, *(() if self.policy.lands else (State.READY,)))
        driven = (task for name, task in self.tasks.items() if name not in self.process.left_alone)
        return not self.planning and all(task.state in wanted or task.lost for task in driven)

    @property
    def policy(self) -> Policy:
        """The policy of the tasks that this run makes."""
        return self.call.policy

    def label(self, name: str) -> str:
        """Return what a task is called in this run's report: its id, unless another has that too."""
        task = self.tasks.get(name)
        if task is None:
            return name.removeprefix(f"{self.id}/")
        if not self.call.adopts:
            return task.id
        shared = any(other.id == task.id and other is not task for other in self.tasks.values())
        return task.shown_name if shared else task.id

    def apply(self, event: events.Event) -> None:
        """Apply an event of this run, or one that another run has added to one of its tasks."""
        own = event.run == self.id
        if own:
            self._apply_own(event)
        if not (name := event.task_name):
            return
        if own and isinstance(event, events.TaskReopened):
            self.process.left_alone.discard(name)
        task = self.tasks.get(name)
        if task is None:
            self._apply_to_unknown(name, event)
            return
        if isinstance(event, events.TaskAdded):
            if own:  # Keep the tasks in this run's order, not in order of creation.
                self.tasks[name] = self.tasks.pop(name)
            elif self.process.started and self._supersedes(event, task):
                self.other_runs.superseded.add(name)
        if own or name not in self.other_runs.superseded:
            task.apply(event)

    def _apply_to_unknown(self, name: str, event: events.Event) -> None:
        """Make a task at its first `TaskAdded`. An external branch may have been reviewed before that."""
        if isinstance(event, events.ReviewRecorded | events.EvidenceGathered):
            self.other_runs.early_reviews.setdefault(name, []).append(event)
        elif isinstance(event, events.TaskAdded):
            task = self.tasks[name] = TaskState(event)
            for review in self.other_runs.early_reviews.pop(name, []):
                task.apply(review)
            if self.planning:
                self.plan.planner = task

    def _supersedes(self, event: events.TaskAdded, task: TaskState) -> bool:
        new_work = event.source is not None and event.source.commit != task.change.commit
        return new_work and task.state == State.MERGED

    def _apply_own(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self.call, self.settings, self.process.pid = event.call, event.settings, event.pid
                self.onto, self.base, self.head, self.process.started = (
                    event.onto,
                    event.base,
                    event.base,
                    event.time,
                )
            case events.RunResumed():
                self.process.ended, self.process.pid = None, event.pid
                self.settings = {**self.settings, **event.budgets}
                for task in self.tasks.values():
                    task.progress.budget_raised |= (
                        task.progress.run == self.id and task.progress.budget in event.budgets
                    )
            case events.RunEnded():
                self.head, self.process.ended = event.head, event.time
            case events.Notice(warning=True) if event.text not in self.warnings:
                self.warnings.append(event.text)
            case events.Planned():
                self.plan.planned = event
            case events.TaskAdded(source=events.Source(run=str(earlier))):
                self.other_runs.earlier = self.other_runs.earlier or earlier
            case events.Answered(stage=str(stage)) if self.planning:
                self.plan.stages[stage] = event.result
            case events.TaskReopened() | events.ReworkRequested() if self.planning:  # It plans again.
                self.plan.stages = {
                    stage: result
                    for stage, result in self.plan.stages.items()
                    if result.role is AgentRole.RESEARCHER and result.status == "ok"
                }
            case events.Spent(role=AgentRole() as role):
                self.roles[role] = self.roles.get(role, Usage()) + event.usage
            case events.LandingStarted():
                self.landing = event
            case events.LandingEnded():
                self.landing = None
            case events.Landed():
                self.landed.append(event.part)
                self.head = event.part.after
            case events.Undone():
                self.head = event.head
            case events.LandingUndone():
                self.landed = [part for part in self.landed if part.task_name != event.task_name]

    def report(self) -> Report:
        return Report(
            run=self.id,
            onto=self.onto,
            base=self.base,
            head=self.head,
            tasks=[task.report() for task in self.tasks.values()],
            usage=self.usage,
            roles={role.value: usage for role, usage in self.roles.items()},
            warnings=[*self.warnings, UNCHECKED] if self.unchecked else list(self.warnings),
            ok=self.ok,
        )
