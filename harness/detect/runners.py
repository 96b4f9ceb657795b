"""What make, just, tox, nox, pre-commit and the scripts of pyproject.toml would run. None is started."""

import ast
import configparser
import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from harness.core.errors import HarnessError
from harness.detect.folder import Folder
from harness.detect.jobs import MAX_DEPTH, ROOT, UNKNOWN, listed, read_yaml, table

FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile", ".justfile")}
PRE_COMMIT = ".pre-commit-config.yaml"
SCRIPT = re.compile(r"(?:scripts?|bin|tools|ci)/(check|lint|test|typecheck)s?(?:\.sh)?")
CHECK_NAME = re.compile(
    r"lint|style|check|tests?|py|typ(es|ing)|type-?check|mypy|flake8|ruff|(fmt|format)-?check"
)
_INSTALLS_PLUGINS = re.compile(r"^\.github/.*\.ya?ml$|requirements.*\.txt$|(pyproject|tox)\.(toml|ini)$")
_ASSIGNMENT = r"([\w.-]+) *([:?+!]*)= *(.*?) *(#.*)?$"
HOOKS = {
    **dict.fromkeys(("ruff", "ruff-check"), "ruff check --extend-exclude='*.toml'"),
    "ruff-format": "ruff format --check",
    "black": "black --check",
    "isort": "isort --check",
    "flake8": "flake8",
}
"""The hooks whose result is that of a plain command on the whole folder."""


class Part(NamedTuple):
    """A script that a runner would start."""

    name: str
    script: str
    folder: str = "."
    left_out: str = ""
    certain: bool = True
    """False if it may run, so that it must be harmless and does not count as a check."""
    env: tuple[tuple[str, str], ...] = ()
    """The variables that the runner exports to it."""


class Recipes:
    """The targets of a Makefile or a justfile, with those of the files that it includes."""

    def __init__(self, folder: Folder, program: str, file: str | None = None) -> None:
        self._program = program
        self._variables = {"MAKE": "make", "CC": "cc", "CXX": "c++", "RM": "rm -f", "AR": "ar", "CURDIR": "."}
        self.targets: dict[str, tuple[list[str], list[str]]] = {}
        """Each target's prerequisites and lines."""
        self._exported: set[str] = set()
        self._defaults: set[str] = set()
        """The variables that give way to the environment."""
        self._own: dict[str, list[tuple[str, str, str]]] = {}
        """Each target's own assignments, as name, operator and value."""
        self._places: dict[str, str] = {}
        self._given: dict[str, str] = {}
        names = [file] if file else [name for name in FILES[program] if name in folder.files][:1]
        for name in names:
            text = folder.text(name).replace("\\\n", " ")
            for line in re.findall(r"^(?:[-s]?include|import\??) +([^#\n]+)", text, re.M):
                for word in line.split():
                    included = fnmatch.filter(folder.files, word.strip("\"'").removeprefix("./"))
                    names += sorted(set(included) - set(names))
            self._read(text)

    def _read(self, text: str) -> None:
        current: list[str] = []
        place = ""
        for line in text.split("\n"):
            if current and line.startswith("\t" if self._program == "make" else ("\t", " ")):
                for name in current:
                    self.targets[name][1].append(line.strip())
            elif found := re.match(r"""(\[|set )working-directory\W+?["'](.+)["']""", line):
                if found[1] == "[":
                    place = found[2]
                else:
                    self._places[""] = found[2]
            elif found := re.match(r"\s*export +([\w ]+)$", line):
                self._exported.update(found[1].split())
            elif found := re.match(rf"\s*(?:export +)?{_ASSIGNMENT}", line):
                value = found[3].strip("\"'") if self._program == "just" else found[3]
                if line.split()[0] == "export":
                    self._exported.add(found[1])
                if found[2] == "?" and found[1] not in self._variables:
                    self._defaults.add(found[1])
                if found[2] == "+":
                    self._variables[found[1]] = f"{self._variables.get(found[1], '')} {value}"
                else:  # The first wins: a later one is conditional.
                    self._variables.setdefault(found[1], value)
            elif found := re.match(rf"([^\s:#=][^:#=]*): *(export +)?{_ASSIGNMENT}", line):
                self._exported.update([found[3]] if found[2] else [])
                for name in self._filled(found[1]).split():
                    self._own.setdefault(name, []).append((found[3], found[4], found[5]))
            elif found := re.match(r"@?([^\s:#][^:#]*)::?([^#;=]*)(?:;(.*)|#.*)?$", line):
                current = self._filled(found[1]).split()[: None if self._program == "make" else 1]
                for name in current:
                    needs, lines = self.targets.setdefault(name, ([], []))
                    needs += found[2].split()
                    lines += filter(None, [found[3]])
                    if self._program == "just":
                        self._places |= {name: place} if place else {}
                        place = ""
                        for mark, parameter, value in re.findall(r"""(\$?)(\w+)=["'](.*?)["']""", found[1]):
                            self._exported.update([parameter] if mark else [])
                            self._own.setdefault(name, []).append((parameter, "", value))

    def parts(self, goals: list[str], env: dict[str, str]) -> list[Part] | None:
        """List the lines of these goals, prerequisites first. None if a goal is not defined."""
        self._given = dict(goal.split("=", 1) for goal in goals if "=" in goal)
        self._variables |= {name: env[name] for name in self._defaults if name in env} | self._given
        first = [name for name in self.targets if not re.search(r"^\.|%", name)][:1]
        default = self._variables.get(".DEFAULT_GOAL", "").split() or first
        goals = [goal for goal in goals if "=" not in goal] or default
        if not goals or not all(goal in self.targets for goal in goals):
            return None
        seen: set[str] = set()
        return [part for goal in goals for part in self._parts(goal, seen)]

    def _parts(self, name: str, seen: set[str]) -> Iterator[Part]:
        if name in seen:
            return
        seen.add(name)
        patterns = (
            one for one in self.targets if "%" in one and fnmatch.fnmatch(name, one.replace("%", "*"))
        )
        needs, lines = self.targets.get(name) or self.targets.get(next(patterns, ""), ([], []))
        outer, self._variables = self._variables, dict(self._variables)
        for variable, operator, value in self._own.get(name, ()):
            earlier = self._variables.get(variable, "")
            if variable not in self._given and not (operator == "?" and earlier):
                self._variables[variable] = f"{earlier} {value}".strip() if operator == "+" else value
        for need in self._filled(" ".join(needs)).split():
            yield from self._parts(need, seen)
        exported = sorted(self._exported & self._variables.keys())
        env = tuple((one, self._filled(self._variables[one])) for one in exported)
        place = posixpath.join(self._places.get("", "."), self._places.get(name, "."))
        for line in lines:
            marks, script = re.findall(r"([@+-]*)(.*)", self._filled(line).replace("$@", name).strip())[0]
            script = re.sub(r"\$[<^*]", UNKNOWN, script).replace("$$", "$")
            yield Part(name, f"{script} || true" if "-" in marks else script, place, env=env)
        self._variables = outer

    def _filled(self, text: str) -> str:
        plain = (
            r"(?<!\$)\$[({](?!CI_UNKNOWN)([\w.-]+)[)}]"
            if self._program == "make"
            else r"\{\{ *([\w-]+) *\}\}"
        )
        for _ in range(MAX_DEPTH):
            text = re.sub(plain, lambda found: self._variables.get(found[1], ""), text[:20_000])
        text = re.sub(r"(?<!\$)\$\((?!shell )[a-z-]+ [^()]*\)|\{\{.*?\}\}", UNKNOWN, text)
        return text.replace("$(shell ", "$(")


