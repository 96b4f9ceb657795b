"""Redirecting paths from the user's checkout to a worktree, so that checks test the right files.

That covers paths in environment variables, programs on PATH that are symlinks, and symlinks that setup made.
For checks, the sandbox covers all other ways there.
A build folder holds files made from a checkout, so each worktree gets one of its own.
"""

import os
import re
import shlex
import stat
import threading
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from harness.core.paths import Resolver, is_inside, parents
from harness.repo.repository import Repository
from harness.repo.worktrees import list_worktrees
from harness.settings.reader import STEERS_KEYS
from harness.worktrees.records import Records, digest
from harness.worktrees.setup_files import SetupFiles

BUILDS = ".harness-build"
"""The folder in a worktree that replaces shared build folders."""
BUILD_VARIABLE = re.compile(
    r"(.*_)?(TARGET|BUILD|OUT|OUTPUT)_?(DIR|FOLDER|PATH|ROOT)|.*OBJDIR.*|.*BUILD_OUTPUT", re.IGNORECASE
)
_NEVER_REDIRECTED = re.compile(r"HOME|TMPDIR|PWD|_|HARNESS_.*")
_CLOUD_LOGIN = re.compile(r"(AWS|AZURE|CLOUDSDK|GOOGLE)_.*")
# A path starts a value, an entry of a list or a word, or follows an option such as -I, or a URL's scheme.
_BEFORE_PATH = r"""(?:^|[\s:;,='"(@])(?:-[A-Za-z]+|file://|[\w+]+:///)?"""
_REST_OF_PATH = r"""[^\s:;,'")]*"""

_Identity = tuple[int, int] | None
"""A file's device and inode, if it exists."""


def is_login(name: str) -> bool:
    """Return whether an environment variable holds a login, or chooses the server that an agent calls."""
    return bool(STEERS_KEYS.fullmatch(name) or _CLOUD_LOGIN.fullmatch(name))


class _Search:
    """Finds which checkout a path is in. It caches what it reads from disk, so use it for one pass only."""

    def __init__(self, checkouts: Mapping[_Identity, Path]) -> None:
        self.disk = Resolver()
        self._checkouts = checkouts
        self._others: set[str] = set()

    def checkout_of(self, real_path: str) -> str | None:
        """Return the checkout that contains a path.

        It compares inodes, since the disk may ignore case or be mounted twice.
        """
        for folder in (real_path, *parents(real_path)):
            if folder in self._others:
                continue
            identity = _identity(folder)
            known = self._checkouts.get(identity) if identity else None
            # The inode of a deleted checkout may have been reused.
            if known and _identity(known) == identity:
                return folder
            self._others.add(folder)
        return None


