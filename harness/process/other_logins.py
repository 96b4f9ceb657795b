"""Finds the logins of tools that no list names, near the top of the home folder's settings. It blocks."""

import glob
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness.core.paths import entries_in, read_text
from harness.process.secret_values import has_secret_setting

_KEPT = re.compile(
    # Package registries, and the tools that install from them.
    r"(npm|pnpm|yarn|bun|deno|pip|pypi|pypoetry|pdm|uv|hatch|pixi|rattler|conda|mamba|cargo|gem|bundle|m2"
    r"|gradle|sbt|ivy2|coursier|lein|nuget|composer|hex|mix|pub-cache|dart|conan2?|cabal|stack|swiftpm|go|net"
    r"|huggingface"
    # Databases.
    r"|pgpass|pg_service|postgresql|psql|my|mylogin|mysql|mongo(db|sh)?|rediscli|odbc|dbt|duckdb|cassandra"
    r"|clickhouse-client|snowflake|snowsql"
    # What every command starts with, and what has its own rules.
    r"|bash(_profile|_login)?|zsh(env)?|z?profile|fish|git(config)?|cache|local|config|worktree-harness"
    r"|opencode|claude)(rc|fig)?(\..*)?",
    re.IGNORECASE,
)
_LOGIN_NAME = re.compile(
    r"(?<![a-z])(cred(ential)?s?|(access|api)?(token|key)s?|secrets?|o?auth|passwords?|netrc)(?![a-z])", re.I
)
_SETTINGS_NAME = re.compile(r"conf|cfg|settings|profile|account|env|rc$", re.I)
_DATA = re.compile(r"\.?[^.]*|.*\.(json|ya?ml|toml|ini|conf|cfg|txt|xml|env|properties|pem|key|db|token)")
_BACKUP = re.compile(r"(\.(bak|backup|old|orig|save|\d+)|~)$")
_IN_HOME = re.compile(r"""(?:~|\$HOME|\$\{HOME\})"?/([\w.*/-]+)""")
_MOST_FOLDERS = 16
_LARGEST = 2**15
_MOST_ENTRIES = 64
"""A folder with more entries holds a program or its data. Only its first entries are looked at."""


def find(known: Collection[str]) -> list[Path]:
    """Return the files that are named like a login, and the private files and settings that hold a secret.

    A file's mode alone says nothing, since under `umask 077` every file is private.
    """
    tools = [(entry, False) for entry in entries_in(str(Path.home())) if entry.name.startswith(".")]
    tools += [(entry, in_cache) for folder, in_cache in _roots().items() for entry in entries_in(folder)]
    wanted = [(tool, in_cache) for tool, in_cache in tools if not (tool.path in known or _is_kept(tool.name))]
    return [Path(file) for tool, in_cache in wanted for file in _logins(tool, in_cache)]


def shell_files(settings: Collection[str], known: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each file that a shell may load, apart from the `known` ones.

    Those are its `settings` (files or folders), the files that they name, and the home folder's dot-files.
    """
    home = Path.home()
    loaded = [*settings, *(entry.path for path in settings for entry in entries_in(path, _MOST_ENTRIES))]
    others = [entry.path for entry in entries_in(str(home)) if entry.name.startswith(".")]
    seen = set(known)
    for paths in (loaded, others):
        for path in paths:
            with suppress(OSError):
                if path in seen or (path not in settings and os.stat(path).st_size > _LARGEST):
                    continue
                seen.add(path)
                yield path, (text := read_text(path))
                for name in _IN_HOME.findall(text) if paths is loaded else ():
                    found = islice(glob.iglob(name, root_dir=home), _MOST_ENTRIES)
                    loaded += (os.path.normpath(home / one) for one in found)


def tool_of(login: Path) -> str:
    """Return the name of the tool that a found login belongs to, such as `acme` for `~/.acme/token`."""
    root = next((folder for folder in _roots() if login.is_relative_to(folder)), Path.home())
    return login.relative_to(root).parts[0].lstrip(".").partition(".")[0]


def _roots() -> dict[str, bool]:
    """Return the folders that have an entry for each tool, each with whether it is a cache."""
    usual = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache"}
    return {
        folder: kind == "CACHE"
        for kind, name in usual.items()
        for folder in (str(Path.home() / name), os.environ.get(f"XDG_{kind}_HOME"))
        if folder
    }


def _logins(tool: os.DirEntry[str], in_cache: bool) -> Iterator[str]:
    """Yield the logins among a tool's files, the nearest first."""
    pending, folders = [tool], 0
    for entry in pending:
        with suppress(OSError):
            if not entry.is_dir():
                if _DATA.fullmatch(_BACKUP.sub("", entry.name)) and _is_login(entry, in_cache):
                    yield entry.path
            elif folders < _MOST_FOLDERS and entry.name not in (".git", "bin"):
                folders += 1
                pending += entries_in(entry.path, _MOST_ENTRIES)


def _is_kept(name: str) -> bool:
    return bool(_KEPT.fullmatch(name.lstrip("."))) and not _BACKUP.search(name)


def _is_login(entry: os.DirEntry[str], in_cache: bool) -> bool:
    if not (is_named := _LOGIN_NAME.search(entry.name)) and in_cache:
        return False
    about = entry.stat()
    if not stat.S_ISREG(about.st_mode) or about.st_mode & stat.S_IXUSR or not 0 < about.st_size <= _LARGEST:
        return False
    is_private = not about.st_mode & (stat.S_IRGRP | stat.S_IROTH)
    if is_named and (is_private or not in_cache):
        return True
    is_likely = is_named or is_private or _SETTINGS_NAME.search(entry.name)
    return bool(is_likely) and has_secret_setting(read_text(entry.path))
