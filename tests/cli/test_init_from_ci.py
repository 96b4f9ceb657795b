import json
import re
import shlex
import subprocess
import sys

import pytest

from harness.api.init import draft_settings
from harness.detect.expressions import Hidden, Partial, evaluate
from harness.repo.repository import Repository
from tests.support import drafts
from tests.support.drafts import BIN, IGNORED, PIP, PYTEST, drafted, package, suggested

installed = drafts.installed
CI = ".github/workflows/ci.yml"
TOX = {
    "uv.lock": "",
    "pyproject.toml": "[project]",
    "tox.ini": "[tox]\nenvlist = flake8,mypy,style,py312\n[gh-actions]\npython =\n  3.12: py312, style\n"
    "[testenv]\ncommands = pytest\n[testenv:flake8]\ncommands = flake8\n[testenv:mypy]\ncommands = mypy\n"
    "[testenv:style]\ncommands = pip uninstall a\n  black --check .\n",
}


def left_out(project):
    return {
        one.what.strip(): one.reason for one in draft_settings(Repository.find(project.path)).gates.left_out
    }


def workflow(*commands):
    return {
        CI: json.dumps({"on": "pull_request", "jobs": {"a": {"steps": [{"run": one} for one in commands]}}})
    }


WORKFLOW = """
on: {pull_request: , push: {branches: [main]}}
env: &plain {MODE: test, TOKEN: "${{ secrets.TOKEN }}"}
defaults: {run: {working-directory: services/api}}
jobs:
  test:
    runs-on: ${{ matrix.os }}
    services: {db: {image: "postgres:16"}}
    env: {<<: *plain, DATABASE_URL: "postgres://localhost/app"}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: ["3.10", "3.11", "3.13"]
        shard: [1, 2]
        include: [{python: "3.11", flags: -x}]
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get install libpq-dev
      - run: pip install -r ci.txt freezegun
      - run: pytest ${{ matrix.flags }} --shard=${{ matrix.shard }}/2 #1 of the steps
      - {run: pytest live, env: {KEY: "${{ secrets.KEY }}"}}
      - {run: mypy ., continue-on-error: true}
      - {run: pylint app, if: "github.event_name == 'push'"}
      - {uses: astral-sh/ruff-action@v3, with: {version: 0.9.1, src: services/api}}
  web: {uses: ./.github/workflows/web.yml, with: {folder: apps/web}}
  shared: {uses: other/repository/.github/workflows/a.yml@v1}
  ship: {environment: production, steps: [{run: make test}]}
"""
CALLED = """
on: {workflow_call: {inputs: {folder: {}, script: {default: lint}}}}
jobs: {a: {steps: [{uses: ./.github/check, with: {in: "${{ inputs.folder }}", run: "${{ inputs.script }}"}}]}}
"""
ACTION = "runs: {steps: [{run: 'npm run ${{ inputs.run }}', working-directory: '${{ inputs.in }}'}]}"


def test_a_workflow_gives_the_checks_and_each_omission_its_reason(project, installed):
    installed("npm", "python3.11")
    api = {f"services/api/{name}": "" for name in ("requirements.txt", "ci.txt", *PYTEST)}
    web = {"apps/web/package.json": package(scripts={"lint": "eslint .", "build": "vite build"})}
    ci = {CI: WORKFLOW, ".github/workflows/web.yml": CALLED, ".github/check/action.yml": ACTION}
    project.commit(IGNORED | api | web | ci)
    project.write({"services/api/.venv/pyvenv.cfg": "home = /nowhere\nversion = 3.11.2\n"})
    settings = drafted(project)
    assert settings.install == [
        "cd ./services/api && python3.11 -m venv .venv",
        f"cd ./services/api && {PIP}-r requirements.txt -r ci.txt",
        f"cd ./services/api && {PIP}freezegun ruff==0.9.1 pytest",
        "cd ./apps/web && npm install",
    ]
    venv = "services/api/.venv/bin"
    assert settings.checks == [
        f"cd ./services/api && MODE=test {BIN}pytest -x",
        f"MODE=test PATH=$PWD/{venv}:$PATH {venv}/ruff check --no-fix services/api",
        "cd ./apps/web && npm run lint",
        "cd ./apps/web && npm run build",
    ]
    assert left_out(project) == {
        "sudo apt-get install libpq-dev": "it installs system packages",
        "pytest live": "it needs a secret",
        "mypy .": "it is allowed to fail",
        "pylint app": "its `if` is false for a pull request on Linux",
        "other/repository/.github/workflows/a.yml@v1": "that workflow is in another repository",
        "the whole job": "it uses a deployment environment",
    }
    (remark,) = draft_settings(Repository.find(project.path)).services
    assert "postgres:16" in remark and "DATABASE_URL" in remark


