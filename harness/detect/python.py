"""Python projects: uv, Poetry or pip, with their linters, and pytest, Django's runner or unittest."""

import re
import shlex
from collections import Counter
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.detect.commands import Hook, hooks, own_commands, tox_needs
from harness.detect.folder import UNPINNED, Folder, Toolchain

PYPROJECT = "pyproject.toml"
FOR_TESTS = ("test", "tests", "testing", "dev")
REQUIREMENTS = re.compile(r"((dev|tests?)[-_/])?requirements([-_/](base|dev|local|tests?|testing))?\.txt")
LOCK_FILES = {"uv.lock", "poetry.lock", "pdm.lock"}
LINTERS = (
    ("ruff", "ruff format", "--check", ("ruff-format",)),
    ("black", "black", "--check", ("black",)),
    ("isort", "isort", "--check", ("isort",)),
    ("ruff", "ruff check", "", ("ruff", "ruff-check")),
    ("flake8", "flake8", "", ("flake8",)),
    ("pylint", "pylint", "", ()),
    ("mypy", "mypy", "", ("mypy",)),
    ("pyright", "pyright", "", ()),
    ("ty", "ty check", "", ()),
)
"""A package, its command, the option that keeps it from changing files, and its hooks in pre-commit."""
SLOW = {"pylint": "slow", "pyright": "slow: it downloads Node"}
LAUNCHER = (
    r"(?:\w+=\S* |(?:uv|poetry|pdm|hatch|pipx|just) run(?: --\S+(?: \w+)??)* |uvx "
    r"|\S*python3? -I?m |\S*/bin/)*"
)
NOT_FOR_TESTS = re.compile(r"python$|sphinx|furo|mkdocs|pre-commit|tox|jupyter|ipython|towncrier")
TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
REPORTING = ("-v", "-q", "-r", "--verbose", "--color", "--cov", "--durations", "--junit", "--tb")
"""The prefixes of the pytest options that change only its report."""
TAKES_A_VALUE = re.compile(r"(--(?:ignore(?:-glob)?|deselect|doctest-glob|cov(?:-report|-config)?)) (?!-)")
PIP = ".venv/bin/pip install -q"
# A test that starts the project's own program by name must not find the machine's copy.
IN_VENV = "PATH=$PWD/.venv/bin:$PATH .venv/bin/"
# pip reads no lock file of uv or Poetry. This lists the packages that one holds in a single version.
CONSTRAINTS = (
    r"""awk -F'"' '/^\[\[package\]\]/ { getline; p = $2; getline; if (/^version/) { n[p]++; v[p] = $2 } }"""
    r""" END { for (p in n) if (n[p] == 1) print p "==" v[p] }'"""
)
# For an application that is not a package, which `pip install .` would try to build.
DEPENDENCIES = (
    """.venv/bin/python -c 'import tomllib; """
    """print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\\n")'"""
    f" | {PIP} -r /dev/stdin"
)


def declared_python(folder: Folder) -> Toolchain | None:
    """Return the toolchain of a folder that has a manifest or a requirements file."""
    declared = folder.files & {PYPROJECT, "setup.py", "manage.py"} or _requirements(folder)
    return _toolchain(folder) if declared else None


def bare_python(folder: Folder) -> Toolchain | None:
    """Return the toolchain of code that has no manifest at all."""
    return _toolchain(folder) if any(name.endswith(".py") for name in folder.files) else None


class Linter(NamedTuple):
    """A linter or type checker that the project runs."""

    package: str
    command: str
    version: str | None
    """The one that the project pins."""
    doubt: str | None = None


