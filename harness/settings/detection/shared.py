"""The paths that parallel tasks are likely to meet in."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from harness.settings.detection.folder import Toolchain
from harness.settings.model import Regenerate, SharedRule

CHANGELOG = re.compile(
    r"(changelog|changes|history|news|release[-_]notes)(\.(md|rst|txt|adoc))?", re.IGNORECASE
)
MIGRATIONS = re.compile(r"(?:^|/)(migrations/|Migrations/|db/migrat(?:e|ion)/|alembic/versions/)")
SWEEPING = 30
"""A commit of more files than this is a reformatting or an import, and says nothing."""


def shared_rules(files: Collection[str], toolchains: Iterable[Toolchain]) -> dict[str, SharedRule]:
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


def hubs(commits: Sequence[Collection[str]], candidates: Collection[str]) -> list[tuple[str, int]]:
    """The files that change most often beside others, each with its number of such commits.

    A module that changes only with its test is no hub: the company must vary.
    """
    counts: Counter[str] = Counter()
    company: dict[str, set[str]] = {}
    for files in (files for files in commits if 1 < len(files) <= SWEEPING):
        for path in (path for path in files if path in candidates and path.isprintable()):
            counts[path] += 1
            company.setdefault(path, set()).update(files)
    often = max(4, len(commits) // 20)
    return [(path, n) for path, n in counts.most_common() if n >= often and len(company[path]) > 4][:5]


def pattern_of(path: str) -> str:
    """A gitignore pattern for this path alone."""
    return "/" + re.sub(r"[\\*?\[]| $", r"\\\g<0>", path)
