"""Node projects: npm, pnpm, Yarn or Bun, with the scripts of package.json."""

import posixpath
import re
import shlex
from typing import NamedTuple

from harness.detect.calls import Call
from harness.detect.folder import Folder
from harness.detect.package_scripts import PACKAGE, members, scripts
from harness.detect.toolchain import Default, Toolchain
from harness.detect.tools import Kind

SOURCE = re.compile(r"\.([cm]?[jt]sx?|vue|svelte)$")
TEST_FILE = re.compile(r"[._](test|spec)\.[cm]?[jt]sx?$")
SCRIPTS: list[tuple[Kind, str]] = [
    ("build", r"build"),
    ("lint", r"((test|check|lint):)?(format|fmt|prettier)([:-]check)?"),
    ("lint", r"((test|check):)?(es)?lint([:-]check)?"),
    ("types", r"((test|check|lint)[:-])?(types?([:-]?check)?|tsc)"),
    ("types", r"check"),
    ("test", r"test(:(unit|node|ci|run))?|unit"),
]
"""The names of the scripts that are checks, in the order in which they run."""
NO_PRODUCT = re.compile(r"example|fixture|template|playground|(^|/)(docs?|website|bench\w*)$")


class PackageManager(NamedTuple):
    """One package manager's files, and its arguments for what we need of it."""

    lock_file: str
    marker: str
    """What it leaves in node_modules."""
    install_locked: str
    relock: str
    start: str
    in_workspaces: str = ""


_FROZEN = "install --frozen-lockfile"
MANAGERS = {
    "pnpm": PackageManager(
        "pnpm-lock.yaml",
        ".modules.yaml",
        _FROZEN,
        "install --lockfile-only --no-frozen-lockfile",
        "exec",
        "-r {}",
    ),
    "yarn": PackageManager("yarn.lock", ".yarn-integrity", _FROZEN, "install --ignore-scripts", "run"),
    "bun": PackageManager("bun.lock", ".bun", _FROZEN, "install --lockfile-only", "x", "run --filter '*' {}"),
    "npm": PackageManager(
        "package-lock.json",
        ".package-lock.json",
        "ci",
        "install --package-lock-only",
        "exec --",
        "run {} --workspaces --if-present",
    ),
}
YARN_2 = PackageManager("yarn.lock", "", "install --immutable", "install --mode=update-lockfile", "run")


class Node(Toolchain):
    """A package, or a workspace with its members."""

    def __init__(self, folder: Folder, place: str) -> None:
        self._name, self._program, self._manager = _manager(folder)
        super().__init__(f"Node ({self._name})", folder, place, ("node",))
        self._locked = self._manager.lock_file in folder.committed
        self.lock_files[self._manager.lock_file] = f"{self._program} {self._manager.relock}"
        inner = [name for name in members(folder) if not NO_PRODUCT.search(name)]
        for kind, names in SCRIPTS:
            self.defaults.append(Default(kind, self._scripts(folder, kind, names)))
            having = {name: self._scripts(folder.inner(name), kind, names) for name in inner}
            if kind in ("build", "test") and self._manager.in_workspaces and any(having.values()):
                self.defaults.append(
                    Default(kind, [f"{self._name} {self._manager.in_workspaces.format(kind)}"])
                )
            self.defaults += [Default(kind, found, name) for name, found in having.items() if kind != "lint"]
        if self._name == "bun" and any(map(TEST_FILE.search, folder.files)) and "bun:test" in self._a_test():
            self.defaults.append(Default("test", ["bun test"]))
        if not any(default.scripts for default in self.defaults if default.kind == "test"):
            self.untested = f'{PACKAGE} has no test script. Once it has, add "{self._name} test".'

    def _a_test(self) -> str:
        return self.folder.text(min(filter(TEST_FILE.search, self.folder.files)))

    def _scripts(self, folder: Folder, kind: Kind, names: str) -> list[str]:
        # `npm init` writes a test script that only fails.
        known = [
            name for name, text in scripts(folder).items() if text.strip() and "no test specified" not in text
        ]
        if kind == "build" and any(path.startswith("dist/") for path in folder.committed):
            return []  # It would rewrite committed files.
        found = sorted((name for name in known if re.fullmatch(names, name)), key=len)
        # `bun test` is not the script of that name.
        return [
            f"{self._name} {'' if one == 'test' and self._name != 'bun' else 'run '}{one}" for one in found
        ]

    def install(self) -> list[str]:
        if not self.folder.installed(self._program.split()[0]):
            return []
        install = f"{self._program} {self._manager.install_locked if self._locked else 'install'}"
        return [install, *self.folder.ignore_commands("node_modules")]

    def command(self, call: Call) -> str:
        program, *rest = call.words
        if program == self._name:
            text = " ".join([self._program, *rest])
        elif program in MANAGERS and call.parts and (name := self._plain_script(call)):
            text = f"{self._program} run {shlex.quote(name)}"
        elif program in (*MANAGERS, "node", "deno") or "/" in program.lstrip("@")[:2]:
            text = " ".join(call.words)
        elif not call.guessed and not self._depends_on(program):
            text = " ".join(["npx --yes", *call.words])
        else:
            text = " ".join([self._program, self._manager.start, *call.words])
        # With CI set, test runners run once and do not watch.
        is_test = call.kind == "test" or any(leaf.kind == "test" for leaf in call.leaves())
        return f"CI=true {text}" if is_test else text

    def _plain_script(self, call: Call) -> str:
        """Return the script that another package manager starts, if this project's would do the same."""
        name, *more = [one for one in call.args[1:] if one != "run"] or [""]
        places = self.folder.above(posixpath.relpath(call.folder, self.place), PACKAGE)
        known = scripts(self.folder.inner([*places, "."][0]))
        # Yarn from version 2 and pnpm before 9 would skip these.
        skips = self._name in ("yarn", "pnpm") and known.keys() & {f"pre{name}", f"post{name}"}
        return "" if more or (call.args[0] == "npm" and (skips or name == "t")) else name

    def _depends_on(self, program: str) -> bool:
        name = {"tsc": "typescript", "nuxi": "nuxt", "ng": "@angular/cli"}.get(program, program)
        return any(name in self.folder.text(file) for file in (PACKAGE, self._manager.lock_file))

    def missing(self, call: Call) -> str:
        started = self.command(call).removeprefix("CI=true ").split()[0]
        needed = (self._program.split()[0], started)
        return next((one for one in needed if "/" not in one and not self.folder.installed(one)), "")

    def is_pinned(self, call: Call) -> bool:
        return self._locked


