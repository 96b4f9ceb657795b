"""A task's writer at work: its leases, its mail and its warnings."""

from harness.core.agents import WRITE_TOOLS
from harness.core.events import Event, MailRead, StepStarted, ToolReturned
from harness.core.threads import finish, in_thread
from harness.journal.task_state import TaskState
from harness.locks.leases import declared_keys, lease_key
from harness.parent import feedback
from harness.parent.consulting import consult
from harness.parent.context import Run
from harness.parent.delegation import Caller
from harness.parent.jobs import JobSlot
from harness.parent.subagents import Assignment
from harness.parent.task_worktree import TaskWorktree
from harness.repo.trees import tracked
from harness.workspace.worktree import Worktree


async def take_declared_leases(run: Run, task: TaskState, task_worktree: TaskWorktree) -> None:
    """The leases that `writes` covers are taken before the task starts."""
    locked, writes = run.settings.locked, task.spec.writes
    if locked and writes:
        async with run.leases.arrival:
            files = await in_thread(lambda: tracked(run.repo.git, run.tip()))
        await run.leases.take(task_worktree.holder, declared_keys(locked, writes, files))


class Writer(Caller):
    def __init__(
        self,
        run: Run,
        task: TaskState,
        task_worktree: TaskWorktree,
        assignment: Assignment,
        worktree: Worktree,
        slot: JobSlot,
    ) -> None:
        super().__init__(run, assignment, worktree, slot, consult)
        self._task = task
        self._task_worktree = task_worktree

    def emit(self, event: Event) -> None:
        super().emit(event)
        if isinstance(event, ToolReturned) and event.name in (*WRITE_TOOLS, "delegate"):
            self.run.overlap_watcher.touched(self._task.name)

    async def before_write(self, path: str) -> str | None:
        """A write that the harness sees takes its lease now, and the worktree is brought up to date."""
        key = lease_key(self.run.settings.locked, path)
        task_worktree, task = self._task_worktree, self._task
        async with task_worktree.busy:
            if key is None or key in task_worktree.holder.held:
                return None
            self.run.record(task, StepStarted(step="waiting", detail=f"for the lease on {key}"))
            async with self.slot.paused():
                gave_way = await self.run.leases.take(task_worktree.holder, {key})
                refusal = await finish(self._catch_up(key, gave_way))
            self.run.record(task, StepStarted(step="writing"))
            return refusal

    async def notices(self) -> list[str]:
        warnings = await self.run.overlap_watcher.warnings(self._task)
        if mail := [feedback.told(text) for text in self._task.mail]:
            self.run.record(self._task, MailRead(count=len(mail)))
        return [*mail, *warnings]

    async def _catch_up(self, key: str, gave_way: bool) -> str | None:
        update = await self._task_worktree.merge_base_in(await self.worktree.snapshot(), give_up=gave_way)
        stale = bool(update.stale or gave_way)
        # Where the locked path is current, conflicts elsewhere can wait until the writer is done.
        if stale or (update.onto.commit != self._task.base and update.merge.rung in ("git", "rule")):
            await self._task_worktree.record_update(update)
        # An earlier update, made for another reason, may have changed the path since the writer looked.
        if not (stale or key in self._task.moved):
            return None
        news = update.news if stale else feedback.set_aside([key], "")
        there = await in_thread(self._there, key)
        return f"{feedback.GAVE_WAY * gave_way}This write was not made. {news}\n\n{there}"

    def _there(self, key: str) -> str:
        path = self.worktree.path / key
        if key.endswith("/"):
            names = [name for name in tracked(self.run.repo.git, self._task.base) if name.startswith(key)]
            return f"{key} now has{' these last' if len(names) > 50 else ''}:\n" + "\n".join(names[-50:])
        if not path.is_file() or path.is_symlink() or path.stat().st_size > feedback.LONG_OUTPUT:
            return f"Read {key} again."
        return f"{key} now reads:\n{path.read_text(errors='replace')}"
