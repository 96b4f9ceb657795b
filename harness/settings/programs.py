"""The command of a backend under [backends], and which of the repository's files it runs.

An agent starts in a worktree, where a relative path is a file that the branch may have changed. A program
that the command names is taken from the inputs. For any other, we find the files that it may run.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.patterns import matches
from harness.settings.inputs import Inputs

_PYTHON = r"(python|pypy)[\d.]*"
_SHELL = r"(ba|da|k|z)?sh|fish"
_INTERPRETERS = {
    _PYTHON: r"-[A-Za-z]*?[cm].*",
    _SHELL: r"-[A-Za-z]*[cs][A-Za-z]*",
    r"node|bun|deno|tsx|ruby|perl|php|lua": r"-[A-Za-z]*[eEpr].*|--eval.*|--print.*",
}
"""Each interpreter's name, with the options that give it inline code in place of a script."""
_WRAPPERS = ("env", "nice", "nohup", "stdbuf", "time", "timeout")
_SHELL_FILES = ("", ".sh", ".bash", ".zsh", ".mk", ".json")
"""The suffixes of files that hold shell commands, as a Makefile and package.json do."""
_SCRIPTS = (".py", ".sh", ".bash", ".zsh", ".mk", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua")
_MODULES = ("", *_SCRIPTS, ".pyc", "/__init__.py", "/__main__.py", "/index.js", "/package.json")
_NODE = ("/package.json", "/.npmrc", "/.yarnrc*", "/.yarn/", "/.pnpmfile.*", "/bunfig.toml", "/node_modules/")
_PROJECT = ("/pyproject.toml", "/setup.py", "/.python-version", "/.venv/")
_RUNNERS = {
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn", "bun", "bunx"), _NODE),
    **{name: (*_PROJECT, f"/{name}.*") for name in ("uv", "poetry", "pdm", "hatch", "tox")},
    "make": ("/Makefile", "/makefile", "/GNUmakefile"),
    "just": ("/justfile", "/Justfile", "/.justfile"),
    "nox": ("/noxfile.py",),
    "bundle": ("/Gemfile*", "/.bundle/"),
    "mise": ("/mise.toml", "/.mise.toml", "/.tool-versions"),
    "go": ("*.go", "/go.*"),
    "cargo": ("*.rs", "Cargo.*", "/.cargo/", "/rust-toolchain*"),
}
"""Programs that find what to run in the current folder, with patterns of the files in which they find it."""
_TASK_FILES = (*_RUNNERS["make"], *_RUNNERS["just"], "/package.json", "/pyproject.toml", "/noxfile.py")
_WORD = re.compile(r"[\w.+/-]+")
_COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)
_AS_DATA = re.compile(
    r"""(?:^|(?<=[\s;&|(]))(?:echo|printf|touch|cat|grep|test|\[|rm|cp|mv|sed|git|ls|diff|wc|head|tail|tee)"""
    r"""[ \t][^;&|`(\n]*|>\s*[\w./-]+|\b(?:open|Path|\w+FileSync)\([^()\n]*"""
)
"""A command, redirection or call that only reads or writes the files that it names."""
_RUNS_DATA = re.compile(
    rf"\b(eval|exec\(|subprocess|xargs)|\|\s*\S*\b({'|'.join(_INTERPRETERS)})\b|-c\s+.?\$\("
)
# For -m and -c, Python puts the current folder first on its path, as an empty string.
_IMPORT_FROM = "import sys; sys.path[:] = [entry or {!r} for entry in sys.path]; "
_RUN = {"m": "import runpy; runpy.run_module({!r}, None, '__main__', True)", "c": "exec({!r})"}


def anchored(words: Sequence[str], inputs: Inputs) -> list[str]:
    """Return a command with the relative paths of its program and script resolved against the checkout."""
    found = list(words)
    for index in _file_indexes(words, inputs):
        found[index] = str(inputs.checkout / os.path.expanduser(words[index]))
    return found


