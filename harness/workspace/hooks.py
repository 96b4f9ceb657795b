"""The user's commit hooks. A writer may have edited them, so they run with a writer's rights and no more.

They get a git folder of their own, in which the work is staged. So `git add`, `git write-tree` and even
`git stash` work inside the sandbox, and none of it reaches the repository.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from harness.core.errors import HookRejected
from harness.core.site import Site
from harness.core.threads import in_thread
from harness.process.children import execute
from harness.repo.worktrees import erase
from harness.workspace.config import WorktreeConfig
from harness.workspace.files import WorktreeFiles

COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_CONFIG = """\
[include]
path = {shared}
[core]
repositoryFormatVersion = 1
bare = false
worktree = {worktree}
[extensions]
objectFormat = {hashes}"""


def find_hooks(config: WorktreeConfig, worktree: Path) -> list[Path]:
    repo = config.repo
    named = os.path.expanduser(repo.config.get("core.hookspath", str(repo.common / "hooks")))

    def within(root: Path) -> list[Path]:
        return [hook for name in COMMIT_HOOKS if os.access(hook := root / named / name, os.X_OK)]

    hooks = within(worktree)
    if not hooks and within(repo.root):
        config.warn(
            f"Your commit hooks do not run: core.hooksPath is {named}, which has none in a worktree. "
            "Make them in `setup`, or list the folder in .worktreeinclude."
        )
    return hooks


async def run_hooks(
    hooks: list[Path],
    files: WorktreeFiles,
    site: Site,
    tree: str,
    parents: list[str],
    message: str,
    timeout: float,
) -> tuple[str, str]:
    """The tree and the message as the hooks leave them."""
    with tempfile.TemporaryDirectory(prefix="harness-hooks-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary).resolve()
        await in_thread(_lay_out, files, folder, parents)
        text = folder / "COMMIT_EDITMSG"
        text.write_text(message.rstrip() + "\n", encoding="utf-8", errors="replace")
        if site.sandbox:
            sandbox = site.sandbox.model_copy(update={"writable": [*site.sandbox.writable, folder]})
            site = site.model_copy(update={"sandbox": sandbox})
        variables = {"GIT_DIR": folder, "GIT_INDEX_FILE": folder / "index", "GIT_EDITOR": ":"}
        launch = ["env", *(f"{name}={value}" for name, value in (variables | files.repo.identity).items())]
        arguments = {
            "pre-commit": [],
            "prepare-commit-msg": [str(text), "message"],
            "commit-msg": [str(text)],
        }
        for hook in hooks:
            # A formatter commonly mends the files and then fails, to be run once more.
            for last in (False, True):
                await in_thread(_stage, files, folder, tree)
                # Through the shell, because a hook need not have a #! line.
                command = [*launch, "/bin/sh", "-c", '"$@"', "sh", str(hook), *arguments[hook.name]]
                done = await execute(command, site, timeout=timeout)
                staged, tree = tree, (await in_thread(files.snapshot)).tree
                if done.status == 0:
                    break
                if last or tree == staged or done.status is None:
                    how = "refused the commit" if done.status else f"ran past check_timeout, {timeout:g} s"
                    raise HookRejected(f"The {hook.name} hook {how}.\n{done.output}".strip())
        return tree, message if text.is_symlink() else text.read_text(encoding="utf-8", errors="replace")


def _lay_out(files: WorktreeFiles, folder: Path, parents: list[str]) -> None:
    """Done before any hook runs. Afterwards git never runs on this folder with the harness's rights."""
    repo, branch = files.repo, files.record.branch
    refs = repo.refs() | ({f"refs/heads/{branch}": parents[0]} if branch else {})
    refs.pop("refs/stash", None)
    contents = {
        "HEAD": f"ref: refs/heads/{branch}" if branch else parents[0],
        "packed-refs": "\n".join(f"{commit} {name}" for name, commit in refs.items()),
        "objects/info/alternates": str(repo.common / "objects"),
        "config": _CONFIG.format(
            shared=_quoted(repo.common / "config"),
            worktree=_quoted(files.path),
            hashes=repo.config.get("extensions.objectformat", "sha1"),
        ),
        "MERGE_HEAD": "\n".join(parents[1:]),
    }
    for name in ("refs", "objects/info", "info"):
        (folder / name).mkdir(parents=True)
    for name, content in contents.items():
        if content:
            (folder / name).write_bytes(os.fsencode(content) + b"\n")
    for name in ("shallow", "info/exclude", "info/attributes"):
        if (repo.common / name).is_file():
            shutil.copy(repo.common / name, folder / name)


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)  # Git's config escapes quotes and backslashes alike.


def _stage(files: WorktreeFiles, folder: Path, tree: str) -> None:
    with files.index() as index:
        index("-c", "core.splitIndex=false", "read-tree", "--reset", tree)
        erase(folder / "index")
        shutil.copy2(index.file, folder / "index")
