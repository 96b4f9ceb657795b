"""Where a repository's own inputs to the harness are read from: settings, roles, instructions, programs."""

from collections.abc import Sequence
from pathlib import Path


class Inputs:
    """The files of a plain folder, as they are. `harness.repo.inputs` has the kinds that know of git."""

    is_checkout = False
    """False for a bare repository too, which has none of the project's files."""

    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        self.folder = checkout
        """The root of the paths that `path` returns. If it is not the checkout, it may be filled lazily."""

    @staticmethod
    def of(source: "Inputs | Path") -> "Inputs":
        return source if isinstance(source, Inputs) else Inputs(source)

    def path(self, name: str) -> Path:
        """Return where to read the file or folder that has this path from the root. It may not exist."""
        return self.folder / name

    def file(self, name: str) -> Path:
        """Return `path(name)` after `check`, for a file whose text we read ourselves."""
        path = self.path(name)
        self.check(path)
        return path

    def find(self, globs: Sequence[str]) -> list[str]:
        """List the project's files, in any folder, that match a glob. Without git, there are none."""
        return []

    def check(self, path: Path, *, committed: bool = False) -> None:
        """Raise if the repository makes this path lead to a file outside it, as through a symlink.

        `committed` says that the path itself comes from a committed file, as an import does.
        """

    def is_committed(self, path: Path) -> bool:
        """Return whether a file comes with the repository, and is not one that the user put there."""
        return False

    def edits(self, name: str) -> tuple[str, str] | None:
        """Return a file's text before and after uncommitted edits that `path` leaves out, if it has any."""
        return None

    def notice(self) -> str | None:
        """Return what the user should know of where the inputs come from."""
        return None
