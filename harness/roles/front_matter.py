"""A Markdown file's front matter, read as leniently as the tools that such files were written for."""

import re
from dataclasses import dataclass, field

from harness.core.errors import HarnessError
from harness.settings.yaml_text import YamlError, parse_yaml

OPENING = re.compile(r"\s*---+[ \t]*\n")
CLOSING = re.compile(r"^(---+|\.\.\.)[ \t]*$", re.MULTILINE)
KEY = re.compile(r"^([A-Za-z_][\w-]*)[ \t]*:(?!//)", re.MULTILINE)
PROSE = ("name", "description")


@dataclass
class FrontMatter:
    """A Markdown file, split into its keys and its body."""

    body: str
    values: dict[str, object] = field(default_factory=dict)
    """By key, in lower case and without `_` or `-`, so that maxTurns and max_turns are one."""
    locations: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each key, its file:line and its spelling there."""


def normal_key(key: str) -> str:
    return re.sub("[_-]", "", key.lower())


def read_front_matter(text: str, source: str, needed: frozenset[str]) -> FrontMatter:
    """Split off the front matter. If it is not valid YAML, the `needed` keys are parsed one by one."""
    if not (opening := OPENING.match(text)):
        return FrontMatter(text.strip())
    first = opening[0].count("\n") + 1
    if not (closing := CLOSING.search(text, opening.end())):
        raise HarnessError(
            f"{source}:{first - 1}: the front matter is never closed.", "End it with a line: ---"
        )
    head = text[opening.end() : closing.start()]
    entries = _entries(head, first)
    try:
        data = parse_yaml(head, source, first) or {}
    except YamlError:
        if not entries:
            raise
        data = _one_by_one(entries, source, needed)
    if not isinstance(data, dict):
        raise HarnessError(
            f"{source}:{first}: the front matter has no keys.", "Write lines such as: name: scout"
        )
    lines = {key: line for key, line, _ in reversed(entries)}
    return FrontMatter(
        text[closing.end() :].strip(),
        {normal_key(key): value for key, value in data.items()},
        {normal_key(key): (f"{source}:{lines.get(key, first)}", key) for key in data},
    )


def _entries(head: str, line: int) -> list[tuple[str, int, str]]:
    """List each top-level key with its line number and the text after its colon."""
    before, *parts = KEY.split(head)
    entries = []
    for key, rest in zip(parts[::2], parts[1::2], strict=True):
        line += before.count("\n")
        entries.append((key, line, rest))
        before = rest
    return entries


def _one_by_one(
    entries: list[tuple[str, int, str]], source: str, needed: frozenset[str]
) -> dict[str, object]:
    data: dict[str, object] = {}
    for key, line, rest in entries:
        if normal_key(key) not in needed:
            data[key] = None
        elif key in data:
            raise HarnessError(f"{source}:{line}: the key {key!r} is given twice.", "Keep one of them.")
        else:
            data[key] = _value(key, rest, source, line)
    return data


def _value(key: str, rest: str, source: str, line: int) -> object:
    try:
        data = parse_yaml(f"{key}: {rest}", source, line)
    except YamlError:
        # A key that grants tools is never guessed at.
        if normal_key(key) not in PROSE:
            raise
        return " ".join(rest.split())
    return data[key] if isinstance(data, dict) else None
