"""Node, Go and Rust projects, and the search for all toolchains of a repository."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.settings.detection.folder import Folder, Toolchain
from harness.settings.detection.python import bare_python, declared_python

PACKAGE = "package.json"
NOT_THE_PRODUCT = {"doc", "docs", "example", "examples", "fixtures", "test", "tests", "third_party", "vendor"}


class PackageManager(NamedTuple):
    lock_file: str
    install_locked: str
    relock: str
    test_workspaces: str


MANAGERS = {
    "pnpm": PackageManager(
        "pnpm-lock.yaml",
        "pnpm install --frozen-lockfile",
        "pnpm install --lockfile-only --no-frozen-lockfile",
        "pnpm -r test",
    ),
    "yarn": PackageManager(
        "yarn.lock",
        "yarn install --frozen-lockfile",
        "yarn install --ignore-scripts",
        "yarn workspaces run test",
    ),
    "npm": PackageManager(
        "package-lock.json", "npm ci", "npm install --package-lock-only", "npm test --workspaces --if-present"
    ),
}
YARN_2 = PackageManager(
    "yarn.lock",
    "yarn install --immutable",
    "yarn install --mode=update-lockfile",
    "yarn workspaces foreach --all run test",
)


def find_toolchains(root: Folder) -> list[Toolchain]:
    """Each kind is looked for at the root, and else one folder down, as in backend/ and frontend/."""
    tops = {path.partition("/")[0] for path in root.files if "/" in path} - NOT_THE_PRODUCT
    inner = {name: root.inner(name) for name in sorted(tops) if name.isprintable() and name[0] != "."}
    found = []
    for detect in (declared_python, _node, _go, _rust):
        if here := detect(root):
            found.append(here)
        else:
            found += filter(None, (_part(detect, name, folder) for name, folder in inner.items()))
    return found or list(filter(None, [bare_python(root)]))


def _part(detect: Callable[[Folder], Toolchain | None], name: str, folder: Folder) -> Toolchain | None:
    """A folder with a broken manifest is a template, and one with neither tests nor a lock file some tool."""
    try:
        found = detect(folder)
    except HarnessError:
        return None
    if not found or (found.untested and not folder.files & found.lock_files.keys()):
        return None
    enter = f"cd {shlex.quote(f'./{name}')} && "
    return replace(
        found,
        name=f"{found.name} in {name}/",
        setup=[enter + command for command in found.setup],
        checks=[enter + command for command in found.checks],
        lock_files={f"{name}/{file}": enter + command for file, command in found.lock_files.items()},
    )


def _node(folder: Folder) -> Toolchain | None:
    if PACKAGE not in folder.files:
        return None
    name, _, version = str(folder.table(PACKAGE).get("packageManager", "")).partition("@")
    if name not in MANAGERS:
        locked = (name for name, manager in MANAGERS.items() if manager.lock_file in folder.files)
        name = "pnpm" if "pnpm-workspace.yaml" in folder.files else next(locked, "npm")
    modern = name == "yarn" and (".yarnrc.yml" in folder.files or (version and not version.startswith("1.")))
    manager = YARN_2 if modern else MANAGERS[name]
    install = manager.install_locked if manager.lock_file in folder.committed else f"{name} install"
    found = Toolchain(f"Node ({name})", [install, *folder.hiding("node_modules")])
    found.lock_files[manager.lock_file] = manager.relock
    found.checks = [f"{name} run typecheck"] if "typecheck" in folder.table(PACKAGE, "scripts") else []
    workspaces = "workspaces" in folder.table(PACKAGE) or "pnpm-workspace.yaml" in folder.files
    members = (path for path in folder.files if path.endswith(f"/{PACKAGE}"))
    # With CI set, test runners run once and do not watch.
    if _has_tests(folder):
        found.checks.append(f"CI=true {name} test")
    elif workspaces and any(
        folder.holds(member, rb'"test"\s*:(?!.*no test specified)') for member in members
    ):
        found.checks.append(f"CI=true {manager.test_workspaces}")
    else:
        found.untested = f'{PACKAGE} has no test script. Once it has, add "{name} test".'
    return found


def _has_tests(folder: Folder) -> bool:
    """`npm init` writes a script that only fails."""
    script = str(folder.table(PACKAGE, "scripts").get("test", ""))
    return bool(script.strip()) and "no test specified" not in script


def _go(folder: Folder) -> Toolchain | None:
    if "go.mod" not in folder.files:
        return None
    return Toolchain("Go", checks=["go vet ./...", "go test ./..."], lock_files={"go.sum": "go mod tidy"})


def _rust(folder: Folder) -> Toolchain | None:
    if "Cargo.toml" not in folder.files:
        return None
    # Unlike `cargo generate-lockfile`, this keeps the versions that are locked already.
    lock_files = {"Cargo.lock": "cargo update --workspace"}
    return Toolchain("Rust", folder.hiding("target"), ["cargo test --workspace"], lock_files, ["target/"])
