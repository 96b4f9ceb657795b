"""The commands that a project runs itself: in CI, make, just, scripts, tox, nox, poe and pre-commit."""

import ast
import configparser
import fnmatch
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from harness.core.errors import HarnessError
from harness.detect.folder import Folder

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")
PRE_COMMIT = ".pre-commit-config.yaml"
CI = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml|\.circleci/config\.yml")
OPTIONAL_OR_ELSEWHERE = {"continue-on-error", "allow_failure", "working-directory"}
"""The keys of a CI step that may fail, or does not run at the root."""
MATRIX_HOLDERS = ("strategy", "parallel")
"""The keys under which a job of GitHub and of GitLab has its matrix."""
NAMED_BY_MATRIX = re.compile(
    r"""(?:^|&&|;|\b(?:npm|pnpm|yarn|bun)(?: run)? [\w:-]*) *"""
    r"""(["']?\$(?:\{\{ *matrix\.([\w.-]+) *\}\}|\{?(\w+)\}?)["']?)"""
)
"""A matrix variable used as the command or script name. One used as an option may suit only its job."""
SCRIPTS = re.compile(r"(scripts?|bin|tools|ci)/(check|lint|test|typecheck)s?(\.sh)?")
GATE = re.compile(
    r"(lint|style|check|tests?|typ(es|ing)|type-?check|mypy|flake8|ruff|vet|(fmt|format)-?check)"
)
"""The names of the targets and sessions that check a change."""


class Hook(NamedTuple):
    """A hook of pre-commit."""

    id: str
    version: str | None
    arguments: list[str]
    narrowed: bool
    """Whether it runs on only some of the files of its type, or with additional packages."""


def own_commands(folder: Folder) -> list[str]:
    """List the project's simple commands, those of its CI first, with plain variables filled in."""
    scripts = [*ci_scripts(folder)]
    scripts += [folder.text(name) for name in (*MAKEFILES, *JUSTFILES)]
    scripts += [folder.text(name) for name in sorted(filter(SCRIPTS.fullmatch, folder.files))]
    scripts += ["\n".join(_tox_lines(env.get("commands"))) for env in tox_environments(folder).values()]
    scripts += _nox_commands(folder)
    scripts += _poe_commands([*folder.table("pyproject.toml", "tool", "poe", "tasks").values()])
    return [command for script in scripts for command in _simple_commands(script)]


def ci_scripts(folder: Folder) -> Iterator[str]:
    """Yield the scripts of the CI steps that run at the root and must pass."""

    def scripts(node: object, matrix: dict[str, list[str]]) -> Iterator[str]:
        if isinstance(node, list):
            for item in node:
                yield from scripts(item, matrix)
        elif isinstance(node, dict) and OPTIONAL_OR_ELSEWHERE.isdisjoint(node):
            matrix = _matrix(node) or matrix
            for key, value in node.items():
                if key in ("run", "script", "command") and not isinstance(value, dict):
                    yield _for_each_job("\n".join(map(str, _listed(value))), matrix)
                elif key not in MATRIX_HOLDERS:
                    yield from scripts(value, matrix)

    for name in sorted(filter(CI.fullmatch, folder.files)):
        yield from scripts(_yaml(folder, name), {})


def tox_environments(folder: Folder) -> dict[str, dict[str, Any]]:
    """Return tox's environments by name. The one that the others inherit from has the empty name."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(folder.text("tox.ini"))
    found: dict[str, dict[str, Any]] = {
        name.partition(":")[2]: dict(parser[name]) for name in parser if name.startswith("testenv")
    }
    table = folder.table("tox.toml") or folder.table("pyproject.toml", "tool", "tox")
    tables = {"": table.get("env_run_base"), **table.get("env", {})}
    return found or {name: env for name, env in tables.items() if isinstance(env, dict)}


def tox_needs(folder: Folder, key: str) -> list[str]:
    """List the unconditional entries under `deps`, `extras` or the like in tox's base environment."""
    lines = _tox_lines(tox_environments(folder).get("", {}).get(key))
    return [line.split(" #")[0].strip() for line in lines if not re.search(r"^[\w!{},.-]+: |[{}]|^#", line)]


def hooks(folder: Folder) -> list[Hook]:
    """List the hooks of pre-commit that come from other repositories."""
    config, found = _yaml(folder, PRE_COMMIT), []
    for repo in _tables(config.get("repos")):
        rev = re.escape(str(repo.get("rev")))
        # `autoupdate --freeze` leaves the version in a comment.
        named = re.search(
            rf"""rev: *['"]?(?={rev})(?:\w{{40}}\W+frozen: )?v?(\d+\.[\d.]+)\W""", folder.text(PRE_COMMIT)
        )
        for hook in _tables(repo.get("hooks")):
            narrowed = {"files", "exclude", "additional_dependencies", "stages"} & {*hook, *config}
            arguments = [str(word) for word in hook.get("args") or ()]
            found.append(Hook(str(hook.get("id")), named[1] if named else None, arguments, bool(narrowed)))
    return found


