"""The dashboard. It reads the journal and calls the verbs, so closing it ends no run."""

from collections.abc import Awaitable, Sequence
from copy import deepcopy

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Label, Static

from harness.api import control
from harness.api.drop import drop as drop_tasks
from harness.api.project import Project
from harness.api.runs import detach
from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import plain
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.summaries.build import Summaries
from harness.ui.changes import task_diff
from harness.ui.dashboard import overview
from harness.ui.dashboard.details import Details
from harness.ui.dashboard.feed import Feed
from harness.ui.dashboard.lines import LinePicker
from harness.ui.dashboard.overview import TaskList

POLL_SECONDS = 0.25
CLOCK_SECONDS = 1
LOOK_SECONDS = 2
"""How often to poll for what writes no event: a run's death, and edits in a worktree."""


def watch(repo: Repository, run_id: str | None, names: Sequence[str] = ()) -> None:
    """Show a run, these tasks and every open one, until the user leaves."""
    with Project(repo) as project:
        if error := Dashboard(repo, Feed(project.create_journal(), run_id, names)).run():
            raise error


class Dashboard(App[HarnessError]):
    """The tasks above, the chosen one's details below, and a key for each verb."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        Binding("q,ctrl+c", "quit", "Leave"),
        Binding("s", "send", "Send"),
        Binding("c", "comment", "Comment"),
        Binding("a", "approve", "Approve"),
        Binding("m", "merge", "Merge"),
        Binding("d", "drop", "Drop"),
        Binding("x", "stop", "Stop task"),
        Binding("X", "stop_run", "Stop run"),
        Binding("0", "open('summary')", show=False),
        Binding("1", "open('transcript')", show=False),
        Binding("2", "open('diff')", show=False),
        Binding("3", "open('findings')", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", "Scroll", key_display="pgup/pgdn", priority=True),
    ]

    def __init__(self, repo: Repository, feed: Feed) -> None:
        super().__init__()
        self.animation_level = "none"
        self._repo, self._feed = repo, feed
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
        rows = self._feed.rows
        return rows[self._list.cursor][1] if rows else None

    def _poll(self) -> None:
        try:
            if self._feed.read():
                self._draw()
            self._details.show(self.chosen)
        except HarnessError as error:
            self.exit(error)

    def _tick(self) -> None:
        if self._feed.live:
            self._draw()

    def _look(self) -> None:
        if self._feed.notice_deaths():
            self._draw()
        if self.chosen and self.chosen.state == State.RUNNING and self.chosen.progress.step == "writing":
            self._details.show(self.chosen, edited=True)

    def _draw(self) -> None:
        feed = self._feed
        columns, *rows = overview.table(feed, Summaries(self._repo), self.size.width - 3)
        self._list.show(rows)
        texts = {"headline": overview.headline(feed), "columns": columns, "waits": overview.waits(feed)}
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
        if not (task := self.chosen):
            return
        if text := await self.push_screen_wait(Composer(f"To {self._feed.label(task)}")):
            await self._report(self._send(task, text))

    @work
    async def action_comment(self) -> None:
        if task := self.chosen:
            await self._report(self._comment(task))

    @work
    async def action_approve(self) -> None:
        """Approve the commit that the question named, even if another has come since."""
        task = self.chosen
        if not (task and (commit := task.change.commit)) or task.state == State.MERGED:
            self.notify("This task has no commit that waits for approval.", severity="warning")
        elif await self._confirmed(
            f"Approve {self._feed.label(task)} at {commit[:8]}, whatever its reviewers say?"
        ):
            await self._report(self._approve(task, commit))

    @work
    async def action_merge(self) -> None:
        if task := self.chosen:
            goal = "its pull request" if task.policy.proposes else task.policy.onto or "the current branch"
            if await self._confirmed(f"Check {self._feed.label(task)}, and take it to {goal}?"):
                await self._report(self._merge(task))

    @work
    async def action_drop(self) -> None:
        task = self.chosen
        if task and await self._confirmed(f"Drop {self._feed.label(task)}? Its work is saved."):
            await self._report(self._drop(task))

    @work
    async def action_stop(self) -> None:
        task = self.chosen
        if task and await self._confirmed(f"Stop {self._feed.label(task)}? Its work is kept."):
            await self._report(self._stop(None, task.name))

    @work
    async def action_stop_run(self) -> None:
        run = self.chosen.progress.run if self.chosen else self._feed.focus and self._feed.focus.id
        if run and await self._confirmed(f"Stop all of run {run}? All work is kept."):
            await self._report(self._stop(run, None))

    async def _confirmed(self, question: str) -> bool:
        return await self.push_screen_wait(Confirmation(question))

    async def _report(self, verb: Awaitable[str]) -> None:
        try:
            self._say(await verb)
        except (HarnessError, OSError) as error:
            self.notify(plain(str(error)), severity="error", markup=False)

    def _say(self, text: str) -> None:
        self.notify(plain(text), markup=False)

    async def _comment(self, task: TaskState) -> str:
        patch = await in_thread(task_diff, self._repo, deepcopy(task))
        if not (picker := LinePicker(patch)).has_lines:
            return "Its diff has no line to comment on. Press s to send a message."
        if place := await self.push_screen_wait(picker):
            title = f"On {place} of {self._feed.label(task)}"
            if text := await self.push_screen_wait(Composer(title)):
                return await self._send(task, text, place)
        return "Nothing was sent."

    async def _send(self, task: TaskState, text: str, at: str | None = None) -> str:
        with Project(self._repo, self._say) as project:
            sent = await in_thread(control.send, project, task.name, text, at=at, in_diff=True)
        if not isinstance(sent, control.Delivered):
            await detach(sent)
        return "Sent."

    async def _approve(self, task: TaskState, commit: str) -> str:
        with Project(self._repo, self._say) as project:
            (done,) = await in_thread(control.approve, project, task.name, commit=commit)
        return "Approved." if done.run and done.run.live else "Approved. Press m to land it."

    async def _merge(self, task: TaskState) -> str:
        with Project(self._repo, self._say) as project:
            request = await in_thread(control.merge_as_before, project, task)
        await detach(request)
        return f"Run {request.state.id} merges it."

    async def _drop(self, task: TaskState) -> str:
        with Project(self._repo, self._say) as project:
            (dropped,) = await drop_tasks(project, [task.name])
        saved = [f"Its work is saved as {ref}" for ref in dropped.saved[:1]]
        return "\n".join(["Dropped.", *saved, *(f"Kept {what}" for what in dropped.kept)])

    async def _stop(self, run: str | None, task: str | None) -> str:
        with Project(self._repo, self._say) as project:
            stopping = await in_thread(control.stop, project, run, task, wait=False)
        return "Stopping." if stopping.asked else "It is not running."


class Confirmation(ModalScreen[bool]):
    """A question that takes yes or no."""

    BINDINGS = [("y", "dismiss(True)"), ("n,escape", "dismiss(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = Text(plain(question))

    def compose(self) -> ComposeResult:
        yield Vertical(Label(self._question), Label("y yes    n no", classes="keys"))


class Composer(ModalScreen[str]):
    """A field for a message to a task's writer."""

    BINDINGS = [("escape", "dismiss('')")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = Text(plain(title))

    def compose(self) -> ComposeResult:
        yield Vertical(Label(self._title), Input(), Label("enter send    esc cancel", classes="keys"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)
