"""The ignored files in which a person keeps secrets, in their checkout and their other worktrees."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from harness.core.errors import HarnessError
from harness.core.paths import read_text
from harness.journal.store import Journal
from harness.journal.tasks import task_of_worktree
from harness.process.secret_values import text_of
from harness.process.secrets import is_example
from harness.repo.repository import Repository
from harness.worktrees.records import WORKTREE_NAME
from harness.worktrees.setup_files import INCLUDE_FILE, read_includes

_PACKAGE_FOLDERS = {"node_modules", "site-packages", "vendor"}
"""What they hold is published, and too much to read."""
_IN_WORKSPACES = ("apps/*/*", "packages/*/*", "services/*/*")
"""Where a repository of several projects keeps the settings of each."""
_PRIVATE_NAME = re.compile(
    r"\.env.*|.*\.(env|tfvars|pem|key)|\.dev\.vars|\.secrets|\.npmrc|\.pypirc|local_settings\.py|wp-config\.php"
    r"|(local|keystore)\.properties"
    r"|(\.?secrets?|credentials|.*\.local)\.(json|ya?ml|toml|ini|properties|py)"
)
"""The usual names of files that are ignored because they hold secrets."""


def private_files(repo: Repository) -> Iterator[tuple[str, Path]]:
    """Yield the included files and the ignored ones such as `.env`, as (name, path). Blocking."""
    included = read_includes(repo) if repo.inputs.file(INCLUDE_FILE).is_file() else {}
    names = {*included, *_named_as_private(repo.root, "*", "*/*", *_IN_WORKSPACES)}
    names = {name for name in names if _PACKAGE_FOLDERS.isdisjoint(PurePosixPath(name).parts)}
    found = [(name, repo.root / name) for name in sorted(names)]
    for known_as, folder in _other_worktrees(repo):
        # Of a large included folder, only what is near the root is compared.
        near = {name for name in names if name.count("/") <= 2} | set(_named_as_private(folder, "*"))
        own = [name for name in sorted(near) if text_of(folder / name) not in ("", text_of(repo.root / name))]
        if own and _is_personal(repo, known_as):
            found += [(name, folder / name) for name in own]
    private = set(included)
    if unsure := {name for name, _ in found} - private:
        listed = os.fsencode("\0".join(unsure))
        answer = repo.git.run("check-ignore", "-z", "--stdin", stdin=listed, ok=(0, 1, 128))
        private.update(os.fsdecode(answer.stdout).split("\0"))
    yield from ((name, file) for name, file in found if name in private)


def _named_as_private(folder: Path, *globs: str) -> Iterator[str]:
    """Yield such files among the matches, except in a symlinked folder or a submodule: check-ignore fails."""
    for glob in globs:
        with suppress(OSError):
            for file in (one for one in folder.glob(glob) if _PRIVATE_NAME.fullmatch(one.name)):
                above = [folder / one for one in file.relative_to(folder).parents[:-1]]
                in_other_repository = any(one.is_symlink() or (one / ".git").exists() for one in above)
                if file.is_file() and not (in_other_repository or is_example(file.name)):
                    yield file.relative_to(folder).as_posix()


def _other_worktrees(repo: Repository) -> Iterator[tuple[str, Path]]:
    """Yield the name and the folder of each other worktree of the repository."""
    folders = {"": repo.common.parent} if repo.common.name == ".git" else {}
    for pointer in repo.common.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            if target := read_text(pointer):
                folders[pointer.parent.name] = (pointer.parent / target).parent
    yield from ((name, folder) for name, folder in folders.items() if folder != repo.root)


def _is_personal(repo: Repository, known_as: str) -> bool:
    """Return whether a worktree is a person's. A writer's own `.env` holds no real secrets."""
    if not WORKTREE_NAME.fullmatch(known_as):
        return True
    with suppress(HarnessError), closing(Journal.existing(repo.state)) as journal:
        task = task_of_worktree(journal, known_as)
        return bool(task and os.path.basename(task.person.worktree or "") == known_as)
    return False
