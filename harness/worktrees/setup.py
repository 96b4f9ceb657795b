"""Making a worktree ready with `install` and `setup`, and deciding when an earlier setup can be reused."""

from functools import cached_property

from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.idle import cache_layer, drop_cache_layer
from harness.worktrees.install import LAST_RAN_UNLANDED, Installer
from harness.worktrees.python_path import installed_as_copy
from harness.worktrees.records import digest
from harness.worktrees.setup_commands import SetupCommands
from harness.worktrees.setup_commands import SetupFailed as SetupFailed
from harness.worktrees.setup_files import SetupFiles, Stamps, copy_includes, walk
from harness.worktrees.setup_inputs import Inputs, by_path, list_inputs, tracked_files, what_changed
from harness.worktrees.setup_state import SetupState
from harness.worktrees.slots import Slot


class Setup:
    """The includes, `install`, `setup` and `teardown` of one worktree."""

    def __init__(
        self, config: WorktreeConfig, files: WorktreeFiles, slot: Slot, installer: Installer
    ) -> None:
        self.config = config
        self.files = files
        self.slot = slot
        self._installer = installer
        self._inputs: Inputs = {}
        """Those of the last fingerprint."""
        self._unfit = ""
        """Why the last setup could not be reused."""

    @cached_property
    def _state(self) -> SetupState:
        return SetupState.read(self.files)

    def fingerprint(self) -> str:
        """Return a digest of all that setup depends on, or nothing when there is nothing to do. Blocking."""
        settings, includes, record = self.config.settings, self._includes(), self.files.record
        if not (settings.preparation or settings.teardown):
            return digest(includes) if includes else ""
        listing = list_inputs(self.files.git, settings, settings.preparation)
        where = (self.slot.number, self.slot.port, record.submodules)
        of_install = dict(self._installer.common_inputs) if settings.install else {}
        if settings.install and self._state.sources:
            of_install |= self._state.sources.among(tracked_files(self.files.git))
        self._inputs = {
            **of_install,
            **by_path(listing.split("\n")),
            **{path: digest(was) for path, was in includes.items()},
            **{path: str(commit) for path, commit in record.submodules.items()},
            "`setup`": digest(settings.setup),
            "`teardown`": digest(settings.teardown),
            "[env]": digest(settings.env),
            "its slot": digest(where[:2]),
        }
        # Stored worktrees have this digest, and another would make their setup run again.
        of_setup = digest(includes, settings.setup, settings.teardown, settings.env, where, listing)
        return digest(of_setup, sorted(of_install.items())) if of_install else of_setup

    def _includes(self) -> Stamps:
        """Return the included files to copy into this worktree, except those that its commit tracks."""
        includes = self.config.includes
        tracked = set(self.files.git.fields("ls-files", "-z")) if includes else set()
        return {path: stamp for path, stamp in includes.items() if path not in tracked}

    def is_reusable_across_commits(self) -> bool:
        """Return whether there is a setup whose results would also serve a commit with other source code."""
        settings = self.config.settings
        on_all_files = "*" in (settings.setup_inputs or ())
        return bool(settings.preparation) and not (on_all_files or installed_as_copy(self.files.setup_files))

    def reuse(self, fingerprint: str | None, *, swept: bool) -> bool:
        """Remove the last user's files. The files that setup made stay only if they are still valid.

        Return False, with nothing removed, if they are invalid and a teardown may still need them. `swept`
        means that all other untracked files are gone already.
        """
        files, record = self.files, self.files.record
        self._unfit = self._why_unfit(fingerprint)
        if self._unfit or not record.ready:
            if record.teardown:
                return False
            swept = swept and not files.setup_files.made
            record.ready = ""
            files.setup_files, self._state = SetupFiles(files.path), SetupState()
            for kind in ("setup-files", "setup-state", "setup-edits"):
                files.records.file(record.name, kind).unlink(missing_ok=True)
            files.private.forget_setup()
            drop_cache_layer(record)
        elif fingerprint:
            self._state.repeat_edits(files)
            self._note_edits()
        if not swept:
            files.sweep(self.config.settings.keep)
        return True

    def _why_unfit(self, fingerprint: str | None) -> str:
        """Say why an earlier setup cannot serve this commit. Empty if it can, or if there was none."""
        made, ready = self.files.setup_files, self.files.record.ready
        if not ready:
            torn_down = self._state.inputs and self.config.settings.teardown
            return "`teardown` undoes it after each use" if torn_down else ""
        if fingerprint not in (None, ready):
            return self._what_changed()
        if altered := next((path for path, was in made.made.items() if made.stamp(path) != was), None):
            return f"an earlier task or check changed {altered}"
        if tracked := next((path for path in self._state.installed if path not in made.made), None):
            return f"an earlier task committed {tracked}"
        if edited := self._state.outdated_edit(self.files):
            return f"it edits {edited}, which changed"
        if self._state.sandbox not in ("", self.config.sandbox_kind):
            return "the sandbox changed"
        if self._state.among_work:
            return "it last ran with a writer's changes in the worktree"
        if self._state.private_caches and self.config.may_fill_caches(self.files.record.base):
            return LAST_RAN_UNLANDED
        name, base = self._state.install, self.files.record.base
        if name and (outdated := self._installer.why_outdated(name, base)):
            return outdated
        if installed_as_copy(made):
            return "it installs a copy of the project, which `pip install -e` would not"
        return ""

    def _what_changed(self) -> str:
        return (self._state.inputs and what_changed(self._state.inputs, self._inputs)) or "its inputs changed"

    async def run(self, fingerprint: str, *, untouched: bool = False) -> None:
        """Copy the includes, install and run `setup`, unless that was done with the same fingerprint.

        `untouched` means that the worktree has just been checked out, and holds nothing of a writer's.
        """
        record, settings = self.files.record, self.config.settings
        if record.ready == fingerprint:
            if settings.install and self._state.install:
                self._installer.mark_used(self._state.install)
            return
        if settings.setup and (reason := self._what_changed() if record.ready else self._unfit):
            self.config.warn(f"`setup` runs again, because {reason}.")
        self._unfit = ""
        await self.undo()
        before = await in_thread(self._begin)
        try:
            landed = False
            if untouched and settings.preparation:
                landed = await in_thread(self.config.may_fill_caches, record.base)
            if settings.install:
                await self._install(landed)
                fingerprint = await in_thread(self.fingerprint)  # Only now is it known what it reads.
            await SetupCommands(self.config, self.files, self.slot, landed).run("setup", settings.setup)
            record.ready = fingerprint
        finally:
            shared = await in_thread(self._end, before)
        if shared:
            self.config.warn(
                f"Worktrees get {format_names(shared)} as a symlink into your checkout. A check may find "
                "your code through it, and not the task's. Have `setup` make or copy it."
            )

    async def _install(self, landed: bool) -> None:
        state = self._state
        install = await self._installer.provide(self.files, state.installed, landed)
        state.among_work = not install
        state.sources = install.sources if install else state.sources
        if install:
            state.install, state.private_caches = install.name, install.private_caches
            edited = install.inputs | install.state
            state.installed = [path for path in install.made if path not in edited]

    async def undo(self) -> None:
        """Run the pending teardown, if any. A failure is reported and not tried again."""
        record = self.files.record
        if not record.teardown:
            return
        await SetupCommands(self.config, self.files, self.slot).tear_down(record.teardown)
        record.teardown, record.ready = [], ""
        self.slot.unreserve()
        self.files.records.write(record, durable=record.holds_work)

    def _begin(self) -> Stamps:
        files, record = self.files, self.files.record
        record.ready, record.teardown = "", self.config.settings.teardown
        files.records.write(record, durable=record.holds_work)
        files.private.forget_setup()
        if record.teardown:
            self.slot.reserve(files.records.file(record.name))
        # Only a writer's worktree has files that could be mistaken for setup's.
        present = [path for paths in self._survey() for path in paths] if record.holds_work else []
        before = {path: files.setup_files.stamp(path) for path in present}
        files.setup_files.copied += copy_includes(self.config.includes, files.repo.root, files.path)
        return before

    def _end(self, before: Stamps) -> list[str]:
        """Record the files that setup made. Return its symlinks to folders in a checkout."""
        files, record = self.files, self.files.record
        files.setup_files.add(before, *self._survey())
        if not self._follows_a_writers_edit():
            self._note_edits()
        shared = self.config.redirects.relink(files.setup_files)
        files.setup_files.write(files.records.file(record.name, "setup-files"))
        if self.config.settings.preparation:
            self._state.inputs = self._inputs
            self._state.sandbox = self.config.sandbox_kind if cache_layer(record).exists() else ""
            self._state.keep_edits(files)
            self._state.write(files)
        files.records.write(record, durable=record.holds_work)
        return shared

    def _follows_a_writers_edit(self) -> bool:
        """Return whether this run is for a writer's manifest, whose new lock file the writer may commit."""
        before, now = self._state.inputs, self._inputs
        changed = {path for path in before.keys() | now.keys() if before.get(path) != now.get(path)}
        return bool(before and self.files.record.holds_work and changed - set(self.files.setup_files.edited))

    def _note_edits(self) -> None:
        if self.files.setup_files.edited:
            with self.files.index() as index:
                self.files.setup_edits.note(self.files.setup_files, index)

    def _survey(self) -> tuple[list[str], list[str]]:
        files = self.files
        edited = files.listed("ls-files", "--modified")
        return list(walk(files.path, files.untracked())), edited
