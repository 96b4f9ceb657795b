"""The live table of a run. It has only the rows that fit, so its cost does not grow with the run."""

import heapq
import time

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.ui.page import styled
from harness.ui.standing import activity, seconds, spending, tally, word
from harness.ui.text import duration

MOST_ROWS = 20


def live_table(state: RunState, width: int, height: int) -> Text:
    tasks = list(state.tasks.values())
    room = max(min(height - 4, MOST_ROWS), 1)
    shown = tasks if len(tasks) <= room else heapq.nsmallest(room, tasks, key=_urgency)
    names = min(max((cell_len(task.id) for task in shown), default=0), max(width // 3, 8))
    rows = [Text(), *(_row(state, task, names) for task in shown)]
    if hidden := len(tasks) - len(shown):
        rows.append(styled((f"and {hidden} more", "dim")))
    totals = (tally(state) or "planning", duration(time.time() - state.started), spending(state.usage))
    rows.append(styled(("; ".join(filter(None, totals)), "dim")))
    for row in rows:
        row.truncate(width - 1, overflow="crop")
    return Text("\n").join(rows)


def _urgency(task: TaskState) -> int:
    if task.state == State.RUNNING:
        return 0 if task.step == "held" else 1
    return 4 if task.state.succeeded else 2 if task.state.ended else 3


def _row(state: RunState, task: TaskState, names: int) -> Text:
    step, style = word(task)
    took = duration(seconds(task)) if task.timeline else ""
    notes = ((task.reason or "") if task.state.ended else activity(state, task), spending(task.usage))
    return styled(
        (set_cell_size(task.id, names), "bold"),
        (f"  {step:9}", style),
        (f" {took:>6}  ", "dim"),
        "; ".join(filter(None, notes))[:300],
    )
