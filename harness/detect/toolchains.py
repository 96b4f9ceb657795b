"""The search for all toolchains of a repository, and the simpler ones: Go, Rust, Maven, Gradle and make."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from harness.core.errors import HarnessError
from harness.detect.commands import own_commands, targets
from harness.detect.folder import UNPINNED, Folder, Toolchain
from harness.detect.node import node
from harness.detect.python import bare_python, declared_python

NOT_THE_PRODUCT = {
    *("doc", "docs", "website", "example", "examples", "bench", "benchmark", "benchmarks"),
    *("fixtures", "fuzz", "test", "tests", "third_party", "vendor"),
}
GRADLE_FILES = {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}


def find_toolchains(root: Folder) -> list[Toolchain]:
    """Find each kind at the root, or else one folder down, as in backend/ and frontend/."""
    tops = {path.partition("/")[0] for path in root.files if "/" in path} - NOT_THE_PRODUCT
    inner = {name: root.inner(name) for name in sorted(tops) if name.isprintable() and name[0] != "."}
    found = []
    for detect in (declared_python, node, _go, _rust, _java):
        if here := _if_installed(detect(root), root):
            found.append(here)
        else:
            found += filter(None, (_part(detect, name, folder) for name, folder in inner.items()))
    tested = any(not toolchain.untested for toolchain in found)
    runner = _task_runner(root, tested)
    if not (found or runner.checks):
        found += filter(None, [_if_installed(_cmake(root), root) or bare_python(root)])
    return [*found, runner] if runner.checks or runner.doubtful else found


def _if_installed(found: Toolchain | None, folder: Folder) -> Toolchain | None:
    """Return a toolchain as it is, or with its checks only suggested where its program is missing."""
    if not found or not found.needs or folder.installed(found.needs):
        return found
    commands = [" && ".join([*found.setup[:1], check]) for check in found.checks]
    doubtful = dict.fromkeys(commands, f"{found.needs} is not installed")
    return Toolchain(found.name, doubtful=doubtful, untested=found.untested)


def _task_runner(folder: Folder, tested: bool) -> Toolchain:
    """Suggest the project's check targets. `make test` becomes a check if no toolchain has tests."""
    found = Toolchain("")
    named = targets(folder)
    usual = (f"{program} {name}" for name in ("test", "check", "tests") for program in ("make", "just"))
    tests = next((command for command in usual if command in named and not tested), None)
    for command, name in named.items():
        program = command.split()[0]
        if not folder.installed(program):
            doubt = f"{program} is not installed"
        elif program in ("make", "just"):
            doubt = "it may need programs that `setup` does not install"
        else:
            doubt = "slow: it makes environments of its own"
        if command == tests and folder.installed(program):
            found.name, found.checks = program, [command]
        elif command == tests or not name.startswith("test"):
            found.doubtful[command] = doubt
    return found


def _part(detect: Callable[[Folder], Toolchain | None], name: str, folder: Folder) -> Toolchain | None:
    """Return a subfolder's toolchain, with commands that run from the root.

    A folder is skipped if its manifest is broken, as a template's is, or if it has no tests and no lock file.
    """
    try:
        found = _if_installed(detect(folder), folder)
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
        doubtful={enter + command: doubt for command, doubt in found.doubtful.items()},
        lock_files={f"{name}/{file}": enter + command for file, command in found.lock_files.items()},
    )


def _go(folder: Folder) -> Toolchain | None:
    if "go.mod" not in folder.files:
        return None
    found = Toolchain("Go", checks=["go vet ./..."], lock_files={"go.sum": "go mod tidy"}, needs="go")
    if any(name.startswith(".golangci.") for name in folder.files):
        found.add(
            "golangci-lint run", UNPINNED if folder.installed("golangci-lint") else "it is not installed"
        )
    found.checks.append("go test ./...")
    return found


def _rust(folder: Folder) -> Toolchain | None:
    if "Cargo.toml" not in folder.files:
        return None
    # Unlike `cargo generate-lockfile`, this keeps the versions that are locked already.
    lock_files = {"Cargo.lock": "cargo update --workspace"}
    found = Toolchain("Rust", folder.ignore_commands("target"), [], lock_files, ["target/"], needs="cargo")
    pinned = any(
        folder.matches(name, rb"\d\.\d+|nightly-\d") for name in ("rust-toolchain", "rust-toolchain.toml")
    )
    commands = own_commands(folder)
    for tool, form in (("fmt", r"cargo fmt [\w -]*--check"), ("clippy", r"cargo clippy[\w :=-]*")):
        if command := next((command for command in commands if re.fullmatch(form, command)), None):
            doubt = None if pinned or tool == "fmt" else UNPINNED  # A stable rustfmt keeps its format.
            found.add(command, doubt if folder.installed(f"cargo-{tool}") else "it is not installed")
    found.checks.append("cargo test --workspace")
    return found


def _java(folder: Folder) -> Toolchain | None:
    """Return Maven or Gradle. A project that has both gets the one that is installed."""
    options = list(filter(None, (_maven(folder), _gradle(folder))))
    usable = [found for found in options if folder.installed(found.needs)]
    return next(iter(usable or options), None)


def _maven(folder: Folder) -> Toolchain | None:
    if "pom.xml" not in folder.files:
        return None
    found = Toolchain("Maven", folder.ignore_commands("target"), needs="mvn")
    maven = "mvn -B -q"
    if not folder.installed("mvn") and folder.installed("./mvnw"):
        # It downloads Maven, and the sandbox does not let it write the home folder.
        maven = "MAVEN_USER_HOME=$PWD/target/m2 ./mvnw -B -q -Dmaven.repo.local=target/m2/repository"
        found.needs, found.keep = "java", ["target/m2/"]
    found.checks = [f"{maven} test"]
    if folder.matches("pom.xml", rb"(checkstyle|spotless|spotbugs|pmd|failsafe)-(maven-)?plugin"):
        found.doubtful[f"{maven} verify -Dgpg.skip"] = "slow: it adds linters or integration tests"
    return found


def _gradle(folder: Folder) -> Toolchain | None:
    if not folder.files & GRADLE_FILES:
        return None
    wrapped = folder.installed("./gradlew")
    # Gradle writes all over its home folder, which the sandbox does not allow.
    check = f"{'./gradlew' if wrapped else 'gradle'} --no-daemon -q -g .gradle/home check"
    setup = [*folder.ignore_commands(".gradle"), *folder.ignore_commands("build")]
    return Toolchain("Gradle", setup, [check], keep=[".gradle/"], needs="java" if wrapped else "gradle")


def _cmake(folder: Folder) -> Toolchain | None:
    if not folder.matches("CMakeLists.txt", rb"(?i)enable_testing|include *\( *CTest"):
        return None
    check = "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure"
    return Toolchain("CMake", folder.ignore_commands("build"), [check], keep=["build/"], needs="cmake")
