"""Only the user can loosen the sandbox. A repository's file can only tighten it."""

import json
import os
from pathlib import Path
from typing import Literal, get_args

import platformdirs

from harness.core.paths import is_inside
from harness.settings.model import Settings

APP = "worktree-harness"
CACHE_VARIABLES = frozenset(
    {
        *("XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR"),
        *("PRE_COMMIT_HOME", "npm_config_cache", "NPM_CONFIG_CACHE", "npm_config_devdir", "PNPM_HOME"),
        *("YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER", "COREPACK_HOME", "BUN_INSTALL_CACHE_DIR", "CARGO_HOME"),
        *("GOCACHE", "GOMODCACHE", "GOPATH", "GOLANGCI_LINT_CACHE", "CCACHE_DIR", "CCACHE_TEMPDIR"),
        "GRADLE_USER_HOME",
    }
)
"""The environment variables that move a package cache, which the sandbox then lets commands write."""

# In the home folder: what a shell, git, ssh or the desktop runs or obeys, outside any sandbox.
_OBEYED = (
    *(
        ".profile",
        ".bashrc",
        ".bash_profile",
        ".bash_login",
        ".zshenv",
        ".zprofile",
        ".zshrc",
        ".config/fish",
    ),
    *(".gitconfig", ".config/git", ".ssh", ".gnupg", ".config/systemd", ".config/autostart", ".local/bin"),
    "Library/LaunchAgents",
)
Mode = Literal["off", "auto", "required"]
"""The values of `sandbox`, the strictest last."""


def stricter(*modes: Mode) -> Mode:
    """Return the strictest of some values of `sandbox`."""
    return max(modes, key=get_args(Mode).index)


def tightened(merged: Settings, user: Settings, project: Settings, forced: set[str], root: Path) -> Settings:
    """Return the merged settings, without whatever the repository's file would loosen in the sandbox.

    `forced` names the settings from an environment variable or a flag. Those are kept, as the user gave them.
    """
    settings = merged.model_copy()
    given = project.model_fields_set - forced
    if "sandbox" in given:
        settings.sandbox = stricter(user.sandbox, project.sandbox)
    if settings.sandbox == "off":
        return settings
    if "network" in given:
        settings.network = user.network and project.network
    if "writable" in given:
        if "writable" in user.model_fields_set:
            both = _within(project.writable, user.writable, root) + _within(
                user.writable, project.writable, root
            )
            settings.writable = list(dict.fromkeys(both))
        else:
            settings.writable = [
                name for name in project.writable if not _allows_sandbox_escape(_real(name, root))
            ]
    return settings


def misplaced_caches(env: dict[str, str], writable: list[str], root: Path) -> list[str]:
    """Return the environment variables that point a cache at a folder that must not become writable."""
    allowed = [str(platformdirs.user_cache_path().resolve()), *(_real(name, root) for name in writable)]

    def is_cache(path: str) -> bool:
        named = "cache" in os.path.basename(path).lower() or "{slot}" in path
        return is_inside(path, allowed) or (named and not _allows_sandbox_escape(path))

    return [
        name
        for name, value in env.items()
        if name in CACHE_VARIABLES and os.path.isabs(value) and not is_cache(os.path.realpath(value))
    ]


def overruled(merged: Settings, settings: Settings) -> list[str]:
    """List the settings that `merged` asks for and `settings` does not grant, in TOML syntax."""
    found = []
    if merged.sandbox != settings.sandbox:
        found.append(f'sandbox = "{merged.sandbox}"')
    if merged.network != settings.network:
        found.append("network = true")
    if folders := [name for name in merged.writable if name not in settings.writable]:
        found.append(f"writable = {json.dumps(folders, ensure_ascii=False)}")
    return found + [f"env.{name}" for name, value in merged.env.items() if settings.env.get(name) != value]


def answer_file() -> Path:
    """Return the file whose presence says that the user accepts having no sandbox on this machine."""
    return platformdirs.user_state_path(APP) / "no-sandbox-accepted"


def remember_answer() -> None:
    """Record that commands may run unconfined on this machine whenever no sandbox works."""
    answer_file().parent.mkdir(parents=True, exist_ok=True)
    answer_file().write_text(
        "Commands may run unconfined when no sandbox works. Delete this to be asked again.\n"
    )


def _real(name: str, root: Path) -> str:
    return os.path.realpath(root / os.path.expanduser(name))


def _within(names: list[str], folders: list[str], root: Path) -> list[str]:
    real = [_real(folder, root) for folder in folders]
    return [name for name in names if is_inside(_real(name, root), real)]


def _allows_sandbox_escape(path: str) -> bool:
    """Tell whether a command that can write this path could have code run outside the sandbox."""
    home = os.path.realpath(Path.home())
    programs = [folder for folder in os.get_exec_path() if is_inside(folder, [home, str(Path.home())])]
    ours = [platformdirs.user_config_path(APP), platformdirs.user_state_path(APP)]
    paths = [*(Path(home, name) for name in _OBEYED), *map(Path, programs), *ours]
    obeyed = [os.path.realpath(place) for place in paths]
    holds_one = any(is_inside(place, [path]) for place in (home, *obeyed))
    return holds_one or is_inside(path, obeyed) or ".git" in Path(path).parts
