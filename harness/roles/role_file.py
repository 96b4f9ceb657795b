"""One role file, ours or another tool's, as an `AgentSpec`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, get_args

from harness.core.agents import WRITE_TOOLS, AgentSpec, ContextPolicy
from harness.core.errors import HarnessError, nearest
from harness.core.results import AgentRole
from harness.roles import tool_names
from harness.roles.front_matter import FrontMatter, plain, read_front_matter
from harness.settings.documents import read_text

Dialect = Literal["harness", "claude", "pi", "opencode"]

KEYS = ("name", "description", "role", "tools", "disallowed_tools", "model", "max_turns", "context")
PERMISSIONS = ("permission", "permissions")
NEEDED = frozenset(map(plain, (*KEYS, *PERMISSIONS, "steps", "maxSteps", "disable", "disabled")))
# Other tools' keys that mean nothing here. They are no mistake in a file that was copied over.
IGNORED = frozenset(
    "background color effort hidden hooks isolation mcpservers memory mode permissionmode skills "  # noqa: SIM905
    "temperature thinking topp".split()
)
SEATS = tuple(role.value for role in AgentRole)


def read_role(path: Path, name: str, tools: Collection[str], dialect: Dialect) -> AgentSpec | None:
    """None for a file that is no role. What we do not know is a mistake in ours, and dropped in others."""
    ours = dialect == "harness"
    matter = read_front_matter(read_text(path), str(path), NEEDED)
    is_prose = not matter.values and (dialect in ("claude", "pi") or path.stem.lower() == "readme")
    if is_prose or any(str(matter.values.get(key)).lower() == "true" for key in ("disable", "disabled")):
        return None
    if not matter.values and (ours or not matter.body):
        hint = "Start it with three lines: ---, description: WHAT IT DOES, ---"
        raise HarnessError(f"{path}:1: it has no front matter.", hint)
    if ours:
        _check_spelling(matter, tools)
    name = _text(matter, "name") or name
    granted, denied = _tools(matter, tools)
    model = _text(matter, "model").partition("#")[0]  # OpenCode's variant, as in model#high
    policy: Any = _choice(matter, "context", get_args(ContextPolicy), ours)
    return AgentSpec(
        name=name,
        description=" ".join(str(matter.values.get("description") or "").split()),
        prompt=matter.body,
        role=AgentRole(_choice(matter, "role", SEATS, ours) or _seat(name, granted, denied, ours)),
        tools=granted,
        denied=denied,
        model=None if model.lower() in ("", "inherit") else model,
        max_turns=_turns(matter),
        context=policy,
        source=str(path),
    )


def _check_spelling(matter: FrontMatter, tools: Collection[str]) -> None:
    for key, (place, written) in matter.places.items():
        if key not in NEEDED | IGNORED:
            raise HarnessError(f"{place}: unknown key {written!r}.", nearest(written, KEYS))
    for key in ("tools", "disallowedtools"):
        value = matter.values.get(key)
        for entry in tool_names.entries([*value] if isinstance(value, dict) else value):
            if entry not in ("*", "finish") and not tool_names.our_name(entry, tools):
                raise _error(matter, key, f"has the unknown tool {entry!r}", nearest(entry.lower(), tools))


def _tools(matter: FrontMatter, known: Collection[str]) -> tuple[list[str] | None, list[str]]:
    listed = matter.values.get("tools")
    rules = [listed if isinstance(listed, dict) else None, *map(matter.values.get, PERMISSIONS)]
    denied = tool_names.switched_off(filter(None, rules), known)
    refused = tool_names.entries(matter.values.get("disallowedtools"))
    denied.update(filter(None, (tool_names.our_name(entry, known) for entry in refused)))
    names = tool_names.entries(listed)
    inherits = listed is None or isinstance(listed, dict) or "*" in names
    return None if inherits else tool_names.allowed(names, known), [name for name in known if name in denied]


def _seat(name: str, granted: list[str] | None, denied: list[str], ours: bool) -> str:
    """Other tools have no seats, so there a file that cannot write is taken for a researcher."""
    if name in SEATS:
        return name
    writes = set(WRITE_TOOLS if granted is None else granted).intersection(WRITE_TOOLS).difference(denied)
    return AgentRole.IMPLEMENTER if writes or ours else AgentRole.RESEARCHER


def _text(matter: FrontMatter, key: str) -> str:
    value = matter.values.get(key) or ""
    if not isinstance(value, str):
        raise _error(matter, key, "should be one text", "Give a single value.")
    return value.strip()


def _choice(matter: FrontMatter, key: str, choices: tuple[str, ...], ours: bool) -> str | None:
    value = str(matter.values.get(key) or "").strip().lower()
    if value and value not in choices and ours:
        raise _error(matter, key, f"has the unknown value {value!r}", nearest(value, choices))
    return value if value in choices else None


def _turns(matter: FrontMatter) -> int | None:
    for key in ("maxturns", "steps", "maxsteps"):
        if text := _text(matter, key):
            if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
                raise _error(matter, key, f"is {text!r}", "Give a whole number above 0.")
            return int(text)
    return None


def _error(matter: FrontMatter, key: str, cause: str, hint: str) -> HarnessError:
    place, written = matter.places[key]
    return HarnessError(f"{place}: {written} {cause}.", hint)
