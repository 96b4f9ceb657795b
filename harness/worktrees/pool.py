"""Handing out worktrees and taking them back. Nothing is reset or removed before its work is under a ref."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from harness.core.errors import HarnessError, MachineError
from harness.core.threads import in_thread, uncancellable
from harness.process import sandbox
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.worktrees import idle
from harness.worktrees.config import WorktreeConfig, refuse_unusable
from harness.worktrees.files import WorktreeFiles, saved_notice
from harness.worktrees.install import Installer
from harness.worktrees.opening import OpenOptions, reopen_as_left
from harness.worktrees.pool_limit import shrink
from harness.worktrees.preflight import symlink_sibling_folders, try_sandbox
from harness.worktrees.records import Record, home
from harness.worktrees.saving import ReleaseResult, read_work, save_all, save_files
from harness.worktrees.slots import Slots
from harness.worktrees.spares import Spares
from harness.worktrees.user_changes import UserState
from harness.worktrees.worktree import Worktree


class Pool:
    """One command's worktrees. Each is locked from its opening until it is released or kept."""

    def __init__(
        self,
        repo: Repository,
        settings: Settings,
        run: str,
        notify: Callable[[str], None],
        target: str | None = None,
    ) -> None:
        self._config = WorktreeConfig(repo, settings, run, notify, target)
        self.repo = repo
        self.records = self._config.records
        self.installer = Installer(self._config)
        self._slots = Slots(home())
        self._in_use: set[Worktree] = set()
        self._user_state: UserState | None = None
        self._turns = asyncio.Semaphore(max(2, os.cpu_count() or 0))
        self._spares = Spares(self._set_up_spare, at_once=max(settings.jobs, settings.checks_at_once))

    @property
    def sandboxed(self) -> bool:
        return self._config.sandboxed

    @property
    def has_strict_sandbox(self) -> bool:
        """Whether unapproved code may run, which needs a sandbox that can block the network."""
        return self._config.sandboxed and sandbox.kind() != "landlock"

    async def preflight(self, commit: str) -> None:
        """Validate the settings and the sandbox, and remove half-made worktrees that a crash left."""
        await in_thread(refuse_unusable, self._config, commit)
        await self._trim(size=None)
        for warning in await in_thread(self._config.symlinked_include_warnings):
            self._config.warn(warning)
        if self._config.sandboxed:
            with suppress(MachineError):  # The task that meets it will stop for it.
                async with self.throwaway(commit, setup=False) as worktree:
                    await try_sandbox(worktree)
        await symlink_sibling_folders(self._config, commit)
        self._user_state = await in_thread(
            lambda: UserState.start(self.repo, files=not self._config.sandboxed)
        )

    def prepare(self, like: Worktree, count: int) -> None:
        """Set up `count` spare worktrees like a writer's in the background, up to `pool_size`."""
        with suppress(OSError, ValueError):  # A writer may have altered what setup made there.
            if like.setup.is_reusable_across_commits():
                self._spares.want(like.files.record.base, min(count, self._config.settings.pool_size))

    async def open(self, commit: str, *, branch: str | None = None, setup: bool = True) -> Worktree:
        """Open a clean worktree: detached, on a new branch at `commit`, or on an existing branch's tip."""
        with _disk_errors():
            tip = branch and await in_thread(self.repo.find_branch, branch)
            if branch and tip:
                await self._free_branch(branch)
        return await self._open(
            OpenOptions(tip or commit, branch, new_branch=not tip, setup=setup, work=True)
        )

    async def reopen(self, path: str, branch: str, *, setup: bool = True, commit: str = "") -> Worktree:
        """Open a worktree that an earlier command kept, as it was left.

        If it is gone or was emptied, a new one on its branch, with its saved work. A deleted branch starts
        again at `commit`.
        """
        name = Path(path).name
        record = self.records.read(name)
        if not (record and record.branch == branch and await in_thread(self._is_as_left, record)):
            commit = commit or await in_thread(self.repo.tip, branch)
            return await self.open(commit, branch=branch, setup=setup)
        if not (worktree := self._claim_existing(name)):
            raise HarnessError(f"Run {record.run} is using {path}.", "Wait for it, or run: harness stop")
        try:
            with _disk_errors():
                await reopen_as_left(worktree, setup)
        except BaseException:
            self._unlock(worktree)
            raise
        return worktree

    @asynccontextmanager
    async def throwaway(self, commit: str, *, setup: bool = True) -> AsyncIterator[Worktree]:
        """Yield a worktree for a reviewer or for checks. Whatever is written there is thrown away."""
        worktree = await self._open(OpenOptions(commit, None, new_branch=False, setup=setup, work=False))
        try:
            yield worktree
        finally:
            await self.release(worktree)

    async def release(self, worktree: Worktree, placed: str | None = None) -> str | None:
        """Save a worktree's work and return it to the pool. Return the reason if it has to be kept instead.

        `placed` is the tree that the harness put there, which is nobody's uncommitted work.
        """
        result = await self._save_and_recycle(worktree, reuse=True)
        self._spares.given_back()
        # Without a branch, its files are handed on in another way.
        if result.saved and worktree.branch and not (placed and await self._has_tree(result.saved, placed)):
            self._config.warn(saved_notice(worktree.branch, "uncommitted changes", result.saved))
        return result.kept

    async def _has_tree(self, ref: str, tree: str) -> bool:
        with suppress(OSError):  # The work is saved, so a full disk must not fail the release now.
            return await in_thread(self.repo.tree, ref) == tree
        return False

    async def keep(self, worktree: Worktree) -> None:
        """Save a worktree's work, and leave the worktree in place for the user."""
        if worktree not in self._in_use:
            return
        try:
            await in_thread(worktree.files.commands_git.take_back)
            await worktree.call(_keep, worktree.files)
            self.records.write(worktree.files.record, durable=True)
        except (HarnessError, OSError) as error:
            self._config.warn(
                f"The work in {worktree.path} is not saved under a ref. It stays there: {error}"
            )
        finally:
            self._unlock(worktree)

    async def remove(self, name: str) -> ReleaseResult:
        """Save and remove a worktree that no one is using."""
        if worktree := self._claim_existing(name):
            return await self._save_and_recycle(worktree, reuse=False)
        return ReleaseResult(kept="it is in use, or its record cannot be read")

    async def aclose(self) -> None:
        """Keep what is still open, trim the pool, and report changes to what all worktrees share."""
        await self._spares.aclose()
        for worktree in list(self._in_use):
            if worktree.files.record.holds_work:
                await self.keep(worktree)
            else:
                await self.release(worktree)
        await self._trim(self._config.settings.pool_size)
        if self._user_state:
            for warning in await in_thread(self._user_state.changes, self._config.settings.branch_prefix):
                self._config.warn(warning)

    def _is_as_left(self, record: Record) -> bool:
        files = WorktreeFiles(self.records, record)
        return record.holds_work and files.path.is_dir() and not files.emptied()

    async def _trim(self, size: int | None) -> None:
        """Remove the unused worktrees that hold no work, apart from `size` idle ones within `pool_gb`."""
        await self._remove_idle(idle.surplus(self.records, size))
        store = self.installer.store
        with suppress(HarnessError, OSError):
            store.remove_drafts()
            if size is not None:
                settings, used = self._config.settings, self.installer.used
                await self._remove_idle(await in_thread(shrink, self.records, settings, store, used))
        await in_thread(idle.empty_trash, self.records.trees, wait=False)

    async def _remove_idle(self, names: list[str]) -> None:
        for name in names:
            with suppress(HarnessError, OSError):
                if leaving := self._claim_existing(name, lambda record: not record.holds_work):
                    await self._save_and_recycle(leaving, reuse=False)

    async def _set_up_spare(self, commit: str) -> str:
        options = OpenOptions(commit, None, new_branch=False, setup=True, work=False, spare=True)
        worktree = await self._open(options)
        try:
            await in_thread(idle.park, worktree.files)  # Nobody has used it, so its teardown can wait.
        finally:
            self._unlock(worktree)
        return worktree.path.name

    async def _open(self, options: OpenOptions) -> Worktree:
        """Check out and set up an idle worktree, or else a new one.

        Only a few checkouts run at once, so the first tasks start early and the last can reuse idle
        worktrees.
        """
        await self._turns.acquire()
        if (
            options.setup
            and not (options.work or options.spare)
            and self._spares.all_busy(self._taken())
            and not self._has_ready()
        ):
            self._spares.add()  # Then take whichever is free first, the new one or one that comes back.
        while self._spare_is_sooner(options):
            self._turns.release()
            await self._spares.wait()
            await self._turns.acquire()
        with ExitStack() as turn, _disk_errors():
            turn.callback(self._turns.release)
            taken = self._taken() | self._spares.names if options.spare else self._taken()
            ready = options.setup if self._config.settings.preparation else None
            if claimed := idle.claim_idle(self.records, ready, taken, options.commit):
                worktree = self._register(*claimed)
                if await self._fill(worktree, options, turn, warm=True):
                    return worktree
            record = self.records.new()
            lock = self.records.lock(record.name)
            assert lock
            await self._fill(worktree := self._register(record, lock), options, turn, warm=False)
        return worktree

    def _taken(self) -> set[str]:
        return {worktree.path.name for worktree in self._in_use}

    def _spare_is_sooner(self, options: OpenOptions) -> bool:
        """Return whether waiting for a spare that is being set up is faster than starting a new setup."""
        if options.spare or not (options.setup and self._spares.coming):
            return False
        return not self._has_ready()

    def _has_ready(self) -> bool:
        return any(record.ready for record in idle.idle_records(self.records, self._taken()))

    async def _fill(self, worktree: Worktree, options: OpenOptions, turn: ExitStack, warm: bool) -> bool:
        if options.work:
            self._spares.names.discard(worktree.path.name)
        elif options.setup and not options.spare:
            self._spares.names.add(worktree.path.name)
        filled = False
        try:
            filled = await options.fill(worktree, warm, checked_out=turn.close)  # Setup needs no turn.
        finally:
            if not filled:
                worktree.files.record.holds_work = False  # No writer has had it.
                await uncancellable(self._discard_half_made(worktree, options))
        return filled

    async def _discard_half_made(self, worktree: Worktree, options: OpenOptions) -> None:
        await self._save_and_recycle(worktree, reuse=False)
        await in_thread(options.undo, self.repo)

    async def _free_branch(self, branch: str) -> None:
        """Release the old worktree that has a branch checked out, since git allows only one."""
        for name in self.records.names():
            record = self.records.read(name)
            if not (record and record.branch == branch):
                continue
            worktree = self._claim_existing(name, lambda now: now.branch == branch)
            if worktree and (kept := (await self._save_and_recycle(worktree, reuse=True)).kept):
                raise HarnessError(
                    f"The branch {branch} is checked out in {worktree.path}, which must stay: {kept}",
                    "Take what you need from that folder, delete it, and try again.",
                )

    async def _save_and_recycle(self, worktree: Worktree, reuse: bool) -> ReleaseResult:
        if worktree not in self._in_use:
            return ReleaseResult()
        try:
            return await uncancellable(_recycle(worktree, reuse))
        finally:
            if not (reuse and worktree.files.record.ready):
                self._spares.names.discard(worktree.path.name)
            self._unlock(worktree)

    def _claim_existing(
        self, name: str, wanted: Callable[[Record], bool] = lambda record: True
    ) -> Worktree | None:
        if claimed := idle.claim(self.records, name):
            if wanted(claimed[0]):
                return self._register(*claimed)
            claimed[1].release()
        return None

    def _register(self, record: Record, lock: FileLock) -> Worktree:
        try:
            slot = self._slots.take(self.records.file(record.name), record.slot, self._idle_slots())
        except BaseException:
            lock.release()
            raise
        record.slot = slot.number
        files = WorktreeFiles(self.records, record, self._config.sandboxed, self._config.user_git)
        worktree = Worktree(self._config, files, lock, slot, self.installer)
        self._in_use.add(worktree)
        return worktree

    def _idle_slots(self) -> set[int]:
        """Return the slots that idle worktrees were set up for. In another, they would need setup again."""
        if not self._config.settings.preparation:
            return set()
        return {record.slot for record in idle.idle_records(self.records, self._taken()) if record.ready}

    def _unlock(self, worktree: Worktree) -> None:
        if worktree in self._in_use:
            self._in_use.remove(worktree)
            self._slots.free(worktree.setup.slot)
            worktree.lock.release()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Free some space, for example with `harness clean`, or set HARNESS_HOME to another folder."
        if error.errno in (errno.EMFILE, errno.ENFILE):
            hint = "Lower --jobs, or raise the limit with `ulimit -n`."
        raise MachineError(f"A worktree could not be opened: {error}.", hint) from error


