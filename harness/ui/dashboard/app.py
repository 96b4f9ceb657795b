"""The dashboard. It only reads the journal and writes wishes to it, so closing it does not end the run."""

from collections.abc import Callable
from contextlib import closing

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Static

from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.journal import steering
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.ui.dashboard import overview
from harness.ui.dashboard.details import Details
from harness.ui.dashboard.dialogs import Composer, Confirmation
from harness.ui.dashboard.feed import Feed
from harness.ui.dashboard.task_list import TaskList
from harness.ui.text import plain

POLL_SECONDS = 0.25
CLOCK_SECONDS = 1
LOOK_SECONDS = 2
"""For what writes no event: a run's death, and edits in a worktree."""


def watch(repo: Repository, run_id: str | None) -> None:
    """Show a run, by default the latest, until the user leaves."""
    with closing(Journal.existing(repo.state)) as journal:
        if error := Dashboard(repo, Feed(journal, run_id)).run():
            raise error


class Dashboard(App[HarnessError]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("q,ctrl+c", "quit", "Leave"),
        Binding("s", "send", "Send"),
        Binding("a", "approve", "Approve"),
        Binding("x", "stop", "Stop task"),
        Binding("X", "stop_run", "Stop run"),
        Binding("1", "open('transcript')", show=False),
        Binding("2", "open('diff')", show=False),
        Binding("3", "open('findings')", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", "Scroll", key_display="pgup/pgdn", priority=True),
    ]

    def __init__(self, repo: Repository, feed: Feed) -> None:
        super().__init__()
        self.animation_level = "none"
        self._feed = feed
        self._list, self._details = TaskList(), Details(repo, feed)
        self._labels = {name: Static(id=name) for name in ("headline", "columns", "waits")}

    def compose(self) -> ComposeResult:
        labels = self._labels
        yield from (
            labels["headline"],
            labels["columns"],
            self._list,
            labels["waits"],
            self._details,
            Footer(),
        )

    def on_mount(self) -> None:
        self._draw()
        self.watch(self._list, "cursor", lambda: self._details.show(self.chosen))
        self.set_interval(POLL_SECONDS, self._poll)
        self.set_interval(CLOCK_SECONDS, self._tick)
        self.set_interval(LOOK_SECONDS, self._look)

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    @property
    def chosen(self) -> TaskState | None:
        tasks = list(self._feed.state.tasks.values())
        return tasks[self._list.cursor] if tasks else None

    def _poll(self) -> None:
        try:
            if self._feed.read():
                self._draw()
            self._details.show(self.chosen)
        except HarnessError as error:
            self.exit(error)

    def _tick(self) -> None:
        if self._feed.state.live:
            self._draw()

    async def _look(self) -> None:
        if await self._feed.notice_death():
            self._draw()
        if self.chosen and self.chosen.state == State.RUNNING and self.chosen.step == "writing":
            self._details.show(self.chosen, edited=True)

    def _draw(self) -> None:
        state = self._feed.state
        columns, *rows = overview.table(state, self.size.width - 3)
        self._list.show(rows)
        texts = {"headline": overview.headline(state), "columns": columns, "waits": overview.waits(state)}
        for name, text in texts.items():
            if (label := self._labels[name]).content != text:
                # Only a label that may change its height pays for a new layout.
                label.update(text, layout=len(text) != len(str(label.content)) or name == "waits")
            label.display = bool(text)

    def action_open(self, pane: str) -> None:
        self._details.open(pane)

    def action_page(self, by: int) -> None:
        self._details.pane.scroll_relative(y=by * self._details.pane.size.height, animate=False)

    @work
    async def action_send(self) -> None:
        if (task := self.chosen) and (text := await self.push_screen_wait(Composer(f"To {task.id}"))):
            self._steer(lambda: self._send(task.id, text))

    @work
    async def action_approve(self) -> None:
        """It covers the commit that the question named, even if another has come since."""
        task = self.chosen
        if not (task and (commit := task.commit)) or task.state == State.MERGED:
            self.notify("This task has no commit that waits for approval.", severity="warning")
        elif await self._confirmed(f"Approve {task.id} at {commit[:8]}, whatever its reviewers say?"):
            self._steer(lambda: self._approve(task, commit))

    @work
    async def action_stop(self) -> None:
        if (task := self.chosen) and await self._confirmed(f"Stop {task.id}? Its work is kept."):
            self._steer(lambda: self._stop(task))

    @work
    async def action_stop_run(self) -> None:
        if await self._confirmed("Stop the whole run? All work is kept."):
            self._steer(lambda: self._stop(None))

    async def _confirmed(self, question: str) -> bool:
        return await self.push_screen_wait(Confirmation(question))

    def _steer(self, wish: Callable[[], str]) -> None:
        try:
            self.notify(plain(wish()), markup=False)
        except HarnessError as error:
            self.notify(plain(str(error)), severity="error", markup=False)

    def _send(self, task: str, text: str) -> str:
        state = self._feed.state
        steering.tell(self._feed.journal, state, state.tasks[task], text)
        return "Sent." if self._feed.state.live else f"Kept. To deliver it: harness resume {state.id}"

    def _approve(self, task: TaskState, commit: str) -> str:
        steering.give_approval(self._feed.journal, commit, (self._feed.state, task))
        return "Approved." if self._feed.state.live else f"Approved. To land it: harness merge {task.id}"

    def _stop(self, task: TaskState | None) -> str:
        asked = steering.ask_to_stop(self._feed.journal, self._feed.state, task)
        return "Stopping." if asked else "It is not running."