GITLAB = """
include: [{local: /ci/base.yml}, {template: Security/SAST.gitlab-ci.yml}]
variables: {LEVEL: {value: "1"}}
default: {before_script: [cd api]}
test: {extends: .go, script: [!reference [.go, script], go test ./...]}
build:
  stage: build
  parallel: {matrix: [{PART: [a, b]}]}
  rules: [{if: '$CI_PIPELINE_SOURCE == "merge_request_event" && $LEVEL =~ /^1/'}]
  script: go build ./$PART
nightly: {script: go test ./slow, rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}]}
tagged: {script: go test ./tagged, only: [tags]}
flaky: {script: go test ./flaky, allow_failure: true}
review: {script: go test ./review, environment: review}
"""


def test_gitlab_jobs_are_merged_and_ordered_as_gitlab_does(project, installed):
    base = ".go: {variables: {CGO_ENABLED: 0}, script: [go vet ./...]}"
    project.commit({".gitlab-ci.yml": GITLAB, "ci/base.yml": base, "api/go.mod": ""})
    assert drafted(project).checks == [
        "cd ./api && LEVEL=1 PART=a go build ./a",
        "cd ./api && LEVEL=1 PART=b go build ./b",
        "cd ./api && LEVEL=1 CGO_ENABLED=0 go vet ./...",
        "cd ./api && LEVEL=1 CGO_ENABLED=0 go test ./...",
    ]
    assert "not in this repository" in left_out(project)["include: Security/SAST.gitlab-ci.yml"]


def test_nothing_that_reaches_outside_the_worktree_is_drafted_however_it_is_wrapped(project, installed):
    outward = [
        *("git push", "npm publish", "npx vercel --prod", "twine upload dist/*", "docker push a", "ship-it"),
        *("curl -d @a localhost", "cp -r dist ~/site", "rm -rf ../other", "echo a > $HOME/a", "$TOOL a"),
        *("node scripts/deploy.js", "sh scripts/after.sh", "make after", "npm run after", "eval a"),
        *(
            "echo $(git push)",
            "if true; then git push; fi",
            "find . -exec scp {} a: ;",
            "alembic upgrade head",
        ),
    ]
    scripts = {f"test:{at}": f"jest && {command}" for at, command in enumerate(outward)}
    scripts |= {"build": "vite build", "postbuild": "aws s3 sync dist a", "after": "git push"}
    files = {
        "package.json": package(scripts=scripts, devDependencies={"jest": "1", "vite": "1"}),
        "scripts/after.sh": "git push",
        "scripts/deploy.js": "",
        "Makefile": "check: after\n\tgo vet ./...\nafter:\n\tgit push\n",
    }
    project.commit(
        IGNORED | files | workflow(*(f"npm run {name}" for name in scripts), "make check", *outward)
    )
    assert drafted(project).checks == ["CI=true npm exec -- jest", "npm exec -- vite build", "go vet ./..."]
    assert not suggested(project)


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"package.json": "{}", "bun.lock": "", **workflow("bun test")}, ["CI=true bun test"]),
        (
            {"go.mod": "", **workflow('test -z "$(gofmt -l .)"', "go test -race ./... | tee log")},
            ['test -z "$(gofmt -l .)"', "go test -race ./...", "go vet ./..."],
        ),
        (
            {"pyproject.toml": "", **PYTEST, ".gitmodules": "[submodule 'a']\n  path = suite\n"},
            [BIN + "python -m pytest -q --ignore=suite"],
        ),
        (
            {
                "pyproject.toml": "",
                "pdm.lock": "",
                "noxfile.py": "@nox.session\ndef test(s): s.run('pytest', 'a')",
            }
            | workflow("nox -s test-3.12"),
            ["pdm run pytest a"],
        ),
        (
            {
                "CMakeLists.txt": "",
                **workflow(
                    "cmake -B ${{ github.workspace }}/out -G Ninja",
                    "cmake --build out",
                    "cmake --install out",
                ),
            },
            ["cmake -B ./out", "cmake --build out"],
        ),
        (
            {"CMakeLists.txt": 'option(A_BUILD_TESTS "" OFF)\nenable_testing()'}
            | workflow("cmake -B out $FLAGS", "ctest --test-dir out"),
            [
                "cmake -B build -DA_BUILD_TESTS=ON",
                "cmake --build build",
                "ctest --test-dir build --output-on-failure",
            ],
        ),
        (
            {
                ".pre-commit-config.yaml": "repos: []",
                CI: "on: push\njobs: {a: {steps: [uses: pre-commit/action@v3]}}",
            },
            ["SKIP=no-commit-to-branch pre-commit run --all-files"],
        ),
    ],
)
def test_the_projects_own_command_is_the_check(project, installed, files, checks):
    installed("bun", "go", "gofmt", "pdm", "cmake", "ctest", "pre-commit")
    project.commit(IGNORED | files)
    assert drafted(project).checks == checks


