"""Restores a protected symlink that a sandboxed command has replaced.

A sandbox protects a symlink's target, but not the symlink itself in a folder that the command may write. An
agent CLI's settings file is often such a symlink, into the user's dotfiles, and names commands to run.
"""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def restoring_symlinks(paths: Iterable[Path]) -> Iterator[None]:
    """After the block, restore those paths that were symlinks. What replaced one is moved beside it."""
    links = {path: target for path in paths if (target := _target(path))}
    try:
        yield
    finally:
        for path, target in links.items():
            if _target(path) != target:
                with suppress(FileNotFoundError):
                    path.rename(path.with_name(f"{path.name}.replaced-{secrets.token_hex(4)}"))
                with suppress(
                    FileExistsError, FileNotFoundError
                ):  # Another was first, or the folder is gone.
                    path.symlink_to(target)


def _target(path: Path) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
