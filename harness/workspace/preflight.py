"""What is refused at the start, because no worktree could be made or used."""

import os
import re
import shutil

from harness.core.errors import HarnessError
from harness.process import sandbox
from harness.repo.repository import Repository
from harness.repo.trees import uses_filter
from harness.workspace.grounds import Grounds
from harness.workspace.records import home

_POINTERS_ONLY = (
    "Install git-lfs. Or work on pointer files alone, by running the command with: GIT_CONFIG_PARAMETERS="
    "\"'filter.lfs.process=' 'filter.lfs.smudge=' 'filter.lfs.clean=' 'filter.lfs.required=false'\""
)


def refuse_unusable(grounds: Grounds, commit: str) -> None:
    reason = grounds.settings.sandbox != "off" and sandbox.unavailable()
    if reason and grounds.settings.sandbox == "required":
        raise HarnessError(
            f'sandbox = "required", but {reason}.', 'Make the sandbox work, or set sandbox = "auto".'
        )
    _refuse_home(grounds)
    _refuse_missing_filters(grounds.repo, commit)


def _refuse_home(grounds: Grounds) -> None:
    trees, hint = (
        grounds.records.trees,
        "Set HARNESS_HOME to a folder that you can write, outside the checkout.",
    )
    repo = grounds.repo
    inside = trees.is_relative_to(repo.root) and not trees.is_relative_to(repo.common)
    # A repository of dotfiles has the whole home folder, and so every usual place, inside it.
    if inside and os.environ.get("HARNESS_HOME") and repo.git.maybe("check-ignore", str(trees)) is None:
        raise HarnessError(f"Worktrees would go into your checkout, at {home()}.", hint)
    try:
        trees.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HarnessError(f"Worktrees cannot be made in {home()}: {error.strerror}.", hint) from error


def _refuse_missing_filters(repo: Repository, commit: str) -> None:
    for key in repo.config:
        if not (match := re.fullmatch(r"filter\.(.+)\.required", key)) or not repo.enabled(key):
            continue
        name = match[1]
        command = repo.config.get(f"filter.{name}.process") or repo.config.get(f"filter.{name}.smudge", "")
        # Only a plain name can be looked up. Anything else is for the shell, and fails at the checkout.
        program = re.match(r"([\w.-]+)(\s|$)", command)
        if program and not _found(repo, program[1]) and uses_filter(repo.git, commit, name):
            raise HarnessError(
                f"This repository needs the {name!r} filter, but its program {program[1]} was not found.",
                _POINTERS_ONLY if name == "lfs" else f"Install {program[1]}, on your PATH.",
            )


def _found(repo: Repository, program: str) -> bool:
    return bool(shutil.which(program) or shutil.which(program, path=repo.git("--exec-path")))
