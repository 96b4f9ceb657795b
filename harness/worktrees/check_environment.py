"""The part of the environment on which a check's result may depend."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress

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
_FULL_PATH = re.compile(r"""(?<![^\s"'=;|&(])(?<!>\s)(?:~|\$\{?\w+\}?)?/[^\s"';|&()<>]+""")
_SCRIPT_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".mk", "Makefile")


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
    """Return a hash of each script that these commands name by an absolute path, outside any git tree."""
    found = {}
    for name in _FULL_PATH.findall(" ".join(commands)):
        if not os.path.isfile(path := os.path.expanduser(os.path.expandvars(name))):
            continue
        with suppress(OSError), open(path, "rb") as stream:
            if (start := stream.read(2)) == b"#!" or path.endswith(_SCRIPT_ENDINGS):
                found[name] = hashlib.sha256(start + stream.read()).hexdigest()
    return found
