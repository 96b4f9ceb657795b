"""A plan, as a person reads it."""

from collections.abc import Sequence

from harness.core.tasks import Task
from harness.ui.page import Page


def list_plan(page: Page, tasks: Sequence[Task]) -> None:
    for task in tasks:
        page.line((task.id, "bold"), (f"  after {', '.join(task.after)}" if task.after else "", "dim"))
        page.quote(task.prompt, indent=2)
        if task.writes:
            page.line(("writes: ", "dim"), ", ".join(task.writes), indent=2)
        for label, texts in (("accept", task.accept), ("check", task.checks)):
            for text in texts:
                page.line((f"{label}: ", "dim"), text, indent=2)