def targets(folder: Folder) -> dict[str, str]:
    """Map each command that runs one of the project's check targets, such as `make lint`, to its name."""
    found = {}
    for runner, files in (("make", MAKEFILES), ("just", JUSTFILES)):
        text = "\n".join(map(folder.text, _with_included(folder, files)))
        for name in re.findall(r"^@?([\w-]+)(?: [^:=\n]*)?:(?!=)", text, re.M):
            found[f"{runner} {name}"] = name
    found |= {f"tox -e {name}": name for name in tox_environments(folder)}
    found |= {f"nox -s {name}": name for name in re.findall(r"^def (\w+)", folder.text("noxfile.py"), re.M)}
    found = {command: name for command, name in found.items() if GATE.fullmatch(name)}
    return found | ({"pre-commit run --all-files": "lint"} if PRE_COMMIT in folder.files else {})


def _with_included(folder: Folder, names: tuple[str, ...]) -> list[str]:
    """Return these files of make or just, followed by the project's files that they include."""
    found = list(names)
    for name in found:
        for line in re.findall(r"^(?:[-s]?include|import\??) +([^#\n]+)", folder.text(name), re.M):
            for word in line.split():
                included = fnmatch.filter(folder.files, word.strip("\"'").removeprefix("./"))
                found += sorted(set(included) - set(found))
    return found


def _matrix(job: dict[str, Any]) -> dict[str, list[str]]:
    """Return the values of each variable in the matrix of a job, by a name such as `os` or `task.run`."""
    found: dict[str, list[str]] = {}

    def collect(node: object, name: str) -> None:
        for item in _listed(node):
            if not isinstance(item, dict):
                found.setdefault(name, []).append(str(item))
                continue
            for key, value in item.items():
                collect(value, name if key == "include" else f"{name}.{key}".lstrip("."))

    for holder in _tables([job.get(key) for key in MATRIX_HOLDERS]):
        collect(holder.get("matrix"), "")
    return found


def _for_each_job(script: str, matrix: dict[str, list[str]]) -> str:
    """Repeat each line whose command comes from the matrix, once with each value."""
    lines = []
    for line in script.split("\n"):
        found = NAMED_BY_MATRIX.search(line)
        if found and (values := matrix.get(found[2] or found[3])):
            lines += [line.replace(found[1], value) for value in values]
        else:
            lines.append(line)
    return "\n".join(lines)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _simple_commands(script: str) -> Iterator[str]:
    script = script.replace("\\\n", " ")
    assigned = re.findall(r"""^(?:export )?(\w+) *[:?]?= *["']?([\w ./-]*?)["']? *$""", script, re.M)
    for name, value in assigned:  # The first wins: a later one is conditional.
        script = re.sub(rf"\$\({name}\)|\$\{{{name}\}}|\${name}\b|\{{\{{ *{name} *\}}\}}", value, script)
    for line in script.split("\n"):
        line = re.sub(r"(^|\s)#.*|^[\w,-]+: ", "", line)  # A comment, and tox's condition.
        line = line.strip().lstrip("@")
        # Its failure does not count, or it runs elsewhere.
        if line and not re.search(r"^-|\|\||\bcd ", line):
            yield from (" ".join(part.split()) for part in re.split("&&|;", line))


def _tox_lines(value: object) -> list[str]:
    if isinstance(value, list):
        commands = (item if isinstance(item, list) else [item] for item in value)
        value = "\n".join(" ".join(word for word in words if isinstance(word, str)) for words in commands)
    text = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", str(value or "")).replace("{toxinidir}/", "")
    return [line.strip() for line in text.split("\n") if line.strip()]


def _nox_commands(folder: Folder) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for call in ast.walk(ast.parse(folder.text("noxfile.py"))):
            if (
                isinstance(call, ast.Call)
                and isinstance(call.func, ast.Attribute)
                and call.func.attr == "run"
            ):
                words = (word for word in call.args if ast.unparse(word) != "*session.posargs")
                yield shlex.join(str(word.value) if isinstance(word, ast.Constant) else "$" for word in words)


def _poe_commands(task: object) -> list[str]:
    if isinstance(task, dict):
        task = [task.get(key) for key in ("cmd", "shell", "sequence")]
    if isinstance(task, list):
        return [command for part in task for command in _poe_commands(part)]
    return [task] if isinstance(task, str) else []


def _yaml(folder: Folder, name: str) -> dict[str, Any]:
    """Parse a YAML file into a dict, or return an empty one if it cannot be read."""
    from harness.settings.yaml_text import parse_yaml

    with suppress(HarnessError):
        if isinstance(data := parse_yaml(folder.text(name), name), dict):
            return data
    return {}


def _tables(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
