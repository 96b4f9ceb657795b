import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness.api.init import draft_settings
from harness.core.errors import HarnessError
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.settings.reader import user_file
from tests.support import drafts
from tests.support.drafts import BIN, IGNORED, PIP, PYTEST, VENV, drafted, package, suggested
from tests.support.project import Project

installed = drafts.installed
UNITTEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test_ok(self): assert app.ok\n"
PACKAGE = '[build-system]\n[project]\nname = "a"\noptional-dependencies.test = ["pytest"]\n'


@pytest.mark.parametrize(
    ("files", "install", "checks"),
    [
        ({}, [], []),
        ({"test_a.py": UNITTEST}, [], ["python3 -m unittest"]),
        ({"my tests/test_a.py": UNITTEST}, [], ["python3 -m unittest discover -s 'my tests'"]),
        ({"test_b.py": UNITTEST, **PYTEST}, [VENV, PIP + "pytest"], [BIN + "python -m pytest -q"]),
        (
            {"a.py": ""},
            [VENV, PIP + "pytest"],
            ["export PATH=$PWD/.venv/bin:$PATH && python -m pytest -q || [ $? = 5 ]"],
        ),
        (
            {"manage.py": "import django", "requirements.txt": "django"},
            [VENV, PIP + "-r requirements.txt"],
            [
                BIN + "python manage.py makemigrations --check --dry-run",
                BIN + "python manage.py test --noinput",
            ],
        ),
        (
            {"uv.lock": "", **PYTEST, "pyproject.toml": ""},
            ["uv sync", "uv pip install -q pytest"],
            ["uv run python -m pytest -q"],
        ),
        (
            {"poetry.lock": "", **PYTEST, "pyproject.toml": PACKAGE},
            [VENV, "poetry install --extras test"],
            ["poetry run python -m pytest -q"],
        ),
        ({"package.json": package('echo "Error: no test specified" && exit 1')}, ["npm install"], []),
        ({"package.json": "\ufeff" + package(), "package-lock.json": ""}, ["npm ci"], ["CI=true npm test"]),
        (
            {"package.json": package(), "yarn.lock": ""},
            ["yarn install --frozen-lockfile"],
            ["CI=true yarn test"],
        ),
        (
            {"package.json": package(packageManager="yarn@4.1.0"), "yarn.lock": ""},
            ["yarn install --immutable"],
            ["CI=true yarn test"],
        ),
        (
            {"Cargo.toml": "", "tools/requirements.txt": "", "template/package.json": "{{"},
            [],
            ["cargo test --workspace"],
        ),
        (
            {"my api/go.mod": "", "web/package.json": package(), "docs/requirements.txt": ""},
            ["cd ./web && npm install"],
            [
                "cd ./web && CI=true npm test",
                "cd './my api' && go vet ./...",
                "cd './my api' && go test ./...",
            ],
        ),
    ],
)
def test_setup_and_checks_fit_the_project(project, installed, files, install, checks):
    project.commit(IGNORED | files)
    settings = drafted(project)
    assert (settings.install, settings.checks) == (install, checks)


LOCK = "".join(f'[[package]]\nname = "{name}"\nversion = "1.2"\n' for name in ("mypy", "pytest", "ruff"))
GROUPS = '[build-system]\n[dependency-groups]\ndev = ["pytest", "ruff"]\ntyping = ["mypy>=1"]\n'
LOCKED = IGNORED | PYTEST | {"uv.lock": LOCK, "pyproject.toml": GROUPS}