def _toolchain(folder: Folder) -> Toolchain:
    tests = sorted(filter(TEST_FILE.fullmatch, folder.files))
    runner = _runner(folder, tests)
    pytest = "pytest" in runner
    commands, locked = own_commands(folder), _locked_versions(folder)
    linters = _linters(folder, commands, locked)
    if ("uv.lock" in folder.files or folder.table(PYPROJECT, "tool", "uv")) and folder.installed("uv"):
        found, interpreter = _uv(folder, pytest, linters, locked)
    elif _uses_poetry(folder) and folder.installed("poetry"):
        found, interpreter = _poetry(folder, pytest, linters, locked)
    else:
        found, interpreter = _pip(folder, pytest, linters, locked)
    doctests = _doctest_arguments(folder, commands) if pytest else []
    check = " ".join([interpreter, runner, *(doctests or (_test_folders(commands, tests) if pytest else ()))])
    if pytest and not (tests or doctests):
        check += " || [ $? = 5 ]"
        found.untested = "pytest exits 5 while there are no tests. Drop the `|| ...` once there are."
    found.checks.append(check)
    if not folder.ignores(folder.path / "__pycache__" / "x.pyc"):
        found.env["PYTHONDONTWRITEBYTECODE"] = "1"
    if "src" in {name.partition("/")[0] for name in folder.files} and not _is_package(folder):
        found.env["PYTHONPATH"] = "src"
    return found


def _runner(folder: Folder, tests: list[str]) -> str:
    configured = [PYPROJECT, "setup.cfg", "setup.py", "tox.ini", *_requirements(folder)]
    named = any(PurePosixPath(name).name in ("conftest.py", "pytest.ini") for name in folder.files)
    if named or any(folder.matches(name, b"pytest") for name in configured):
        return "-m pytest -q"
    if "manage.py" in folder.files:
        return "manage.py test --noinput"
    # unittest silently skips what it cannot find, so it is chosen only where it finds every test.
    classes = all(
        folder.matches(one, b"TestCase") and not folder.matches(one, b"^def test|pytest") for one in tests
    )
    folders = {PurePosixPath(name).parent for name in tests}
    if not (classes and len(folders) == 1 and all(PurePosixPath(name).match("test*") for name in tests)):
        return "-m pytest -q"
    start = folders.pop()
    packaged = all(f"{one}/__init__.py" in folder.files for one in (start, *start.parents)[:-1])
    return "-m unittest" if packaged else f"-m unittest discover -s {shlex.quote(str(start))}"


def _test_folders(commands: list[str], tests: list[str]) -> list[str]:
    """Return the folder that the project gives pytest, where files elsewhere only look like tests."""
    given = (re.search(r"\bpy\.?test\b.* (?:\./)?(tests?|testing)/?( |$)", command) for command in commands)
    name = next((found[1] for found in given if found), None)
    inside = [path for path in tests if path.startswith(f"{name}/")]
    return [name] if name and inside and inside != tests else []


def _doctest_arguments(folder: Folder, commands: list[str]) -> list[str]:
    """Return what selects the tests in the project's first call of pytest that also runs doctests.

    Its paths and exclusions come too, since pytest imports every module that it searches for doctests.
    """
    calls = (re.fullmatch(rf"{LAUNCHER}(?:coverage run -m )?py\.?test (.*)", command) for command in commands)
    arguments = next((call[1] for call in calls if call and "--doctest-" in call[1]), "")
    try:
        words = shlex.split(TAKES_A_VALUE.sub(r"\1=", arguments))
    except ValueError:
        return []
    kept = []
    for word in words:
        if word.startswith(REPORTING):
            continue
        is_path = not word.startswith("-") and (folder.path / word).exists()
        if not (is_path or word.startswith(("--doctest-", "--ignore", "--deselect"))):
            return []  # A variable or a plugin's option: the rest may not work without it.
        kept.append(shlex.quote(word))
    return kept


