"""The user's pre-push hooks, run on the files that are pushed.

They mostly run the project's scripts and tests, which a writer may have edited. So they get a worktree of
their own and a check's rights, and never the user's checkout.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from harness.core.threads import in_thread, uncancellable
from harness.process.children import execute
from harness.process.secret_values import text_of
from harness.repo.credentials import without_password
from harness.repo.pushing import Push, PushRefused
from harness.repo.repository import Repository
from harness.repo.worktrees import Head, erase
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.hints import find_obstacle
from harness.worktrees.hooks import Hook, configured_hooks
from harness.worktrees.pool import Pool
from harness.worktrees.setup import SetupFailed
from harness.worktrees.worktree import Worktree

_EVENT = "pre-push"
_HOOK_COPY = ".harness-hooks"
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
                    await in_thread(_put_on_branch, worktree.files, push)  # It makes the private git folder.
                    lent = await in_thread(_link_named_files, worktree.files, file)
                await _run(worktree, hooks, push)
            finally:
                for path in (worktree.path / _HOOK_COPY, *lent):
                    erase(path)
                await uncancellable(in_thread(worktree.files.commands_git.restore_git))
    except SetupFailed as error:
        raise PushRefused(f"the pre-push hook could not run. {error.message}", error.hint) from error


async def _run(worktree: Worktree, hooks: list[Hook], push: Push) -> None:
    config, base = worktree.config, push.old or push.commit
    imports = await config.imports.redirect(worktree.process_spec(base), config.settings.checks)
    # The push itself uploads those files.
    spec = worktree.process_spec(base, GIT_LFS_SKIP_PUSH="1", **imports)
    timeout = config.settings.check_timeout
    for url in await in_thread(push.urls):
        for hook in hooks:
            line = await in_thread(_put_on_branch, worktree.files, push)
            words = hook.words(push.remote, without_password(url))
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
        for entry in _named_in_git_folder(files.repo, text_of(script)):
            if not os.path.lexists(copy / entry.name):
                (copy / entry.name).symlink_to(entry)
            named = (
                rf"""(?:(?<![\w./-])|(?<=\./)|(?<=toplevel\)/))\.git(?=/{re.escape(entry.name)}(?![\w.-]))"""
            )
            script.write_bytes(re.sub(os.fsencode(named), _HOOK_COPY.encode(), script.read_bytes()))
    return script


def _named_in_git_folder(repo: Repository, text: str) -> list[Path]:
    """Return the hooks folder and the user's own files in the git folder, as far as a script names them."""
    names = {name for name in re.findall(r"/([\w.-]+)", text) if not _GITS_OWN.fullmatch(name)}
    return [repo.common / name for name in sorted(names) if name == "hooks" or (repo.common / name).is_file()]


def _link_named_files(files: WorktreeFiles, hook: Path) -> list[Path]:
    """Link the local files that a hook names and a fresh worktree lacks, and return the links.

    Hooks often skip a step whose file is missing, such as a private list of forbidden words.
    """
    repo, text = files.repo, text_of(hook)
    wanted = {files.private.path / entry.name: entry for entry in _named_in_git_folder(repo, text)}
    words = {word.removeprefix("./").lstrip("/") for word in re.findall(r"[\w./-]+", text)}
    local = [
        word
        for word in words
        if ".." not in word and text_of(repo.root / word) and _is_plain_folder(files.path, Path(word).parent)
    ]
    if local:
        listed = os.fsencode("\0".join(local))
        ignored = repo.git.run("check-ignore", "-z", "--stdin", stdin=listed, ok=(0, 1, 128)).stdout
        wanted |= {files.path / name: repo.root / name for name in os.fsdecode(ignored).split("\0") if name}
    links = []
    for link, target in wanted.items():
        with suppress(FileExistsError):
            link.symlink_to(target)
            links.append(link)
    return links


def _is_plain_folder(root: Path, folder: Path) -> bool:
    """Tell whether a folder exists below the root, with no symlink on the way to it."""
    return (root / folder).is_dir() and (root / folder).resolve() == root.resolve() / folder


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
    file.write_bytes(os.fsencode(push.line))
    return file
