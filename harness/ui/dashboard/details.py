"""The chosen task's transcript, diff and findings. Only the one that is shown is read."""

import asyncio
from collections.abc import Iterable
from copy import copy

from rich.console import Group
from rich.padding import Padding
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import RichLog, Tab, Tabs

from harness.core.errors import HarnessError
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.ui.changes import task_diff
from harness.ui.dashboard import wording
from harness.ui.dashboard.feed import Feed

PANES = ("transcript", "diff", "findings")
KEPT_LINES = 10_000
EVENT_LIMIT = 200


class Details(Vertical):
    def __init__(self, repo: Repository, feed: Feed) -> None:
        super().__init__()
        self._repo, self._feed = repo, feed
        self._tabs = Tabs(*(Tab(f"{n} {pane.title()}", id=pane) for n, pane in enumerate(PANES, 1)))
        self._tabs.can_focus = False
        self.pane = RichLog(wrap=True, min_width=20, auto_scroll=False, max_lines=KEPT_LINES)
        self._chosen: TaskState | None = None
        self._shown: object = None
        """The task, pane and width that the text on the screen is for."""
        self._text: list[Text] = []
        self._seq = 0
        self._steps = -1
        self._diffing = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self.pane

    def open(self, pane: str) -> None:
        self._tabs.active = pane

    def on_tabs_tab_activated(self) -> None:
        self.show(self._chosen)

    def on_resize(self) -> None:
        self.call_after_refresh(self.show, self._chosen)

    def show(self, task: TaskState | None, *, edited: bool = False) -> None:
        """A diff takes several git commands, so it is read when the task moves on or may be `edited`."""
        self._chosen = task
        if not (task and self.pane.size.width):
            return
        if self._shown != (wanted := (task.name, self._tabs.active, self.size.width)):
            self._shown, self._text, self._seq, self._steps = wanted, [], 0, -1
            self.pane.clear()
        if self._tabs.active == "findings":
            self._replace(wording.findings(task))
        elif self._tabs.active == "transcript":
            self._follow(task)
        elif self._steps != len(task.timeline) or (edited and not self._diffing.locked()):
            self._steps = len(task.timeline)
            self.run_worker(self._diff(task, wanted))

    def _follow(self, task: TaskState) -> None:
        at_end, feed = self.pane.is_vertical_scroll_end or not self._seq, self._feed
        newest = feed.journal.latest()
        latest = feed.journal.select(
            "task_name = ? AND transcript IN (0, 1) AND seq BETWEEN ? AND ? ORDER BY seq DESC LIMIT ?",
            *(task.name, self._seq + 1, newest, EVENT_LIMIT),
        )
        self._seq = newest
        if len(latest) == EVENT_LIMIT:
            self._write([wording.note(f"For what came before this: harness log {task.typed_name}")])
        self._write(text for _, event in reversed(latest) for text in wording.happening(event))
        if latest and at_end:
            self.pane.scroll_end(animate=False)

    async def _diff(self, task: TaskState, wanted: object) -> None:
        async with self._diffing:
            if self._shown != wanted:
                return
            try:
                text = wording.diff(await in_thread(task_diff, self._repo, copy(task)))
            except HarnessError as error:
                text = [wording.note(str(error))]
        if self._shown == wanted:
            self._replace(text)

    def _replace(self, text: list[Text]) -> None:
        if text != self._text:
            self._text, place = text, self.pane.scroll_y
            self.pane.clear()
            self._write(text)
            self.pane.scroll_to(y=place, animate=False)

    def _write(self, text: Iterable[Text]) -> None:
        if parts := [Padding.indent(one[2:], 2) if one.plain.startswith("  ") else one for one in text]:
            self.pane.write(Group(*parts), width=max(20, self.size.width - 3))
