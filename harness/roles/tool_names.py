"""What other agents call our tools, and what their ways of granting them mean here."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from harness.core.agents import TOOLS

ALIASES = {
    "glob": "find",
    "list": "ls",
    "multiedit": "edit",
    "patch": "edit",
    "apply_patch": "edit",
    "task": "delegate",
    "agent": "delegate",
    "subagent": "delegate",
}
# A name, with Claude Code's optional rule in brackets: Bash(git diff:*)
ENTRY = re.compile(r"[^\s,(]+(?:\([^)]*\))?")


def entries(value: object) -> list[str]:
    """The tools in a list, or in one text with commas or blanks between them."""
    texts = value if isinstance(value, list) else [value]
    return [entry for text in texts if text for entry in ENTRY.findall(str(text))]


def our_name(entry: str, known: Collection[str] = TOOLS) -> str | None:
    name = entry.partition("(")[0]
    ours = name if name in known else ALIASES.get(name.lower(), name.lower())
    return ours if ours in known else None


def allowed(names: Iterable[str], known: Collection[str]) -> list[str]:
    """A tool that is granted only for some commands or paths is left out: we could not hold it to them."""
    found = []
    for entry in names:
        if re.match(r"bash\(git\b", entry, re.IGNORECASE):
            found.append("git")
        elif "(" not in entry.removesuffix("(*)") and (name := our_name(entry, known)):
            found.append(name)
    return list(dict.fromkeys(found))


def switches(table: Mapping[str, object], known: Collection[str]) -> dict[str, bool]:
    """OpenCode's `tools` and `permission` tables. Keys may be wildcards, and the last that matches wins."""
    found: dict[str, bool] = {}
    for key, rule in table.items():
        ours = our_name(key, known)
        names = [ours] if ours else [name for name in known if fnmatchcase(name, key)]
        # OpenCode has one permission for every way of changing a file.
        if ours in ("edit", "write"):
            names = [ours] if {"edit", "write"} <= table.keys() else ["edit", "write"]
        found |= dict.fromkeys(names, _outright(rule))
    return found


def _outright(rule: object) -> bool:
    """Nobody is there to answer an `ask`, so it counts as a no."""
    if isinstance(rule, dict):
        return all(map(_outright, rule.values()))
    return str(rule).lower() in ("true", "yes", "on", "allow")
