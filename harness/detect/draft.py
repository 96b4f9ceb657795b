"""Drafts the text of a first harness.toml, with rules for the paths that many tasks may change."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from harness.detect.folder import Toolchain
from harness.settings.model import Regenerate, SharedRule

HEADER = "# Settings for worktree-harness. Try them with: harness doctor"
RULES = """\
# Paths that many tasks change. "lock": one writer at a time. "union": keep every side's lines.
# `regenerate`: make the file anew after a merge."""
REASONS = {
    "PYTHONDONTWRITEBYTECODE": "no .gitignore keeps __pycache__ out of commits",
    "POETRY_VIRTUALENVS_IN_PROJECT": "one virtualenv for each worktree",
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

    toolchains: list[Toolchain]
    shared: dict[str, SharedRule]
    often_changed: list[tuple[str, int]]
    commits: int
    """How many commits were read for `often_changed`."""

    @property
    def checks(self) -> list[str]:
        return [check for found in self.toolchains for check in found.checks]

    @property
    def setup(self) -> list[str]:
        return [command for found in self.toolchains for command in found.setup]

    @property
    def keep(self) -> list[str]:
        return list(dict.fromkeys(pattern for found in self.toolchains for pattern in found.keep))

    @property
    def env(self) -> dict[str, str]:
        return {name: value for found in self.toolchains for name, value in found.env.items()}

    def text(self) -> str:
        setup, keep, env = self.setup, self.keep, self.env
        remarks = dict.fromkeys(f"# {found.untested}" for found in self.toolchains if found.untested)
        parts = [
            [HEADER],
            setup and ["# Makes a fresh worktree ready.", _list("setup", setup)],
            ["# Must pass, in a fresh worktree, before anything lands.", *remarks, self._checks()],
            keep and ["# Build caches that stay when a worktree is used again.", _list("keep", keep)],
            env and ["[env]", *(_variable(name, value) for name, value in env.items())],
            self._shared(),
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"

    def _checks(self) -> str:
        doubtful = {check: why for found in self.toolchains for check, why in found.doubtful.items()}
        if not doubtful:
            return _list("checks", self.checks) if self.checks else '# checks = ["make test"]'
        lines = [f"  {_text(check)}," for check in self.checks]
        lines += [f"  # {_text(check)},  # {why}" for check, why in doubtful.items()]
        return "\n".join(["checks = [", *lines, "]"])

    def _shared(self) -> list[str]:
        lines = [RULES, "[shared]", *(f"{_text(key)} = {_rule(rule)}" for key, rule in self.shared.items())]
        if self.often_changed:
            lines.append(
                "# These often change together with other files. Lock one if tasks keep clashing there."
            )
        for path, count in self.often_changed:
            lines.append(
                f'# {_text(pattern_of(path))} = "lock"  # in {count} of the last {self.commits} commits'
            )
        return lines if self.shared or self.often_changed else [*lines, '# "migrations/" = "lock"']


def _text(text: str) -> str:
    """Quote a text. A JSON string is a TOML string too."""
    return json.dumps(text, ensure_ascii=False)


def _list(name: str, items: list[str]) -> str:
    line = f"{name} = [{', '.join(map(_text, items))}]"
    if len(line) <= 100:
        return line
    return "\n".join([f"{name} = [", *(f"  {_text(one)}," for one in items), "]"])


def _variable(name: str, value: str) -> str:
    return f"{name} = {_text(value)}" + (f"  # {REASONS[name]}" if name in REASONS else "")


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
        for path, command in toolchain.lock_files.items():
            if path in files:
                rules[pattern_of(path)] = Regenerate(regenerate=command)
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


def pattern_of(path: str) -> str:
    """Return a gitignore pattern for this path alone."""
    return "/" + re.sub(r"[\\*?\[]| $", r"\\\g<0>", path)
