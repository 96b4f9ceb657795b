"""Making the folders that the harness keeps in a repository's git folder."""

from pathlib import Path

from harness.core.errors import MachineError


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, but never a git folder.

    A repository that was moved could not be put back where something new had taken its place.
    """
    if folder.is_dir():
        return
    for parent in folder.parents:
        if parent.name.endswith(".git") and not parent.exists():
            raise repository_gone(parent)
    folder.mkdir(parents=True, exist_ok=True)


def repository_gone(missing: Path) -> MachineError:
    return MachineError(
        f"The repository has been moved or deleted: {missing} is gone.",
        "Put it back, then run: harness resume",
    )
