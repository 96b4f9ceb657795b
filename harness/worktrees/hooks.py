"""The user's commit hooks. A writer may have edited them, so they run with a writer's rights and no more.

They use the worktree's private git repository, in which the work is staged.
"""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import HookRejected
from harness.core.process_spec import ProcessSpec
from harness.core.threads import in_thread, uncancellable
from harness.process.children import execute
from harness.repo.git import FIRST_WITH_CONFIGURED_HOOKS
from harness.repo.repository import HOOK_EVENT, Repository
from harness.repo.worktrees import Head, erase
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.setup_files import COMMIT_HOOKS


@dataclass(frozen=True)
class Hook:
    """A shell command that git would run at an event."""

    name: str
    """The event, such as pre-commit."""
    command: str

    @classmethod
    def of_file(cls, file: Path) -> "Hook":
        return cls(file.name, shlex.quote(str(file)))  # The shell runs it even without a #! line.

    def words(self, *arguments: str) -> list[str]:
        return ["/bin/sh", "-c", f'{self.command} "$@"' if arguments else self.command, "sh", *arguments]


async def run_hooks(
    hooks: list[Hook],
    files: WorktreeFiles,
    spec: ProcessSpec,
    tree: str,
    parents: list[str],
    message: str,
    timeout: float,
) -> tuple[str, str]:
    """Run commit hooks as `git commit` would. Return the tree and the message as they leave them."""
    start = await in_thread(_before_own_commits, files, parents)
    private, text = files.private, files.private.path / "COMMIT_EDITMSG"
    variables = {"GIT_DIR": private.path, "GIT_INDEX_FILE": private.path / "index", "GIT_EDITOR": ":"}
    launch = ["env", *(f"{name}={value}" for name, value in variables.items())]
    arguments = {"pre-commit": [], "prepare-commit-msg": [str(text), "message"], "commit-msg": [str(text)]}
    try:
        for hook in hooks:
            compared = start if hook.name == "pre-commit" else parents[0]
            if not parents[1:] and tree == await in_thread(files.repo.tree, compared):
                continue
            command = [*launch, *hook.words(*arguments[hook.name])]
            # A formatter commonly fixes the files and then fails, so it is run once more.
            for last in (False, True):
                await in_thread(_stage, files, tree, [compared, *parents[1:]], message)
                done = await execute(command, spec, timeout=timeout)
                staged, tree = tree, (await in_thread(files.snapshot)).tree
                if done.status == 0:
                    break
                if last or tree == staged or done.status is None:
                    how = "refused the commit" if done.status else f"ran past check_timeout, {timeout:g} s"
                    refusal = HookRejected(f"The {hook.name} hook {how}.\n{done.output}".strip())
                    refusal.about_message = hook.name != "pre-commit"
                    raise refusal
            if arguments[hook.name] and text.is_file() and text.resolve() == text:
                message = text.read_text(encoding="utf-8", errors="replace")
    finally:
        await uncancellable(in_thread(files.commands_git.restore_git))
    return tree, message


def find_hooks(files: WorktreeFiles) -> list[Hook]:
    """Return the commit hooks that the user's config and the worktree's setup give, in git's order."""
    configured = configured_hooks(files.repo, COMMIT_HOOKS, files.private.setup_config())
    hooks = [*configured, *map(Hook.of_file, _hook_files(files))]
    return sorted(hooks, key=lambda hook: COMMIT_HOOKS.index(hook.name))


def configured_hooks(
    repo: Repository, events: Sequence[str], added: Sequence[tuple[str, str]] = ()
) -> list[Hook]:
    """Return the hooks for these events that git's config names, where git is new enough to run them."""
    settings = [*((entry.key, entry.value) for entry in repo.config_entries), *added]
    named: list[tuple[str, str]] = []
    for key, value in settings:
        if match := HOOK_EVENT.fullmatch(key):  # An empty value takes back all of the hook's events.
            named = [(name, on) for name, on in named if name != match[1] or value not in ("", on)]
            named.append((match[1], value))
    last = dict(settings)

    def enabled(name: str) -> bool:
        return last.get(f"hook.{name}.enabled", "true").lower() not in ("false", "no", "off", "0", "")

    hooks = [
        Hook(on, command)
        for name, on in named
        if on in events and enabled(name) and enabled(on) and (command := last.get(f"hook.{name}.command"))
    ]
    return hooks if hooks and repo.git.version() >= FIRST_WITH_CONFIGURED_HOOKS else []


def _hook_files(files: WorktreeFiles) -> list[Path]:
    repo, private = files.repo, files.private
    settings = repo.config | dict(private.setup_config())
    named = os.path.expanduser(settings.get("core.hookspath", str(repo.common / "hooks")))
    in_checkout = Path(os.path.normpath(repo.root / named))
    if in_checkout == repo.common / "hooks":
        return [private.common / "hooks" / name for name in COMMIT_HOOKS if private.has_hook(name)]
    folder = files.path / named if in_checkout.is_relative_to(repo.root) else in_checkout
    return [folder / name for name in COMMIT_HOOKS if os.access(folder / name, os.X_OK)]


def _before_own_commits(files: WorktreeFiles, parents: list[str]) -> str:
    """Return the commit before the writer's own, which it may have made with --no-verify.

    Across a merge that would show the hooks other people's changes, so then it is the first parent.
    """
    if parents[1:] or parents[0] == files.record.base:
        return parents[0]
    others = (files.record.base, f"--exclude={files.record.branch}", "--branches", "--remotes")
    listing = files.repo.git("rev-list", "--topo-order", "--parents", parents[0], "--not", *others, "--")
    rows = [line.split() for line in listing.splitlines()]
    if rows and all(len(row) == 2 for row in rows):
        return rows[-1][1]
    return parents[0]


def _stage(files: WorktreeFiles, tree: str, parents: list[str], message: str) -> None:
    """Stage a tree and a message in the private repository, as `git commit` has them when hooks run."""
    with files.index() as index:
        index("read-tree", "--reset", tree)
        files.commands_git.use_private_git(Head(parents[0], files.record.branch), parents[1:], index.file)
    text = files.private.path / "COMMIT_EDITMSG"
    erase(text)
    text.write_text(message.rstrip() + "\n", encoding="utf-8", errors="replace")