def runnable(words: Sequence[str], inputs: Inputs, *, reviews: bool) -> list[str]:
    """Return an anchored command ready to start, with the inputs' files in place of the checkout's.

    A reviewer's `python -m` or `-c` also imports from there. A writer's may mean to import what it works on.
    """
    found = list(words)
    for index in _file_indexes(words, inputs):
        name = _name(words[index], inputs)
        if name and inputs.path(name).resolve().is_relative_to(inputs.folder):
            found[index] = str(inputs.path(".") / name)  # All of it: a program uses the files around it.
    if reviews and (inline := _inline_python(words)):
        index, flags, kind = inline
        code = _IMPORT_FROM.format(str(inputs.path("."))) + _RUN[kind].format(words[index + 1])
        found[index : index + 2] = [f"{flags}c", code]
    return found


@dataclass
class Reach:
    """The files of a worktree that a reviewer's command may run: those it names, and those they name."""

    inputs: Inputs
    files: Collection[str]
    """The paths of the base and of the change."""
    executables: Collection[str]
    read: Callable[[str], str]
    """Gives a file's text in the base."""
    _found: set[str] = field(default_factory=set)
    _patterns: set[str] = field(default_factory=set)
    _unread: list[str] = field(default_factory=list)

    def follow(self, words: Sequence[str], env: Mapping[str, str], *, relocated: bool) -> None:
        """Collect the files that an anchored command and its environment may run.

        `relocated` says that the command starts as `runnable` returns it.
        """
        program, indexes = _program(words), _file_indexes(words, self.inputs)
        inline = _inline_python(words) if relocated else None
        is_shell = bool(re.fullmatch(_SHELL, os.path.basename(words[program])))
        for index, word in enumerate(words):
            name = _name(word, self.inputs) if index in indexes else None
            if name and not relocated and self.inputs.folder != self.inputs.checkout:
                self._add(name)
            elif name:
                self._scan(_text(self.inputs.path(name)), shell=Path(name).suffix in _SHELL_FILES)
            elif inline and index == inline[0] + 1:
                self._scan(word, shell=False)
            elif inline and index == program:
                continue
            elif index not in indexes:
                launches = is_shell or index == program or _is_launcher(words[program])
                self._scan(word, shell=launches, modules="" if launches else None)
        self._scan(" ".join(env.values()), shell=False)
        for folder in _own_folders(env.get("PYTHONPATH", os.environ.get("PYTHONPATH")), self.inputs):
            self._shadow(folder)
        while self._unread:
            name = self._unread.pop()
            self._scan(
                self.read(name), shell=Path(name).suffix in _SHELL_FILES, modules=os.path.dirname(name)
            )

    def __contains__(self, path: str) -> bool:
        return path in self._found or matches(sorted(self._patterns), path)

    def _scan(self, text: str, *, shell: bool, modules: str | None = None) -> None:
        """Record the files that a text names. `modules` is the folder that it imports from, if any."""
        text = _COMMENT.sub("", text).replace(f"{self.inputs.checkout}/", "./")
        if not _RUNS_DATA.search(text):
            text = _AS_DATA.sub(" ", text)
        for word in set(_WORD.findall(text)):
            program = os.path.basename(word)
            if shell and program in _RUNNERS:
                self._patterns.update(_RUNNERS[program])
                for pattern in set(_TASK_FILES).intersection(_RUNNERS[program]):
                    self._add(pattern[1:])
            if shell and re.fullmatch(_PYTHON, program) and re.search(r"\s-\w*[cm]\b|^\S+$", text):
                self._shadow("")
            for name in _candidate_paths(word, "" if shell and modules is None else modules):
                if name.endswith((*_SCRIPTS, ".pyc")) or name in self.executables:
                    self._add(name)
            if shell and "/" not in word:
                for folder in _own_folders(os.environ.get("PATH"), self.inputs):
                    self._add(os.path.normpath(f"{folder}/{word}"))

    def _add(self, name: str) -> None:
        if name in self.files and name not in self._found:
            self._found.add(name)
            self._unread.append(name)
            if name.endswith(".py") and os.path.join(os.path.dirname(name), "__init__.py") not in self.files:
                self._shadow(os.path.dirname(name))

    def _shadow(self, folder: str) -> None:
        """Record the files that would shadow Python's own modules, when this folder is first on its path."""
        for module in {*sys.stdlib_module_names, "sitecustomize", "usercustomize"} - {"test"}:
            for ending in (".py", ".pyc", "/__init__.py"):
                if (name := os.path.normpath(os.path.join(folder, module + ending))) in self.files:
                    self._found.add(name)


