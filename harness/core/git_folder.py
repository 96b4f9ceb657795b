"""The environment variables that point git at a repository, and making folders inside its git folder."""

from pathlib import Path

from harness.core.errors import MachineError

LOCATING_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_WORK_TREE",
)
"""A git hook sets these, and no child of ours may inherit them."""


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, but never a git folder.

    Recreating the git folder of a moved repository would keep the user from moving it back.
    """
    if folder.is_dir():
        return
    above = list(reversed(folder.parents))
    git_folder = next((parent for parent in above if parent.name.endswith(".git")), None)
    if git_folder is None:
        folder.mkdir(parents=True, exist_ok=True)
        return
    try:
        for inner in (*above, folder):  # One by one, since it may move at any moment.
            if git_folder in inner.parents:
                inner.mkdir(exist_ok=True)
    except FileNotFoundError:
        if git_folder.exists():
            raise
        raise repository_gone(git_folder) from None


def repository_gone(missing: Path) -> MachineError:
    return MachineError(
        f"The repository has been moved or deleted: {missing} is gone.",
        "Put it back, then run: harness resume",
    )