def is_for_node(folder: Folder) -> bool:
    """Return whether Node has any work here. Other tools, such as clib and Unity, use that file name too."""
    if folder.table(PACKAGE).keys() & {"scripts", "workspaces", "devDependencies", "packageManager"}:
        return True
    lock_files = {manager.lock_file for manager in MANAGERS.values()}
    return bool(folder.files & {*lock_files, "pnpm-workspace.yaml"}) or any(map(SOURCE.search, folder.files))


def _manager(folder: Folder) -> tuple[str, str, PackageManager]:
    """Return the package manager's name, the command that starts it here, and its arguments."""
    name, _, version = str(folder.table(PACKAGE).get("packageManager", "")).partition("+")[0].partition("@")
    if name not in MANAGERS:
        signs = {"pnpm-workspace.yaml": "pnpm", "bun.lockb": "bun", "bunfig.toml": "bun"}
        signs |= {manager.lock_file: name for name, manager in MANAGERS.items()}
        named = [name for file, name in signs.items() if file in folder.files]
        used = [
            one for one in named or MANAGERS if (folder.path / "node_modules" / MANAGERS[one].marker).exists()
        ]
        name, version = [*used, *named, "npm"][0], ""
    version = version if re.fullmatch(r"\d[\w.-]*", version) else ""
    modern = name == "yarn" and (".yarnrc.yml" in folder.files or version[:2] not in ("", "1."))
    manager = YARN_2 if modern else MANAGERS[name]
    if name == "bun" and "bun.lockb" in folder.files:
        manager = manager._replace(lock_file="bun.lockb")
    if name == "npm" or folder.installed(name) or not folder.installed("npx"):
        return name, name, manager
    # Unlike corepack, npx also puts it on the PATH of the scripts, which often call it again.
    if modern and not folder.matches(".yarnrc.yml", rb"^yarnPath"):
        return name, f"npx --yes --package @yarnpkg/cli-dist@{version or 'latest'} yarn", manager
    if name == "yarn":
        version = "1"
    elif name == "pnpm" and not version:  # A later pnpm refuses an earlier one's lock file.
        formats = {"7": rb"^lockfileVersion: '?5", "8": rb"^lockfileVersion: '?6"}
        version = next(
            (major for major, mark in formats.items() if folder.matches(manager.lock_file, mark)), "10"
        )
    return name, f"npx --yes {name}@{version or 'latest'}", manager
