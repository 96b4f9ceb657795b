"""A CI job as GitHub Actions and GitLab CI both have it, and the choice among matrix cells."""

import re
from dataclasses import dataclass, field
from typing import Any

from harness.core.errors import HarnessError
from harness.detect.folder import Folder

ROOT = "\ue000"
"""Stands for the repository's root in a script or a value."""
SECRET = "${CI_SECRET}"
UNKNOWN = "${CI_UNKNOWN}"
"""Stands for a value that only a running CI job knows."""
NEEDS_SECRET = "it needs a secret"
DEPLOYS = "it deploys, publishes or uploads"
MAY_FAIL = "it is allowed to fail"
IN_BACKGROUND = "it runs in the background"
NOT_ON_PULL_REQUESTS = "it does not run on a pull request"
OTHER_SYSTEM = re.compile(r"windows|macos|darwin|\bosx\b|\bwin(32|64)?\b", re.IGNORECASE)
MAX_CELLS = 256
MAX_DEPTH = 10


@dataclass(frozen=True)
class Step:
    """A shell script of a job, or something that is left out."""

    script: str
    folder: str = "."
    env: dict[str, str] = field(default_factory=dict)
    left_out: str = ""
    """The reason, if the step is not to be run. Then `script` only names it."""
    title: str = ""


@dataclass
class Job:
    """One job, with one cell of its matrix filled in."""

    source: str
    """The file and the job's name."""
    steps: list[Step]
    services: list[str] = field(default_factory=list)
    one_shell: bool = False
    """Whether a step's `cd` and `export` hold for the next step."""
    in_ci: bool = False
    """False for a command that only a manifest names."""


def omitted(source: str, what: str, reason: str) -> Job:
    return Job(source, [Step(what, left_out=reason)])


def read_yaml(folder: Folder, name: str) -> dict[str, Any]:
    """Parse a YAML file of the project, with all values as text. Raise `HarnessError` if it is no table."""
    from harness.settings.yaml_text import parse_yaml

    if name not in folder.files:
        raise HarnessError(f"{name} is not in the repository.", "Commit it.")
    data = parse_yaml(folder.text(name), name, foreign=True)
    if not isinstance(data, dict):
        raise HarnessError(f"{name} is not a YAML mapping.", "Fix that file.")
    return data


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes")


def nearest_first(cells: list[dict[str, Any]], root: Folder) -> list[dict[str, Any]]:
    """Sort a matrix's cells by how well this checkout can run them. Of two equal jobs the first is kept."""
    places = [".", *root.holding("pyproject.toml", "requirements.txt")] if len(cells) > 1 else []
    python = next(filter(None, (root.inner(place).virtualenv().version for place in places)), "")

    def distance(cell: dict[str, Any]) -> tuple[object, ...]:
        text = " ".join(map(str, cell.values()))
        compilers = re.findall(r"\b(?:gcc|clang|g\+\+)[\w+-]*", text)
        versions = [tuple(map(int, one.split("."))) for one in re.findall(r"\b\d{1,4}(?:\.\d{1,4})*\b", text)]
        return (
            not all(map(root.installed, compilers)),
            bool(re.search(r"nightly|beta|pypy|-dev\b|\bmin|lowest|oldest|\bmain\b|\b[atm]san\b", text)),
            bool(re.search(r"postgres|mysql|maria|oracle|mssql", text)),
            bool(python) and python not in text,
            [-number for number in max(versions, default=())[:2]],
        )

    return sorted(cells, key=distance)
