"""Running git's clean and smudge filters from the user's checkout, so that they never run a writer's code.

Git starts a filter outside the sandbox, in the folder that it works in. There `./strip.sh`, `python -m strip`
or `npx prettier` would be the writer's code. So the filter is started in the user's checkout. By
gitattributes(5) it gets the content on its input, and must not read the file that `%f` names.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

_KEY = re.compile(r"filter\..+\.(clean|smudge|process)")
_LFS = re.compile(r"git[- ]lfs [\w %-]+")
_WORD = re.compile(r"""[^\s;&|<>()'"=`]+""")
_RUNS_PROJECT_CODE = re.compile(
    r"python[\d.]*|uvx?|poetry|pdm|pipenv|node|npx|p?npm|yarn|bunx?|deno|prettier|bundle|make|cargo|go"
)


def filters_from_checkout(config: Mapping[str, str], checkout: Path) -> tuple[tuple[str, str], ...]:
    """Return the settings that start filters in the checkout."""
    place = shlex.quote(str(checkout)).replace("%", "%%")
    moved = []
    for key, command in config.items():
        if _KEY.fullmatch(key) and command and not _may_stay(command, checkout):
            # Git expands % in the command for one file, and not in that of a process.
            folder = shlex.quote(str(checkout)) if key.endswith(".process") else place
            moved.append((key, f"cd {folder} && export GIT_WORK_TREE={folder} || exit; {command}"))
    return tuple(moved)


def _may_stay(command: str, checkout: Path) -> bool:
    """Return whether a filter can safely run in the worktree: it reads `%f` and names no project code."""
    if _LFS.fullmatch(command):
        return True
    words = _WORD.findall(command)
    return "%f" in command and not any(
        _RUNS_PROJECT_CODE.fullmatch(os.path.basename(word)) or _is_project_file(word, checkout)
        for word in words
    )


def _is_project_file(word: str, checkout: Path) -> bool:
    """Return whether a word names a file of the project, also in a form such as `$PWD/strip.sh`."""
    return os.path.isfile(checkout / re.sub(r"^(\$\{?\w+\}?)?/", "", word))
