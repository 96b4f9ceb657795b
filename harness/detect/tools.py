"""What one command does, judged by its program and arguments. Only known kinds of command become checks."""

import posixpath
import re
from typing import Literal

from harness.detect.jobs import DEPLOYS, ROOT

Kind = Literal["test", "build", "types", "lint", "generate", "files", "install", "service", "other"]
"""`generate` makes what a check reads, `files` copies or creates files, and `other` decides nothing."""
CHECKS = ("test", "build", "types", "lint")

_PYTHON: dict[Kind, str] = {
    "test": r"pytest|py\.test|unittest|doctest|nose2|green|(django|django-admin|manage\.py) test|behave",
    "types": r"mypy|pyright|basedpyright|ty check|pyrefly check",
    "lint": r"ruff|black|isort|flake8|pylint|pycodestyle|pyflakes|pydocstyle|bandit|codespell|djlint|yamllint"
    r"|vulture|deptry|lint-imports|compileall|(django|django-admin|manage\.py) (check|makemigrations)",
    "generate": r"(django|django-admin|manage\.py) (collectstatic|compilemessages)|pybabel compile",
}
_NODE: dict[Kind, str] = {
    "test": r"jest|vitest|mocha|ava|tap|tape|uvu|jasmine|borp|(bun|deno|react-scripts|craco|ng) test"
    r"|(node|tsx)( \S+)* --test|vue-cli-service test:unit",
    "types": r"tsc|tsgo|vue-tsc|tsd|flow|svelte-check|astro check|nux[it] typecheck|attw|deno check",
    "lint": r"eslint|oxlint|oxfmt|prettier|biome|stylelint|xo|standard|knip|publint|dprint check|sherif"
    r"|markdownlint(-cli2)?|cspell|(next|ng|expo|deno|vue-cli-service) lint|deno fmt|ultracite",
    "build": r"(vite|vite-ssg|next|nux[it]|astro|remix|react-router|react-scripts|craco|ng|nest|gatsby|parcel"
    r"|bun|rsbuild|rspack|vitepress|docusaurus|vue-cli-service) build|webpack|rollup|esbuild|tsup|tsdown"
    r"|unbuild|babel|swc",
    "generate": r"prisma generate|wrangler types|svelte-kit sync|nux[it] prepare"
    r"|(next|react-router) typegen|astro sync"
    r"|tailwindcss|@tailwindcss/cli|postcss|sass|graphql-codegen|tsc-alias|next-sitemap|tsr generate",
}
_OTHER: dict[Kind, str] = {
    "test": r"go test|gotestsum|cargo (\+\S+ )?(test|nextest)|ctest|meson test|(dotnet|swift|mix) test|bats"
    r"|(mvnw?|gradlew?)( \S+)* (test|verify|check|build|package)",
    "build": r"go build|cargo (\+\S+ )?(build|check)|cmake|ninja|meson (setup|compile)|(dotnet|swift) build"
    r"|cc|c\+\+|gcc|g\+\+|clang|clang\+\+",
    "lint": r"go (mod verify|mod tidy -diff)|gofmt|gofumpt|goimports|golangci-lint run|staticcheck"
    r"|cargo (\+\S+ )?(fmt|clippy)|shellcheck|actionlint|hadolint|clang-format|cppcheck|typos",
    "types": r"go vet",
    "generate": r"go (generate|mod tidy|fmt)|templ generate|sqlc generate"
    r"|git diff( \S+)* --(exit-code|quiet)",
    "files": r"cp|mkdir|touch|cmake -E make_directory",
    "install": r"(pip3?|uv pip|pipx|uv tool|poetry|pdm|pipenv) ((un)?install|sync)|uv (sync|venv|python)|venv"
    r"|virtualenv|(poetry|pdm) (config|env|use)|(npm|pnpm|yarn|bun) (ci|i|install|add|config|store)|corepack"
    r"|go (mod download|get|install)|cargo (fetch|install)|rustup",
    "other": r"echo|printf|true|false|exit|:|\[\[?|test|set|source|\.|ls|pwd|cat|grep|head|tail|tee|wc"
    r"|sort|tr|cut|sed|awk|diff|which|type|env|date|sleep|nproc|uname|dirname|basename|find|rm|rimraf|mv"
    r"|chmod|ar|shift|git (status|diff|log|rev-parse|ls-files|describe|show)"
    r"|go (env|version|list)|pip3? (list|freeze)"
    r"|(node|npm|pnpm|yarn|bun) -v$|command -v",
}
SERVES = r"dev|serve|server|start|preview|runserver|watch"
"""The names of subcommands and scripts that run until they are stopped."""
_CHANGES_THE_MACHINE = "it changes things outside the worktree"
_REFUSED = {
    r"(sudo (-\S+ )*)?(apt|apt-get|apk|yum|dnf|brew|choco|pacman|snap|conda|mamba|dpkg|add-apt-repository)\b"
    r"|playwright install": "it installs system packages",
    r"(sudo|su|systemctl|service|crontab|kill|pkill|killall)(?!\S)|\S+( \S+)* (-g|--global)$"
    r"|(npm|pnpm|yarn|bun) (link|global)|(make|ninja|cmake|meson|mvnw?)( \S+)* (--)?install\b"
    r"|git (?!status|diff|log|rev-parse|ls-files|describe|show|grep)": _CHANGES_THE_MACHINE,
    r"ctest( \S+)* --build-and-test": "it builds another project, which may need this one installed",
    r"(docker|docker-compose|podman|buildah)(?!\S)": "it needs Docker",
    r"(curl|wget|ssh|scp|sftp|ftp|lftp|rsync|nc|gh|glab|aws|gcloud|gsutil|az|kubectl|helm|terraform|pulumi"
    r"|ansible\S*|vercel|netlify|firebase|fly|flyctl|heroku|serverless|sls|cdk|surge|twine|codecov|coveralls"
    r"|goveralls|goreleaser|chromatic|sentry-cli|sonar-scanner|pkg-pr-new|changeset|np|gh-pages|mail|sendmail"
    r"|wrangler(?! types)|(npm|pnpm|yarn|bun|cargo) audit|pip-audit|safety|govulncheck)(?!\S)"
    r"|ctest( \S+)* (-[DST]|--dashboard)": "it calls an outside service",
    r"(psql|mysql|createdb|dropdb|createuser|redis-cli|mongosh|alembic|dbmate|flyway)(?!\S)|flask db"
    r"|(manage\.py|django|django-admin) (migrate|flush|loaddata|createsuperuser)"
    r"|(prisma|drizzle-kit|knex|sequelize) (migrate|db|push)": "it changes a database",
    r"(playwright|cypress|karma|wdio|web-test-runner|testcafe|lhci)\b": "it needs a browser",
    r"(coverage (?!run)|go tool cover|diff-cover)": "it reports the coverage of CI's own test runs",
    r"(sphinx-build|sphinx|mkdocs)(?!\S)": "it builds the documentation, with packages of its own",
    r"(build|(uv|poetry|pdm|hatch|flit) build)(?!\S)": "it builds a package for publishing",
    r".* --watch(All)?(?![\w=])|(nodemon|uvicorn|gunicorn|http-server|http\.server|serve)(?!\S)"
    rf"|\S+ ({SERVES})( -.*)?$": "it never ends",
}
OUTWARD = re.compile(r"(?<![a-z])(deploy|publish|release|upload|push|submit|notify)", re.IGNORECASE)
_REWRITES = re.compile(r" --(fix|write|apply)(?![\w=]|-dry)|^(prettier|gofmt|gofumpt|goimports).* -w\b")
_FORMATTER = re.compile(r"(black|isort|ruff format|cargo fmt|deno fmt|\S+ makemigrations)(?!\S)")
_OUTSIDE = re.compile(
    r"(^|[=>]|^-[A-Zo])(~|\$\{?HOME|/$|/(home|root|Users|etc|opt|var|srv|mnt|usr/(local|share))(/|$))"
)
_NAMES: dict[Kind, str] = {
    "types": r"typ(es|ing)|type-?check|tsc|mypy|pyright",
    "lint": r"(es)?lint(ers?|ing)?|style|format|fmt|prettier|flake8|ruff|vet",
    "test": r"tests?|runtests|unit|unittests?|specs?|checks?",
    "build": r"build|compile",
}
PACKAGES = {
    "py.test": "pytest",
    "lint-imports": "import-linter",
    **dict.fromkeys(("unittest", "doctest", "compileall", "django", "django-admin", "manage.py"), ""),
}
"""The Python tools whose package has another name, or that need none."""


