"""A command that a script would run, and the scope in which it runs."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from harness.detect.tools import Kind


@dataclass
class Scope:
    """Where a script runs, and what it has set so far."""

    folder: str = "."
    env: dict[str, str] = field(default_factory=dict)
    """The exported variables."""
    variables: dict[str, str] = field(default_factory=dict)
    earlier_folder: str = "."
    for_later_steps: dict[str, str] = field(default_factory=dict)
    purpose: Kind | None = None
    """What the name of the script or target around it says that it is."""
    runtime: str = ""
    in_ci: bool = False
    titled: Kind | None = None
    """What the title of CI's step says that it is."""
    stack: tuple[str, ...] = ()

    def copy(self) -> "Scope":
        return replace(self, env=dict(self.env), variables=dict(self.variables))


@dataclass
class Call:
    """A command, with those that it starts."""

    words: list[str]
    """As shell text, without a launcher such as `uv run`."""
    folder: str
    env: dict[str, str] = field(default_factory=dict)
    kind: Kind = "other"
    runtime: str = ""
    left_out: str = ""
    parts: list["Call"] = field(default_factory=list)
    whole: bool = True
    """False if only its parts are to be run, as with tox, which would make environments of its own."""
    divisible: bool = True
    """False if its parts mean nothing by themselves, as in a loop."""
    saves_failure: bool = False
    """Whether it can fail only together with the rest of its script."""
    alone: list["Call"] = field(default_factory=list)
    """The commands whose failure it saves, to run in its place."""
    exports: dict[str, str] = field(default_factory=dict)
    """The exported variables at the end of the script that it starts."""
    compares: list["Call"] = field(default_factory=list)
    """For `git diff --exit-code`, the earlier commands whose edits it looks for."""
    guessed: bool = False
    """Whether its kind comes only from the name of the script that holds it."""

    @property
    def args(self) -> list[str]:
        return [unquoted(word) for word in self.words]

    def leaves(self) -> Iterator["Call"]:
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()


def unquoted(word: str) -> str:
    """Return a shell word without its quotes, or as it is if they do not close."""
    with suppress(ValueError):
        return " ".join(shlex.split(word))
    return word
