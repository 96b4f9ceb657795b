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
"""Variables that differ from one window to the next."""
_FULL_PATH = re.compile(r"""(?<![^\s"'=;|&(])(?<!>\s)(?:~|\$\{?\w+\}?)?/[^\s"';|&()<>]+""")
_SCRIPT_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl", ".mk", "Makefile")


def lasting_variables() -> dict[str, str]:
    """Return the environment variables, less those of the window, the model keys and our own settings.

    A folder on PATH counts by where it leads, since some version managers make a link for each shell.
    """
    left_out = {*KEY_VARIABLES, *(f"HARNESS_{name.upper()}" for name in Settings.model_fields)}
    variables = {
        name: value
        for name, value in sorted(os.environ.items())
        if not (name in left_out or _OF_THE_TERMINAL.fullmatch(name))
    }
    folders = (os.path.realpath(path) if os.path.isabs(path) else path for path in os.get_exec_path())
    return variables | {"PATH": os.pathsep.join(dict.fromkeys(folders))}


def outside_scripts(commands: Iterable[str]) -> dict[str, str]:
    """Return a digest of each script that these commands name by its full path, since no tree has it."""
    found = {}
    for name in _FULL_PATH.findall(" ".join(commands)):
        if not os.path.isfile(path := os.path.expanduser(os.path.expandvars(name))):
            continue
        with suppress(OSError), open(path, "rb") as stream:
            if (start := stream.read(2)) == b"#!" or path.endswith(_SCRIPT_ENDINGS):
                found[name] = hashlib.sha256(start + stream.read()).hexdigest()
    return found
