"""Drafts the text of a first harness.toml, with rules for the paths that many tasks may change.

A project's format check may cover this file too. So it is laid out as TOML formatters leave it at any line
width: each list holds a comment, which keeps it from being joined, and no value has a comment after it.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from harness.core.patterns import pattern_of
from harness.detect.folder import Folder
from harness.detect.gates import Gates
from harness.detect.jobs import SECRET, UNKNOWN
from harness.detect.toolchain import Toolchain, entering
from harness.detect.tools import resolved
from harness.settings.model import Regenerate, SharedRule

HEADER = "# Settings for worktree-harness. Try them with: harness doctor"
RULES = """\
# Paths that many tasks change. "lock": one writer at a time. "union": keep every side's lines.
# `regenerate`: generate the file again after a merge."""
REASONS = {
    "PYTHONDONTWRITEBYTECODE": "No .gitignore keeps __pycache__ out of commits.",
    "POETRY_VIRTUALENVS_IN_PROJECT": "One virtualenv for each worktree.",
}
CHANGELOG = re.compile(
    r"(changelog|changes|history|news|release[-_]notes)(\.(md|rst|txt|adoc))?", re.IGNORECASE
)
MIGRATIONS = re.compile(r"(?:^|/)(migrations/|Migrations/|db/migrat(?:e|ion)/|alembic/versions/)")
MAX_COMMIT_FILES = 30
"""A commit of more files than this is a reformatting or an import, and is ignored."""