def test_django_collects_static_files_for_its_tests_unless_that_may_upload_them(project, installed):
    settings = "STATIC_ROOT = BASE / 'out'\nA = 'ManifestStaticFilesStorage'\n"
    project.commit(IGNORED | {"manage.py": "django", "requirements.txt": "", "app/settings.py": settings})
    assert [check.split()[3] for check in drafted(project).checks] == [
        "makemigrations",
        "collectstatic",
        "test",
    ]
    project.write({"app/settings.py": settings + "B = 'storages.backends.s3'"})
    assert [check.split()[3] for check in drafted(project).checks] == ["makemigrations", "test"]


def test_init_runs_nothing_and_names_a_file_that_it_cannot_read(project):
    touch = f'{sys.executable} -c \'open("ran", "w")\''
    broken = {
        ".github/workflows/b.yml": "on: [push\n",
        "Makefile": f"A := $(shell {touch})\ntest:\n\t{touch}\n",
    }
    project.commit(workflow(touch, "make test") | broken)
    assert "b.yml:1: not valid YAML" in project.harness("init").stdout
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.os == 'LINUX' && 'a' || 'b'", "a"),
        ("matrix.absent || format('py{0}', matrix['v'])", "py3.10"),
        ("!contains(fromJSON('[\"linux\"]'), matrix.os)", False),
        ("needs.a.outputs.b == 'true' && failure()", False),
        ("github.sha", Hidden.UNKNOWN),
        ("secrets.A != ''", Hidden.SECRET),
        ("matrix.os ==", Hidden.UNKNOWN),
    ],
)
def test_an_expression_has_githubs_value_or_is_unknown(expression, value):
    contexts = {"matrix": {"os": "linux", "v": "3.10"}, "github": Partial(), "secrets": Hidden.SECRET}
    assert evaluate(expression, contexts) == value


