"""Python projects: uv, Poetry or pip, with pytest, Django's runner or unittest."""

import re
import shlex
from pathlib import PurePosixPath

from harness.settings.detection.folder import Folder, Toolchain

PYPROJECT = "pyproject.toml"
FOR_TESTS = ("test", "tests", "testing", "dev")
REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_/](base|dev|local|tests?|testing))?\.txt")
TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
PIP = ".venv/bin/pip install -q"
# For an application that is not a package, which `pip install .` would try to build.
DEPENDENCIES = (
    """.venv/bin/python -c 'import tomllib; """
    """print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\\n")'"""
    f" | {PIP} -r /dev/stdin"
)


def declared_python(folder: Folder) -> Toolchain | None:
    declared = folder.files & {PYPROJECT, "setup.py", "manage.py"} or _requirements(folder)
    return _toolchain(folder) if declared else None


def bare_python(folder: Folder) -> Toolchain | None:
    """Code with no manifest at all."""
    return _toolchain(folder) if any(name.endswith(".py") for name in folder.files) else None


def _toolchain(folder: Folder) -> Toolchain:
    tests = sorted(filter(TEST_FILE.fullmatch, folder.files))
    runner = _runner(folder, tests)
    pytest = "pytest" in runner
    if "uv.lock" in folder.files or folder.table(PYPROJECT, "tool", "uv"):
        found, interpreter = _uv(folder, pytest)
    elif "poetry.lock" in folder.files or "poetry" in folder.table(PYPROJECT, "tool"):
        found, interpreter = _poetry(folder, pytest)
    else:
        found, interpreter = _pip(folder, pytest)
    check = f"{interpreter} {runner}"
    if pytest and not tests:
        check += " || [ $? = 5 ]"
        found.untested = "pytest exits 5 while there are no tests. Drop the `|| ...` once there are."
    found.checks = [check]
    if not folder.ignores(folder.path / "__pycache__" / "x.pyc"):
        found.env["PYTHONDONTWRITEBYTECODE"] = "1"
    if "src" in {name.partition("/")[0] for name in folder.files} and not _is_package(folder):
        found.env["PYTHONPATH"] = "src"
    return found


def _runner(folder: Folder, tests: list[str]) -> str:
    configured = [PYPROJECT, "setup.cfg", "setup.py", "tox.ini", *_requirements(folder)]
    named = any(PurePosixPath(name).name in ("conftest.py", "pytest.ini") for name in folder.files)
    if named or any(folder.holds(name, b"pytest") for name in configured):
        return "-m pytest -q"
    if "manage.py" in folder.files:
        return "manage.py test --noinput"
    # unittest passes over what it cannot find, so it is chosen only where it finds every test.
    classes = all(
        folder.holds(one, b"TestCase") and not folder.holds(one, b"^def test|pytest") for one in tests
    )
    folders = {PurePosixPath(name).parent for name in tests}
    if not (classes and len(folders) == 1 and all(PurePosixPath(name).match("test*") for name in tests)):
        return "-m pytest -q"
    start = folders.pop()
    packaged = all(f"{one}/__init__.py" in folder.files for one in (start, *start.parents)[:-1])
    return "-m unittest" if packaged else f"-m unittest discover -s {shlex.quote(str(start))}"


def _uv(folder: Folder, pytest: bool) -> tuple[Toolchain, str]:
    options = [f"--extra {name}" for name in _extras(folder)]
    options += [f"--group {name}" for name in _groups(folder) if name != "dev"]
    lacking = " --with pytest" if pytest and not _declares_pytest(folder) else ""
    found = Toolchain("Python (uv)", [" ".join(["uv sync", *options])], lock_files={"uv.lock": "uv lock"})
    return found, f"uv run{lacking} python"


def _poetry(folder: Folder, pytest: bool) -> tuple[Toolchain, str]:
    setup = [" ".join(["poetry install", *(f"--extras {name}" for name in _extras(folder))])]
    setup += ["poetry run pip install -q pytest"] if pytest and not _declares_pytest(folder) else []
    found = Toolchain("Python (Poetry)", setup, lock_files={"poetry.lock": "poetry lock"})
    found.env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"  # The sandbox lets it write nowhere else.
    return found, "poetry run python"


def _pip(folder: Folder, pytest: bool) -> tuple[Toolchain, str]:
    wanted, before = [f"-r {name}" for name in _requirements(folder)], []
    if _is_package(folder):
        extras = ",".join(_extras(folder))
        wanted.append(f"-e '.[{extras}]'" if extras else "-e .")
    elif folder.table(PYPROJECT, "project").get("dependencies"):
        before.append(DEPENDENCIES)
    if groups := _groups(folder):
        before.append(f"{PIP} 'pip>=25.1'")  # The first with --group.
        wanted += [f"--group {name}" for name in groups]
    wanted += ["pytest"] if pytest else []
    if not (wanted or before):
        return Toolchain("Python"), "python3"
    install = [" ".join([PIP, *wanted])] if wanted else []
    setup = ["python3 -m venv .venv", *folder.hiding(".venv"), *before, *install]
    return Toolchain("Python (pip)", setup), ".venv/bin/python"


def _is_package(folder: Folder) -> bool:
    pyproject = folder.table(PYPROJECT)
    laid_out = "project" in pyproject and any(name.startswith("src/") for name in folder.files)
    return "setup.py" in folder.files or "build-system" in pyproject or laid_out


def _declares_pytest(folder: Folder) -> bool:
    return folder.holds(PYPROJECT, rb"""["']pytest|^pytest\s*=""")


def _requirements(folder: Folder) -> list[str]:
    return sorted(filter(REQUIREMENTS.fullmatch, folder.files))


def _extras(folder: Folder) -> list[str]:
    return [name for name in FOR_TESTS if name in folder.table(PYPROJECT, "project", "optional-dependencies")]


def _groups(folder: Folder) -> list[str]:
    return [name for name in FOR_TESTS if name in folder.table(PYPROJECT, "dependency-groups")]