@dataclass(frozen=True)
class Draft:
    """What was found in a project, as the text of a harness.toml."""

    gates: Gates
    shared: dict[str, SharedRule]
    often_changed: list[tuple[str, int]]
    commits: int
    """How many commits were read for `often_changed`."""
    indent: str = "  "

    @property
    def checks(self) -> list[str]:
        return self.gates.checks

    @property
    def install(self) -> list[str]:
        return [entering(found.place, one) for found in self.gates.toolchains for one in found.install()]

    @property
    def setup(self) -> list[str]:
        own = [entering(found.place, one) for found in self.gates.toolchains for one in found.setup]
        return list(dict.fromkeys(own + self.gates.setup))

    @property
    def keep(self) -> list[str]:
        own = [pattern for found in self.gates.toolchains for pattern in found.keep]
        return list(dict.fromkeys(own + self.gates.keep))

    @property
    def env(self) -> dict[str, str]:
        return {name: value for found in self.gates.toolchains for name, value in found.env.items()}

    @property
    def services(self) -> list[str]:
        """Say for each service that CI starts what the user must provide."""
        return [
            _line(f"CI's checks have a service that is not started here: {service}.")
            + " Provide it, with a database for each {slot}"
            + (f", and set {', '.join(variables)} under [env]." if variables else ".")
            for service, variables in self.gates.services.items()
        ]

    def text(self) -> str:
        install, setup, keep, env = self.install, self.setup, self.keep, self.env
        installs = "Installs the dependencies once. Each worktree gets a copy."
        parts = [
            [HEADER],
            install and self._list("install", install, installs),
            setup and self._list("setup", setup, "Makes a fresh worktree ready."),
            self._checks(),
            self._left_out(),
            keep and self._list("keep", keep, "Build caches that stay when a worktree is used again."),
            env and ["[env]", *(_variable(name, value) for name, value in env.items())],
            self._shared(),
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"

    def _list(self, name: str, items: list[str], *comments: str, after: Iterable[str] = ()) -> list[str]:
        lines = [*(f"# {one}" for one in comments), *(f"{_text(one)}," for one in items), *after]
        return [f"{name} = [", *(self.indent + line for line in lines), "]"]

    def _checks(self) -> list[str]:
        remarks = [found.untested for found in self.gates.toolchains if found.untested] + self.services
        comments = ["Must pass, in a fresh worktree, before anything lands.", *dict.fromkeys(remarks)]
        doubtful = [f"# {_text(check)},  # {_line(why)}" for check, why in self.gates.doubtful.items()]
        if not (self.checks or doubtful):
            return [*(f"# {one}" for one in comments), '# checks = ["make test"]']
        return self._list("checks", self.checks, *comments, after=doubtful)

    def _left_out(self) -> list[str]:
        by_source: dict[str, list[str]] = {}
        for source, what, reason in self.gates.left_out:
            by_source.setdefault(source, []).append(f"#     {_line(what, 70)}: {_line(reason)}")
        lines = [
            line
            for source, own in by_source.items()
            for line in (f"#   {_line(source)}", *dict.fromkeys(own))
        ]
        return ["# Left out:", *lines] if lines else []

    def _shared(self) -> list[str]:
        lines = [RULES, "[shared]", *(f"{_text(key)} = {_rule(rule)}" for key, rule in self.shared.items())]
        if self.often_changed:
            lines.append(
                "# These often change together with other files. Lock one if tasks keep conflicting there."
            )
        for path, count in self.often_changed:
            lines.append(
                f'# {_text(pattern_of(path))} = "lock"  # in {count} of the last {self.commits} commits'
            )
        return lines if self.shared or self.often_changed else [*lines, '# "migrations/" = "lock"']


def _text(text: str) -> str:
    """Quote a text. A JSON string is a TOML string too."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _line(text: str, width: int = 200) -> str:
    """Make a text from the project's files fit in one line of a comment."""
    line = "".join(
        filter(str.isprintable, " ".join(text.replace(SECRET, "$SECRET").replace(UNKNOWN, "...").split()))
    )
    return line if len(line) <= width else f"{line[: width - 3]}..."


def _variable(name: str, value: str) -> str:
    return (f"# {REASONS[name]}\n" if name in REASONS else "") + f"{name} = {_text(value)}"


def indentation(root: Folder) -> str:
    """Return how the project indents its own settings files, which its formatter has likely been over."""
    names = [*sorted(name for name in root.files if re.fullmatch(r"[^/]+\.toml", name)), "package.json"]
    found = (re.search(r'[\[{]\r?\n([ \t]+)"', root.text(name)) for name in names)
    return next((one[1] for one in found if one), "  ")


def _rule(rule: SharedRule) -> str:
    return f"{{ regenerate = {_text(rule.regenerate)} }}" if isinstance(rule, Regenerate) else _text(rule)


def shared_rules(files: Collection[str], toolchains: Iterable[Toolchain]) -> dict[str, SharedRule]:
    """Return the rules for changelogs, migrations and lock files."""
    rules: dict[str, SharedRule] = {}
    for path in sorted(files):
        if found := MIGRATIONS.search(path):
            # A pattern with a slash inside holds only at the root, unless it says otherwise.
            rules[found[1] if found[1].count("/") == 1 else f"**/{found[1]}"] = "lock"
        elif CHANGELOG.fullmatch(name := path.rpartition("/")[2]) and (name == path or name[:4].isupper()):
            rules[name if "." in name else pattern_of(path)] = "union"  # A bare name would match folders.
    for toolchain in toolchains:
        for name, command in toolchain.lock_files.items():
            if (path := resolved(toolchain.place, name)) in files and toolchain.folder.installed(
                command.split()[0]
            ):
                rules[pattern_of(path)] = Regenerate(regenerate=entering(toolchain.place, command))
    return rules


def often_changed(commits: Sequence[Collection[str]], candidates: Collection[str]) -> list[tuple[str, int]]:
    """List the files that most often change together with others, each with its number of such commits.

    A module that changes only with its test does not count: the other files must vary.
    """
    counts: Counter[str] = Counter()
    changed_with: dict[str, set[str]] = {}
    for files in (files for files in commits if 1 < len(files) <= MAX_COMMIT_FILES):
        for path in (path for path in files if path in candidates and path.isprintable()):
            counts[path] += 1
            changed_with.setdefault(path, set()).update(files)
    often = max(4, len(commits) // 20)
    return [(path, n) for path, n in counts.most_common() if n >= often and len(changed_with[path]) > 4][:5]