class Redirects:
    """Rewrites paths inside any checkout of one repository to the same place in a worktree."""

    def __init__(self, records: Records) -> None:
        self._repo = records.repo
        self._trees = records.trees
        self._shims: dict[str, Path | None] = {}

    def variables(self, given: Mapping[str, str], chosen: set[str], worktree: Path) -> dict[str, str]:
        """Return the environment variables that must differ in this worktree.

        The `chosen` ones were set for worktrees on purpose. They may name what only the checkout has.
        """
        redirected, search = {}, _Search(self._identities)
        for name, value in (_cargo_folders(self._repo, given) | dict(given)).items():
            if _NEVER_REDIRECTED.fullmatch(name):
                continue
            deliberate = name in chosen or is_login(name)
            own = self._redirect_value(search, value, worktree, only_existing=deliberate)
            builds = not deliberate and BUILD_VARIABLE.fullmatch(name)
            if builds and own == value and os.path.isabs(value) and not Path(value).is_relative_to(worktree):
                own = str(worktree / BUILDS / name)
                with suppress(OSError):
                    (worktree / BUILDS).mkdir()
            if own != value:
                redirected[name] = own
        if "TURBO_CACHE_DIR" not in given and _shares_turbo_cache(worktree):
            redirected["TURBO_CACHE_DIR"] = ".turbo/cache"
        with suppress(OSError):
            ignore_builds(worktree)
        folders = redirected.get("PATH", given.get("PATH", "")).split(os.pathsep)
        entries = [entry for folder in folders for entry in self._with_shims(folder, worktree)]
        if "PATH" in given and entries != folders:
            redirected |= {"PATH": os.pathsep.join(entries), "HARNESS_WORKTREE": str(worktree)}
        return redirected

    def relink(self, made: SetupFiles) -> list[str]:
        """Redirect the symlinks that setup made.

        Return those to a folder that only a checkout has. Blocking.
        """
        shared = []
        for name, stamp in made.made.items():
            link = made.root / name
            if not (stamp and stat.S_ISLNK(stamp[0])):
                continue
            target = os.path.realpath(link)
            if not (own := self.counterpart(target, made.root)):
                continue
            if own.exists() and own.resolve().is_relative_to(made.root):
                link.unlink()
                link.symlink_to(own)
                made.made[name] = made.stamp(name)
            elif os.path.isdir(target):
                shared.append(name)
        return shared

    def command(self, command: str, worktree: Path) -> str:
        """Rewrite the checkout paths in a shell command to the worktree, where it has the same files."""

        def redirected(match: re.Match[str]) -> str:
            own = self.counterpart(match["path"], worktree)
            if not (own and own.exists()):
                return match[0]
            quote = _open_quote(command[: match.start("path")])
            slash = "/" if match["path"].endswith("/") else ""
            path = shlex.quote(f"{own}{slash}")
            word = f"{quote}{path}{quote}" if path.startswith("'") else path
            return match[0].replace(match["path"], word)

        return self._paths.sub(redirected, command)

    def counterpart(self, path: str, worktree: Path) -> Path | None:
        """Return the same place in the worktree, if the path leads into another checkout."""
        return self._counterpart(_Search(self._identities), path, worktree)

    def _counterpart(self, search: _Search, path: str, worktree: Path) -> Path | None:
        path = os.path.expanduser(path)
        if not os.path.isabs(path):
            return None
        locations = [search.disk.real(path)]
        if search.disk.links(path) and not os.path.isdir(path):
            # A virtualenv's python is a symlink, so its own location counts first.
            folder, name = os.path.split(path)
            locations.insert(0, os.path.normpath(os.path.join(search.disk.real(folder), name)))
        for location in locations:
            if is_inside(location, [str(worktree), str(self._repo.common)]):
                return None
            if checkout := search.checkout_of(location):
                own = worktree / Path(location).relative_to(checkout)
                # A repository of dotfiles holds all of the user's tools, and tracks few of them.
                return own if own.exists() or not Path.home().resolve().is_relative_to(checkout) else None
        return None

    def _redirect_value(self, search: _Search, value: str, worktree: Path, only_existing: bool) -> str:
        def redirect(match: re.Match[str]) -> str:
            own = self._counterpart(search, match["path"], worktree)
            if not own or (only_existing and not own.exists()):
                return match[0]
            slash = "/" if match["path"].endswith("/") else ""
            return f"{match['before']}{own}{slash}"

        return self._paths.sub(redirect, value) if "/" in value else value

    @cached_property
    def untracked(self) -> dict[Path, list[str]]:
        """The untracked and ignored paths of this checkout and the main one. A folder's ends in a slash.

        A checkout of the home folder is left out, as it holds all of the user's tools. Blocking.
        """
        repo = self._repo
        main = [repo.common.parent] if repo.common.name == ".git" and not repo.enabled("core.bare") else []
        own = [repo.root] if repo.root != repo.common and (repo.root / ".git").is_file() else []
        return {
            root: (repo if root == repo.root else Repository(root, repo.common)).git.fields(
                "ls-files", "-z", "--others", "--directory"
            )
            for root in (*main, *own)
            if not Path.home().resolve().is_relative_to(root)
        }

    @cached_property
    def _identities(self) -> dict[_Identity, Path]:
        return {_identity(checkout): checkout for checkout in self._checkouts}

    @cached_property
    def _checkouts(self) -> list[Path]:
        """All checkouts of the repository, the deepest first, since one may be inside another."""
        found = {self._repo.root, *(one.path.resolve() for one in list_worktrees(self._repo))}
        return sorted(found, key=lambda path: len(path.parts), reverse=True)

    @cached_property
    def _paths(self) -> re.Pattern[str]:
        """The pattern for a path. It ends at a space, unless the space is in the name of a checkout."""
        starts = "|".join([*(re.escape(str(path)) for path in self._checkouts), "~/", "/(?!/)"])
        return re.compile(f"(?P<before>{_BEFORE_PATH})(?P<path>(?:{starts}){_REST_OF_PATH})")

    def _with_shims(self, folder: str, worktree: Path) -> list[str]:
        expanded = os.path.expanduser(folder)
        if not os.path.isabs(expanded) or is_inside(expanded, [str(worktree)]):
            return [str(worktree / expanded)]
        if folder not in self._shims:
            real = os.path.realpath(expanded)  # /bin is often /usr/bin, which has hundreds of symlinks.
            if real not in self._shims:
                self._shims[real] = self._write_shims(dict(self._symlinked_programs(real, worktree)))
            self._shims[folder] = self._shims[real]
        shims = self._shims[folder]
        return [str(shims), folder] if shims else [folder]

    def _symlinked_programs(self, folder: str, worktree: Path) -> Iterator[tuple[str, str]]:
        """Yield each symlink in a PATH folder to a tracked file, as `npm link` makes, with that file."""
        disk, checkouts = Resolver(), tuple(map(str, self._checkouts))
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                target = disk.real(entry.path) if entry.is_symlink() else ""
                if target.startswith(checkouts) and (own := self.tracked(target, worktree)):
                    yield entry.name, own

    def tracked(self, path: str, worktree: Path) -> str | None:
        """Return the name in the repository of a checkout's file, if git tracks it."""
        if own := self.counterpart(path, worktree):
            name = str(own.relative_to(worktree))
            if self._repo.git("--literal-pathspecs", "ls-files", "--", name):
                return name
        return None

    def _write_shims(self, programs: dict[str, str]) -> Path | None:
        """Write shims that run the worktree's version of these programs, and return their folder.

        They are scripts because the shell skips a dangling symlink, and would then find the checkout's
        program.
        """
        if not programs:
            return None
        script = '#!/bin/sh\nexec "$HARNESS_WORKTREE"/{} "$@"\n'
        return self.folder_of({name: script.format(shlex.quote(path)) for name, path in programs.items()})

    def folder_of(self, scripts: dict[str, str]) -> Path:
        """Return a folder outside all worktrees that holds these scripts, by name."""
        folder = self._trees / ".programs" / digest(scripts)[:16]
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in scripts.items():
            draft = folder / f".{os.getpid()}-{threading.get_ident()}"
            draft.write_text(text)
            draft.chmod(0o755)
            draft.replace(folder / name)
        return folder


