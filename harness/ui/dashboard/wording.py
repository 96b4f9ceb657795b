"""The lower half of the dashboard as text. None of it is read as markup.

A text that starts with two spaces is shown indented as a whole.
"""

import time

from rich.text import Text

from harness.core.events import Event
from harness.journal.task_state import TaskState
from harness.ui.changes import coloured_diff
from harness.ui.log import entry
from harness.ui.page import styled
from harness.ui.text import counted, plain

ENTRY_LINES = 12
DIFF_LINES = 2000
LINE_WIDTH = 1000
SEVERITIES = {"blocker": "bold red", "major": "red", "minor": "yellow"}


def note(text: str) -> Text:
    return Text(plain(text), "dim")


def happening(event: Event) -> list[Text]:
    if not (found := entry(event)):
        return []
    clock = time.strftime("%H:%M:%S ", time.localtime(event.time))
    body, rest = _first_lines(found[1].strip("\n"), ENTRY_LINES)
    lines = [Text("  " + plain("\n".join(body)))] if body else []
    lines += [styled((f"  and {counted(rest, 'more line')} in `harness log`", "dim"))] if rest else []
    return [styled((clock, "dim"), (found[0][:LINE_WIDTH], "bold")), *lines]


def diff(patch: str) -> list[Text]:
    if not patch:
        return [note("It has changed nothing.")]
    lines, rest = _first_lines(patch, DIFF_LINES)
    more = [note(f"For {counted(rest, 'more line')}, use: harness diff")] if rest else []
    return [coloured_diff("\n".join(lines)), *more]


def findings(task: TaskState) -> list[Text]:
    """The latest review first."""
    lines = []
    for review in reversed(task.reviews):
        verdict = ("approved", "green") if review.approved else ("asked for changes to", "red")
        earlier = "" if review.commit == task.commit else " (not its latest commit)"
        said = verdict if review.status == "ok" else ("failed on", "red")
        lines.append(styled((f"{review.reviewer} ", "bold"), said, f" {review.commit[:8]}", (earlier, "dim")))
        lines += [Text(f"  {plain(review.summary)}")] if review.summary else []
        for one in review.findings:
            head = styled((f"  {one.severity} ", SEVERITIES[one.severity]), (f"{one.place} ", "cyan"))
            lines.append(head + plain(one.message))
    lines += [styled(("risk ", "yellow"), risk) for risk in task.risks]
    return lines or [note("No review yet.")]


def _first_lines(text: str, limit: int) -> tuple[list[str], int]:
    """And how many are left out."""
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    shown = [line if len(line) <= LINE_WIDTH else f"{line[:LINE_WIDTH]}..." for line in lines[:limit]]
    return shown, len(lines) - len(shown)
