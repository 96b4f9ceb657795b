"""The configuration that one command's worktrees share, and its validation."""

import os
import re
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from harness.core.errors import HarnessError, NoSandbox
from harness.core.git_folder import make_folder
from harness.core.paths import Resolver, is_inside
from harness.core.process_spec import ProcessSpec, Sandbox
from harness.process import sandbox
from harness.process.environment import child_environment
from harness.process.logins import unlisted_logins
from harness.repo.repository import Repository
from harness.repo.trees import uses_filter
from harness.settings.model import Settings
from harness.settings.reader import accepts_no_sandbox, user_file
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.idle import PRIVATE_CACHES, cache_layer
from harness.worktrees.logins import GitLogins
from harness.worktrees.python_path import Imports
from harness.worktrees.records import Records, home
from harness.worktrees.redirects import Redirects, is_login
from harness.worktrees.setup_files import INCLUDE_FILE, Stamps, points_outside, read_includes
from harness.worktrees.slots import Slot
from harness.worktrees.user_git import UserGit

_POINTERS_ONLY = (
    "Install git-lfs. Or work on pointer files alone, by running the command with: GIT_CONFIG_PARAMETERS="
    "\"'filter.lfs.process=' 'filter.lfs.smudge=' 'filter.lfs.clean=' 'filter.lfs.required=false'\""
)


class WorktreeConfig:
    """The settings that one command's worktrees share, and its way to warn the user."""

    def __init__(
        self,
        repo: Repository,
        settings: Settings,
        run: str,
        notify: Callable[[str], None],
        target: str | None = None,
    ) -> None:
        self._target = target
        self.repo = repo
        self.settings = settings
        self.run = run
        self.records = Records(repo)
        self.user_git = UserGit(repo, settings.branch_prefix + run)
        self.redirects = Redirects(self.records)
        self.imports = Imports(self.redirects, self.warn)
        self._notify = notify
        self._said: set[str] = set()

    def warn(self, text: str) -> None:
        """Warn the user, once for each text. Call it only on the event loop."""
        if text not in self._said:
            self._said.add(text)
            self._notify(text)

    @cached_property
    def includes(self) -> Stamps:
        return read_includes(self.repo)

    @cached_property
    def logins(self) -> GitLogins:
        return GitLogins(self.repo, self.settings.readable)

    def may_fill_caches(self, commit: str) -> bool:
        """Return whether `install` and `setup` may write all of the user's caches at a commit. Blocking.

        In a sandbox, the target must have the commit. Without a target, the user's checkout must.
        """
        if not self.sandboxed:
            return True
        tip = self.repo.find_branch(self._target) if self._target else self.repo.resolve("HEAD")
        return tip is not None and self.repo.contains(tip, commit)

    def symlinked_include_warnings(self) -> list[str]:
        """Return a warning for each included symlink through which an agent could write the user's files."""
        if self.sandboxed:
            return []
        root = self.repo.root
        return [
            f"{INCLUDE_FILE} names {path}, a symlink whose target is missing or too large to copy, so "
            "worktrees get the symlink. Without a sandbox, agents and checks can change "
            f"{os.path.realpath(root / path)}."
            for path in self.includes
            if points_outside(root, path) and not (root / path).is_file()
        ]

    def process_spec(
        self,
        files: WorktreeFiles,
        slot: Slot | None,
        base: str,
        env: dict[str, str],
        *,
        keeps_logins: bool = False,
    ) -> ProcessSpec:
        settings = self.settings
        if slot:
            number, port = str(slot.number), str(slot.port)
            variables = {
                name: value.replace("{slot}", number).replace("{port}", port)
                for name, value in settings.env.items()
            }
            variables |= {"HARNESS_BASE": base, "HARNESS_SLOT": number, "HARNESS_PORT": port}
        else:  # What `install` makes must serve every worktree.
            variables = {name: value for name, value in settings.env.items() if not uses_slot(value)}
        if keeps_logins:
            variables = self.logins.for_setup | variables
        spec = ProcessSpec(
            path=files.path,
            git_dir=files.git_dir.path,
            env=variables | env,
            secrets=settings.key_variables,
            sandbox=self._sandbox(files, keeps_logins),
            run=self.run,
        )
        spec.command_env = self.redirects.variables(child_environment(spec), set(spec.env), spec.path)
        if files.record.holds_work:
            spec.env |= {name: value for name, value in spec.command_env.items() if not is_login(name)}
        return spec

    @property
    def sandboxed(self) -> bool:
        """Whether commands run in a sandbox. False only if the user has chosen or accepted that."""
        return self.settings.sandbox != "off" and not (self.no_sandbox and self._accepted)

    @property
    def sandbox_kind(self) -> str:
        """The sandbox that commands get, or "off". One cannot show a cache layer that another has made."""
        return sandbox.kind() if self.sandboxed else "off"

    @cached_property
    def _accepted(self) -> bool:
        return accepts_no_sandbox(self.settings)

    def refuse_unconfined(self) -> None:
        """Raise if commands need a sandbox and none works."""
        if not (self.sandboxed and self.no_sandbox):
            return
        remedy = f"{sandbox.remedy()}\n" if sandbox.unavailable() else ""
        if self.settings.sandbox == "required":
            raise NoSandbox(
                f'sandbox = "required", but {self.no_sandbox}.',
                f"{remedy}To run this one command without a sandbox, put this before it: HARNESS_SANDBOX=off",
            )
        raise NoSandbox(
            f"There is no sandbox: {self.no_sandbox}.",
            f"{remedy}To let agents and checks read and change everything that you can, set "
            "HARNESS_SANDBOX=off, "
            f'or add this line at the top of {user_file()}:\nsandbox = "off"',
        )

    def _sandbox(self, files: WorktreeFiles, keeps_logins: bool) -> Sandbox | None:
        self.refuse_unconfined()
        if not self.sandboxed:
            if self.settings.sandbox != "off":
                self.warn(
                    f"There is no sandbox: {self.no_sandbox}. As you accepted, agents and checks can write "
                    "wherever you can."
                )
            return None
        worktree = files.path
        protected = [self.repo.root, self.repo.common, worktree.parent.parent]
        if sandbox.kind() != "landlock":  # It would then let no file be made beside this one.
            protected.append(worktree / ".git")
        if not keeps_logins:  # The user's own `setup` may install hooks.
            protected += files.private.protected_paths()
        return Sandbox(
            writable=[worktree, files.private.common, *self._writable],
            protected=protected,
            replaced=files.commands_git.mounts(),
            own_caches=worktree.parent / PRIVATE_CACHES / worktree.name,
            cache_layer=cache_layer(files.record),
            network=self.settings.network,
            keeps_logins=keeps_logins,
            hidden=self.logins.hidden(),
            other_logins=[] if keeps_logins else self._other_logins,
            variables={} if keeps_logins else self.logins.variables,
            readable=self.logins.readable,
        )

    @cached_property
    def no_sandbox(self) -> str | None:
        """Why there is no sandbox. A trial in a real worktree may find a further reason."""
        return sandbox.unavailable()

    @cached_property
    def _other_logins(self) -> list[Path]:
        """The logins of unlisted tools, except in the repository and in folders that the user opened."""
        in_use = [os.path.realpath(folder) for folder in (self.repo.root, self.repo.common, *self._writable)]
        return [file for file in unlisted_logins() if not is_inside(os.path.realpath(file), in_use)]

    @cached_property
    def _writable(self) -> list[Path]:
        locks = self.repo.state / "locks"  # For `harness lock`.
        make_folder(locks)
        writable = [locks]
        for path in (self.repo.root / os.path.expanduser(name) for name in self.settings.writable):
            # A writer can put a symlink in the checkout too, by landing it.
            links = [link for link in Resolver().links(path) if is_inside(link, [str(self.repo.root)])]
            if links and self.repo.git("--literal-pathspecs", "ls-files", "--", *links):
                self.refuse_symlink(path)
            else:
                writable.append(path)
        return writable

    def refuse_symlink(self, path: Path) -> None:
        self.warn(
            f"{path} is not writable in the sandbox: it leads to {os.path.realpath(path)} through a symlink "
            "that an agent or a check could have made. If it is yours, list that folder in `writable`."
        )


