"""The user's pre-push hooks, run on the files that are pushed.

They mostly run the project's scripts and tests, which a writer may have edited. So they get a worktree of
their own and a check's rights, and never the user's checkout.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness.core.paths import is_inside, read_text
from harness.core.patterns import matches, pattern_of
from harness.core.process_spec import Sandbox
from harness.core.threads import in_thread, uncancellable
from harness.process.children import execute
from harness.process.environment import child_environment
from harness.process.sandbox import rights_of
from harness.repo.credentials import without_password
from harness.repo.pushing import Push, PushRefused
from harness.repo.repository import Repository
from harness.repo.worktrees import Head, erase
from harness.worktrees.check_commands import keep_from_checkouts
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.hints import find_obstacle
from harness.worktrees.hooks import Hook, configured_hooks
from harness.worktrees.ignored_kinds import CACHES, PACKAGES
from harness.worktrees.pool import Pool
from harness.worktrees.setup import SetupFailed
from harness.worktrees.setup_files import walk
from harness.worktrees.worktree import Worktree

_EVENT = "pre-push"
_HOOK_COPY = ".harness-hooks"
_MOST_FILES = 200
_MOST_BYTES = 10**7
"""A larger untracked file or folder is taken for dependencies or build output."""
_GITS_OWN = re.compile(r"[A-Z_]+|config(\.worktree)?|index|packed-refs|shallow|.*\.lock")


async def run_pre_push(pool: Pool, push: Push) -> None:
    """Run the hooks that `git push` would. Raises `PushRefused`."""
    hooks, file = await in_thread(configured_hooks, push.repo, [_EVENT]), _hook_file(push.repo)
    if not (hooks or file):
        return
    try:
        async with pool.throwaway(push.commit) as worktree:
            lent: list[Path] = []
            try:
                if file:
                    hooks.append(Hook.of_file(await in_thread(_version_to_run, worktree.files, file)))
                await in_thread(_lend_local_files, worktree, push, lent)
                await _run(worktree, hooks, push, lent)
            finally:
                for path in (worktree.path / _HOOK_COPY, *lent):
                    if path.parent.resolve() == path.parent:  # A hook may have put a symlink on the way.
                        erase(path)
                await uncancellable(in_thread(worktree.files.commands_git.restore_git))
    except SetupFailed as error:
        raise PushRefused(f"the pre-push hook could not run. {error.message}", error.hint) from error


async def _run(worktree: Worktree, hooks: list[Hook], push: Push, lent: list[Path]) -> None:
    config, base = worktree.config, push.old or push.commit
    imports = await config.imports.redirect(worktree.process_spec(base), config.settings.checks)
    # The push itself uploads those files.
    spec = worktree.process_spec(base, GIT_LFS_SKIP_PUSH="1", **imports)
    if spec.sandbox:
        await in_thread(keep_from_checkouts, spec.sandbox, config)
        spec.sandbox.protected += _hooks_in_checkout(spec.sandbox, push.repo, hooks)
    timeout = config.settings.check_timeout
    urls = [without_password(url) for url in await in_thread(push.urls)]
    for url in urls:
        for hook in hooks:
            line = await in_thread(_put_on_branch, worktree.files, push)
            await in_thread(worktree.files.private.show_push_urls, push.remote, urls)
            await in_thread(_ignore, worktree.files, lent)
            words = hook.words(push.remote, url)
            done = await execute(
                ["/bin/sh", "-c", 'exec "$@" <"$0"', str(line), *words], spec, timeout=timeout
            )
            if done.status != 0:
                how = "refused the push" if done.status else f"ran past check_timeout, {timeout:g} s"
                obstacle = await in_thread(find_obstacle, config, spec, "", done.output)
                raise PushRefused(
                    f"the pre-push hook {how}: {done.output.strip()[-2000:]}".removesuffix(": "),
                    obstacle.advice if obstacle else "Fix what it reports",
                )


def _hook_file(repo: Repository) -> Path | None:
    folder = os.path.expanduser(repo.config.get("core.hookspath", str(repo.common / "hooks")))
    file = repo.root / folder / _EVENT
    return file if os.access(file, os.X_OK) else None


def _hooks_in_checkout(sandbox: Sandbox, repo: Repository, hooks: list[Hook]) -> list[Path]:
    """Return the checkout's top-level entries that hold a hook. They stay the user's version."""
    words = " ".join(word for hook in hooks for word in hook.words())
    named = re.findall(rf"""{re.escape(str(repo.root))}/[^\s"';|&]+""", words)
    paths = [*map(Path, named), *((file, file.resolve()) if (file := _hook_file(repo)) else ())]
    roots = [one.root for one in sandbox.checkouts]
    return [
        root / path.relative_to(root).parts[0] for root in roots for path in paths if root in path.parents
    ]


