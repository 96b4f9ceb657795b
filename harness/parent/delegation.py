"""`delegate`: an agent's children. A child that writes has its own worktree, merged into its caller's."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from harness.core.agents import Child, ChildReport, Delegation
from harness.core.conversation import Message
from harness.core.errors import HarnessError, nearest
from harness.core.events import Notice
from harness.core.results import AgentResult, AgentRole
from harness.core.threads import end_all, finish, in_thread
from harness.core.wording import listed
from harness.landing.ladder import merge_with_rules
from harness.locks.leases import lease_key
from harness.parent.context import Run, conversations_of
from harness.parent.jobs import JobSlot
from harness.parent.subagents import Assignment, Attendant
from harness.repo.trees import changes, edit_tree
from harness.workspace.worktree import Worktree

CHILD_LIMIT = 32
Consult = Callable[[Run, Assignment, str], Awaitable[AgentResult]]


@dataclass(frozen=True)
class _Work:
    result: AgentResult
    start: str
    tree: str | None = None


class Caller(Attendant):
    """An agent at work in a worktree, with the children that it starts."""

    def __init__(
        self, run: Run, assignment: Assignment, worktree: Worktree, slot: JobSlot, consult: Consult
    ) -> None:
        super().__init__(run.subagents, assignment)
        self.run = run
        self.worktree = worktree
        self.slot = slot
        self._consult = consult
        self._envelope = run.subagents.envelope(
            assignment, worktree, conversations_of(run.repo, assignment.task.name)
        )
        self._folder = self._envelope.memory.with_name(f"{self._envelope.memory.name}.children")
        self._running: dict[str, asyncio.Task[_Work]] = {}

    async def work(self) -> AgentResult:
        """Run the agent. Children that it left in the background are waited for, so their work counts."""
        try:
            result = await self.subagents.run(self, self._envelope, self.slot)
            if result.status == "ok":
                self._warn_of_failed(await self._collect(list(self._running)))
            return result
        finally:
            await end_all(self._running.values())

    def _warn_of_failed(self, reports: list[ChildReport]) -> None:
        """Their caller has finished, so only the user can still hear of it."""
        for report in reports:
            if report.result and report.result.status != "ok":
                child = f"Task {self.assignment.brief.task.id!r} did not wait for its {report.id}"
                self.run.emit(
                    Notice(text=f"{child}, which ended {report.result.status}. {report.note}".strip())
                )

    async def before_write(self, path: str) -> str | None:
        if self.assignment.depth and lease_key(self.run.settings.locked, path):
            return f"{path} is a locked path. Leave it to your caller, and say so in your summary."
        return await super().before_write(path)

    async def delegate(self, request: Delegation) -> list[ChildReport]:
        if "delegate" not in self._envelope.tools:
            return await super().delegate(request)
        if len(self._running) + len(request.children) > CHILD_LIMIT:
            raise HarnessError(f"At most {CHILD_LIMIT} children can run at once.", "Wait for some first.")
        if unknown := [name for name in request.wait if name not in self._running]:
            raise HarnessError(
                f"No child {unknown[0]!r} is in the background.", nearest(unknown[0], self._running)
            )
        children = dict(self._assign(child, request.history) for child in request.children)
        if children:
            tree, head = await self.worktree.snapshot(), await self.worktree.head()
            start = await in_thread(self.run.repo.scratch_commit, tree, [head])
            for name, assignment in children.items():
                self._running[name] = asyncio.create_task(self._child(assignment, start))
        if request.background:
            return [*(ChildReport(id=name) for name in children), *await self._collect(request.wait)]
        return await self._collect([*children, *request.wait])

    def _assign(self, child: Child, history: list[Message]) -> tuple[str, Assignment]:
        """Children are named on the disk, so that they can be continued after a rework or a resume."""
        known = sorted(file.name for file in self._folder.glob("*"))
        if child.id is not None and (child.id not in known or child.id in self._running):
            raise HarnessError(f"There is no finished child {child.id!r}.", nearest(child.id, known))
        name = child.id or f"child-{len(known) + 1}"
        spec = self.run.catalog.get((self._folder / name).read_text() if child.id else child.agent)
        if spec.role is AgentRole.IMPLEMENTER and self.assignment.role is not AgentRole.IMPLEMENTER:
            raise HarnessError(f"You cannot write, so you cannot start {spec.name!r}, which does.")
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_text(spec.name)
        caller = self.assignment.brief
        task = caller.task.model_copy(update={"prompt": child.prompt, "accept": []})
        brief = caller.model_copy(
            update={"task": task, "feedback": child.prompt if child.id else "", "sides": None}
        )
        return name, replace(
            self.assignment,
            role=spec.role,
            spec=spec,
            brief=brief,
            memory=f"{self.assignment.memory}.{name}",
            depth=self.assignment.depth + 1,
            tools={tool: self.subagents.tools[tool] for tool in self._envelope.tools},
            history=[] if spec.role is AgentRole.REVIEWER else history,
        )

    async def _child(self, assignment: Assignment, start: str) -> _Work:
        run = self.run
        if assignment.role is not AgentRole.IMPLEMENTER:
            return _Work(await self._consult(run, assignment, start), start)
        async with run.slot(assignment.task, writer=True) as slot:
            worktree = await run.pool.open(start)
            try:
                result = await Caller(run, assignment, worktree, slot, self._consult).work()
                return _Work(result, start, await worktree.snapshot())
            finally:
                await finish(run.pool.release(worktree))

    async def _collect(self, names: list[str]) -> list[ChildReport]:
        names = list(dict.fromkeys(names))
        if names:
            async with self.slot.paused():
                await asyncio.wait([self._running[name] for name in names])
        works = {name: self._running.pop(name).result() for name in names}
        return [
            ChildReport(id=name, result=work.result, note=await self._merge(work))
            for name, work in works.items()
        ]

    async def _merge(self, work: _Work) -> str:
        repo = self.run.repo
        if work.tree is None:
            return ""
        if not (changed := await in_thread(changes, repo.git, work.start, work.tree)):
            return "It changed nothing."
        if work.result.status != "ok":
            return f"It did not finish, so its changes to {listed(changed)} were saved but not merged."
        # The child held no lease, so what its shell wrote under one may be stale.
        locked = {
            path: change.old for path, change in changed.items() if lease_key(self.run.settings.locked, path)
        }
        theirs = await in_thread(edit_tree, repo.git, work.tree, locked)
        mine = await self.worktree.snapshot()
        merged = await in_thread(
            merge_with_rules, repo, self.run.settings, mine, theirs, work.start, pinned=True, finer=False
        )
        await self.worktree.restore(merged.tree)
        note = f"Its changes to {listed(changed)} are now in your worktree."
        if locked:
            note += f" Those to the locked {listed(locked)} are not: make them yourself."
        if merged.regenerate:
            note += f" You both changed the generated {listed(merged.regenerate)}: make it anew."
        if merged.conflicts:
            note += f" They conflict with yours: resolve the markers in {listed(merged.conflicts)}."
        return note