def _linters(folder: Folder, commands: list[str], locked: dict[str, str]) -> list[Linter]:
    """List the linters that the project runs, with its own arguments, and those that it only configures."""
    found, configured = [], hooks(folder)
    for package, start, checks, hook_ids in LINTERS:
        hook = next((hook for hook in configured if hook.id in hook_ids), None)
        version = locked.get(package)
        if calls := _calls(commands, start, checks):
            linter = Linter(package, calls[0], version or (hook.version if hook else None))
        elif hook:
            # pre-commit's own version is the one that the code has passed.
            linter = _from_hook(hook, package, start, checks)
        elif package in folder.table(PYPROJECT, "tool") and start in ("ruff check", "mypy"):
            linter = Linter(
                package, f"{start} .", version, "configured, but no script or CI was seen to run it"
            )
        else:
            continue
        doubt = linter.doubt or SLOW.get(package) or (None if linter.version else UNPINNED)
        # Under `fix = true` it would fix the check's own copy, and pass.
        command = linter.command.replace("ruff check", "ruff check --no-fix")
        if package == "flake8":  # The only one that walks into a virtualenv.
            command += _skipping_virtualenv(folder)
        found.append(linter._replace(command=command, doubt=doubt))
    return found


def _skipping_virtualenv(folder: Folder) -> str:
    """Return a flake8 option that skips .venv without overriding the project's own exclude list."""
    config = "\n".join(map(folder.text, (".flake8", "setup.cfg", "tox.ini")))
    if "venv" in config:
        return ""
    return " --exclude=.venv" if re.search(r"extend.exclude", config) else " --extend-exclude=.venv"


def _calls(commands: list[str], start: str, checks: str) -> list[str]:
    """List the project's calls of one linter that only check, and have nothing but plain words."""
    found = []
    for command in commands:
        call = re.fullmatch(rf"{LAUNCHER}({start}(?: [\w./=,-]+)*)", command)
        words = call[1].split() if call else []
        checking = not checks or {checks, "--diff", "--check-only"}.intersection(words)
        if call and checking and not {"--fix", "--version", "--install-types"}.intersection(words):
            found.append(" ".join(word for word in words if not word.startswith("--output-format=")))
    return [call.replace("--diff", checks) if checks and checks not in call else call for call in found]


def _from_hook(hook: Hook, package: str, start: str, checks: str) -> Linter:
    kept = [word for word in hook.arguments if not re.search("fix|^--check$", word)]
    if start == "ruff check":  # The hook gives it only Python files.
        kept.append("--extend-exclude=*.toml")
    command = shlex.join([*start.split(), *filter(None, [checks]), *kept, "."])
    alike = package in ("ruff", "black", "isort") and not hook.narrowed
    return Linter(package, command, hook.version, None if alike else "pre-commit runs it in a way of its own")


def _uv(folder: Folder, pytest: bool, linters: list[Linter], locked: dict[str, str]) -> tuple[Toolchain, str]:
    found = Toolchain("Python (uv)", lock_files={"uv.lock": "uv lock"})
    extras, groups = _extras(folder), _groups(folder)
    declared = {name: _declared(folder, [name], []) for name in folder.table(PYPROJECT, "dependency-groups")}
    for linter in linters:
        having = sorted(
            (name for name in declared if linter.package in declared[name]), key=lambda n: len(declared[n])
        )
        is_locked = linter.version == locked.get(linter.package)
        if is_locked and having and not linter.doubt and not set(having).intersection(groups):
            groups.append(having[0])
        present = is_locked and linter.package in _declared(folder, groups, extras)
        added = "" if present else f" --with {_pinned(linter.package, linter.version)}"
        found.add(f"uv run{added} {linter.command}", linter.doubt)
    options = [f"--extra {name}" for name in extras] + [f"--group {name}" for name in groups if name != "dev"]
    found.setup = [" ".join(["uv sync", *options, *(["--all-packages"] if _members(folder) else [])])]
    lacking = " --with pytest" if pytest and not _declares_pytest(folder) else ""
    return found, f"uv run{lacking} python"


def _poetry(
    folder: Folder, pytest: bool, linters: list[Linter], locked: dict[str, str]
) -> tuple[Toolchain, str]:
    groups = folder.table(PYPROJECT, "tool", "poetry", "group")
    optional = [f"--with {name}" for name in FOR_TESTS if groups.get(name, {}).get("optional")]
    setup = [" ".join(["poetry install", *(f"--extras {name}" for name in _extras(folder)), *optional])]
    found = Toolchain("Python (Poetry)", setup, lock_files={"poetry.lock": "poetry lock"})
    declared = _declared(folder, _groups(folder), _extras(folder))
    missing = [
        one for one in linters if one.package not in declared or one.version != locked.get(one.package)
    ]
    wanted = _add_linters(found, linters, missing, "poetry run ", "poetry run pip install -q")
    if pytest and not _declares_pytest(folder):
        wanted.append("pytest")
    if wanted:
        found.setup.append(" ".join(["poetry run pip install -q", *wanted]))
    found.env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"  # The sandbox lets it write nowhere else.
    return found, "poetry run python"


