import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from harness.api.init import draft_settings
from harness.core.errors import HarnessError
from harness.repo.repository import Repository
from harness.settings.model import Settings
from tests.project import Project

IGNORED = {".gitignore": ".venv/\n__pycache__/\nnode_modules/\n/target\n"}
UNITTEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test_ok(self): assert app.ok\n"
PYTEST = {"tests/test_a.py": "def test_a(): pass\n"}
PACKAGE = '[build-system]\n[project]\nname = "a"\noptional-dependencies.test = ["pytest"]\n'
VENV, PIP = "python3 -m venv .venv", ".venv/bin/pip install -q "


def package(test="node --test", **fields):
    return json.dumps({"scripts": {"test": test}, **fields})


def drafted(project):
    return Settings.model_validate(tomllib.loads(draft_settings(Repository.find(project.path)).text()))


@pytest.mark.parametrize(
    ("files", "setup", "checks"),
    [
        ({}, [], []),
        ({"test_a.py": UNITTEST}, [], ["python3 -m unittest"]),
        ({"my tests/test_a.py": UNITTEST}, [], ["python3 -m unittest discover -s 'my tests'"]),
        ({"test_b.py": UNITTEST, **PYTEST}, [VENV, PIP + "pytest"], [".venv/bin/python -m pytest -q"]),
        ({"a.py": ""}, [VENV, PIP + "pytest"], [".venv/bin/python -m pytest -q || [ $? = 5 ]"]),
        (
            {"manage.py": "", "requirements.txt": "django"},
            [VENV, PIP + "-r requirements.txt"],
            [".venv/bin/python manage.py test --noinput"],
        ),
        (
            {"uv.lock": "", **PYTEST, "pyproject.toml": ""},
            ["uv sync"],
            ["uv run --with pytest python -m pytest -q"],
        ),
        (
            {"poetry.lock": "", **PYTEST, "pyproject.toml": PACKAGE},
            ["poetry install --extras test"],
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
def test_setup_and_checks_fit_the_project(project, files, setup, checks):
    project.commit(IGNORED | files)
    settings = drafted(project)
    assert (settings.setup, settings.checks) == (setup, checks)


@pytest.mark.parametrize(
    ("heading", "files"),
    [
        ("pip", {"pyproject.toml": PACKAGE, **PYTEST}),
        ("uv", {"pyproject.toml": PACKAGE, "uv.lock": "", **PYTEST}),
        (
            "A pnpm workspace",
            {
                "package.json": "{}",
                "pnpm-workspace.yaml": "",
                "pnpm-lock.yaml": "",
                "a/package.json": package(),
            },
        ),
    ],
)
def test_the_manuals_recipes_are_what_init_writes(project, heading, files):
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    recipe = re.search(rf"(?s)## {heading}\n.*?```toml\n(.*?)```", page)[1]
    project.commit(IGNORED | files)
    assert drafted(project) == Settings.model_validate(tomllib.loads(recipe))


def test_a_lock_file_that_worktrees_will_lack_is_not_required(project):
    project.write({"package.json": package(), "package-lock.json": "", "node_modules/a/CHANGELOG.md": ""})
    settings = drafted(project)
    assert settings.setup[0] == "npm install" and "CHANGELOG.md" not in settings.shared


def test_changelogs_migrations_and_lock_files_get_rules(project):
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
    Project(home).write({".config/worktree-harness/harness.toml": own})
    start = project.head
    report = project.json("run", "good", "bad", status=1)
    assert [task["state"] for task in report["tasks"]] == ["merged", "failed"]
    return project.git("diff", "--name-only", start).split()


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
