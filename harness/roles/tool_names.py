"""What other agents call our tools, and what their ways of granting them mean here."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from harness.core.agents import TOOLS

ALIASES = {
    "glob": "find",
    "list": "ls",
    "shell": "bash",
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


def switched_off(written: Iterable[object], known: Collection[str]) -> set[str]:
    """The tools that OpenCode's rules do not allow outright. Nobody is there to answer an `ask`."""
    off: set[str] = set()
    for value in written:
        rules = _rules(value)
        # OpenCode has one permission for every way of changing a file.
        together = not {"edit", "write"} <= {action for action, _, _ in rules}
        for action, resource, effect in rules:
            ours = our_name(action, known)
            names = {ours} if ours else {name for name in known if fnmatchcase(name, action)}
            if together and ours in ("edit", "write"):
                names = {"edit", "write"}
            if str(effect).lower() not in ("true", "yes", "on", "allow"):
                off |= names
            elif resource == "*":
                off -= names
    return off


def _rules(value: object) -> list[tuple[str, object, object]]:
    """Action, resource and effect, from any of OpenCode's spellings. The last rule that matches wins."""
    if isinstance(value, list):
        tables = [rule if isinstance(rule, dict) else {} for rule in value]
        return [(str(t.get("action", "*")), t.get("resource", "*"), t.get("effect")) for t in tables]
    return [
        (action, resource, effect)
        for action, rule in (value if isinstance(value, dict) else {"*": value}).items()
        for resource, effect in (rule if isinstance(rule, dict) else {"*": rule}).items()
    ]