@pytest.mark.parametrize(
    ("files", "steps", "checks"),
    [
        pytest.param(
            {"CMakeLists.txt": "", "run-tests.py": ""},
            ["cmake .", "make VERBOSE=1", "python3 run-tests.py"],
            ["cmake .", "make VERBOSE=1", "python3 run-tests.py"],
            id="make follows a CMake build among the sources",
        ),
        pytest.param(
            {
                "package.json": package(
                    "concurrently 'npm run serve' 'npm run up' 'cypress run' && vitest run",
                ).replace('"}', '", "serve": "my-server dist", "up": "vite preview --port 4173"}')
            },
            ["npm test"],
            ["CI=true npm exec -- vitest run"],
            id="a server is no test",
        ),
        pytest.param(
            {"package.json": package(scripts={"lint": "eslint --fix .", "fmt": "prettier --write ."})},
            ["npm run lint", "npm run fmt"],
            ["npm run lint"],
            id="a linter that fixes can still refuse",
        ),
        pytest.param(
            {
                "package.json": package(
                    packageManager="yarn@4.1.0",
                    scripts={"prebuild": "tsc", "build": "vite build", "lint": "eslint .", "test": "jest"},
                )
            },
            ["npm run build", "npm run lint", "npm t"],
            ["npm run build", "yarn run lint", "CI=true npm t"],
            id="npm stays where Yarn would not run the same scripts",
        ),
        pytest.param(
            {"uv.lock": "", "pyproject.toml": "[project]", **PYTEST},
            ["uv run pytest -v", "uv run pytest --cov=. --cov-fail-under=90", "uv run pytest"],
            ["uv run pytest --cov=. --cov-fail-under=90"],
            id="the same tests run once, with their coverage",
        ),
        pytest.param(
            {
                "uv.lock": "",
                "pyproject.toml": '[project]\n[tool.poe.tasks]\ncheck = "mypy ${PWD}"\ntest = "pytest $PWD"',
                "api/pyproject.toml": "[project]",
            },
            ["cd api && uv run poe check && uv run poe test"],
            ["uv run mypy api", "uv run pytest api"],
            id="Poe finds its tasks in a folder above",
        ),
        pytest.param(
            {"uv.lock": "", "pyproject.toml": '[project]\n[tool.uv.workspace]\nmembers = ["a", "b"]'}
            | {f"{member}/{name}": "" for member in "ab" for name in ("pyproject.toml", *PYTEST)},
            ["uv run pytest a"],
            ["uv run pytest a", "cd ./b && uv run python -m pytest -q"],
            id="tests of one member do not stand for those of another",
        ),
        pytest.param(
            TOX,
            ["pip install tox-gh-actions", "tox -eflake8", "tox"],
            ["uv run flake8 --extend-exclude=.venv", "uv run pytest", "uv run black --check ."],
            id="a plugin chooses the environments of tox",
        ),
        pytest.param(
            TOX,
            ["tox -s false"],
            [
                "uv run pytest",
                "uv run flake8 --extend-exclude=.venv",
                "uv run mypy",
                "uv run black --check .",
            ],
            id="the table of a plugin that is not installed chooses nothing",
        ),
        pytest.param(
            TOX, ["tox run -f py312 mypy"], ["uv run pytest", "uv run mypy"], id="factors choose environments"
        ),
        pytest.param(
            {
                "uv.lock": "",
                "pyproject.toml": "[project]",
                "Makefile": "test-api:\n\tHOST=http://localhost:8000 specs/api.sh\ntest-e2e:\n\thurl a\n",
            },
            ["docker compose up -d", "make test-api", "python -m app &", "make test-e2e", "pytest"],
            ["uv run pytest"],
            id="an unknown program that tests a server is left out with that server",
        ),
        pytest.param(
            {"uv.lock": "", "pyproject.toml": "[project]", "manage.py": "import django"},
            ["ruff check --no-fix", "DEBUG=1 NAME='a b' python manage.py test"],
            [
                "uv run ruff check --no-fix",
                "DEBUG=1 NAME='a b' uv run python manage.py test --noinput",
                "DEBUG=1 NAME='a b' uv run python manage.py makemigrations --check --dry-run",
            ],
            id="Django checks its migrations with the variables of its tests",
        ),
    ],
)
def test_the_draft_runs_what_ci_would_refuse_a_change_for(project, installed, files, steps, checks):
    installed("uv", "npm", "npx", "yarn", "cmake", "make")
    project.commit(IGNORED | files | workflow(*steps))
    assert drafted(project).checks == checks
    assert "pytest exits 5" not in draft_settings(Repository.find(project.path)).text()


def test_an_unknown_program_of_a_package_is_a_check_if_its_step_is_named_for_linting(project, installed):
    named = {"Lint the templates": "uv run tidy-html a.html", "Lint it": "tidy-css", "Seed": "uv run seed"}
    steps = [{"name": name, "run": command} for name, command in named.items()]
    ci = {CI: json.dumps({"on": "pull_request", "jobs": {"a": {"steps": steps}}})}
    project.commit(IGNORED | PYTEST | ci | {"uv.lock": "", "pyproject.toml": "[project]"})
    assert drafted(project).checks == ["uv run tidy-html a.html", "uv run python -m pytest -q"]
    assert left_out(project).keys() == {"tidy-css", "seed"}


