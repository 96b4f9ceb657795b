"""The part of the environment on which a check's result may depend."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness.process.secrets import KEY_VARIABLES
from harness.settings.model import Settings

_OF_THE_TERMINAL = re.compile(
    # The shell and its prompt,
    r"_|SHLVL|(OLD)?PWD|PS[1-4]|STARSHIP_SESSION_KEY|ATUIN_(SESSION|HISTORY_ID)|_?P9K_.*|FNM_MULTISHELL_PATH"
    r"|DIRENV_(DIFF|WATCHES)|__MISE_.*"
    # the window,
    r"|(COLOR)?TERM|TERMCAP|COLORFGBG|LINES|COLUMNS|WINDOW(ID)?|STY|TMUX|ZELLIJ|GPG_TTY|WT_(SESSION|PROFILE_ID)"
    r"|(I?TERM|TMUX|ZELLIJ|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|TERMINATOR|TILIX|GNOME_TERMINAL|VTE|VSCODE)_.*"
    r"|LC_TERMINAL(_VERSION)?|WSL_INTEROP"
    # and the login.
    r"|SSH_(TTY|CLIENT|CONNECTION|AUTH_SOCK|AGENT_PID)|XDG_SESSION_ID|SECURITYSESSIONID|INVOCATION_ID"
    r"|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
)
"""Environment variables that differ from one terminal window to the next."""
_FULL_PATH = re.compile(r"""(?<![^\s"'=;|&(])(?<!>\s)(?:(?:~|\$\{?\w+\}?)?/[^\s"';|&()<>]+|\$\{?\w+\}?)""")
_SCRIPT_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".mk", "Makefile")
_SETTINGS_ENDINGS = (".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", "rc")
_READ_BY_OPTION = re.compile(r"""--(?:config|config-file|file|rules|rcfile)[= ]["']?([^\s"';|&()<>]+)""")
_BESIDE = re.compile(r"""(?<![^\s"'=:])\.\./(\w[\w.-]*)""")
_NOT_SOURCE = {"node_modules", "__pycache__", "target", "build", "venv"}
_MOST_SOURCE_FILES = 5000
_READS_HISTORY = re.compile(
    r"\bgit\b[^;|&\n]* (log|rev-list|shortlog|show|describe|verify-commit)\b"
    r"|commit-?lint|gitlint|\b(cz|cog) check"
)
_MOST_PROGRAMS = 500
"""A larger folder is the system's. Its packages replace files, which changes the folder's own time."""


def stable_environment() -> dict[str, str]:
    """Return the environment without terminal-specific variables, model keys and our own settings.

    Folders on PATH are resolved, since some version managers make a symlink for each shell.
    """
    left_out = {*KEY_VARIABLES, *(f"HARNESS_{name.upper()}" for name in Settings.model_fields)}
    environment = {
        name: value
        for name, value in sorted(os.environ.items())
        if not (name in left_out or _OF_THE_TERMINAL.fullmatch(name))
    }
    folders = (os.path.realpath(path) if os.path.isabs(path) else path for path in os.get_exec_path())
    return environment | {"PATH": os.pathsep.join(dict.fromkeys(folders))}


def outside_scripts(commands: Iterable[str]) -> dict[str, str]:
    """Return a hash of each script or settings file that these commands name by an absolute path."""
    commands = list(commands)
    found, read = {}, _READ_BY_OPTION.findall(" ".join(commands))
    for name, path in _named_files(commands):
        with suppress(OSError), open(path, "rb") as stream:
            start = stream.read(2)
            if start == b"#!" or name in read or path.endswith((*_SCRIPT_ENDINGS, *_SETTINGS_ENDINGS)):
                found[path] = hashlib.sha256(start + stream.read()).hexdigest()
    return found


def projects_beside(root: Path, commands: Iterable[str]) -> dict[str, str]:
    """Return a hash that changes with each folder such as `../mylib` that these commands name."""
    found = {}
    for name in _BESIDE.findall(" ".join(commands)):
        stamps = list(islice(_stamps(root.parent / name), _MOST_SOURCE_FILES))
        found[f"../{name}"] = hashlib.sha256(ascii(stamps).encode()).hexdigest()
    return found


def _stamps(top: Path) -> Iterator[tuple[str, int, int]]:
    """Yield the name, size and time of each file in a folder, except dependencies and build output."""
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(one for one in inner if not one.startswith(".") and one not in _NOT_SOURCE)
        for name in sorted(names):
            with suppress(OSError):
                stat = os.stat(os.path.join(folder, name))
                yield name, stat.st_size, stat.st_mtime_ns


def reads_history(commands: Iterable[str]) -> bool:
    """Tell whether a command looks at commits, so that its result depends on more than the files."""
    return any(map(_READS_HISTORY.search, commands))


def program_folders(commands: Iterable[str]) -> list[str]:
    """Return the folders on PATH, and those of the programs that these commands name by an absolute path."""
    named = (os.path.dirname(path) for _, path in _named_files(commands) if os.access(path, os.X_OK))
    return sorted({os.path.realpath(one) for one in (*os.get_exec_path(), *named) if os.path.isabs(one)})


def installed_in(folder: str) -> str:
    """Return a hash that changes with a folder's programs, and with the Python packages that go with them."""
    found: list[object] = []
    with suppress(OSError):
        names = sorted(os.listdir(folder))
        paths = [folder] if len(names) > _MOST_PROGRAMS else [os.path.join(folder, name) for name in names]
        for path in paths:
            if os.access(path, os.X_OK) and (path == folder or os.path.isfile(path)):
                stat = os.stat(path)
                found.append((path, stat.st_size, stat.st_mtime_ns))
        for packages in sorted(Path(folder).parent.glob("lib/python*/*-packages")):
            found.append(sorted(set(os.listdir(packages)) - {"__pycache__"}))
    return hashlib.sha256(ascii(found).encode()).hexdigest()


def _named_files(commands: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each file that these commands name by an absolute path, as it is written and as a path."""
    for name in _FULL_PATH.findall(" ".join(commands)):
        if os.path.isabs(path := os.path.expanduser(os.path.expandvars(name))):
            paths = [path] if os.path.exists(path) else sorted(glob.glob(path))
            yield from ((name, one) for one in paths if os.path.isfile(one))