def option_values(args: list[str], *options: str) -> list[str]:
    """List the values of an option, given as `-e x`, `-e=x` or `-ex`."""
    words = []
    for word in args:
        parts = word.split("=", 1) if word.startswith("-") else [word]
        words += [word[:2], word[2:]] if word[:2] in options and parts[0] not in options else parts
    return [value for option, value in pairwise(words) if option in options]


def tox_environments(folder: Folder) -> dict[str, dict[str, Any]]:
    """Return tox's environments by name. The one that the others inherit from has the empty name."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(folder.text("tox.ini"))
    found: dict[str, dict[str, Any]] = {
        name.partition(":")[2]: dict(parser[name]) for name in parser if name.startswith("testenv")
    }
    settings = folder.table("tox.toml") or folder.table("pyproject.toml", "tool", "tox")
    tables = {"": settings.get("env_run_base"), **table(settings.get("env"))}
    return found or {name: env for name, env in tables.items() if isinstance(env, dict)}


def tox_defaults(root: Folder, folder: Folder, args: list[str]) -> list[str]:
    """List the environments that tox runs if none is named: those of `envlist` with a chosen factor.

    `-f` chooses factors, and so do the plugins tox-gh and tox-gh-actions, by a table of their own.
    """
    factors = re.findall(r" -f((?: [^-\s]\S*)+)", " " + " ".join(args).partition(" -- ")[0])
    text = "\n".join(map(folder.text, ("tox.ini", "tox.toml", "pyproject.toml")))
    tables = re.findall(
        r"^\[(?:tool\.(?:tox\.)?)?gh(?:-actions)?(?:[:.]\w+)?\].*((?:\n(?!\[).*)*)", text, re.M
    )
    if tables and not factors:
        installing = (name for name in root.files if _INSTALLS_PLUGINS.search(name))
        factors = tables if any(root.matches(name, b"tox[-_]gh") for name in installing) else []
    wanted = set(re.findall(r"[\w.]+", re.sub(r"#.*", "", "\n".join(factors))))
    default = re.search(r"^env_?list *=(.*(\n[ \t].*)*)", text, re.M)
    known = tox_environments(folder)
    names = (one for one in re.findall(r"[\w.-]+", default[1] if default else "") if one in known)
    return ["py", *(name for name in names if not wanted or wanted.intersection(name.split("-")))]


def tox(folder: Folder, names: list[str], posargs: str) -> list[Part] | None:
    """List the installs and commands of these environments."""
    environments = tox_environments(folder)
    parts = []
    for name in names if environments else ():
        env = environments.get("", {}) | environments.get(name, {})
        lines = {key.replace("_", ""): _tox_lines(value, name, posargs) for key, value in env.items()}
        needs = [word for line in lines.get("deps", ()) for word in _requirement(line)]
        needs += [f".[{extra}]" for extra in lines.get("extras", ())]
        needs += [f"--group={group}" for group in lines.get("dependencygroups", ())]
        variables = (re.fullmatch(r"(\w+) *= *([\w./:,-]+)", line) for line in lines.get("setenv", ()))
        exports = "".join(f"export {found[1]}={found[2]}\n" for found in variables if found)
        given = (one for key in ("commandspre", "commands", "commandspost") for one in lines.get(key, ()))
        commands = [f"{one[1:]} || true" if one[0] == "-" else one for one in given]
        script = "\n".join([shlex.join(["pip", "install", *needs]), exports, *commands])
        place = next(iter(lines.get("changedir", ())), ".")
        parts.append(Part(name if name in environments else "test", script, place))
    return parts or None


def _requirement(line: str) -> list[str]:
    return re.split(r"(?<=^-[rce]) *", line) if line.startswith("-") else [line]


def _tox_lines(value: object, environment: str, posargs: str) -> list[str]:
    if isinstance(value, list):
        value = "\n".join(
            shlex.join(word for word in item if isinstance(word, str))
            if isinstance(item, list)
            else str(item)
            for item in value
        )
    text = re.sub(r"\{(toxinidir|tox_root)\}", ".", str(value or "").replace("\\\n", " "))
    text = re.sub(r"\{env_?python\}", "python", re.sub(r"\{env:\w+:([^{}]*)\}", r"\1", text))
    text = re.sub(r"\{posargs:?([^{}]*)\}", lambda found: posargs or found[1], text)
    text = re.sub(r" '?--basetemp=\S+", "", text)
    lines, factors = [], set(environment.split("-"))
    for line in text.split("\n"):
        condition, rest = re.findall(r"^\s*(?:([\w!{},.-]+): )?(.*)", line.split(" #")[0])[0]
        holds = (
            all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in option.split("-"))
            for option in condition.split(",")
        )
        if rest.strip() and not rest.startswith("#") and (not condition or any(holds)):
            lines.append(re.sub(r"\{[^{}]*\}", UNKNOWN, rest.strip()))
    return lines


def nox_sessions(folder: Folder) -> dict[str, str]:
    """Return each session of noxfile.py as a shell script, as it runs when it is given no arguments."""
    try:
        module = ast.parse(folder.text("noxfile.py"))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    constants: dict[str, list[str]] = {}
    sessions = {}
    for node in module.body:
        if isinstance(node, ast.Assign):
            constants[ast.unparse(node.targets[0])] = _words(node.value, constants)
        elif isinstance(node, ast.FunctionDef) and node.decorator_list:
            named = re.search(r"\bname='([^']+)'", ast.unparse(node.decorator_list[0]))
            sessions[named[1] if named else node.name] = "\n".join(_nox_lines(node.body, constants))
    return sessions


def _nox_lines(body: list[ast.stmt], constants: dict[str, list[str]]) -> Iterator[str]:
    for node in body:
        match node:
            case ast.If(test=test, body=then, orelse=otherwise):
                yield from _nox_lines(
                    then if ast.unparse(test) == "not session.posargs" else otherwise, constants
                )
            case ast.With(body=inner) | ast.Try(body=inner):
                yield from _nox_lines(inner, constants)
            case ast.Assign(targets=[ast.Subscript(value=ast.Attribute(attr="env"), slice=key)], value=value):
                yield from (f"export {one}" for one in _nox_variables(ast.Dict([key], [value]), constants))
            case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method), args=args, keywords=keywords)):
                words = [word for arg in args for word in _words(arg, constants)]
                text = " ".join(word if word == UNKNOWN else shlex.quote(word) for word in words)
                envs = (_nox_variables(one.value, constants) for one in keywords if one.arg == "env")
                run = " ".join(next(envs, [])) + " "
                starts = {"install": "pip install ", "chdir": "cd ", "run": run}
                if method == "notify":
                    yield f"(cd {ROOT} && nox -s {text})"
                elif start := starts.get(method.split("_")[0]):
                    yield start + text


def _nox_variables(node: ast.expr, constants: dict[str, list[str]]) -> list[str]:
    """List the entries of a dictionary as shell assignments."""
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    texts = (["".join(_words(one, constants)) for one in (key, value)] for key, value in pairs if key)
    return [f"{name}={shlex.quote(value)}" for name, value in texts if name.isidentifier()]


def _words(node: ast.expr, constants: dict[str, list[str]]) -> list[str]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.Name(id="__file__"):
            return ["noxfile.py"]
        case ast.Name(id=name) if name in constants:
            return constants[name]
        case ast.Starred(value=inner) | ast.Call(func=ast.Name(id="str"), args=[inner]):
            return _words(inner, constants)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [word for item in items for word in _words(item, constants)]
        case ast.Attribute(attr="posargs"):
            return []
        case ast.BoolOp(op=ast.Or(), values=[ast.Attribute(attr="posargs"), default]):
            return _words(default, constants)
        case ast.Attribute(attr="parent", value=inner) if "__file__" in ast.unparse(inner):
            return ["."]
        case ast.BinOp(op=ast.Div(), left=left, right=right):
            return [posixpath.normpath("/".join(_words(left, constants) + _words(right, constants)))]
    return [UNKNOWN]


def python_tasks(folder: Folder) -> dict[str, str]:
    """Return the scripts of PDM, Poe and taskipy by name."""
    places = (("pdm", "scripts"), ("poe", "tasks"), ("taskipy", "tasks"))
    tasks = {
        name: one for place in places for name, one in folder.table("pyproject.toml", "tool", *place).items()
    }

    def script(task: object) -> str:
        if isinstance(task, str):
            return re.sub(r"\{args:?([^{}]*)\}", r"\1", task)
        if isinstance(task, list):
            return "\n".join(
                f"poe {one}" if str(one).partition(" ")[0] in tasks else script(one) for one in task
            )
        given = table(task)
        if isinstance(command := given.get("cmd"), list):
            return shlex.join(map(str, command))
        parts = command or given.get("shell") or given.get("sequence") or given.get("composite")
        return script(parts) if parts else ""

    return {name: script(task) for name, task in tasks.items()}


def hooks(folder: Folder, only: list[str]) -> list[Part] | None:
    """List the hooks of pre-commit as plain commands, each after the install of its version."""
    try:
        config = read_yaml(folder, PRE_COMMIT)
    except HarnessError:
        return None
    parts = []
    for repo in map(table, listed(config.get("repos"))):
        # `autoupdate --freeze` leaves the version in a comment.
        pinned = (
            rf"""rev: *['"]?(?={re.escape(str(repo.get("rev")))})(?:\w{{40}}\W+frozen: )?v?(\d+\.[\d.]+)\W"""
        )
        version = re.search(pinned, folder.text(PRE_COMMIT))
        for hook in map(table, listed(repo.get("hooks"))):
            name, stages = str(hook.get("id")), listed(hook.get("stages")) or ["commit"]
            if (only and name not in only) or not ("commit" in stages or "pre-commit" in stages):
                continue
            arguments = shlex.join(str(one) for one in listed(hook.get("args")) if "fix" not in str(one))
            narrowed = {"files", "exclude", "additional_dependencies"} & {*hook, *config}
            if hook.get("entry"):
                files = "" if str(hook.get("pass_filenames")).lower() == "false" else UNKNOWN
                parts.append(Part("", f"{hook['entry']} {arguments} {files}"))
            elif name in HOOKS and version and not narrowed:
                install = f"pip install {HOOKS[name].split()[0]}=={version[1]}"
                parts.append(Part("", f"{install}\n{HOOKS[name]} {arguments} ."))
            else:
                parts.append(Part("", f"the hook {name}", left_out="only pre-commit can run it"))
    return parts


def named_tasks(folder: Folder) -> list[tuple[str, str]]:
    """List the project's own commands whose name says that they check, such as `make lint`, by that name."""
    found = [(name, f"{program} {name}") for program in FILES for name in Recipes(folder, program).targets]
    found += [(name, f"poe {name}") for name in python_tasks(folder)]
    found += [(name or "py", f"tox -e {name or 'py'}") for name in tox_environments(folder)]
    found += [(name, f"nox -s {name}") for name in nox_sessions(folder)]
    files = filter(None, map(SCRIPT.fullmatch, sorted(folder.files)))
    found += [("lint" if file[1] == "check" else file[1], f"sh {file[0]}") for file in files]
    found += [("lint", "pre-commit run --all-files")] if PRE_COMMIT in folder.files else []
    return [(name, command) for name, command in found if CHECK_NAME.fullmatch(name)]