def test_pytest_gets_the_plugins_of_the_checkout_where_no_manifest_lists_it(project, installed):
    project.commit(IGNORED | PYTEST | {"requirements.txt": "django\n"})
    packages = ".venv/lib/python3.11/site-packages"
    project.write(
        {
            ".venv/pyvenv.cfg": "version = 3.11.2\n",
            f"{packages}/pytest_django-4.9.dist-info/entry_points.txt": "[pytest11]\n",
            f"{packages}/black-25.1.dist-info/entry_points.txt": "[console_scripts]\n",
            f"{packages}/own-1.dist-info/entry_points.txt": "[pytest11]\n",
            f"{packages}/own-1.dist-info/direct_url.json": "{}",
        }
    )
    assert drafted(project).install[-1] == f"{PIP}pytest pytest-django"
    project.commit({"requirements.txt": "django\npytest\n"})
    assert drafted(project).install[-1] == f"{PIP}-r requirements.txt"


def test_an_application_that_is_no_package_gets_its_extras_in_a_virtualenv_that_git_ignores(
    project, installed
):
    manifest = '[project]\ndependencies = ["flask"]\noptional-dependencies = {ci = ["ruff"], docs = ["furo"]}'
    project.commit({"pyproject.toml": manifest, "app.py": ""} | workflow("pip install .[ci]", "ruff check"))
    project.write({".venv/.gitignore": "*"})  # As uv and virtualenv leave it.
    _, ignoring, listing, *_ = drafted(project).install
    assert ignoring == "mkdir -p .venv && echo '*' > .venv/.gitignore"
    assert listing.endswith(f" | {PIP}-r /dev/stdin")
    command = [sys.executable, *shlex.split(listing)[1:3]]
    assert subprocess.check_output(command, cwd=project.path, text=True).split() == ["flask", "ruff"]


def test_the_address_of_a_service_is_not_copied_from_an_argument_of_make(project, installed):
    steps = workflow("sudo service postgresql start", "make test RACE=1 DATABASE_URL=postgres://localhost/a")
    project.commit({"go.mod": "", "Makefile": "test:\n\tgo test ./...\n"} | steps)
    draft = draft_settings(Repository.find(project.path))
    assert draft.checks == ["make test RACE=1", "go vet ./..."]
    assert "set DATABASE_URL under [env]" in draft.services[0]


def test_paths_start_where_the_job_checks_the_repository_out(project):
    steps = [
        {"uses": "actions/checkout@v4", "with": {"repository": "some/tools", "path": "tools"}},
        {"uses": "actions/checkout@v4", "with": {"path": "src"}},
        {"run": "./test.sh one", "working-directory": "src"},
        {"run": "cd src && ./test.sh two"},
        {"run": "make test", "working-directory": "tools"},
    ]
    text = json.dumps({"on": "pull_request", "jobs": {"a": {"steps": steps}}})
    project.commit({CI: text, "test.sh": "./app $1"})
    gates = draft_settings(Repository.find(project.path)).gates
    assert gates.checks == ["./test.sh one", "./test.sh two"]
    assert left_out(project) == {"make test": "it runs outside the worktree"}


def test_a_loop_over_test_scripts_is_a_check_and_tests_written_in_shell_are_named(project):
    asserts = ["! grep -r TODO src", "diff a b", "if grep -q x a; then echo no; exit 1; fi"]
    loop = "for t in tests/*.sh; do sh $t; done"
    project.commit(workflow("./test.sh", "echo hello", *asserts) | {"test.sh": loop, "tests/a.sh": "./app"})
    assert draft_settings(Repository.find(project.path)).gates.checks == ["./test.sh"]
    assert list(left_out(project)) == asserts
    project.commit({"tests/b.sh": "scp app host:"})
    assert draft_settings(Repository.find(project.path)).gates.checks == []