def uses_slot(value: str) -> bool:
    """Return whether a value under [env] differs from one worktree to the next."""
    return "{slot}" in value or "{port}" in value


def refuse_unusable(config: WorktreeConfig, commit: str) -> None:
    config.refuse_unconfined()
    if config.sandboxed and not config.settings.network:
        sandbox.require_own_network()
    _refuse_home(config)
    _refuse_missing_filters(config.repo, commit)


def _refuse_home(config: WorktreeConfig) -> None:
    trees, hint = (
        config.records.trees,
        "Set HARNESS_HOME to a folder that you can write, outside the checkout.",
    )
    repo = config.repo
    inside = trees.is_relative_to(repo.root) and not trees.is_relative_to(repo.common)
    # A repository of dotfiles has the whole home folder, and so every usual place, inside it.
    if inside and os.environ.get("HARNESS_HOME") and repo.git.maybe("check-ignore", str(trees)) is None:
        raise HarnessError(f"Worktrees would go into your checkout, at {home()}.", hint)
    try:
        trees.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HarnessError(f"Worktrees cannot be made in {home()}: {error.strerror}.", hint) from error


def _refuse_missing_filters(repo: Repository, commit: str) -> None:
    for key in repo.config:
        if not (match := re.fullmatch(r"filter\.(.+)\.required", key)) or not repo.enabled(key):
            continue
        name = match[1]
        command = repo.config.get(f"filter.{name}.process") or repo.config.get(f"filter.{name}.smudge", "")
        # Only a plain name can be looked up. Anything else is for the shell, and fails at the checkout.
        program = re.match(r"([\w.-]+)(\s|$)", command)
        if program and not _found(repo, program[1]) and uses_filter(repo.git, commit, name):
            raise HarnessError(
                f"This repository needs the {name!r} filter, but its program {program[1]} was not found.",
                _POINTERS_ONLY if name == "lfs" else f"Install {program[1]}, on your PATH.",
            )


def _found(repo: Repository, program: str) -> bool:
    return bool(shutil.which(program) or shutil.which(program, path=repo.git("--exec-path")))
