"""Putting back a protected link that a sandboxed command has replaced.

A sandbox protects the file that a link leads to, but not the link in a folder that the command may write. An
agent CLI's settings file is often such a link, into the user's dotfiles, and names commands to run.
"""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def kept_links(paths: Iterable[Path]) -> Iterator[None]:
    """Restore those of the paths that are links now. What took a link's place is moved beside it."""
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