@pytest.mark.parametrize(
    ("script", "check"),
    [
        ("go test ./a || failed=1\nexit $failed", "go test ./a"),
        ("cd a && go test || { echo no; rc=$?; }", "cd ./a && go test"),
        ("if ! go test ./a; then ((errors++)); fi", "go test ./a"),
        ("if go test ./a; then passed=1; else failed=1; fi", "go test ./a"),
        ("go test ./a || { rc=$?; exit $rc; }", None),
        ("go test ./a || RETRY=1 go test ./a", None),
    ],
)
def test_a_failure_that_ci_saves_for_later_still_fails_the_check(project, installed, script, check):
    project.commit(workflow(script) | {"a/a.go": ""})
    assert drafted(project).checks == [check or script]


def test_a_script_that_saves_failures_runs_whole_and_a_loop_by_itself_is_named(project, installed):
    loop = "for n in 1 2; do go vet ./a || rc=1; done"
    script = "#!/bin/sh\nfor n in 1 2; do go test ./a || rc=1; done\nexit $rc"
    unknown = ["find . -exec shellcheck {} +", "ls dist/app"]
    project.commit(workflow("./all.sh", f"{loop}\nexit $rc", *unknown) | {"all.sh": script})
    assert drafted(project).checks == ["./all.sh"]
    assert list(left_out(project)) == [loop, *unknown]


def test_the_same_tests_under_other_variables_are_another_check(project, installed):
    project.commit(workflow("STORE=file go test", "STORE=memory go test", "STORE=file go test"))
    assert drafted(project).checks == ["STORE=file go test", "STORE=memory go test"]


def checks_of(project, files):
    project.commit(files)
    return draft_settings(Repository.find(project.path)).gates.checks


def test_a_comparison_with_the_commit_is_one_check_with_the_commands_that_write(project, installed):
    installed("npm", "git")
    compare = "git diff --exit-code"
    scripts = {"package.json": package(scripts={"build": "vite build", "test": "vitest run"})}
    steps = workflow("npm test", "npm run build", compare, "prettier --write .", "git diff --quiet")
    assert checks_of(project, scripts | steps) == ["CI=true npm test", f"npm run build && {compare}"]
    assert left_out(project)["git diff --quiet"] == "no step that is kept changes files before it"


NOX = "@nox.session\ndef a(s):\n s.env['A'] = '1'\n s.run('pytest', env={'B': '2'})\n s.notify('b')\n"


@pytest.mark.parametrize(
    ("step", "files", "expected"),
    [
        (
            "make all other",
            {
                "Makefile": "export A ?= 1\nB = 0\nexport B\nIN = unit\nall: B = 2\nall: IN = tests\n"
                "all: test\ntest:\n\tpytest $(IN)\nother:\n\tmypy $(IN)\n"
            },
            ["A=1 B=2 pytest tests", "A=1 B=0 mypy unit"],
        ),
        (
            "just all",
            {"justfile": 'export A := "1"\n[working-directory: "tests"]\nall $B="2":\n  pytest\n'},
            ["cd ./tests && A=1 B=2 pytest"],
        ),
        (
            "nox -s a",
            {"noxfile.py": NOX + "@nox.session\ndef b(s):\n s.run('mypy')\n"},
            ["A=1 B=2 pytest", "A=1 mypy"],
        ),
        (
            "tox -e py",
            {"tox.ini": "[testenv]\ncommands_pre = mypy\ncommands = pytest\ncommands_post = flake8\n"},
            ["mypy", "pytest", "flake8 --extend-exclude=.venv"],
        ),
        (". ci/env.sh\npytest", {"ci/env.sh": "export A=1\n"}, ["A=1 pytest"]),
        ('[ -z "$CI" ] || pytest', {}, ['[ -z "true" ] || pytest']),
    ],
)
def test_a_command_taken_out_of_a_runner_keeps_its_variables_and_neighbours(project, step, files, expected):
    checks = checks_of(
        project, {"requirements.txt": "pytest", "tests/test_a.py": ""} | files | workflow(step)
    )
    assert [re.sub(r"(export )?PATH=\S+ (&& )?|\S*\.venv/bin/", "", one) for one in checks] == expected
