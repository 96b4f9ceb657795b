"""The commands that should feel instant."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import count, cycle, islice

from harness.core.events import AgentOutput, Event, Spent, ToolCalled, ToolReturned
from harness.core.results import AgentRole, Usage
from harness.journal.runs import run_ids
from harness.journal.store import Journal
from harness.repo.repository import Repository
from scripts.benchmarks.lab import HARNESS, Lab, harness, medians, names, run_all, timed, verify
from scripts.benchmarks.table import Row
from tests.support.project import Project

FEW = 100
TASKS = names(3)


def startup(lab: Lab) -> Iterator[Row]:
    """`harness --help`, `lock`, `list` and `status` against importing Typer."""
    project = lab.project()
    _, said = timed(project, [HARNESS, "lock", "a.txt", "--", "echo", "held"])
    verify(said == "held\n", "`harness lock` did not run its command")
    verify("merge" in timed(project, [HARNESS, "--help"])[1], "the help lists no commands")

    timed(project, [HARNESS, "run", *TASKS, "--no-merge"])
    for verb in ("list", "status"):
        shown = timed(project, [HARNESS, verb])[1]
        verify(all(name in shown for name in TASKS), f"{verb} left out a task:\n{shown}")

    def seconds(*command: str) -> float:
        return timed(project, command)[0]

    calls = ("--help", "lock a.txt -- true", "list", "status")
    baseline, *figures = medians(
        lab.size(20, 1),
        partial(seconds, sys.executable, "-c", "import typer"),
        *(partial(seconds, str(HARNESS), *call.split()) for call in calls),
    )
    for call, figure in zip(calls, figures, strict=True):
        yield Row(f"`harness {call}`", figure, '`python -c "import typer"`', baseline, 3)


def status(lab: Lab) -> Iterator[Row]:
    """`harness status` with 100,000 events in the journal against 100."""
    many = lab.size(100_000, 300)
    projects = (_journal(lab, FEW), _journal(lab, many, earlier_runs=True), _journal(lab, many))
    trials = (partial(_status, project) for project in projects)
    baseline, *figures = medians(lab.size(7, 1), *trials)
    for where, figure in zip(("of earlier runs", "of the run that it shows"), figures, strict=True):
        yield Row(
            f"`harness status` with {many:,} events, nearly all {where}", figure, f"with {FEW}", baseline, 2
        )


def _status(project: Project) -> float:
    seconds, shown = timed(project, [HARNESS, "status"])
    verify(all(name in shown for name in TASKS), f"status left out a task:\n{shown}")
    return seconds


def _journal(lab: Lab, size: int, *, earlier_runs: bool = False) -> Project:
    """A real run, padded to `size` events with copies of itself or with its agents' turns."""
    project = lab.project()
    run = run_all(project, TASKS).report["run"]
    with closing(Journal(Repository.find(project.path).state)) as journal:
        real = [event for _, event in journal.select("run = ? ORDER BY seq", run)]
        room = size - len(real)
        verify(room >= 0, f"the run alone has {len(real)} events")
        copies = range(room // len(real) if earlier_runs else 0)
        padding = [_in_run(f"copy-{n}", event) for n in copies for event in real]
        padding += islice(_turns(padding[-1].run if padding else run), room - len(padding))
        journal.append(*padding)
    tokens = sum(event.usage.input_tokens for event in padding if isinstance(event, Spent))
    report = json.loads(timed(project, [HARNESS, "status", "--json"])[1])
    verify(report["usage"]["input_tokens"] == tokens, "status did not count every turn")
    return project


def listing(lab: Lab) -> Iterator[Row]:
    """`harness list` with 1,000 past runs against one."""
    many = lab.size(1000, 3)
    trials = (partial(_list, _with_past_runs(lab, runs)) for runs in (1, many))
    baseline, figure = medians(lab.size(7, 1), *trials)
    yield Row(f"`harness list` with {many:,} past runs and one open task", figure, "with one", baseline, 2)


def _list(project: Project) -> float:
    seconds, shown = timed(project, [HARNESS, "list"])
    verify("/waits" in shown and "1 task," in shown, f"list should show the open task alone:\n{shown}")
    return seconds


def _with_past_runs(lab: Lab, runs: int) -> Project:
    """A real run that landed, copies of its events, and then a run that leaves its task `ready`."""
    project = lab.project()
    run = run_all(project, TASKS).report["run"]
    with closing(Journal(Repository.find(project.path).state)) as journal:
        real = [event for _, event in journal.select("run = ? ORDER BY seq", run)]
        journal.append(*(_in_run(f"copy-{n}", event) for n in range(1, runs) for event in real))
        verify(len(run_ids(journal)) == runs, "the copies do not count as runs")
    harness(project, "run", "--no-merge", "waits")
    return project


def _in_run(run: str, event: Event) -> Event:
    copy = event.model_copy(update={"run": run})
    return copy.of(f"{run}/{event.task}") if event.task else copy


def _turns(run: str) -> Iterator[Event]:
    """The four events that each turn of the built-in agent leaves."""
    for number, task in zip(count(), cycle(TASKS)):
        stamp = {"run": run, "task_name": f"{run}/{task}", "role": AgentRole.IMPLEMENTER}
        yield Spent(usage=Usage(input_tokens=1000, output_tokens=50), **stamp)
        yield AgentOutput(text="I will read the next file.", **stamp)
        yield ToolCalled(name="read", arguments=json.dumps({"path": f"{number}.py"}), **stamp)
        yield ToolReturned(name="read", text="a line of the file\n" * 50, **stamp)
