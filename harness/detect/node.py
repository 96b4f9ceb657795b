"""Node projects: npm, pnpm, Yarn or Bun, with the scripts of package.json."""

import re
from contextlib import suppress
from typing import NamedTuple

from harness.core.errors import HarnessError
from harness.detect.commands import ci_scripts, own_commands
from harness.detect.folder import UNPINNED, Folder, Toolchain

PACKAGE = "package.json"
SOURCE = re.compile(r"\.([cm]?[jt]sx?|vue|svelte)$")
GATES = (
    re.compile(r"((test|check|lint):)?(format|fmt|prettier)([:-]check)?"),
    re.compile(r"((test|check):)?(es)?lint([:-]check)?"),
    re.compile(r"((test|check|lint)[:-])?(types?([:-]?check)?|tsc)"),
    re.compile(r"check"),
)
"""The names of the scripts that check the format, lint, check types, or do all that."""
HOOK_FILES = re.compile(
    r"\.(husky|githooks)/[\w-]+|\.?(lefthook|lintstagedrc|lint-staged|pre-commit-config)[\w.]*"
)
CHECKS_FORMAT = re.compile(r"--check|--list-different| -[cl]\b|dprint check|biome (ci|check|format)")
CHECKS_TYPES = re.compile(r"\b(tsc|tsgo|tsd|flow|svelte-check|type-?check|check-types|turbo|nx)\b")
DELEGATES_TO_WORKSPACES = re.compile(
    r" -r\b|--(recursive|filter|workspaces?)\b|\b(workspaces?|turbo|nx|lerna) "
)
NO_PRODUCT = re.compile(r"example|fixture|template|playground")
UNFIT = {
    r"--(fix|write|apply)\b(?!-dry)|prettier[^&;]* -w\b": "changes files",
    r"--watch(All)?\b(?!=false)": "never ends",
    r"\b(playwright|cypress|karma|wdio|web-test-runner|testcafe)\b": "needs a browser",
}


class PackageManager(NamedTuple):
    """One package manager's lock file, and its arguments for what we need of it."""

    lock_file: str
    install_locked: str
    relock: str
    in_workspaces: str


MANAGERS = {
    "pnpm": PackageManager(
        "pnpm-lock.yaml", "install --frozen-lockfile", "install --lockfile-only --no-frozen-lockfile", "-r {}"
    ),
    "yarn": PackageManager(
        "yarn.lock", "install --frozen-lockfile", "install --ignore-scripts", "workspaces run {}"
    ),
    "bun": PackageManager(
        "bun.lock", "install --frozen-lockfile", "install --lockfile-only", "--filter '*' {}"
    ),
    "npm": PackageManager(
        "package-lock.json", "ci", "install --package-lock-only", "run {} --workspaces --if-present"
    ),
}
YARN_2 = PackageManager(
    "yarn.lock", "install --immutable", "install --mode=update-lockfile", "workspaces foreach --all run {}"
)


def node(folder: Folder) -> Toolchain | None:
    """Return the toolchain of a folder whose package.json is Node's."""
    if PACKAGE not in folder.files or not _is_for_node(folder):
        return None
    name, program, manager = _manager(folder)
    locked = manager.lock_file in folder.committed
    install = f"{program} {manager.install_locked if locked else 'install'}"
    found = Toolchain(
        f"Node ({name})", [install, *folder.ignore_commands("node_modules")], needs=program.split()[0]
    )
    found.lock_files[manager.lock_file] = f"{program} {manager.relock}"
    workspaces = "workspaces" in folder.table(PACKAGE) or "pnpm-workspace.yaml" in folder.files
    members = [path for path in folder.files if workspaces and path.endswith(f"/{PACKAGE}")]
    scripts = _scripts(folder, members)
    test = _test_script(scripts)
    chosen = [*_gates(scripts), *filter(None, [test])]
    uncalled = _uncalled(folder, scripts)
    fit = [script for script in chosen if not _objection(script, scripts) and script not in uncalled]
    builds_itself = fit == [test] and "build" in _runs(test, scripts)
    if "build" in scripts and not builds_itself and _imports_its_build(folder, members):
        found.checks.append(f"{program} run build")
    for script in chosen:
        if any(
            script in _runs(other, scripts) for other in fit if other != script and (locked or other == test)
        ):
            continue
        # With CI set, test runners run once and do not watch. `bun test` is not the script of that name.
        command = f"{program} test" if script == "test" and name != "bun" else f"{program} run {script}"
        objection = _objection(script, scripts)
        if script in uncalled:
            objection = objection or "neither CI nor a hook was seen to run it"
        if script != test and not locked:
            objection = objection or UNPINNED
        found.add(f"CI=true {command}" if script == test else command, objection)
    if not test and any(folder.matches(member, rb'"test"\s*:(?!.*no test specified)') for member in members):
        found.checks.append(f"CI=true {program} {manager.in_workspaces.format('test')}")
    elif not test:
        found.untested = f'{PACKAGE} has no test script. Once it has, add "{name} test".'
    return found


def _is_for_node(folder: Folder) -> bool:
    """Return whether Node has any work here. Other tools, such as clib and Unity, use that file name too."""
    if folder.table(PACKAGE).keys() & {"scripts", "workspaces", "devDependencies", "packageManager"}:
        return True
    lock_files = {manager.lock_file for manager in MANAGERS.values()}
    return bool(folder.files & {*lock_files, "pnpm-workspace.yaml"}) or any(map(SOURCE.search, folder.files))


