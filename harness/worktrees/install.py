"""Running `install` once for each state of its inputs, and giving each worktree a copy of what it made.

It runs in a tree of its own, which is then removed. So a path that a copy still holds leads nowhere, and
never to another worktree's code.
"""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from functools import cached_property

from harness.core.errors import GitError
from harness.core.paths import folders_of
from harness.core.threads import in_thread, uncancellable
from harness.locks.write_lock import holding
from harness.process.caches import cache_folders
from harness.process.machine import check_machine
from harness.repo.snapshot import nul_ended, stamp
from harness.worktrees import idle
from harness.worktrees.check_environment import outside_inputs
from harness.worktrees.config import WorktreeConfig, uses_slot
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.install_store import Install, InstallStore
from harness.worktrees.install_trace import Trace
from harness.worktrees.records import digest
from harness.worktrees.setup_commands import SetupCommands, SetupFailed
from harness.worktrees.setup_files import copy_includes, walk
from harness.worktrees.setup_inputs import Inputs, by_path, list_inputs, tracked_files, what_changed

# Native packages are built for these, although the commands name only a package manager.
_RUNTIMES = ("node", "python3", "ruby", "php")
_OUTPUT = re.compile(r"""(>+|\btee\s(\s*-\S+)*|--log(-?file)?[= ])\s*("[^"]*"|'[^']*'|[^\s;&|])+""")
LAST_RAN_UNLANDED = "the last install was for a change that had not landed, and could not fill your caches"
REPLACED = "a later install may have replaced what this one left in your caches"
_MOST_FOLDERS = 64


def _cached_folders() -> list[str]:
    """List the tools' folders in the user's caches, and those in them, such as each browser of Playwright."""

    def inside(folder: str) -> list[str]:
        with suppress(OSError), os.scandir(folder) as entries:
            lasting = (one for one in entries if not re.search(r"^\.|te?mp|lock", one.name))
            return [one.path for one in lasting if one.is_dir()]
        return []

    tools = [path for cache in cache_folders(os.environ) for path in inside(str(cache))]
    return tools + [path for found in map(inside, tools) if len(found) <= _MOST_FOLDERS for path in found]


