"""The package caches that a sandboxed command may write. None is on PATH."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# A tool, and where its cache is: the first place whose variable is set.
_CACHES = (
    ("pip", "{PIP_CACHE_DIR}", "{cache}/pip"),
    ("uv", "{UV_CACHE_DIR}", "{XDG_CACHE_HOME}/uv", "{HOME}/.cache/uv"),
    ("poetry", "{POETRY_CACHE_DIR}/cache", "{cache}/pypoetry/cache"),
    ("poetry", "{POETRY_CACHE_DIR}/artifacts", "{cache}/pypoetry/artifacts"),
    ("pre-commit", "{PRE_COMMIT_HOME}", "{XDG_CACHE_HOME}/pre-commit", "{HOME}/.cache/pre-commit"),
    ("npm", "{npm_config_cache}", "{NPM_CONFIG_CACHE}", "{HOME}/.npm"),
    ("pnpm", "{PNPM_HOME}/store", "{XDG_DATA_HOME}/pnpm/store", "{data}/pnpm/store"),
    ("pnpm", "{XDG_CACHE_HOME}/pnpm", "{cache}/pnpm"),
    ("pnpm", "{PNPM_HOME}/.tools", "{XDG_DATA_HOME}/pnpm/.tools", "{data}/pnpm/.tools"),  # Pinned versions.
    ("npm", "{npm_config_devdir}", "{cache}/node-gyp"),
    ("yarn", "{YARN_CACHE_FOLDER}", "{cache}/yarn"),
    ("yarn", "{YARN_GLOBAL_FOLDER}", "{XDG_DATA_HOME}/yarn/berry", "{HOME}/.yarn/berry"),
    ("corepack", "{COREPACK_HOME}", "{XDG_CACHE_HOME}/node/corepack", "{HOME}/.cache/node/corepack"),
    ("bun", "{BUN_INSTALL_CACHE_DIR}", "{HOME}/.bun/install/cache"),
    ("cargo", "{CARGO_HOME}/registry", "{HOME}/.cargo/registry"),
    ("cargo", "{CARGO_HOME}/git", "{HOME}/.cargo/git"),
    ("go", "{GOCACHE}", "{cache}/go-build"),
    ("go", "{GOMODCACHE}", "{GOPATH}/pkg/mod", "{HOME}/go/pkg/mod"),
    ("go", "{GOPATH}/pkg/sumdb", "{HOME}/go/pkg/sumdb"),
    ("golangci-lint", "{GOLANGCI_LINT_CACHE}", "{cache}/golangci-lint"),
    ("ccache", "{CCACHE_DIR}", "{XDG_CACHE_HOME}/ccache", "{cache}/ccache"),
    ("ccache", "{CCACHE_TEMPDIR}", "{XDG_RUNTIME_DIR}/ccache-tmp"),
    ("", "{HOME}/.ccache"),  # Its older place, which it takes only if that is there.
    ("mvn", "{HOME}/.m2/repository"),
    ("gradle", "{GRADLE_USER_HOME}/caches", "{HOME}/.gradle/caches"),
)


def package_caches(variables: Mapping[str, str]) -> list[Path]:
    """Return the caches that exist, and those that an installed tool would make."""
    home = variables.get("HOME") or str(Path.home())
    if sys.platform == "darwin":
        cache, data = f"{home}/Library/Caches", f"{home}/Library"
    else:
        cache, data = variables.get("XDG_CACHE_HOME") or f"{home}/.cache", f"{home}/.local/share"
    names = {name: value for name, value in variables.items() if value.startswith("/")}
    names |= {"HOME": home, "cache": cache, "data": data}
    search = variables.get("PATH", os.defpath)
    found = []
    for tool, *places in _CACHES:
        folder = _first(places, names)
        if folder and (os.path.isdir(folder) or _is_installed(tool, search)):
            found.append(Path(folder))
    return [*found, *(_pnpm_locks() if _is_installed("pnpm", search) else ())]


def _pnpm_locks() -> Iterator[Path]:
    """Yield the folders of the locks on its store. They are in /tmp, where anyone could have put a link."""
    for name in ("pnpm-store-operation-locks", "pnpm-dir-locks"):
        folder = Path(f"/tmp/{name}-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                yield folder


def _first(places: list[str], names: Mapping[str, str]) -> str | None:
    for place in places:
        with suppress(KeyError):
            return place.format_map(names)
    return None


@lru_cache(maxsize=256)
def _is_installed(tool: str, search: str) -> bool:
    if tool in ("pnpm", "yarn", "bun") and shutil.which("npx", path=search):
        return True  # `init` has npx fetch one that is missing.
    return shutil.which(tool, path=search) is not None
