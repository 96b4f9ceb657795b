"""The ignored files that programs make. Any other ignored file is taken for somebody's own."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from harness.core.patterns import matches
from harness.worktrees.redirects import BUILDS

CACHES = (
    *("__pycache__/", "*.py[co]", ".*_cache/", ".*-cache/", ".cache/", ".hypothesis/", ".coverage"),
    *(".tox/", ".nox/", ".eslintcache", ".stylelintcache", "*.tsbuildinfo", ".turbo/", ".vite/"),
    *(".gradle/", ".nyc_output/", ".DS_Store", f"/{BUILDS}/"),
)
"""Caches, which tools recreate by themselves."""
PACKAGES = ("node_modules/", "bower_components/", "site-packages/", "*.egg-info/", "Pods/")
"""What package managers install."""
_BUILD_FOLDERS = (
    *("build/", "_build/", "build-*/", "cmake-build-*/", "CMakeFiles/", "dist/", "dist-*/", "out/"),
    *("target/", "obj/", ".next/", ".nuxt/", ".svelte-kit/"),
)
"""Folders for what a build makes of the project's own source."""
BUILT = (
    *_BUILD_FOLDERS,
    *("coverage/", "htmlcov/", "site/", "_site/", "*-report/", "*-static/", "/public/", "staticfiles/"),
    *("/vendor/", "/deps/"),
)
"""Folders that a build usually fills, though a project may have source in one of the same name."""
GENERATED = (
    *("gen/", "*generated*", "*.gen.*", "*.g.*", "*.min.*", "*bundle.*", "*.pb.*", "*_pb2*", "_version.py"),
    *("*-env.d.ts", "*.map", "*.log", "*.pid", "*.[oa]", "*.so", "*.class", "*.dll", "*.pdb", "*.exe"),
    *("coverage.xml", "coverage.out", "junit.xml"),
)
OUTPUT = (*BUILT, *GENERATED, "output/", "tmp/", "temp/", "cache/", ".*/")
"""All that is more likely a program's output than somebody's work."""
MOST_FILES = 200
"""A folder with more files was filled by a program."""
_COMPILED = (".js", ".mjs", ".cjs", ".d.ts", ".c", ".cpp", ".h", ".css")
_COMPILABLE = (
    ".ts",
    ".tsx",
    ".mts",
    ".cts",
    ".jsx",
    ".coffee",
    ".vue",
    ".svelte",
    ".pyx",
    ".scss",
    ".y",
    ".l",
)


def is_tools_folder(folder: Path) -> bool:
    """Return whether a folder marks itself as a cache or a virtual environment."""
    return any(os.path.exists(folder / mark) for mark in ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"))


def in_tools_folder(root: Path, path: str) -> bool:
    """Return whether a path is or lies in such a folder. Git lists what is inside one that ignores itself."""
    return any(
        is_tools_folder(root / one) for one in (PurePosixPath(path), *PurePosixPath(path).parents[:-1])
    )


def is_program(file: Path) -> bool:
    """Return whether a file is a compiled program, for Linux or macOS."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK | os.X_OK)):
        return False
    with file.open("rb") as stream:
        return stream.read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def is_build(root: Path, path: str) -> bool:
    """Return whether an untracked path of a checkout seems to be built from that checkout's source."""
    if not path.endswith("/"):
        return not os.path.islink(root / path) and is_program(root / path)
    return matches(_BUILD_FOLDERS, f"{Path(path).name}/") and not os.path.exists(root / path / "pyvenv.cfg")


def may_be_compiled(path: str) -> bool:
    return path.endswith(_COMPILED)


def compilable_stems(tracked: Iterable[str]) -> set[str]:
    """Return the names that a compiler gives its output for these files, such as `a` for `src/a.ts`."""
    return {stem(path) for path in tracked if path.endswith(_COMPILABLE)}


def stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
