"""The git commands and options that only read. Whatever is not listed, even an abbreviation, is refused."""

import re
from dataclasses import dataclass

from harness.core.errors import HarnessError


@dataclass(frozen=True)
class Grammar:
    forced: str
    """Options that switch off what the user's settings or the worktree's attributes would run."""
    switches: str
    valued: str = ""
    """Options that may have their value in the next word."""


_NO_PROGRAMS = "--no-ext-diff --no-textconv --no-color --ignore-submodules=dirty --submodule=short"
_DIFF = (
    r"-[pusRwbW]|-[UMC]\d*%?|--(patch|no-patch|raw|stat(=[\d,]+)?|numstat|shortstat|summary|name-only|name-status"
    r"|unified=\d+|function-context|word-diff(=plain)?|diff-filter=\w+|find-renames|no-renames|check|no-color"
    r"|ignore-all-space|ignore-space-change|ignore-blank-lines|patience|histogram|minimal|no-ext-diff)"
)
_LOG = Grammar(
    f"{_NO_PROGRAMS} --no-show-signature --no-notes",
    rf"{_DIFF}|-\d+|-[iE]|--(oneline|graph|reverse|follow|first-parent|merges|no-merges|abbrev-commit|decorate"
    r"|no-decorate|topo-order|date=[\w-]+|(format|pretty)=(oneline|short|medium|full|fuller|reference|raw)"
    # Only plain placeholders, since %G runs gpg. A name that is not built in could stand for any format.
    r"|(format|pretty)=(t?format:|(?=.*%)|$)([^%]|%[HhTtPpsbBfnd%]|%[ac][nedDrtiIs]|%x[0-9a-f]{2})*)",
    "-n -S -G -L --max-count --skip --grep --author --since --until --after --before",
)
COMMANDS = {
    "log": _LOG,
    "show": _LOG,
    "diff": Grammar(_NO_PROGRAMS, rf"{_DIFF}|--(cached|staged|merge-base)", "-S -G"),
    "blame": Grammar(
        "--no-textconv --no-ignore-revs-file",
        r"-[wselnfMC]|--(porcelain|line-porcelain|show-email|date=[\w-]+)",
        "-L",
    ),
    "status": Grammar(
        "--ignore-submodules=dirty",
        r"-[sb]+|-u(no|normal|all)?|--(short|branch|porcelain(=v[12])?|ignored|untracked-files(=\w+)?)",
    ),
    "ls-files": Grammar("", r"-[cdmosu]+|--(cached|deleted|modified|others|stage|unmerged|exclude-standard)"),
}


def sort_words(command: str, words: list[str]) -> tuple[list[str], list[str]]:
    """The options to run with, each as one word, and the operands."""
    if not (grammar := COMMANDS.get(command)):
        raise HarnessError(
            f"git {command} is not available.", f"This tool only reads: {', '.join(COMMANDS)}."
        )
    options, operands, rest = grammar.forced.split(), [], iter(words)
    prefixes = {name: f"{name}=" if name[1] == "-" else name for name in grammar.valued.split()}
    for word in rest:
        if word in prefixes:
            # Alone, a short option would take whichever word comes next in the command that we build.
            if not (value := next(rest, "")):
                raise HarnessError(f"{word} needs a value.")
            options.append(prefixes[word] + value)
        elif word.startswith(tuple(prefixes.values())) or re.fullmatch(grammar.switches, word):
            options.append(word)
        elif word.startswith("-"):
            raise HarnessError(
                f"git {command} {word} is not available.",
                "Only common options that read are, each as a word of its own and spelled in full.",
            )
        else:
            operands.append(word)
    return options, operands
