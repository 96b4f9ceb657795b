"""Why a command that works in the user's checkout may have failed in a worktree."""

import os
import re
from pathlib import Path

from harness.workspace.config import WorktreeConfig
from harness.workspace.python_path import OWN_VIRTUALENV
from harness.workspace.setup_files import INCLUDE_FILE

_MISSING = re.compile(r"not found|No module named|Cannot find (module|package)|No such file", re.IGNORECASE)


def likely_causes(config: WorktreeConfig, worktree: Path, output: str) -> str:
    """Advice for the user, or nothing."""
    root, settings = config.repo.root, config.settings

    def lacks(name: str) -> bool:
        return (root / name).exists() and not os.path.lexists(worktree / name)

    found = []
    if _MISSING.search(output) and not settings.setup:
        if active := os.environ.get("VIRTUAL_ENV") or (lacks(".venv") and str(root / ".venv")):
            found.append(
                f"Your virtualenv is not handed to worktrees. Name its program in full, as in "
                f'checks = ["{active}/bin/pytest"], or give each worktree its own: {OWN_VIRTUALENV}.'
            )
        if lacks("node_modules"):
            found.append('A new worktree has no node_modules. Install them with, say: setup = ["npm ci"]')
    if "Read-only file system" in output:
        found.append(
            "The sandbox lets a command write only its worktree. Name further folders in `writable`."
        )
    files = sorted(file.name for file in root.glob(".env*") if file.is_file() and lacks(file.name))
    if files and (ignored := config.repo.git.maybe("check-ignore", "--", *files)):
        names = ", ".join(ignored.split("\n"))
        found.append(f"Worktrees lack your ignored {names}. If that is needed, list it in {INCLUDE_FILE}.")
    return "\n".join(found)
