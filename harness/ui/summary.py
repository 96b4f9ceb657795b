"""A run's report as text."""

from harness.journal.run_state import UNCHECKED, RunState
from harness.ui.text import plain


def print_summary(state: RunState) -> None:
    for task in state.tasks.values():
        print(plain(f"{task.id}  {task.state}  {task.reason or ''}"))  # noqa: T201
        for finding in (finding for review in task.attempt.reviews or [] for finding in review.findings):
            print(plain(f"  {finding.place}: {finding.severity}: {finding.message}"))  # noqa: T201
    if state.unchecked:
        print(UNCHECKED)  # noqa: T201