def _candidate_paths(word: str, modules: str | None) -> Iterator[str]:
    """Yield the paths that a word may refer to: itself and, if `modules` is set, the modules of that name."""
    yield os.path.normpath(word)
    if modules is None:
        return
    dotted = word.strip(".").split(".")
    packages = ("/".join(dotted[:length]) for length in range(1, len(dotted) + 1))
    names = [word] if word.endswith(_SCRIPTS) else [word, *packages]
    for name in names:
        for folder in {"", modules, "src" if "/" in name else ""}:
            yield from (os.path.normpath(os.path.join(folder, name) + ending) for ending in _MODULES)


def _own_folders(search_path: str | None, inputs: Inputs) -> list[str]:
    """Return the folders of a search path that are relative or in the checkout, and so mean a worktree's."""
    folders = search_path.split(os.pathsep) if search_path else []
    return [name for folder in folders if (name := _name(folder or ".", inputs))]


def _name(word: str, inputs: Inputs) -> str | None:
    """Return a path as from the repository's root, or None for one outside it."""
    path = Path(os.path.normpath(inputs.checkout / os.path.expanduser(word)))
    return path.relative_to(inputs.checkout).as_posix() if path.is_relative_to(inputs.checkout) else None


def _text(file: Path) -> str:
    """Return a script's text, or an empty string for a binary or a large file."""
    if not file.is_file() or file.stat().st_size > 2**20 or b"\0" in (content := file.read_bytes()):
        return ""
    return os.fsdecode(content)


def _is_launcher(word: str) -> bool:
    name = os.path.basename(word)
    return name in _RUNNERS or any(re.fullmatch(interpreter, name) for interpreter in _INTERPRETERS)


def _program(words: Sequence[str]) -> int:
    """Return the index of the program, after wrappers such as `env` and `nice`."""
    if os.path.basename(words[0]) in _WRAPPERS:
        for index, word in enumerate(words):
            if os.path.basename(word) not in _WRAPPERS and not re.match(r"[-\d]|\w+=|[A-Z_]+$", word):
                return index
    return 0


def _file_indexes(words: Sequence[str], inputs: Inputs) -> list[int]:
    """Return the indexes of the words that are surely files to run: programs, and an interpreter's script."""
    program = _program(words)
    indexes = [0] if "/" in words[0] else []
    if program and "/" in words[program] and " " not in words[program]:  # `env -S` takes a whole command.
        indexes.append(program)
    for index in _interpreter_indexes(words):
        name = _name(words[index], inputs)
        if os.path.isfile(inputs.path(name) if name else inputs.checkout / words[index]):
            return [*indexes, index]
    return indexes


def _interpreter_indexes(words: Sequence[str]) -> range:
    """Return the indexes of an interpreter's options and script, up to an option that gives inline code."""
    program = _program(words)
    name = os.path.basename(words[program])
    gives_code = next((option for kind, option in _INTERPRETERS.items() if re.fullmatch(kind, name)), None)
    if gives_code is None:
        return range(0)
    for index in range(program + 1, len(words)):
        if re.fullmatch(gives_code, words[index]):
            return range(program + 1, index)
        is_option = words[index].startswith("-") or words[index - 1].startswith("-") or words[index] == "run"
        if not is_option or words[index].endswith(_SCRIPTS):
            return range(program + 1, index + 1)
    return range(program + 1, len(words))


def _inline_python(words: Sequence[str]) -> tuple[int, str, str] | None:
    """Return the index of Python's -m or -c, the flags that are joined to it, and its letter."""
    if not re.fullmatch(_PYTHON, os.path.basename(words[_program(words)])):
        return None
    own = _interpreter_indexes(words)
    if own and words[own[-1]].endswith(_SCRIPTS):
        return None
    option = re.fullmatch(r"(-[A-Za-z]*?)([cm])", words[own.stop]) if words[own.stop + 1 :] else None
    return (own.stop, option[1], option[2]) if option else None
