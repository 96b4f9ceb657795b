"""The kinds of value that settings and plans hold, each with what it refuses."""

import re
import shlex
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from harness.core.model import Texts
from harness.core.patterns import matches
from harness.settings.validation import Unfit

# Each of these is a valid line of a gitignore file that would silently match nothing.
DEAD_PATTERNS = {
    r"^\s|^$": "Remove the blanks.",
    r"^#": r"A leading '#' starts a comment: write '\#'.",
    r"^!?\.?/?$": "Write '*' for every path.",
    r"(^|/)\.\.(/|$)|^~/": "Patterns start at the repository's root and stay inside it.",
    r"\\\w": "Separate folders with '/'.",
    r", |\{[^{}]*,": "Give each pattern by itself, in a list.",
}
# The rules of git-check-ref-format(1), and no leading dash, which git would take for an option.
BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|(^|/)\.|\.lock(/|$)|[./]$")


def usable_pattern(pattern: str) -> str:
    for mark, hint in DEAD_PATTERNS.items():
        if re.search(mark, pattern):
            raise Unfit(f"has the pattern {pattern!r}, which would match nothing", hint)
    try:
        matches([pattern], "file")
    except (ValueError, re.error):
        raise Unfit(f"has {pattern!r}, which is not a gitignore pattern", "See gitignore(5).") from None
    return pattern


def usable_command(command: str) -> str:
    """An empty check would pass, and no program can be given a NUL."""
    if not command.strip() or "\0" in command:
        raise Unfit(f"has {command!r}, which is not a command", "Give a command or remove the entry.")
    return command


def _prefix(prefix: str) -> str:
    if BAD_REF.search(prefix + "task"):
        raise Unfit(f"is {prefix!r}, which cannot start a branch's name", 'Use one such as "harness/".')
    return prefix


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise Unfit(f"should be a number, not {str(value).lower()}", "Leave it out for the default.")
    return value


def _shared_pattern(pattern: str) -> str:
    if pattern.startswith("!"):
        raise Unfit("is a negated pattern", "Name the paths that the rule covers.")
    return usable_pattern(pattern)


def _value(value: object) -> object:
    if isinstance(value, str) and "\0" in value:
        raise Unfit("holds a NUL character", "Remove it.")
    return str(value).lower() if isinstance(value, bool) else value


def _words(value: object) -> object:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise Unfit("has an unclosed quote", "Give the program and its arguments as a list.") from None


def _program(argv: list[str]) -> list[str]:
    if not argv or not argv[0].strip() or "\0" in "".join(argv):
        raise Unfit("names no program that can start", "Give the program and its arguments as a list.")
    return argv


def _url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise Unfit("is not an http:// or https:// address", "Use one such as http://localhost:8080/v1.")
    return url


PositiveInt = Annotated[int, Field(gt=0), BeforeValidator(_number)]
NonNegativeInt = Annotated[int, Field(ge=0), BeforeValidator(_number)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Commands = Annotated[Texts, AfterValidator(lambda commands: [*map(usable_command, commands)])]
Patterns = Annotated[Texts, AfterValidator(lambda patterns: [*map(usable_pattern, patterns)])]
Argv = Annotated[
    list[str], BeforeValidator(_words, json_schema_input_type=str | list[str]), AfterValidator(_program)
]
Url = Annotated[str, AfterValidator(_url)]
SharedPattern = Annotated[str, AfterValidator(_shared_pattern)]
Command = Annotated[str, AfterValidator(usable_command)]
Prefix = Annotated[str, AfterValidator(_prefix)]
Value = Annotated[str, BeforeValidator(_value, json_schema_input_type=str | float | bool)]
