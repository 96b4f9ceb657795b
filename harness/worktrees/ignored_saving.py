"""Saving the ignored files of a worktree that is about to go. All calls block.

Everything is saved but what a program can make again: caches, packages, what setup made, and bulk output.
"""

import os
from contextlib import suppress
from itertools import islice

from harness.core.errors import HarnessError
from harness.core.patterns import matches
from harness.core.wording import format_names
from harness.process.redaction import redact
from harness.process.secret_values import is_mostly_settings, text_of
from harness.settings.reader import read_settings
from harness.worktrees import ignored_kinds as kinds
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.ignored import (
    CODE,
    hidden_bookmark,
    hidden_source,
    ignored_files,
    is_last_copy,
    save_hidden,
    topmost_except,
)
from harness.worktrees.records import write_json

MOST_MEGABYTES = 100
MOST_SAVED = 5000
"""The most files that are saved. A worktree with more, or with more megabytes, stays."""
_MOST_OUTPUT_BYTES = 5 * 10**6
_MOST_SEARCHED = 50_000
"""The files of one folder of output that are searched for somebody's own."""
_TEXTS = (".md", ".rst", ".sql", ".ipynb", ".patch")


def save_ignored(files: WorktreeFiles, tree: str) -> str | None:
    """Save a worktree's ignored files with its tree. Return why it has to stay, if some cannot be saved."""
    own, output = _sorted_out(files, tree)
    if not (own or output):
        return None
    source = hidden_source(files, files.record.base, tree)
    saved: list[str] = []
    unsaved, left = [], MOST_MEGABYTES * 10**6
    for path in dict.fromkeys([*source, *sorted(own, key=lambda path: _size(files, path))]):
        if len(saved) < MOST_SAVED and _size(files, path) <= left and _can_be_saved(files, path):
            saved.append(path)
            left -= _size(files, path)
        else:
            unsaved.append(path)
    if everything := [*saved, *(path for path in output if _can_be_saved(files, path))]:
        ref = save_hidden(files, tree, everything)
        if saved:
            files.tell_saved(f"{format_names(saved)}, which git ignores", ref)
        # Output does not come back, since a build would take it for newer than its source.
        inner = tuple(f"{folder}/" for folder in files.record.submodules)
        again = [path for path in saved if path in source or not matches(kinds.OUTPUT, path)]
        if files.record.branch and (again := [path for path in again if not path.startswith(inner)]):
            write_json(hidden_bookmark(files.records, files.record.branch), [ref, again], durable=True)
    if not unsaved:
        return None
    return (
        f"its ignored {format_names(unsaved)} cannot be saved: the limit is {MOST_SAVED:,} readable files "
        f"and {MOST_MEGABYTES} MB, and no nested repository. If a build makes that, name it in `keep`."
    )


def _sorted_out(files: WorktreeFiles, tree: str) -> tuple[list[str], list[str]]:
    """Return the ignored files that are somebody's own, and the output that is small enough to save too."""
    skipped = [*kinds.CACHES, *kinds.PACKAGES]
    if not (tops := topmost_except(files, tree, skipped)):
        return [], []
    with suppress(HarnessError):
        skipped += read_settings(files.repo.inputs, {}).keep
    own: dict[str, None] = {}
    output: dict[str, list[str]] = {}
    for top in tops:
        for path in _without_bulk(files, top, skipped):
            is_last = path in files.setup_files.copied and is_last_copy(files, path)
            repository, inside, _ = path.partition("/.git/")
            if inside:
                own |= {} if matches(kinds.OUTPUT, f"{repository}/") else {f"{repository}/": None}
            elif is_last or _is_from_after_commit(files, path):
                own[path] = None
            elif path in files.setup_files.made or not _is_file(files, path):
                continue
            elif matches(kinds.OUTPUT, path) or kinds.is_program(files.path / path):
                output.setdefault(top if top.endswith("/") else "", []).append(path)
            elif not (_holds_secret(files, path) and is_mostly_settings(text_of(files.path / path))):
                own[path] = None  # A writer's copy of `.env` is no loss, and must stay out of git.
    small = (path for paths in output.values() for path in _worth_saving(files, paths))
    without_secrets = [path for path in small if not _holds_secret(files, path)]
    return [path for path in own if _is_file(files, path)], without_secrets


def _without_bulk(files: WorktreeFiles, top: str, skipped: list[str]) -> list[str]:
    """List the files of an ignored path. Of a folder that a build filled, only those that stand out."""
    if not (top.endswith("/") and matches(kinds.OUTPUT, top)):
        return list(islice(ignored_files(files, skipped, [top]), 2 * MOST_SAVED))
    paths = list(islice(ignored_files(files, skipped, [top]), _MOST_SEARCHED))
    if len(paths) <= kinds.MOST_FILES:
        return paths
    later = [path for path in paths if _is_from_after_commit(files, path)]
    if len(later) > kinds.MOST_FILES:  # A person has run the build.
        later = [path for path in later if "/" not in path.removeprefix(top)]
    return list(
        dict.fromkeys([*(later if len(later) <= kinds.MOST_FILES else []), *_rare_source(files, paths)])
    )


def _worth_saving(files: WorktreeFiles, output: list[str]) -> list[str]:
    return _rare_source(files, output) if _is_bulk(files, output) else output


def _rare_source(files: WorktreeFiles, paths: list[str]) -> list[str]:
    """Return the code and texts in bulk output that are of a type that the build did not make many of."""
    by_type: dict[str, list[str]] = {}
    for path in paths:
        if CODE.fullmatch(suffix := os.path.splitext(path)[1]) or suffix in _TEXTS:
            by_type.setdefault(suffix, []).append(path)
    rare: list[str] = []
    for alike in sorted(by_type.values(), key=len):
        if not _is_bulk(files, rare + alike):
            rare += alike
    return rare


def _is_from_after_commit(files: WorktreeFiles, path: str) -> bool:
    """Return whether a file changed after the writer's work was last committed, so perhaps by a person."""
    with suppress(OSError):
        status = os.lstat(files.path / path)
        # A new hard link, as package managers make, moves the ctime too.
        changed = status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns
        return changed > max(files.record.index[2:], default=0)
    return False


def _holds_secret(files: WorktreeFiles, path: str) -> bool:
    return redact(text := text_of(files.path / path)) != text


def _is_bulk(files: WorktreeFiles, paths: list[str]) -> bool:
    return len(paths) > kinds.MOST_FILES or sum(_size(files, path) for path in paths) > _MOST_OUTPUT_BYTES


def _is_file(files: WorktreeFiles, path: str) -> bool:
    """Return whether a path is no socket or pipe. A folder is an unreadable one or a repository."""
    return path.endswith("/") or os.path.islink(files.path / path) or os.path.isfile(files.path / path)


def _can_be_saved(files: WorktreeFiles, path: str) -> bool:
    readable = os.path.islink(files.path / path) or os.access(files.path / path, os.R_OK)
    return readable and not path.endswith("/") and ".git" not in path.lower().split("/")


def _size(files: WorktreeFiles, path: str) -> int:
    return (files.setup_files.stamp(path)[1:] or [0])[0]