def _version_to_run(files: WorktreeFiles, hook: Path) -> Path:
    """Return the user's version of a hook, at a place from which it finds the worktree's files.

    A script may find the project from its own path, and a change must not replace the hook that judges it.
    So a hook inside the checkout is copied, with the files around it, to the same depth in the worktree.
    """
    root, real = files.repo.root, hook.resolve()
    source = real if real.name == _EVENT else hook
    if not source.is_relative_to(root) or source.parent == root:
        return hook
    top, *below = source.relative_to(root).parts
    copy = files.path / _HOOK_COPY
    erase(copy)
    for depth in range(len(below)):
        folder, copied = root.joinpath(top, *below[:depth]), copy.joinpath(*below[:depth])
        erase(copied)  # The round before may have linked it.
        copied.mkdir()
        if folder.name != ".git":
            _copy_files(folder, copied)
    erase(copy / ".gitignore")
    (copy / ".gitignore").write_text("*\n")
    script = copy.joinpath(*below)
    if top == ".git":  # In a worktree that is a file, so the hook is led to the copy.
        for entry in _own_in_git_folder(files.repo):
            if not os.path.lexists(copy / entry.name):
                (copy / entry.name).symlink_to(entry)
            named = (
                rf"""(?:(?<![\w./-])|(?<=\./)|(?<=toplevel\)/))\.git(?=/{re.escape(entry.name)}(?![\w.-]))"""
            )
            script.write_bytes(re.sub(os.fsencode(named), _HOOK_COPY.encode(), script.read_bytes()))
    return script


def _own_in_git_folder(repo: Repository) -> list[Path]:
    """Return the hooks folder and the user's own files in the git folder."""
    entries = (entry for entry in repo.common.iterdir() if not _GITS_OWN.fullmatch(entry.name))
    return [entry for entry in entries if entry.name == "hooks" or entry.is_file()]


def _lend_local_files(worktree: Worktree, push: Push, lent: list[Path]) -> None:
    """Give the worktree the untracked and ignored files that the user's own push would have, and list them.

    Hooks and their scripts often skip a step whose file is missing, such as a list of forbidden words.
    """
    files, spec = worktree.files, worktree.process_spec(push.commit)
    hidden = [str(path) for path in rights_of(spec, child_environment(spec)).hidden] if spec.sandbox else []
    _put_on_branch(files, push)  # It makes the private git folder.
    for entry in _own_in_git_folder(files.repo):
        with suppress(FileExistsError):
            (files.private.path / entry.name).symlink_to(entry)
            lent.append(files.private.path / entry.name)
    for name in _small(files.repo.root, worktree.config.redirects.untracked.get(files.repo.root, [])):
        source, copy = files.repo.root / name, files.path / name
        if os.path.lexists(copy) or copy.resolve() != copy or is_inside(str(source), hidden):
            continue
        with suppress(OSError):  # The change has removed its folder, or it cannot be read.
            if name.endswith("/"):
                copy.mkdir()
            else:  # With its old time, so that `make` builds it again.
                shutil.copy2(source, copy, follow_symlinks=False)
            lent.append(copy)


def _small(root: Path, untracked: list[str]) -> Iterator[str]:
    """Yield these paths and what they hold, except caches, other repositories and what is large."""
    for top in untracked:
        if matches([*CACHES, *PACKAGES], top) or os.path.lexists(root / top / ".git"):
            continue
        with suppress(OSError):
            names = list(islice(walk(root, [top]), _MOST_FILES + 1))
            if (
                len(names) <= _MOST_FILES
                and sum(os.lstat(root / one).st_size for one in names) <= _MOST_BYTES
            ):
                yield from names


def _ignore(files: WorktreeFiles, lent: list[Path]) -> None:
    """Have the private git ignore the lent files, since a hook may ask for a clean worktree."""
    names = (str(path.relative_to(files.path)) for path in lent if path.is_relative_to(files.path))
    lines = "".join(f"\n{pattern_of(name)}" for name in names)
    file = files.private.common / "info/exclude"
    if file.parent.resolve() == file.parent:
        erase(file)
        file.write_bytes(os.fsencode(read_text(files.repo.common / "info/exclude") + lines))


def _copy_files(folder: Path, destination: Path) -> None:
    """Copy a folder's own files, and symlink its folders."""
    for entry in folder.iterdir():
        if entry.is_file():
            shutil.copy(entry, destination / entry.name)
        else:
            (destination / entry.name).symlink_to(entry)


def _put_on_branch(files: WorktreeFiles, push: Push) -> Path:
    """Put the private git on the branch that is pushed, and return a file with the hook's input."""
    files.commands_git.use_private_git(Head(push.commit, push.branch), [], files.git_dir.path / "index")
    file = files.private.path / "PUSHED_REFS"
    erase(file)
    file.write_bytes(os.fsencode(push.lines))
    return file