class Installer:
    """Installs for one command's worktrees."""

    def __init__(self, config: WorktreeConfig) -> None:
        self._config = config
        self.store = InstallStore(config.records)
        self.used: set[str] = set()
        """The names of the installs that this command's worktrees have a copy of."""
        self._failures: list[tuple[str, SetupFailed]] = []

    @cached_property
    def common_inputs(self) -> Inputs:
        """What an install depends on, apart from the files of its commit. Blocking."""
        settings = self._config.settings
        text = " ".join(settings.install)
        words = sorted({*_RUNTIMES, *re.findall(r"(?<![\w./-])[\w.+-]+(?![\w/])", text)})
        programs = {word: os.path.realpath(found) for word in words if (found := shutil.which(word))}
        variables = set(re.findall(r"\$\{?(\w+)", text)) - {"PWD"}
        return {
            "`install`": digest(settings.install),
            "[env]": digest({name: value for name, value in settings.env.items() if not uses_slot(value)}),
            "the sandbox": self._config.sandbox_kind,
            "the folder for worktrees": str(self._config.records.trees),
            **{f"the program {word}": digest(path, stamp(path)[1:3]) for word, path in programs.items()},
            **{f"${name}": digest(os.environ.get(name)) for name in variables},
            **{path: digest(was) for path, was in self._config.includes.items()},
            **self._outside_files(),
        }

    def _outside_files(self) -> Inputs:
        """Return the state of the outside files that the commands name, except logs that they write."""
        root = self._config.repo.root
        found = outside_inputs(root, [_OUTPUT.sub("", command) for command in self._config.settings.install])
        for name in found:
            with suppress(OSError), open(root / name, "rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return found

    def mark_used(self, name: str) -> None:
        self.used.add(name)
        self.store.mark_used(name)

    def why_outdated(self, name: str, commit: str) -> str:
        """Say what has happened outside the worktrees that spoils an install. Empty if nothing has."""
        lost = next(
            (one.lost() for one in self.store.installs(name.partition("-")[0]) if one.name == name), ""
        )
        return lost or (REPLACED if self._is_replaced(name, commit) else "")

    def _is_replaced(self, name: str, commit: str) -> bool:
        """Return whether a commit goes back to an install, past a later one that filled the caches."""
        filled = {one.name: one for one in self.store.installs() if not one.private_caches}
        later = (one for one in filled.values() if name in filled and one.ended > filled[name].ended)
        with suppress(GitError):
            return any(self._config.repo.contains(commit, one.commit) for one in later)
        return True

    async def provide(self, files: WorktreeFiles, earlier: list[str], landed: bool) -> Install | None:
        """Give a worktree what `install` makes, in place of the paths that an `earlier` one made.

        `landed` means that the worktree holds only landed code.
        Return None if it ran among a writer's files, so that nothing is known of what it used.
        """
        inputs, tracked = await in_thread(self._read, files)
        install = None
        if commit := await in_thread(self._commit_for, files, inputs, earlier):
            for _ in range(2):  # The stored one may turn out to be damaged.
                install = await self._find_or_make(commit, inputs, tracked)
                self.mark_used(install.name)
                if obstacle := await in_thread(self._why_no_copy, install, files, tracked, earlier):
                    self._config.warn(f"`install` runs again in a worktree, because {obstacle}.")
                    break
                if await in_thread(self.store.copy, install, files, earlier):
                    return install
                self._config.warn("`install` runs again, because its stored result was changed or removed.")
        else:
            self._config.warn("`install` runs again in a writer's worktree, to keep what the writer changed.")
        await SetupCommands(self._config, files, None, landed).run("install", self._config.settings.install)
        return None if files.record.holds_work else install

    def _read(self, files: WorktreeFiles) -> tuple[Inputs, Inputs]:
        """Return the inputs of an install in this worktree, and all its tracked files."""
        settings = self._config.settings
        inputs = self.common_inputs | by_path(list_inputs(files.git, settings, settings.install).split("\n"))
        submodules = {path: str(commit) for path, commit in files.record.submodules.items()}
        return inputs | submodules, tracked_files(files.git)

    def _commit_for(self, files: WorktreeFiles, inputs: Inputs, earlier: list[str]) -> str | None:
        """Return a commit with the worktree's files, or None if a copy would undo what a writer did."""
        if not files.record.holds_work:
            return files.record.base
        edited = [path for path in files.git.fields("ls-files", "-z", "--modified") if path in inputs]
        present = [path for path in earlier if os.path.lexists(files.path / path)]
        installed = (path for path in walk(files.path, present) if not path.endswith("/"))
        if all(files.setup_files.covers(path) or "__pycache__/" in path for path in (*edited, *installed)):
            with suppress(GitError), files.index() as index:
                return files.repo.scratch_commit(index.tree(), [files.head()])
        return None

    def _why_no_copy(
        self, install: Install, files: WorktreeFiles, tracked: Inputs, earlier: list[str]
    ) -> str | None:
        if install.unmovable:
            return (
                f"{install.unmovable} is a binary file that contains the path of the folder where "
                "it was built"
            )
        if files.path.parent != self._config.records.trees:
            return "it is under an earlier HARNESS_HOME"
        folders = folders_of(tracked)
        for path in (*install.made, *install.removed):
            name, place = path.rstrip("/"), files.path / path
            expected = name in install.inputs or name in install.state or name in files.setup_files.copied
            committed = name in tracked or (name in folders and path not in install.removed)
            written = files.record.holds_work and path not in earlier and os.path.lexists(place)
            if place.parent.resolve() != place.parent or ((committed or written) and not expected):
                return f"a copy would replace {name}"
        if files.record.holds_work:
            for path in files.git.fields("ls-files", "-z", "--modified"):
                if path in install.state and not files.setup_files.covers(path):
                    return f"the writer has changed {path}"
        return None

    async def _find_or_make(self, commit: str, inputs: Inputs, tracked: Inputs) -> Install:
        key, attempt = digest(sorted(inputs.items()))[:24], digest(tracked)
        known = len(self._failures)
        landed = await in_thread(self._config.may_fill_caches, commit)
        async with holding(self._config.records.folder / f"install-{key}.lock"):
            install = await in_thread(self._find, key, tracked, commit)
            if install and not (landed and install.private_caches):
                return install
            for failed, error in self._failures[known:]:
                if failed == attempt:  # It failed while this worktree waited for it.
                    raise error
            reason = LAST_RAN_UNLANDED if install else await in_thread(self._why_again, key, inputs, tracked)
            if reason:
                self._config.warn(f"`install` runs again, because {reason}.")
            try:
                return await self._make(commit, key, inputs, landed)
            except SetupFailed as error:
                self._failures.append((attempt, error))
                raise

    def _fitting(self, key: str, tracked: Inputs) -> list[Install]:
        return [one for one in self.store.installs(key) if one.sources.among(tracked) == one.state]

    def _find(self, key: str, tracked: Inputs, commit: str) -> Install | None:
        usable = (one for one in self._fitting(key, tracked) if not self.why_outdated(one.name, commit))
        return min(usable, key=lambda one: one.private_caches, default=None)

    def _why_again(self, key: str, inputs: Inputs, tracked: Inputs) -> str:
        if fitting := self._fitting(key, tracked):
            return fitting[0].lost() or REPLACED
        if similar := next(self.store.installs(key), None):
            changed = what_changed(similar.state, similar.sources.among(tracked))
            return f"{changed}, and it reads the project's own files"
        latest = next(self.store.installs(), None)
        return what_changed(latest.inputs, inputs) if latest else ""

    async def _make(self, commit: str, key: str, inputs: Inputs, landed: bool) -> Install:
        config, record = self._config, self._config.records.new()
        record.run, record.base = config.run, commit
        lock = config.records.lock(record.name)
        assert lock
        files = WorktreeFiles(config.records, record, config.sandboxed, config.user_git)
        commands = SetupCommands(config, files, None, landed)
        try:
            tracked = await in_thread(self._check_out, files)
            commands.process_spec()  # This makes the build folders, which are no part of the result.
            trace = await in_thread(Trace, files.path, tracked)
            await commands.run("install", config.settings.install)
            check_machine(commands.process_spec())  # On a full disk, an installer may skip files and succeed.
            made, removed, sources = await in_thread(trace.result, inputs)
            state = sources.among(tracked)
            install = Install(self.store.new_name(key), inputs, sources, state, record.name, made, removed)
            install.private_caches, install.commit, install.ended = not landed, commit, time.time()
            install.relies_on = await in_thread(_cached_folders)
            await in_thread(self.store.add, install, files)
            return install
        finally:
            try:
                await uncancellable(in_thread(idle.discard, files))
            finally:
                lock.release()

    def _check_out(self, files: WorktreeFiles) -> Inputs:
        """Make the tree for an install, and return its tracked files."""
        files.records.write(files.record)  # First, so that the next command removes what a crash leaves.
        files.git_dir.add(files.record.base)
        files.switch("--detach", files.record.base)
        copy_includes(self._config.includes, files.repo.root, files.path)
        tracked = tracked_files(files.git)
        # Else a `git status` in the install, as for a version number, would read every file.
        files.git("update-index", "-z", "--assume-unchanged", "--stdin", stdin=nul_ended(tracked))
        return tracked