def classify(args: list[str]) -> tuple[Kind | None, str]:
    """Return a command's kind, or None if it is unknown, and what runs it: "python", "node" or neither."""
    text = _text(args)
    if re.match(r"\S+ (--version|-V$|-print-|-dump)", text):
        return "other", ""
    if text.startswith("cmake -E make_directory"):
        return "files", ""
    for runtime, known in (("python", _PYTHON), ("node", _NODE), ("", _OTHER)):
        for kind, pattern in known.items():
            if re.match(rf"({pattern})(@\S+)?(?!\S)", text):
                return kind, runtime
    return None, ""


def refusal(args: list[str], folder: str) -> str:
    """Return why a command can never be part of a check, or nothing."""
    text, (kind, _) = _text(args), classify(args)
    if reason := next((why for pattern, why in _REFUSED.items() if re.match(pattern, text)), ""):
        return reason
    # The arguments of a test runner are paths, such as tests/test_upload.py. Those of a build tool are goals.
    has_goals = kind is None or re.match(r"mvn|gradle|ninja|cmake", text)
    goals = [word for word in args if word not in ("Release", "--release")]
    if has_goals and any(OUTWARD.search(word) for word in goals if not re.match(r"-D|.*test_", word)):
        return DEPLOYS
    if args[0] == "find" and {"-exec", "-execdir", "-ok"}.intersection(args):
        start = next(at for at, word in enumerate(args) if word in ("-exec", "-execdir", "-ok"))
        if reason := refusal(args[start + 1 :] or ["true"], folder):
            return reason
    if kind != "install" and any(is_outside(word, folder) for word in args[1:]):
        return "it names a path outside the worktree"
    if args[0] in ("cp", "mv", "rm", "rimraf", "tee") and re.search(r"\$\{?(?!CI_UNKNOWN|PWD)\w", text):
        return "it writes to a path that is known only while it runs"
    only_reports = re.search(r" (--check|--diff|-c\b)", text)
    if _REWRITES.search(text) or (_FORMATTER.match(text) and not only_reports):
        return "it changes files"
    return "it is allowed to fail" if "--exit-zero" in args or "--issues-exit-code=0" in args else ""


def is_outside(word: str, folder: str) -> bool:
    path = word.rpartition("=")[2]
    return bool(_OUTSIDE.search(word)) or resolved(folder, path).split("/")[0] == ".."


def resolved(folder: str, path: str) -> str:
    """Return a path from the repository's root."""
    return posixpath.normpath(f".{path[1:]}" if path.startswith(ROOT) else posixpath.join(folder, path))


def kind_of_name(name: str) -> Kind | None:
    """Return the kind of check that a script or target is by its name, as `test:unit` or `run-tests.sh`."""
    found = (kind for kind, names in _NAMES.items() if re.search(rf"(?<![a-z])({names})(?![a-z])", name))
    return None if OUTWARD.search(name) else next(found, None)


def _text(args: list[str]) -> str:
    program = args[0] if args[0].startswith("@") else posixpath.basename(args[0]) or args[0]
    return " ".join([program, *args[1:]])