@pytest.mark.parametrize(
    "files",
    [
        {".github/workflows/ci.yml": "on: push\njobs: {a: {steps: [run: uvx ruff check src && mypy src]}}"},
        {"Makefile": "S = src\nf:\n\truff check --fix\nlint:\n\t@ruff check $(S)\n\tmypy src"},
        {"justfile": 'dir := "src"\nlint:\n  uv run --group a ruff check {{dir}}\n  mypy {{ dir }}\n'},
        {"tox.ini": "[testenv:lint]\ncommands =\n  ruff check {posargs:src}\n  lint: mypy src {posargs}\n"},
        {"tox.toml": '[env.lint]\ncommands = [["ruff", "check", "src"], ["mypy", "src", {}]]'},
        {
            "noxfile.py": '@nox.session\ndef lint(s):\n s.run("ruff", "check", "src", *s.posargs)\n'
            ' s.run("mypy", "src")\n'
        },
        {
            "pyproject.toml": GROUPS
            + '[tool.poe.tasks]\na = "mypy src"\nlint.sequence = [{cmd = "ruff check src"}, "a"]'
        },
        {"scripts/check": 'F="src"\nmypy . || true\nruff check $F\nmypy ${F}\n'},
    ],
)
def test_linters_are_run_as_the_project_runs_them(project, installed, files):
    project.commit(LOCKED | files)
    settings = drafted(project)
    assert settings.install == ["uv sync --group typing"]
    assert settings.checks == [
        "uv run ruff check --no-fix src",
        "uv run mypy src",
        "uv run python -m pytest -q",
    ]


def test_without_uv_pip_installs_the_versions_that_the_project_pins(project, installed):
    installed()
    hook = f"repos:\n- rev: {'a' * 40}  # frozen: v0.9.1\n  hooks:\n  - id: ruff-format\n"
    project.commit(LOCKED | {".pre-commit-config.yaml": hook, "Makefile": "types:\n\tmypy\n"})
    settings = drafted(project)
    assert settings.install[-2:] == [
        PIP + "-c .venv/locked.txt -e . --group dev --group typing",
        PIP + "ruff==0.9.1",
    ]
    project.write({".venv/x": "", "uv.lock": LOCK + '[[package]]\nname = "ruff"\nversion = "2"\n'})
    subprocess.run(settings.install[-3], shell=True, cwd=project.path, env={"PATH": os.defpath}, check=True)
    assert sorted(project.read(".venv/locked.txt").split()) == ["mypy==1.2", "pytest==1.2"]
    assert settings.checks[:2] == [BIN + "mypy", BIN + "ruff format --check ."]
    assert settings.rule_for("uv.lock") is None


