"""What a sandboxed command may read and write, in a form that both sandboxes take."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from harness.core.site import Sandbox
from harness.process.caches import package_caches


@dataclass(frozen=True)
class Rights:
    """All paths are real and exist."""

    paths: dict[Path, bool]
    """Whether each is writable. Shallow ones come first, so that a later one overrides an earlier."""
    hidden: list[Path]
    network: bool

    @classmethod
    def of(cls, sandbox: Sandbox, variables: Mapping[str, str]) -> "Rights":
        paths = dict.fromkeys(_real([*package_caches(variables), *sandbox.writable]), True)
        paths |= dict.fromkeys(_real(sandbox.protected), False)
        settings = platformdirs.user_config_path("worktree-harness")
        # The file there may be a link into a repository of dotfiles.
        hidden = _real([settings, *(file for file in settings.glob("*") if file.is_symlink())])
        hidden = [path for path in hidden if not any(folder in hidden for folder in path.parents)]
        return cls(dict(sorted(paths.items(), key=lambda item: len(item[0].parts))), hidden, sandbox.network)


def _real(paths: list[Path]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths if os.path.exists(path)]
