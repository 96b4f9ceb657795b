"""A run's state, as a fold of its events. Progress, `status`, `--json` and `resume` all read this."""

from dataclasses import dataclass, field

from harness.core import events
from harness.core.options import Options
from harness.core.report import Report
from harness.core.results import AgentResult, AgentRole, Fact, Usage
from harness.core.tasks import State
from harness.journal.task_state import TaskState

UNCHECKED = (
    "No checks are configured, so nothing was tested. "
    "Give --check CMD, or set `checks` in harness.toml (`harness init` writes one)."
)


@dataclass
class RunState:
    id: str = ""
    options: Options = field(default_factory=lambda: Options(command="run"))
    settings: dict[str, object] = field(default_factory=dict)
    onto: str | None = None
    base: str = ""
    head: str = ""
    started: float = 0
    ended: float | None = None
    died: bool = False
    tasks: dict[str, TaskState] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    roles: dict[AgentRole, Usage] = field(default_factory=dict)

    stages: dict[str, AgentResult] = field(default_factory=dict)
    """The results of the researchers and the planner of a goal."""
    planned: events.Planned | None = None
    landing: events.LandingStarted | None = None
    """A landing that has begun and not ended."""
    landed: list[events.LandingPart] = field(default_factory=list)
    seq: int = 0
    """The last event that was read from the journal."""

    @property
    def live(self) -> bool:
        """Only `observe_run` finds out whether it has died."""
        return self.ended is None and not self.died

    @property
    def usage(self) -> Usage:
        return sum(self.roles.values(), Usage())

    @property
    def facts(self) -> list[Fact]:
        return [fact for result in self.stages.values() for fact in result.facts]

    @property
    def unchecked(self) -> bool:
        checks = self.settings.get("checks") or any(task.spec.checks for task in self.tasks.values())
        changes = any(task.commit for task in self.tasks.values())
        return self.options.command in ("run", "merge") and changes and not checks

    @property
    def ok(self) -> bool:
        wanted = (State.MERGED, State.ANSWERED, *(() if self.options.lands else (State.READY,)))
        planning = self.options.goal is not None and self.planned is None
        return not planning and all(task.state in wanted for task in self.tasks.values())

    def unfinished(self, task: TaskState) -> bool:
        """Whether `resume` takes it up unasked: it was cut short, or what blocked it has succeeded since."""
        if task.state == State.BLOCKED and task.result is None:
            return all(self.tasks[name].state.succeeded for name in task.spec.after)
        return task.state == State.STOPPED or not task.state.ended

    def apply(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self.id, self.options, self.settings = event.run, event.options, event.settings
                self.onto, self.base, self.head, self.started = event.onto, event.base, event.base, event.time
            case events.RunResumed():
                self.ended = None
            case events.RunEnded():
                self.head, self.ended = event.head, event.time
            case events.Notice(warning=True) if event.text not in self.warnings:
                self.warnings.append(event.text)
            case events.Planned():
                self.planned = event
            case events.TaskAdded():
                self.tasks[event.spec.id] = TaskState(event.spec, event.source)
            case events.Answered(stage=str(stage)) if event.task not in self.tasks:
                self.stages[stage] = event.result
            case events.Spent(role=AgentRole() as role):
                self.roles[role] = self.roles.get(role, Usage()) + event.usage
            case events.LandingStarted():
                self.landing = event
            case events.LandingEnded():
                self._end_landing(event)
            case events.Undone():
                self._undo(event)
        if event.task in self.tasks:
            self.tasks[event.task].apply(event)

    def _end_landing(self, event: events.LandingEnded) -> None:
        for part in self.landing.parts if self.landing and event.moved else ():
            self.landed.append(part)
            self.head = part.after
            self.tasks[part.task].apply(events.TaskEnded(state=State.MERGED, time=event.time))
        self.landing = None

    def _undo(self, event: events.Undone) -> None:
        for part in self.landed:
            task = self.tasks[part.task]
            task.state, task.reason = (
                State.READY,
                f"its landing was undone. To land it again: harness merge {task.id}",
            )
        self.head, self.landed = event.head, []

    def report(self) -> Report:
        return Report(
            run=self.id,
            onto=self.onto,
            base=self.base,
            head=self.head,
            tasks=[task.report() for task in self.tasks.values()],
            usage=self.usage,
            roles={role.value: usage for role, usage in self.roles.items()},
            warnings=[*self.warnings, *[UNCHECKED] * self.unchecked],
            ok=self.ok,
        )
