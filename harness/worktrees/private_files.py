"""The files in which a person may keep secrets: the included ones, and whatever else git ignores.

All calls block.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.core.paths import read_text
from harness.core.patterns import matches
from harness.journal.store import Journal
from harness.journal.tasks import tasks_with_people
from harness.process.secret_values import LARGEST_FILE, SMALL_FILE, is_settings_file, text_of
from harness.process.secrets import is_example, looks_secret
from harness.repo.git import Git
from harness.repo.repository import Repository
from harness.settings.reader import FILE
from harness.worktrees import ignored_kinds as kinds
from harness.worktrees.ignored import CODE
from harness.worktrees.records import WORKTREE_NAME
from harness.worktrees.setup_files import INCLUDE_FILE, children, read_includes

MOST_IN_FOLDER = 1000
"""Entries of one ignored folder that are looked at, the nearest first."""
MOST_BYTES = 2**20
"""How much of a checkout's ignored files is read, apart from the included files."""


class PrivateFile(NamedTuple):
    name: str
    file: Path
    included: bool


def private_files(repo: Repository) -> Iterator[PrivateFile]:
    """Yield the included and the ignored files of the checkout, and of the person's other worktrees."""
    included, unignored = _included(repo), [*_listed_but_not_ignored(repo), *_edited_privately(repo)]
    checkouts = {repo.root: repo.git} | dict(_other_worktrees(repo))
    with ThreadPoolExecutor(4) as threads:
        for folder, names in zip(
            checkouts, threads.map(_ignored, checkouts, checkouts.values()), strict=True
        ):
            for name in dict.fromkeys([*included, *unignored, *names]):
                if folder == repo.root or text_of(folder / name) not in ("", text_of(repo.root / name)):
                    yield PrivateFile(name, folder / name, name in included)


def _included(repo: Repository) -> dict[str, None]:
    """Return the included files, except folders full of installed packages, which are published."""
    names = sorted(read_includes(repo)) if repo.inputs.file(INCLUDE_FILE).is_file() else []
    installed = {name for name in names if matches((*kinds.PACKAGES, "vendor/"), name)}
    counts = Counter(name.partition("/")[0] for name in installed)
    bulk = {name for name in installed if counts[name.partition("/")[0]] > kinds.MOST_FILES}
    return dict.fromkeys(name for name in names if name not in bulk)


def _listed_but_not_ignored(repo: Repository) -> list[str]:
    """Return the untracked settings and keys that `.worktreeinclude` names, though no rule ignores them."""
    if not (file := repo.inputs.file(INCLUDE_FILE)).is_file():
        return []
    likely = [
        path
        for path in repo.git.fields("ls-files", "-z", "--others", "--exclude-standard")
        # A wide pattern also matches new source files, which are on their way to the target.
        if (is_settings_file(name := os.path.basename(path)) or looks_secret(name, ""))
        and not (CODE.fullmatch(Path(name).suffix) or is_example(path) or path == FILE)
    ]
    listing = ("--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", f"--exclude-from={file}")
    return repo.git.fields(*listing, "--", *likely[:MOST_IN_FOLDER]) if likely else []


def _edited_privately(repo: Repository) -> list[str]:
    """Return the tracked settings whose edits the user hides from git, as with `--skip-worktree`."""
    if repo.root == repo.common:
        return []
    listed = (entry.split(" ", 1) for entry in repo.git.fields("ls-files", "-z", "-v"))
    hidden = [path for tag, path in listed if tag == "S" or tag.islower()]
    return [path for path in hidden if is_settings_file(os.path.basename(path))]


def _ignored(folder: Path, git: Git) -> list[str]:
    """List a checkout's ignored files that no program seems to have made, as far as `MOST_BYTES` allows."""
    try:
        tops = git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    except (HarnessError, OSError):  # A bare repository, or a worktree that is being removed.
        return []
    ranks: dict[str, tuple[bool, bool, int, int]] = {}
    for top in tops:
        if top == FILE or kinds.in_tools_folder(folder, top):  # The settings are read as such.
            continue
        names = [name for name in islice(_walk(folder, top), MOST_IN_FOLDER) if not name.endswith("/")]
        for name in names:
            with suppress(OSError):
                if (size := os.stat(folder / name).st_size) <= LARGEST_FILE and not is_example(name):
                    likely = re.search(r"(^|/)\.[^/]*$|env|local|conf", name) or looks_secret(name, "")
                    ranks[name] = size > SMALL_FILE, not likely, len(names), size
    # Compiled code repeats the made-up values of its source, which may be on its way to the target.
    if compiled := [name for name in ranks if kinds.may_be_compiled(name)]:
        stems = kinds.compilable_stems(git.fields("ls-files", "-z", "-co", "--exclude-standard"))
        for name in compiled:
            if kinds.stem(name) in stems:
                del ranks[name]
    found, left = [], MOST_BYTES
    for name in sorted(ranks, key=ranks.__getitem__):  # Small files of settings come first.
        if ranks[name][-1] <= left:
            found.append(name)
            left -= ranks[name][-1]
    return found


def _walk(root: Path, top: str) -> Iterator[str]:
    """Yield what is in an ignored path, the nearest first. Of a build's output, only hidden files count."""
    pending = [top]
    for path in pending:
        if matches((*kinds.CACHES, *kinds.PACKAGES), path):
            continue
        name = os.path.basename(path)
        if not name or name[0] == "." or not matches((*kinds.BUILT, *kinds.GENERATED), path):
            yield path
        if name or kinds.is_tools_folder(root / path) or os.path.lexists(root / path / ".git"):
            continue
        if path == top or not matches(kinds.BUILT, path):
            with suppress(OSError):
                pending += sorted(children(root, path), key=lambda one: (one.endswith("/"), one))


def _other_worktrees(repo: Repository) -> Iterator[tuple[Path, Git]]:
    """Yield the person's other worktrees. A writer's own `.env` holds no real secrets."""
    folders = {repo.common: repo.common.parent} if repo.common.name == ".git" else {}
    for pointer in repo.common.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            if target := read_text(pointer):
                folders[pointer.parent] = Path(os.path.normpath(pointer.parent / target)).parent
    ours = {git_dir.name for git_dir in folders if WORKTREE_NAME.fullmatch(git_dir.name)}
    if ours:
        with suppress(HarnessError), closing(Journal.existing(repo.state)) as journal:
            ours -= {os.path.basename(task.person.worktree or "") for task in tasks_with_people(journal)}
    for git_dir, folder in folders.items():
        if folder != repo.root and git_dir.name not in ours and folder.is_dir():
            yield folder, Git(folder, git_dir)
