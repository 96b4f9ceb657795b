"""The files that define the checks: the scripts that they run, and those that these run in turn.

A file that a command only reads, as in `mypy app.py`, is not among them. Commands and scripts are read as
text from the base, and never run.
"""

import json
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from harness.core.text import decode
from harness.repo import objects
from harness.repo.git import Git

MOST_FILES = 200
LARGEST_SCRIPT = 500_000
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TASK_FILES = {
    "make": MAKEFILES,
    "gmake": MAKEFILES,
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "nox": ("noxfile.py",),
    "tox": ("tox.ini",),
}
"""The files that a program reads its commands from. A new one can take the place of another."""
_JS_CONFIGS = {"jest": ("jest.config",), "vitest": ("vitest.config", "vite.config"), "mocha": (".mocharc",)}
_JS_ENDINGS = ("js", "ts", "mjs", "cjs", "mts", "json")
_JS_SETUP = re.compile(
    r"""\b(?:setupFiles\w*|globalSetup|globalTeardown|testEnvironment|testRunner|preset|reporters|require)"""
    r"""["']?\s*:\s*(\[[^\]]*\]|["'][^"']*["'])"""
)
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p")
_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|(python|pypy)[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php|lua")
_PREFIX = re.compile(
    r"\w+=.*|-.*|\d[\d.]*[smh]?|[!{]|if|then|elif|else|do|while|until|exec|time|env|command|nice|timeout|xargs"
    r"|uv|poetry|pipenv|pdm|hatch|bundle|coverage|run|npx|cross-env|xvfb-run"
)
"""A word that comes before a command's program."""
_CONFIG_OPTIONS = ("--config", "--rcfile", "--require", "--import", "--file", "--makefile")
_CHECK_NAME = re.compile(r"(^|[\W_])((run)?(check|test)s?|lint|verify|ci|spec)([\W_\d]|$)", re.IGNORECASE)
_NOT_SHELL = re.compile(r"\.(py|[cm]?[jt]s|rb|pl|php|lua|json|ya?ml|ini|toml|txt|mk)$|file$")
_SCRIPT_NAME = re.compile(r"[\w./-]+\.(?:sh|bash|py|js|mjs|cjs|ts|rb|pl)\b")
_OWN_FOLDER = re.compile(
    r"""\$\((dirname |git rev-parse --show-toplevel)[^)]*\)|`dirname [^`]*`|\$\{0%/\*\}"""
)
_RULE = re.compile(r"^(?![\s#])([^:=\n]+)::?(?!=)([^;\n]*)(.*(?:\n(?:[ \t#].*|(?=\n)))*)", re.MULTILINE)
"""A rule of a Makefile or a justfile: its targets, what they need, and its commands."""
_INCLUDE = re.compile(r"^[-s]?include[ \t]+(.+)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:export +|readonly +|local +)?(\w+) *(?::{0,2}|[?+])= *([^\n;#]*)")
_VARIABLE = re.compile(r"\$(?:\((\w+)\)|\{(\w+)\}|(\w+))")
_UNREAD_OUTPUT = re.compile(r"\|&?\s*(?:tail|head|tee|cat)\b[^|;&\n)`]*|[&\d]?>\s*/dev/null")
"""Where output is only shortened, kept or thrown away, it is still the exit status that counts."""
_STARTS_TESTS = re.compile(
    r"""(?m)^[^#\n]*?(?:\b(?:pytest|unittest|jest|vitest|mocha|rspec|phpunit|ctest|bats)\b"""
    r"""|\b(?:go|cargo|make|npm|pnpm|yarn|bun|deno|mvn|gradlew?|dotnet)["', ]+(?:run["', ]+)?test\b)"""
)
_COMMAND = re.compile(r"(?P<before>\$\(|`)?(?P<words>(?:[^;&|()`\n$]|\$(?!\())+)(?P<after>\|(?!\|))?")


@dataclass
class CheckFiles:
    """What a list of check commands reaches in one commit. Some of the paths do not exist there."""

    certain: set[str] = field(default_factory=set)
    """The Makefile, the runner's settings, and the scripts that are named like checks."""
    called: set[str] = field(default_factory=set)
    """Other scripts whose exit status counts, and expected outputs. They may also be what is tested."""
    called_patterns: set[str] = field(default_factory=set)
    """The same where a variable or a loop gives the name, such as `qa/*.sh` for `sh qa/$step.sh`."""
    read: set[str] = field(default_factory=set)
    """Files that are sourced. They are as likely to be under test."""
    patterns: set[str] = field(default_factory=set)
    """Such as `checks/*.sh`, where a loop goes over files that are named like checks."""
    sources_any: bool = False
    """A file whose name is in a variable is sourced, so the files of a loop may share one shell."""
    targets: set[str] = field(default_factory=set)
    """Make's targets that are not `.PHONY`. A new file of such a name switches their commands off."""
    words: set[str] = field(default_factory=set)
    """Every word of the commands and their scripts."""
    found: set[str] = field(default_factory=set)
    """The files that exist."""


@lru_cache(maxsize=16)
def find_check_files(git: Git, commit: str, commands: tuple[str, ...]) -> CheckFiles:
    """Follow check commands through the files of a commit. Blocking, but it starts no git process."""
    reader = _Reader(git, commit)
    for command in commands:
        reader.scan(command, [""], named=True)
    return reader.files


class _Reader:
    def __init__(self, git: Git, commit: str) -> None:
        self._git, self._commit = git, commit
        self._scripts_seen: set[tuple[str, str]] = set()
        self._loops: dict[str, list[str]] = {}
        """The values of each loop's variable."""
        self.files = CheckFiles()

    def scan(self, text: str, folders: Sequence[str], *, named: bool = False) -> None:
        """Follow each command of a shell script or a Makefile. A path may start in any of the `folders`."""
        folders = list(folders)
        text = text.replace(
            f"{self._git.path}/", "./"
        )  # For a check, the checkout's path leads to the change.
        text = re.sub(r"(?m)(^|\s)#.*|\\\n|\d?>&\d", " ", _OWN_FOLDER.sub(".", text))
        text = re.sub(r"\$[({]MAKE[)}]", "make", re.sub(r"\$[({]?(PYTHON|PY)\b[)}]?", "python", text))
        text = re.sub(r"\$[({]?(SHELL|BASH)\b[)}]?", "sh", text)
        text = re.sub(r"\$(\(\w+\)|\{\w+\}|\w+)\"?/", "./", re.sub(r"(?m)^[ \t]+[@+-]+", "\t", text))
        text = re.sub(r"\$\(([A-Z_]+)\)", r"$\1", text)
        for command in _COMMAND.finditer(_UNREAD_OUTPUT.sub(" ", re.sub("[\"']", "", text))):
            words = command["words"].replace("<", " ").split()
            self.files.words.update(words)
            for option, value in pairwise(words):
                if option in ("cd", "-C", "--prefix", "--dir", "--cwd") and len(folders) < MOST_FILES:
                    folders += [path for path in _paths(value, folders[:2]) if path not in folders]
            # A script whose output is looked at is most likely the program under test.
            captured = bool(command["before"] or command["after"]) or any(">" in word for word in words)
            self._follow(words, folders, named=named, captured=captured)

    def _follow(self, words: list[str], folders: list[str], *, named: bool, captured: bool) -> None:
        words = [part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        values = dict(pairwise(words))
        for option in (*_CONFIG_OPTIONS, *(("-c", "-p") if "pytest" in words else ())):
            if option in values:
                for name in (values[option], values[option].replace(".", "/") + ".py"):
                    self._add(self.files.certain, name, folders)
        while words and _PREFIX.fullmatch(words[0]):
            words = words[1:]
        if not words:
            return
        program, arguments = posixpath.basename(words[0]), [one for one in words[1:] if one[:1] != "-"]
        if program in _TASK_FILES:
            options = {values.get("-f"), values.get("-C")}
            targets = [one for one in arguments if one not in options and not re.search(r"=|^\d+$", one)]
            names = [values["-f"]] if "-f" in values else _TASK_FILES[program]
            self._rules(names, targets, _paths(values["-C"], folders) or [""] if "-C" in values else folders)
        elif words[0] in (".", "source"):
            for name in arguments[:1]:
                self._add(self.files.read, name, folders)
                self.files.sources_any |= "$" in name
        elif program in ("diff", "cmp"):
            for name in arguments:
                self._add(self.files.called, name, folders)
        elif program in ("for", "run-parts"):
            if program == "for" and arguments:
                self._loops[arguments[0]] = arguments[2:MOST_FILES]
            parts = [f"{name}/*" for name in arguments]
            globs = filter(_CHECK_NAME.search, arguments[2:]) if program == "for" else parts
            self.files.patterns.update(path for name in globs for path in _paths(name, folders))
        elif _INTERPRETER.fullmatch(program) and "-m" in values:
            self._script(values["-m"].replace(".", "/") + ".py", folders, named=named, captured=captured)
            self._follow(words[words.index("-m") + 1 :], folders, named=named, captured=captured)
        elif _INTERPRETER.fullmatch(program) and "-c" in values and program.endswith("sh"):
            self._follow(words[words.index("-c") + 1 :], folders, named=named, captured=captured)
        elif _INTERPRETER.fullmatch(program) and arguments and not {"-n", "--check"} & set(words):
            self._script(arguments[0], folders, named=named, captured=captured)
        elif ("/" in words[0] and self._is_program(words[0], folders)) or ("$" in words[0] and not arguments):
            self._script(words[0], folders, named=named, captured=captured)
        elif words[0].startswith("$") and arguments:  # The program is not known, so only the name can tell.
            self._script(arguments[0], folders, named=False, captured=True)
        if program in _PACKAGE_MANAGERS:
            self._package_scripts(arguments, folders)
        for runner in _JS_CONFIGS.keys() & set(words):
            self._js_setup_files(runner, folders)

    def _script(self, name: str, folders: list[str], *, named: bool, captured: bool) -> None:
        if "$" in name:
            for one in () if captured else self._values(name):
                if "*" not in one:
                    self._script(one, folders, named=named, captured=captured)
                elif not posixpath.normpath(one).startswith("*"):  # That could be any file.
                    self.files.called_patterns.update(_paths(one, folders))
        elif _CHECK_NAME.search(name):
            self._add(self.files.certain if named or not captured else self.files.called, name, folders)
        elif not captured or self._starts_tests(name, folders):
            self._add(self.files.called, name, folders)

    def _values(self, word: str) -> list[str]:
        """Return what a word with variables can stand for. A value that is not known becomes `*`."""
        words = [word]
        if (use := _VARIABLE.search(word)) and (values := self._loops.get(use[use.lastindex or 0])):
            words = [word.replace(use[0], value) for value in values]
        return [_VARIABLE.sub("*", one).replace("$", "*") for one in words]

    def _starts_tests(self, name: str, folders: list[str]) -> bool:
        """Return whether this is a shell script that calls a test runner, and so is not what is tested."""
        texts = ((path, self._text(path) or "") for path in _paths(name, folders))
        return any(_is_shell(path, text) and _STARTS_TESTS.search(text) for path, text in texts)

    def _add(self, kind: set[str], name: str, folders: list[str], *, even_if_missing: bool = False) -> None:
        for path in _paths(name, folders):
            text = self._text(path)
            if text is not None or even_if_missing:
                kind.add(path)
            if text is None or path in self.files.found or len(self.files.found) >= MOST_FILES:
                continue
            self.files.found.add(path)
            inner = list(dict.fromkeys(["", posixpath.dirname(path), *folders]))
            if _is_shell(path, text):
                self.scan(_expanded(text, text), inner)
                continue
            for word in _SCRIPT_NAME.findall(text):  # In another language, only the name can tell.
                self._script(word, inner, named=False, captured=True)

    def _is_program(self, name: str, folders: list[str]) -> bool:
        texts = (self._text(path) or "" for path in _paths(name, folders))
        return name.endswith(".sh") or any(text.startswith("#!") for text in texts)

    def _rules(self, names: Sequence[str], targets: list[str], folders: list[str]) -> None:
        """Follow the rules that these targets need. Another, such as `run`, may start the program itself."""
        for path in (path for name in names for path in _paths(name, folders)):
            inner, paths, text = [posixpath.dirname(path)], [path], ""
            for one in paths:
                self._add(self.files.certain, one, [""], even_if_missing=True)
                text += (own := self._text(one) or "").replace("\\\n", " ") + "\n"
                included = (name for line in _INCLUDE.findall(own) for name in line.split())
                paths += [other for name in included for other in _paths(name, inner) if other not in paths]
            rules = [(head.split(), needs.split(), commands) for head, needs, commands in _RULE.findall(text)]
            wanted = targets[:] or [heads[0] for heads, _, _ in rules if heads[0][0] not in ".%"][:1]
            phony = {name for heads, needs, _ in rules if ".PHONY" in heads for name in needs}
            for target in wanted:
                if (path, target) not in self._scripts_seen:
                    self._scripts_seen.add((path, target))
                    for _, needs, commands in (rule for rule in rules if target in rule[0]):
                        wanted += _expanded(" ".join(needs), text).split()
                        self.scan(_expanded(commands, text), inner)
                        if commands.strip() and target not in phony and names == MAKEFILES:
                            self.files.targets.update(_paths(target, inner))

    def _package_scripts(self, names: list[str], folders: list[str]) -> None:
        for path in _paths("package.json", folders):
            scripts = {}
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                scripts = dict(json.loads(self._text(path) or "")["scripts"])
            for name in (f"{start}{one}" for one in names for start in ("pre", "", "post")):
                if name in scripts and (path, name) not in self._scripts_seen:
                    self._scripts_seen.add((path, name))
                    self.scan(str(scripts[name]), [posixpath.dirname(path)], named=True)

    def _js_setup_files(self, runner: str, folders: list[str]) -> None:
        """Add the files that a JavaScript runner's settings load before the tests."""
        names = [f"{stem}.{ending}" for stem in _JS_CONFIGS[runner] for ending in _JS_ENDINGS]
        for path in (path for name in (*names, "package.json") for path in _paths(name, folders)):
            for value in _JS_SETUP.findall(self._text(path) or ""):
                for name in re.findall(r"""["'](?:<rootDir>/)?([^"']+)["']""", value):
                    for ending in ("", ".js", ".ts"):
                        self._add(self.files.certain, name + ending, [posixpath.dirname(path)])

    def _text(self, path: str) -> str | None:
        """Return a file's text, which is empty for a large one. None if there is no such file."""
        found = objects.find(self._git, f"{self._commit}:{path}")
        if not found or found.kind != "blob":
            return None
        return decode(objects.read(self._git, found.id)) if found.size <= LARGEST_SCRIPT else ""


def _is_shell(path: str, text: str) -> bool:
    return bool(re.fullmatch(r"#!.*sh\b.*|(?!#!).*", text.partition("\n")[0])) and not _NOT_SHELL.search(path)


def _expanded(commands: str, script: str) -> str:
    """Return commands with the values that their script or Makefile gives to its variables.

    A value that a command computes is not known, so that variable stays as it is.
    """
    assigned = _ASSIGNMENT.findall(script)
    values = {name: value.strip() for name, value in assigned if not re.search(r"`|\$\((?!\w+\))", value)}
    for _ in range(3):  # A value may name further variables.
        if len(commands) <= LARGEST_SCRIPT:
            commands = _VARIABLE.sub(lambda use: values.get(use[use.lastindex or 0], use[0])[:500], commands)
    return commands


def _paths(name: str, folders: Sequence[str]) -> list[str]:
    """Return the paths in the repository that a word can mean."""
    if not name.isprintable():
        return []
    paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
    return [path for path in dict.fromkeys(paths) if path.partition("/")[0] not in ("", ".", "..")]