def test_a_pip_check_finds_the_virtualenvs_programs_before_the_machines(project, installed, tmp_path):
    installed("app")
    project.commit(IGNORED | PYTEST)
    (check,) = drafted(project).checks
    programs = tmp_path / "a worktree/.venv/bin"
    programs.mkdir(parents=True)
    for name, script in {"python": "app", "app": "echo own"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    assert subprocess.check_output(check, shell=True, cwd=programs.parents[1]) == b"own\n"


@pytest.mark.parametrize(
    ("call", "check"),
    [
        ('pytest --doctest-glob="*.md" {posargs}', 'pytest --doctest-glob="*.md"'),
        ("python -m pytest --doctest-modules app tests", "python -m pytest --doctest-modules app tests"),
        ("pytest --doctest-modules {envsitepackagesdir}/app", "python -m pytest -q"),
        ("pytest --doctest-glob='*.md", "python -m pytest -q"),
    ],
)
def test_doctests_are_run_as_the_project_runs_them(project, installed, call, check):
    project.commit(LOCKED | {"app/a.py": "", "tox.ini": f"[testenv]\ncommands = {call}"})
    assert drafted(project).checks == [f"uv run {check}"]


def test_a_linter_that_is_not_pinned_is_only_suggested(project, installed):
    tox = "[testenv]\ndeps = mock\ncommands = pytest\n[testenv:lint]\ncommands = flake8"
    project.commit(IGNORED | PYTEST | {"setup.py": "", "tox.ini": tox})
    settings = drafted(project)
    assert (settings.install[1:], settings.checks) == ([PIP + "-e .", PIP + "mock pytest"], [BIN + "pytest"])
    assert "not pinned" in suggested(project)[f"{BIN}flake8 --extend-exclude=.venv"]


@pytest.mark.parametrize(
    ("scripts", "checks", "comments"),
    [
        ({"types": "tsc", "lint": "eslint .", "format": "prettier -w ."}, ["lint", "types", "test"], []),
        ({"types": "wrangler types", "lint": "biome lint --write"}, ["test"], []),
        ({"lint": "eslint --fix", "lint:check": "eslint"}, ["lint:check", "test"], []),
        (
            {"test": "run-s test:* && jest", "test:types": "tsc", "pretest": "npm run lint", "lint": "xo"},
            ["test"],
            [],
        ),
        ({"test": "pnpm run /^test:/ && jest", "test:lint": "eslint .", "test:types": "tsc"}, ["test"], []),
        ({"test": "pnpm run '/^test:(?<x>a)/' && jest", "test:types": "tsc"}, ["test:types", "jest"], []),
        ({"test": "playwright test", "test:unit": "vitest"}, ["test:unit"], []),
    ],
)
def test_scripts_that_only_check_are_run_once_each(project, installed, scripts, checks, comments):
    project.commit(
        IGNORED | {"package.json": package(scripts={"test": "jest"} | scripts), "package-lock.json": ""}
    )
    assert [check.split()[-1] for check in drafted(project).checks] == checks
    assert [check.split()[-1] for check in suggested(project)] == comments


@pytest.mark.parametrize(
    ("step", "hook", "comments"),
    [
        ("npm test", "", ["format:check", "lint"]),
        ("npm run lint", "", ["format:check"]),
        ("npm run verify", "npm run format:check", []),
        ("npx eslint . && npx prettier --check .", "", []),
    ],
)
def test_a_style_script_that_ci_and_hooks_leave_out_is_only_suggested(
    project, installed, step, hook, comments
):
    scripts = {"format:check": "prettier --check .", "lint": "eslint .", "verify": "npm run lint"}
    files = {"package.json": package(scripts=scripts | {"test": "jest"}), "package-lock.json": ""}
    callers = {
        ".github/workflows/ci.yml": f"on: push\njobs:\n a:\n  steps:\n  - run: {step}",
        ".husky/pre-commit": hook,
    }
    project.commit(IGNORED | files | callers)
    assert [check.split()[-1] for check in suggested(project)] == comments
    assert len(drafted(project).checks) == 3 - len(comments)


@pytest.mark.parametrize(
    ("matrix", "step", "comments"),
    [
        ("{node: [24], task: [format:check, lint]}", "npm run ${{ matrix.task }}", []),
        ("{include: [{run: npm run lint}]}", "npm ci && ${{matrix.run}}", ["format:check"]),
        ("{task: [{kind: check}]}", "npm run format:${{ matrix.task.kind }}", ["lint"]),
        ("[{TASK: [lint, test]}]", 'npm run "$TASK"', ["format:check"]),
        (
            "{task: [test], part: [lint]}",
            "npm run ${{ matrix.task }} ${{ matrix.part }}",
            ["format:check", "lint"],
        ),
    ],
)
def test_a_style_script_that_a_matrix_of_ci_names_is_a_check(project, installed, matrix, step, comments):
    scripts = {"format:check": "prettier --check .", "lint": "eslint .", "test": "jest"}
    files = {"package.json": package(scripts=scripts), "package-lock.json": ""}
    if matrix.startswith("["):
        files[".gitlab-ci.yml"] = f"a:\n parallel:\n  matrix: {matrix}\n script: {step}"
    else:
        job = f"  strategy:\n   matrix: {matrix}\n  steps:\n  - run: {step}"
        files[".github/workflows/ci.yml"] = f"on: push\njobs:\n a:\n{job}"
    project.commit(IGNORED | files)
    assert [check.split()[-1] for check in suggested(project)] == comments
    assert len(drafted(project).checks) == 3 - len(comments)


def test_a_script_that_is_passed_on_is_judged_by_those_of_the_workspaces(project, installed):
    root = package(scripts={"test": "jest", "lint": "npm run lint --workspaces"}, workspaces=["ui"])
    files = {"package.json": root, "ui/package.json": package(scripts={"lint": "eslint --fix"})}
    project.commit(IGNORED | files | {"package-lock.json": ""})
    assert drafted(project).checks == ["CI=true npm test"]
    assert "eslint --fix: it changes files" in draft_settings(Repository.find(project.path)).text()


@pytest.mark.parametrize(("source", "setup"), [("a.c", []), ("a.mjs", ["npm install"])])
def test_a_package_json_of_another_tool_is_not_installed(project, installed, source, setup):
    manifest = json.dumps({"name": "a", "dependencies": {"b": "1"}})
    project.commit(IGNORED | {"package.json": manifest, source: "", "Makefile": "test:\n"})
    settings = drafted(project)
    assert (settings.install, settings.checks) == (setup, ["make test"])


def test_a_missing_package_manager_comes_through_npx(project, installed):
    installed("npm", "npx")
    project.commit(IGNORED | {"package.json": package(packageManager="pnpm@10.1.0+sha512.ab")})
    assert drafted(project).checks == ["CI=true npx --yes pnpm@10.1.0 test"]


@pytest.mark.parametrize(
    ("files", "programs", "checks"),
    [
        ({"pom.xml": "", "build.gradle": ""}, ["mvn", "gradle"], ["mvn -B -q test"]),
        ({"pom.xml": "", "build.gradle": ""}, ["gradle"], ["gradle --no-daemon -g .gradle/home -q check"]),
        ({"Makefile": "check: all\nlint:\n", "tools/x.py": ""}, ["make"], ["make check"]),
        ({"go.mod": "", "Makefile": "test:\n\tgo test\n"}, ["make"], []),
        (
            {"Cargo.toml": "", "justfile": "lint:\n  cargo fmt --all -- --check\n  cargo clippy\n"},
            ["cargo", "cargo-fmt", "cargo-clippy"],
            ["cargo fmt --all -- --check", "cargo test --workspace"],
        ),
    ],
)
def test_only_programs_that_are_installed_become_checks(project, installed, files, programs, checks):
    installed(*programs)
    project.commit(files)
    assert drafted(project).checks == checks


@pytest.mark.parametrize("name", ["tox.ini", "noxfile.py", ".pre-commit-config.yaml", ".gitlab-ci.yml"])
@pytest.mark.parametrize("text", [b"[\xff{", b"repos: [1, {hooks: [{args: x}]}]\nrun: [a, [b]]"])
def test_a_task_file_that_cannot_be_read_does_not_stop_it(project, installed, name, text):
    project.commit(LOCKED | {name: text})
    assert drafted(project).checks == ["uv run python -m pytest -q"]


@pytest.mark.parametrize(
    ("heading", "files"),
    [
        ("pip", {"pyproject.toml": PACKAGE, **PYTEST}),
        ("uv", {"pyproject.toml": PACKAGE, "uv.lock": "", **PYTEST}),
        (
            "A pnpm workspace",
            {
                "package.json": "{}",
                "pnpm-workspace.yaml": "packages: [a]",
                "pnpm-lock.yaml": "",
                "a/package.json": package(),
            },
        ),
    ],
)
def test_the_manuals_recipes_are_what_init_writes(project, installed, heading, files):
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    recipe = re.search(rf"(?s)## {heading}\n.*?```toml\n(.*?)```", page)[1]
    project.commit(IGNORED | files)
    assert drafted(project) == Settings.model_validate(tomllib.loads(recipe))


def test_a_lock_file_that_worktrees_will_lack_is_not_required(project, installed):
    project.write({"package.json": package(), "package-lock.json": "", "node_modules/a/CHANGELOG.md": ""})
    settings = drafted(project)
    assert settings.install[0] == "npm install" and "CHANGELOG.md" not in settings.shared


def test_changelogs_migrations_and_lock_files_get_rules(project, installed):
    rules = {
        "CHANGELOG.md": "union",
        "NEWS": "union",
        "shop/migrations/0001.sql": "lock",
        "x/db/migrate/1": "lock",
    }
    plain = {"docs/history.md": None, "history.py": None, "news/a.txt": None}
    project.commit(dict.fromkeys([*rules, *plain, "Cargo.toml", "Cargo.lock"], ""))
    settings = drafted(project)
    assert {path: settings.rule_for(path) for path in rules | plain} == rules | plain
    assert settings.rule_for("Cargo.lock").regenerate == "cargo update --workspace"


def test_a_file_that_changes_beside_many_others_is_suggested_and_not_set(project):
    hub = 'app/[id] "é".ts'
    for number in map(str, range(5)):
        project.commit({hub: number, f"page{number}.ts": "", "CHANGELOG.md": number})
        project.commit({"pair.c": number, "pair_test.c": number})
    project.git("commit", "--allow-empty", "-m", "Nothing")
    text = draft_settings(Repository.find(project.path)).text()
    (suggestion,) = re.findall(r"# (.*)  # in 5 of the last 12 commits", text)
    assert drafted(project).rule_for(hub) is None
    assert Settings.model_validate(tomllib.loads(text + suggestion)).rule_for(hub) == "lock"


@pytest.mark.parametrize("name", ["package.json", "pyproject.toml"])
def test_a_broken_manifest_is_named(project, name):
    project.write({name: "{,"})
    with pytest.raises(HarnessError, match=name):
        drafted(project)


def test_nothing_is_overwritten_not_even_through_a_link(project):
    (project.path / "harness.toml").symlink_to("a.txt")
    done = project.harness("init", status=2)
    assert project.read("a.txt") == "a\n" and "exists already" in done.stderr and "[shared]" in done.stdout


def test_it_works_from_a_subfolder_and_before_the_first_commit(tmp_path):
    project = Project(tmp_path)
    project.git("init")
    project.write({"go.mod": "", "cmd/main.go": ""})
    assert "commit" in project.harness("init", cwd=tmp_path / "cmd").stderr
    assert "go test" in project.read("harness.toml")


def init_and_run(project, home, good, bad):
    """The scripted writer runs the checks itself, as an agent would, and so leaves their litter."""
    project.harness("init")
    checks = "; ".join(tomllib.loads(project.read("harness.toml"))["checks"])
    script = f"""case $HARNESS_ROLE:$HARNESS_TASK in
        reviewer:*) echo '{{"status": "ok", "verdict": "approve"}}'; exit;; *:good) {good};; *:bad) {bad};;
    esac; {checks}; true"""
    own = f'backend = "s"\nmax_rework = 0\nbackends.s.command = {json.dumps(["sh", "-c", script])}\n'
    Project(home).write({user_file(): own})
    start = project.head
    report = project.json("run", "good", "bad", status=1)
    assert [task["state"] for task in report["tasks"]] == ["merged", "failed"]
    return project.git("diff", "--name-only", start).split()


@pytest.mark.slow
def test_a_fresh_python_project_runs_with_no_edit_and_lands_no_litter(project, home):
    project.commit({"app.py": "ok = True\n", "tests/test_app.py": UNITTEST})
    assert init_and_run(project, home, "touch new.py", "echo ok = False > app.py") == ["new.py"]


@pytest.mark.real
def test_a_fresh_npm_project_runs_with_no_edit_and_lands_no_litter(project, home, need, monkeypatch):
    monkeypatch.setenv("npm_config_offline", "true")
    for command in (["init", "-y"], ["pkg", "set", "scripts.test=node index.js"]):
        subprocess.run([need("npm"), *command], cwd=project.path, check=True, capture_output=True)
    project.commit({"package.json": project.read("package.json"), "index.js": ""})
    good = "touch new.js node_modules/litter"
    assert init_and_run(project, home, good, "echo 'throw 1' > index.js") == ["new.js"]


@pytest.mark.parametrize("indent", ["  ", "    ", "\t"])
def test_the_draft_is_laid_out_as_the_projects_formatter_would_leave_it(project, installed, indent):
    manifest = json.dumps({"scripts": {"test": "jest"}}, indent=indent)
    project.commit({"package.json": manifest, "api/requirements.txt": "", "api/test_a.py": ""})
    text = draft_settings(Repository.find(project.path)).text()
    # Formatters join a list that holds no comment, and move a comment that follows a value.
    assert re.findall(rf"(?m)^(\w+) = \[\n{indent}# ", text) == ["install", "checks"]
    assert f'\n{indent}"CI=true npm test",\n' in text and "PYTHONDONTWRITEBYTECODE" in text
    assert not re.search(r'(?m)^\s*[\w"].* # ', text)
