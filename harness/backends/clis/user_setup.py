"""What a CLI has of the user's: a folder of state, settings in the checkout, and keys."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.backends.clis.job import Job
from harness.core.errors import HarnessError
from harness.core.site import Site
from harness.process.environment import child_variables


def state_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def site_with_state(job: Job, folder: Path, *, code: Iterable[str] = (), config: Iterable[str] = ()) -> Site:
    """The CLI can write its folder of state, where it renews its login, but not these entries of it.

    Only what exists can be protected. An entry of `code` could make the user's next session run a command,
    so it is first made, empty, where it is missing. A folder's name ends in a slash.
    """
    if job.envelope.site.sandbox:
        folder.mkdir(parents=True, exist_ok=True)
        for name in code:
            _provide(folder, name)
    return job.site([folder], [folder / name for name in (*code, *config)])


def _provide(folder: Path, name: str) -> None:
    if os.path.lexists(folder / name):
        return
    if name.endswith("/"):
        (folder / name).mkdir(exist_ok=True)
    else:
        (folder / name).write_text("{}\n" if name.endswith(".json") else "")


def read_keys(file: Path, *keys: str) -> dict[str, Any]:
    """These keys of a CLI's settings.

    A checkout's are never taken whole: a hook would run the branch's scripts, an endpoint get the key.
    """
    try:
        text = file.read_text(encoding="utf-8-sig")
        settings = tomllib.loads(text) if file.suffix == ".toml" else json.loads(text.strip() or "{}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise HarnessError(f"Could not read {file}: {error}.", "Mend or remove that file.") from error
    if not isinstance(settings, dict):
        raise HarnessError(f"{file} is not a JSON object.", "Mend or remove that file.")
    return {key: settings[key] for key in keys if key in settings}


def key_variables(site: Site) -> list[str]:
    """The variables that the CLI gets and its shell commands should not."""
    names = child_variables(site, keys=True).keys() - child_variables(site).keys()
    return sorted(name for name in names if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))


def unset(names: Iterable[str]) -> str:
    """A shell command that drops these variables."""
    return f"unset {listed}" if (listed := " ".join(names)) else ":"


def prelude(job: Job, variable: str, command: str) -> dict[str, str]:
    """For a variable that names a file to run before each shell command: the user's file, then this."""
    own = [f". {shlex.quote(file)}"] if (file := os.environ.get(variable)) else []
    return {variable: job.file("prelude.sh", "\n".join([*own, command, ""]))}