def _manager(folder: Folder) -> tuple[str, str, PackageManager]:
    """Return the package manager's name, the command that starts it here, and its arguments."""
    name, _, version = str(folder.table(PACKAGE).get("packageManager", "")).partition("+")[0].partition("@")
    if name not in MANAGERS:
        locked = (name for name, manager in MANAGERS.items() if manager.lock_file in folder.files)
        name, version = "pnpm" if "pnpm-workspace.yaml" in folder.files else next(locked, "npm"), ""
    version = version if re.fullmatch(r"\d[\w.-]*", version) else ""
    modern = name == "yarn" and (".yarnrc.yml" in folder.files or version[:2] not in ("", "1."))
    manager = YARN_2 if modern else MANAGERS[name]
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


def _scripts(folder: Folder, members: list[str]) -> dict[str, str]:
    """Return the scripts by name. One that delegates to workspaces also gets the text of theirs."""
    scripts = {name: str(text) for name, text in folder.table(PACKAGE, "scripts").items()}
    for name in [name for name, text in scripts.items() if DELEGATES_TO_WORKSPACES.search(text)]:
        for member in sorted(path for path in members if not NO_PRODUCT.search(path)):
            with suppress(HarnessError):  # A template's manifest need not be JSON.
                scripts[name] += f" ; {folder.table(member, 'scripts').get(name, '')}"
    return scripts


def _test_script(scripts: dict[str, str]) -> str:
    """Return the test script, preferring one that can run here. `npm init` writes one that only fails."""
    names = ("test", "test:unit", "test:node", "test:ci", "test:run", "unit")
    real = [
        name for name in names if scripts.get(name, "").strip() and "no test specified" not in scripts[name]
    ]
    return next((name for name in real if not _objection(name, scripts)), real[0] if real else "")


def _gates(scripts: dict[str, str]) -> list[str]:
    """Return at most one script of each kind, preferring one that changes no files."""
    found = []
    for names, does in zip(GATES, (CHECKS_FORMAT, None, CHECKS_TYPES, None), strict=True):
        named = [name for name in scripts if names.fullmatch(name)]
        named = [name for name in named if not does or does.search(_whole_text(name, scripts))]
        found += sorted(named, key=lambda name: (bool(_objection(name, scripts)), len(name)))[:1]
    return found


def _uncalled(folder: Folder, scripts: dict[str, str]) -> set[str]:
    """Return the format and lint scripts that a project with CI leaves out, and so may not pass."""
    if not any(ci_scripts(folder)):
        return set()
    callers = [*own_commands(folder), *map(folder.text, filter(HOOK_FILES.fullmatch, folder.files))]
    callers += [str(folder.table(PACKAGE, key)) for key in ("husky", "simple-git-hooks", "lint-staged")]
    text = "\n".join(callers).replace("\n", " ; ")
    called = _runs("", scripts | {"": text})
    styles = (name for name in scripts if any(names.fullmatch(name) for names in GATES[:2]))
    return {name for name in styles if name not in called and scripts[name] not in text}


def _runs(script: str, scripts: dict[str, str]) -> list[str]:
    """List a script and all that it starts: by name, by a pattern such as test:*, or as its pre and post."""
    found = [script] if script in scripts else []
    for name in found:
        words = re.findall(
            r"[\w:*.-]+",
            " ".join(re.findall(r"(?:npm|yarn|bun|turbo|run-[sp]|\bnr)\b[^&;|]*", scripts[name])),
        )
        starts = tuple(word.rstrip("*.") for word in words if word.endswith((":*", ":**", ":.*")))
        named = {*words, f"pre{name}", f"post{name}", *_matched_by_pnpm(scripts[name], scripts)}
        found += [
            other for other in scripts if other not in found and (other in named or other.startswith(starts))
        ]
    return found


def _matched_by_pnpm(text: str, scripts: dict[str, str]) -> list[str]:
    """List the scripts that a text starts by a regular expression, as in `pnpm run /^test:/`."""
    found = []
    for pattern in re.findall(r"""\bpnpm(?: run| -\S+)* ['"]?/(\S+)/(?=['"\s;&]|$)""", text):
        with suppress(re.error):  # It is written for JavaScript.
            found += [name for name in scripts if re.search(pattern, name)]
    return found


def _whole_text(script: str, scripts: dict[str, str]) -> str:
    return " ; ".join(scripts[name] for name in _runs(script, scripts))


def _objection(script: str, scripts: dict[str, str]) -> str | None:
    """Return why a script cannot be a check, or None. A test script may also fix the formatting."""
    found = (why for mark, why in UNFIT.items() if re.search(mark, _whole_text(script, scripts)))
    return next((why for why in found if not (script == "test" and why == "changes files")), None)


def _imports_its_build(folder: Folder, members: list[str]) -> bool:
    """Return whether checks may need build output: a member's, or a library's whose CI builds first."""
    built = rb'"(main|module|types|import|default|\.)"\s*:\s*"(\./)?(dist|lib|build)/'
    if members:
        return any(folder.matches(member, built) for member in members)
    steps = re.findall(r"\b(?:npm|pnpm|yarn|bun)(?: run)? (build|test)\b", "\n".join(ci_scripts(folder)))
    return folder.matches(PACKAGE, built) and "test" in steps and "build" in steps[: steps.index("test")]