def _keep(files: WorktreeFiles) -> None:
    """Save the files of a worktree that stays, and what only its private git has."""
    if files.git_dir.path.is_dir() or files.path.is_dir():
        save_files(files, read_work(files))
        files.save_held_commits(real=False)


async def _recycle(worktree: Worktree, reuse: bool) -> ReleaseResult:
    """Save a worktree, tear it down, and only then park or remove it."""
    files, saved = worktree.files, None
    try:
        if files.record.holds_work:
            await in_thread(files.commands_git.take_back)
            result = await worktree.call(save_all, files)
            if result.kept:
                return result
            saved = result.saved
        files.commands_git.lent = False
        reuse = reuse and files.path.is_dir() and not files.path.is_symlink()
        if files.record.teardown:
            await in_thread(_recreate, files)
            with suppress(OSError):  # A full disk must not keep what would free it.
                await worktree.setup.undo()
        await in_thread(_park_or_discard, files, reuse)
    except HarnessError as error:
        return ReleaseResult(saved, f"its state is unknown. {error.message}")
    except OSError as error:
        return ReleaseResult(saved, f"its state is unknown. {error}")
    return ReleaseResult(saved)


def _recreate(files: WorktreeFiles) -> None:
    """Bring back an idle or a lost worktree, since teardown needs a folder and perhaps its files."""
    if idle.idle_path(files.record).is_dir() and not files.path.exists():
        idle.unpark(files)
    elif not files.path.exists():
        files.path.mkdir(parents=True)
        with suppress(HarnessError, OSError):
            files.git_dir.relist()
            files.switch("--detach", files.head())


def _park_or_discard(files: WorktreeFiles, reuse: bool) -> None:
    if reuse:
        with suppress(HarnessError, OSError):
            idle.park(files)
            return
    idle.discard(files)
