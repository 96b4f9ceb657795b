"""Where a run's time went."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.core.events import Event, LeaseChanged, Step
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState

PHASES: dict[Step, str] = {
    "waiting": "waiting",
    "comparing": "waiting",
    "held": "waiting",
    "setup": "setup",
    "writing": "writing",
    "reading": "reading",
    "checking": "checking",
    "testing": "checking",
    "reviewing": "review",
    "queued": "queue",
}


@dataclass(frozen=True)
class Span:
    phase: str
    start: float
    """Seconds since the run began."""
    seconds: float


def spans(run: RunState, task: TaskState, until: float) -> list[Span]:
    """A task waits from the run's start. A step that has not ended is cut at `until`."""
    timeline = [mark for mark in task.timeline if run.started <= mark[0] <= until]  # Not those of other runs.
    marks: list[tuple[float, Step | None]] = [(run.started, "waiting"), *timeline]
    ends = [*(time for time, _ in timeline), until]
    return [
        Span(PHASES[step], start - run.started, end - start)
        for (start, step), end in zip(marks, ends, strict=True)
        if step and end > start
    ]


def critical_path(run: RunState, lanes: dict[str, list[Span]], leases: Iterable[Event]) -> list[str]:
    """The task that ended last, preceded by the one that it waited for longest, and so on."""
    ends = {name: lane[-1].start + lane[-1].seconds if lane else 0 for name, lane in lanes.items()}
    awaited = _lease_givers(leases)
    path: list[str] = []
    candidates = list(run.tasks)
    while candidates:
        task = run.tasks[max(candidates, key=ends.__getitem__)]
        path.insert(0, task.name)
        before = (*task.after, *task.stacks_on, *awaited.get(task.name, ()))
        candidates = [name for name in before if name in ends and name not in path]
    return path


def _lease_givers(events: Iterable[Event]) -> dict[str, list[str]]:
    """For each task, those that held a lease just before it got it by waiting."""
    givers: dict[str, list[str]] = {}
    holders: dict[str, str] = {}
    waited = set()
    for event in events:
        if isinstance(event, LeaseChanged) and event.task_name:
            if event.status == "waiting":
                waited.add((event.task_name, event.key))
            elif event.status == "held":
                if (event.task_name, event.key) in waited and event.key in holders:
                    givers.setdefault(event.task_name, []).append(holders[event.key])
                holders[event.key] = event.task_name
    return givers
