"""Handing out worktrees and taking them back. Nothing is reset or removed before its work is under a ref."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from harness.core.errors import HarnessError
from harness.core.threads import finish, in_thread
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.workspace import shelf
from harness.workspace.checkout import Checkout
from harness.workspace.grounds import Grounds
from harness.workspace.opening import Opening, resume
from harness.workspace.preflight import refuse_unusable
from harness.workspace.records import Record, home
from harness.workspace.retiring import Retirement, retire, save_all
from harness.workspace.slots import Slots
from harness.workspace.watch import Watch
from harness.workspace.worktree import Worktree


class Pool:
    def __init__(self, repo: Repository, settings: Settings, run: str, notify: Callable[[str], None]) -> None:
        self._grounds = Grounds(repo, settings, run, notify)
        self.repo = repo
        self.records = self._grounds.records
        self._slots = Slots(home())
        self._in_use: set[Worktree] = set()
        self._watch: Watch | None = None
        self._turns = asyncio.Semaphore(max(2, os.cpu_count() or 0))

    async def preflight(self, commit: str) -> None:
        """Refuse what cannot work, and clear away what a crash left half-made, which git can trip over."""
        await in_thread(refuse_unusable, self._grounds, commit)
        await self._trim(size=None)
        self._watch = await in_thread(lambda: Watch.start(self.repo, files=not self._grounds.sandboxed))

    async def open(self, commit: str, *, branch: str | None = None, setup: bool = True) -> Worktree:
        """A clean checkout: detached, on a new branch at `commit`, or on an existing one as it stands."""
        with _disk_errors():
            tip = branch and await in_thread(self.repo.resolve, f"refs/heads/{branch}")
            if branch and tip:
                await self._vacate(branch)
        return await self._open(Opening(tip or commit, branch, new_branch=not tip, setup=setup, work=True))

    async def reopen(self, path: str, branch: str, *, setup: bool = True, commit: str = "") -> Worktree:
        """A worktree that an earlier command kept, as it was left.

        If it is gone, a new one on its branch, with its saved work. A deleted branch starts anew at `commit`.
        """
        name = Path(path).name
        record = self.records.read(name)
        if not (record and record.holds_work and record.branch == branch and Path(record.path).is_dir()):
            commit = commit or await in_thread(self.repo.tip, branch)
            return await self.open(commit, branch=branch, setup=setup)
        if not (worktree := self._adopt(name)):
            raise HarnessError(f"Run {record.run} is using {path}.", "Wait for it, or run: harness stop")
        try:
            with _disk_errors():
                await resume(worktree, setup)
        except BaseException:
            self._let_go(worktree)
            raise
        return worktree

    @asynccontextmanager
    async def throwaway(self, commit: str, *, setup: bool = True) -> AsyncIterator[Worktree]:
        """For a reviewer or for checks. Whatever is written there is thrown away."""
        worktree = await self._open(Opening(commit, None, new_branch=False, setup=setup, work=False))
        try:
            yield worktree
        finally:
            await self.release(worktree)

    async def release(self, worktree: Worktree) -> str | None:
        """Save it and take it out of the user's sight. Gives the reason if it had to be kept instead."""
        return (await self._retire(worktree, reuse=True)).kept

    async def keep(self, worktree: Worktree) -> None:
        """Save it and leave it for the user."""
        if worktree not in self._in_use:
            return
        try:
            await in_thread(save_all, worktree.checkout)
            self.records.write(worktree.checkout.record, durable=True)
        except (HarnessError, OSError) as error:
            self._grounds.warn(
                f"The work in {worktree.path} is not saved under a ref. It stays there: {error}"
            )
        finally:
            self._let_go(worktree)

    async def remove(self, name: str) -> Retirement:
        """Save and remove a worktree that no one is using."""
        if worktree := self._adopt(name):
            return await self._retire(worktree, reuse=False)
        return Retirement(kept="it is in use, or its record cannot be read")

    async def aclose(self) -> None:
        """Keep what is still open, trim the pool, and report changes to what all worktrees share."""
        for worktree in list(self._in_use):
            await (self.keep if worktree.checkout.record.holds_work else self.release)(worktree)
        await self._trim(self._grounds.settings.pool_size)
        if self._watch:
            for warning in await in_thread(self._watch.changes, self._grounds.settings.branch_prefix):
                self._grounds.warn(warning)

    async def _trim(self, size: int | None) -> None:
        """Remove the unused worktrees that hold no work, apart from so many idle ones."""
        for name in shelf.surplus(self.records, size):
            with suppress(HarnessError, OSError):
                if leaving := self._adopt(name, lambda record: not record.holds_work):
                    await self._retire(leaving, reuse=False)
        await in_thread(shelf.empty_trash, self.records.trees, wait=False)

    async def _open(self, opening: Opening) -> Worktree:
        """Checkouts take turns, so that the first are at work early, and the last find idle worktrees."""
        await self._turns.acquire()
        with ExitStack() as turn, _disk_errors():
            turn.callback(self._turns.release)
            taken = {worktree.path.name for worktree in self._in_use}
            ready = opening.setup if self._grounds.settings.setup else None
            if claimed := shelf.claim_idle(self.records, ready, taken):
                worktree = self._hold(*claimed)
                if await self._fill(worktree, opening, turn, warm=True):
                    return worktree
            record = self.records.new()
            lock = self.records.lock(record.name)
            assert lock
            await self._fill(worktree := self._hold(record, lock), opening, turn, warm=False)
        return worktree

    async def _fill(self, worktree: Worktree, opening: Opening, turn: ExitStack, warm: bool) -> bool:
        filled = False
        try:
            filled = await opening.fill(worktree, warm, checked_out=turn.close)  # Setup needs no turn.
        finally:
            if not filled:
                worktree.checkout.record.holds_work = False  # No writer has had it.
                await finish(self._abandon(worktree, opening))
        return filled

    async def _abandon(self, worktree: Worktree, opening: Opening) -> None:
        await self._retire(worktree, reuse=False)
        await in_thread(opening.undo, self.repo)

    async def _vacate(self, branch: str) -> None:
        """Git checks a branch out only once, and a dead or finished run's worktree may still have it."""
        for name in self.records.names():
            record = self.records.read(name)
            if not (record and record.branch == branch):
                continue
            worktree = self._adopt(name, lambda now: now.branch == branch)
            if worktree and (kept := await self.release(worktree)):
                raise HarnessError(
                    f"The branch {branch} is checked out in {worktree.path}, which must stay: {kept}",
                    "Take what you need from that folder, delete it, and try again.",
                )

    async def _retire(self, worktree: Worktree, reuse: bool) -> Retirement:
        if worktree not in self._in_use:
            return Retirement()
        try:
            return await finish(retire(worktree, reuse))
        finally:
            self._let_go(worktree)

    def _adopt(self, name: str, wanted: Callable[[Record], bool] = lambda record: True) -> Worktree | None:
        if claimed := shelf.claim(self.records, name):
            if wanted(claimed[0]):
                return self._hold(*claimed)
            claimed[1].release()
        return None

    def _hold(self, record: Record, lock: FileLock) -> Worktree:
        try:
            slot = self._slots.take(self.records.file(record.name), record.slot)
        except BaseException:
            lock.release()
            raise
        record.slot = slot.number
        worktree = Worktree(self._grounds, Checkout(self.records, record), lock, slot)
        self._in_use.add(worktree)
        return worktree

    def _let_go(self, worktree: Worktree) -> None:
        if worktree in self._in_use:
            self._in_use.remove(worktree)
            self._slots.free(worktree.setup.slot)
            worktree.lock.release()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HarnessError(
            f"A worktree could not be opened: {error}",
            "Free some space, for example with `harness clean`, or set HARNESS_HOME to another folder.",
        ) from error
