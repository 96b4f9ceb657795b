"""The parts that the steps of one run work with."""

from dataclasses import dataclass, field

from harness.core.agents import Brief
from harness.core.options import Options
from harness.core.protocols import Emit
from harness.core.tasks import Task
from harness.journal.run_state import RunState
from harness.landing.lander import Lander
from harness.locks.leases import Leases
from harness.parent.collisions import Lookout
from harness.parent.feedback import told
from harness.parent.jobs import Jobs, Rank, Shift
from harness.parent.subagents import Subagents
from harness.repo.repository import Repository
from harness.reviewing.panel import Panel
from harness.roles.catalog import Catalog
from harness.roles.workflows import Workflow
from harness.settings.model import Settings
from harness.workspace.checks import Checker
from harness.workspace.pool import Pool


@dataclass(frozen=True)
class Run:
    state: RunState
    emit: Emit
    repo: Repository
    settings: Settings
    catalog: Catalog
    workflow: Workflow | None
    pool: Pool
    leases: Leases
    jobs: Jobs
    subagents: Subagents
    checker: Checker
    panel: Panel
    lander: Lander
    lookout: Lookout
    ranks: dict[str, Rank] = field(default_factory=dict)

    @property
    def options(self) -> Options:
        return self.state.options

    @property
    def onto(self) -> str:
        return self.state.onto or self.state.base

    def tip(self) -> str:
        """Blocks."""
        return self.repo.tip(self.state.onto) if self.state.onto else self.state.base

    def shift(self, task: str) -> Shift:
        return Shift(self.jobs, self.ranks.get(task, (0, 0)))

    def backend_of(self, task: Task) -> str:
        return task.backend or self.settings.backend or self.panel.backend

    def brief(self, task: Task, base: str) -> Brief:
        """What holds for every agent of a task."""
        planned = self.state.planned.decisions if self.state.planned else []
        heard = self.state.tasks[task.id].heard if task.id in self.state.tasks else []
        return Brief(
            task=task,
            base=base,
            instructions=self.catalog.instructions,
            local_instructions=self.catalog.local_instructions,
            files=self.state.tasks[task.id].files if task.id in self.state.tasks else [],
            decisions=[*planned, *map(told, heard)],
            facts=self.state.facts,
            commands=self.checker.commands(*task.checks),
            locked=self.settings.locked,
        )