def _pip(
    folder: Folder, pytest: bool, linters: list[Linter], locked: dict[str, str]
) -> tuple[Toolchain, str]:
    """Build the toolchain for pip, which is also the fallback when uv or Poetry is missing."""
    found = Toolchain("Python (pip)")
    wanted, before = [f"-r {shlex.quote(name)}" for name in _requirements(folder)], []
    extras, groups = _extras(folder), _groups(folder)
    if _is_package(folder):
        wanted.append(f"-e '.[{','.join(extras)}]'" if extras else "-e .")
    elif folder.table(PYPROJECT, "project").get("dependencies"):
        before.append(DEPENDENCIES)
    if len(groups) > 1:  # Beside a group for tests, `dev` only adds tools that may not install here.
        groups = [name for name in groups if name != "dev"]
    if groups:
        before.append(f"{PIP} 'pip>=25.1'")  # The first with --group.
        wanted += [f"--group {name}" for name in groups]
    wanted += [f"-e {shlex.quote(member)}" for member in _members(folder)]
    wanted += _poetry_packages(folder, whole=not _is_package(folder)) + (["pytest"] if pytest else [])
    if not (extras or groups or _uses_poetry(folder)):
        needs = tox_needs(folder, "deps")
        wanted += [
            re.sub(r"^-([rc]) ?", r"-\1 ", one) if one[0] == "-" else shlex.quote(one) for one in needs
        ]
    tools = _add_linters(found, linters, linters, IN_VENV, PIP)
    if not (wanted or before or linters):
        return Toolchain("Python"), "python3"
    if wanted and (lock_file := min(folder.committed & LOCK_FILES, default=None)):
        before.append(f"{CONSTRAINTS} {lock_file} > .venv/locked.txt")
        wanted.insert(0, "-c .venv/locked.txt")
        pins = {_pinned(*pin) for pin in locked.items()}
        tools = [tool.partition("==")[0] if tool in pins else tool for tool in tools]
        wanted += [tool for tool in tools if "==" not in tool]
    # Apart, since pre-commit may pin another version than the rest of the project does.
    tools = [tool for tool in tools if tool not in wanted]
    install = [" ".join([PIP, *dict.fromkeys(words)]) for words in (wanted, tools) if words]
    found.setup = ["python3 -m venv .venv", *folder.ignore_commands(".venv"), *before, *install]
    return found, f"{IN_VENV}python"


def _add_linters(
    found: Toolchain, linters: list[Linter], missing: list[Linter], run: str, install: str
) -> list[str]:
    """Add the linters as checks, and return what `setup` must install. A suggestion installs its own."""
    for linter in linters:
        first = f"{install} {_pinned(linter.package, linter.version)} && "
        found.add((first if linter.doubt and linter in missing else "") + run + linter.command, linter.doubt)
    return [*dict.fromkeys(_pinned(one.package, one.version) for one in missing if not one.doubt)]


def _is_package(folder: Folder) -> bool:
    pyproject = folder.table(PYPROJECT)
    if folder.table(PYPROJECT, "tool", "poetry").get("package-mode") is False:
        return False
    laid_out = "project" in pyproject and any(name.startswith("src/") for name in folder.files)
    return "setup.py" in folder.files or "build-system" in pyproject or laid_out


