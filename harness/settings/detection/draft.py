"""What was found, as the text of a harness.toml."""

import json
from dataclasses import dataclass

from harness.settings.detection.folder import Toolchain
from harness.settings.detection.shared import pattern_of
from harness.settings.model import Regenerate, SharedRule

HEADER = "# Settings for worktree-harness. Try them with: harness doctor"
RULES = """\
# Paths that many tasks change. "lock": one writer at a time. "union": keep every side's lines.
# `regenerate`: make the file anew after a merge."""
REASONS = {
    "PYTHONDONTWRITEBYTECODE": "no .gitignore keeps __pycache__ out of commits",
    "POETRY_VIRTUALENVS_IN_PROJECT": "one virtualenv for each worktree",
}


@dataclass(frozen=True)
class Draft:
    toolchains: list[Toolchain]
    shared: dict[str, SharedRule]
    hubs: list[tuple[str, int]]
    commits: int
    """How many commits were read for the hubs."""

    @property
    def checks(self) -> list[str]:
        return [check for found in self.toolchains for check in found.checks]

    def text(self) -> str:
        setup = [command for found in self.toolchains for command in found.setup]
        keep = list(dict.fromkeys(pattern for found in self.toolchains for pattern in found.keep))
        env = {name: value for found in self.toolchains for name, value in found.env.items()}
        remarks = dict.fromkeys(f"# {found.untested}" for found in self.toolchains if found.untested)
        checks = _list("checks", self.checks) if self.checks else '# checks = ["make test"]'
        parts = [
            [HEADER],
            setup and ["# Makes a fresh worktree ready.", _list("setup", setup)],
            ["# Must pass, in a fresh worktree, before anything lands.", *remarks, checks],
            keep and ["# Build caches that stay when a worktree is used again.", _list("keep", keep)],
            env and ["[env]", *(_variable(name, value) for name, value in env.items())],
            self._shared(),
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"

    def _shared(self) -> list[str]:
        lines = [RULES, "[shared]", *(f"{_text(key)} = {_rule(rule)}" for key, rule in self.shared.items())]
        if self.hubs:
            lines.append(
                "# These often change together with other files. Lock one if tasks keep clashing there."
            )
        for path, count in self.hubs:
            lines.append(
                f'# {_text(pattern_of(path))} = "lock"  # in {count} of the last {self.commits} commits'
            )
        return lines if self.shared or self.hubs else [*lines, '# "migrations/" = "lock"']


def _text(text: str) -> str:
    """A JSON string is a TOML string too."""
    return json.dumps(text, ensure_ascii=False)


def _list(name: str, items: list[str]) -> str:
    line = f"{name} = [{', '.join(map(_text, items))}]"
    return (
        line if len(line) <= 100 else "\n".join([f"{name} = [", *(f"  {_text(one)}," for one in items), "]"])
    )


def _variable(name: str, value: str) -> str:
    return f"{name} = {_text(value)}" + (f"  # {REASONS[name]}" if name in REASONS else "")


def _rule(rule: SharedRule) -> str:
    return f"{{ regenerate = {_text(rule.regenerate)} }}" if isinstance(rule, Regenerate) else _text(rule)