def ignore_builds(worktree: Path) -> None:
    """Have git ignore the worktree's own build folders, if it has any. Raises on a full disk."""
    if (worktree / BUILDS).is_symlink():
        return
    rules = worktree / BUILDS / ".gitignore"
    with suppress(FileNotFoundError, NotADirectoryError, FileExistsError, PermissionError):
        if rules.is_file() and not rules.stat().st_size:  # A full disk or a crash leaves it so.
            rules.unlink()
        with rules.open("x") as file:
            file.write("*\n")


def _identity(path: str | Path) -> _Identity:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _cargo_folders(repo: Repository, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the build folders in Cargo's config files, as the environment variables that override them."""
    found = {}
    for folder in (Path(variables.get("CARGO_HOME") or Path.home() / ".cargo"), repo.root / ".cargo"):
        with suppress(OSError, ValueError, AttributeError):  # Cargo will say what is wrong with it.
            build = tomllib.loads((folder / "config.toml").read_text()).get("build", {})
            for kind in ("target", "build"):
                if path := build.get(f"{kind}-dir"):
                    found[f"CARGO_BUILD_{kind.upper()}_DIR"] = os.path.normpath(folder.parent / str(path))
    return found


def _shares_turbo_cache(worktree: Path) -> bool:
    """Return whether Turborepo would use the cache in the user's checkout, as it does unless one is named."""
    for name in ("turbo.json", "turbo.jsonc"):
        with suppress(OSError):
            if (worktree / name).is_file():
                return b'"cacheDir"' not in (worktree / name).read_bytes()
    return False


def _open_quote(start: str) -> str:
    """Return the quote that the start of a shell command leaves open, if any."""
    for quote in ("", "'", '"'):
        with suppress(ValueError):
            shlex.split(start + quote)
            return quote
    return ""