def _members(folder: Folder) -> list[str]:
    """List the folders of the packages in a uv workspace."""
    workspace = folder.table(PYPROJECT, "tool", "uv", "workspace")
    names = (name.removesuffix(f"/{PYPROJECT}") for name in folder.files if name.endswith(f"/{PYPROJECT}"))

    def named(name: str, key: str) -> bool:
        return any(PurePosixPath("/", name).match(f"/{glob}") for glob in workspace.get(key, ()))

    return sorted(f"./{name}" for name in names if named(name, "members") and not named(name, "exclude"))


def _uses_poetry(folder: Folder) -> bool:
    return "poetry.lock" in folder.files or "poetry" in folder.table(PYPROJECT, "tool")


def _declares_pytest(folder: Folder) -> bool:
    return folder.matches(PYPROJECT, rb"""["']pytest|^pytest\s*=""")


def _requirements(folder: Folder) -> list[str]:
    return sorted(filter(REQUIREMENTS.fullmatch, folder.files))


def _extras(folder: Folder) -> list[str]:
    """List the extras that the tests need: by their names, or because tox installs them."""
    declared = {*folder.table(PYPROJECT, "project", "optional-dependencies")}
    older = folder.text("setup.py") + folder.text("setup.cfg")
    declared.update(re.findall(r"""^\W*(\w+)["']?\s*[:=]""", older.partition("extras_require")[2], re.M))
    return [name for name in dict.fromkeys([*FOR_TESTS, *tox_needs(folder, "extras")]) if name in declared]


def _groups(folder: Folder) -> list[str]:
    names = dict.fromkeys([*FOR_TESTS, *tox_needs(folder, "dependency_groups")])
    return [name for name in names if name in folder.table(PYPROJECT, "dependency-groups")]


def _declared(folder: Folder, groups: list[str], extras: list[str]) -> set[str]:
    """Return the packages of these dependency groups and extras, and of Poetry's groups for development."""
    all_groups = folder.table(PYPROJECT, "dependency-groups")
    all_extras = folder.table(PYPROJECT, "project", "optional-dependencies")
    groups, entries = list(groups), [entry for name in extras for entry in all_extras.get(name, ())]
    for name in groups:
        entries += all_groups.get(name, ())
        included = (entry.get("include-group") for entry in entries if isinstance(entry, dict))
        groups += [other for other in included if other and other not in groups]
    names = (re.split(r"[^\w.-]", entry)[0] for entry in entries if isinstance(entry, str))
    return {*map(_normal, names), *_poetry_packages(folder, whole=False)}


def _poetry_packages(folder: Folder, *, whole: bool) -> list[str]:
    """List Poetry's packages for development. `whole` adds those of the project itself."""
    paths = [("dev-dependencies",), *(("group", name, "dependencies") for name in FOR_TESTS)]
    paths += [("dependencies",)] if whole else []
    tables = (folder.table(PYPROJECT, "tool", "poetry", *path) for path in paths)
    # A table means a package with a condition or a source of its own.
    names = (name for table in tables for name, wanted in table.items() if isinstance(wanted, str))
    return [_normal(name) for name in names if not NOT_FOR_TESTS.match(_normal(name))]


def _locked_versions(folder: Folder) -> dict[str, str]:
    """Return the version of each package that the project pins to one, in a lock file or with ==."""
    locks = "\n".join(map(folder.text, sorted(LOCK_FILES)))
    pins = re.findall(r'^name = "([^"]+)"\nversion = "([\w.]+)"', locks, re.M)
    if not pins:
        lists = (name for name in folder.files if re.fullmatch(r"[^/]*requirements[^/]*(/[^/]*)?\.txt", name))
        text = "\n".join(map(folder.text, [PYPROJECT, "setup.py", "setup.cfg", "tox.ini", *lists]))
        pins = re.findall(r"([A-Za-z][\w.-]*)(?:\[[\w,]+\])? ?== ?(\d[\w.]*\w)(?![\w.*])", text)
    versions = Counter(name for name, _ in {(_normal(name), version) for name, version in pins})
    return {_normal(name): version for name, version in pins if versions[_normal(name)] == 1}


def _pinned(package: str, version: str | None) -> str:
    return shlex.quote(f"{package}=={version}" if version else package)


def _normal(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
