"""Commit messages, kept in a form in which git and GitHub still find their trailers."""

import re
import textwrap
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from harness.core.text import decode
from harness.repo.history import CONTROL
from harness.repo.repository import Repository

RECENT = 6
SUBJECT_LIMIT = 200
BODY_LIMIT = 10_000
MOST_TRAILERS = 50
"""An agent's commit message is truncated to these limits."""
ITEM_TRAILER = "Harness-Item"

_TRAILER = re.compile(r"[A-Za-z][A-Za-z0-9-]*: .*|\(cherry picked from commit \w+\)")
_PERSON = re.compile(r"[A-Za-z-]+-by: .*", re.IGNORECASE)
_OURS = re.compile(r"Harness-(Task|Run):", re.IGNORECASE)


@dataclass(frozen=True)
class CommitMessage:
    """A subject, a body and trailers. `str` gives the message."""

    subject: str
    body: str = ""
    trailers: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "CommitMessage":
        """Read a message as people and models write it, without control characters or our own trailers."""
        subject, _, rest = CONTROL.sub("", text).strip().partition("\n")
        paragraphs = re.split(r"\n[ \t]*\n", rest.strip("\n")) if rest.strip() else []
        trailers: list[str] = []
        while paragraphs and (found := _trailers_in(paragraphs[-1])) is not None:
            trailers[:0] = found
            paragraphs.pop()
        lines = "\n\n".join(paragraphs).split("\n")
        while lines and _PERSON.fullmatch(lines[-1]):  # A trailer with no blank line above it.
            trailers.insert(0, lines.pop())
        own = [trailer.rstrip() for trailer in trailers if not _OURS.match(trailer)]
        return cls(subject.strip(), "\n".join(lines).rstrip()).with_trailers(own)

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.subject, self.body, "\n".join(self.trailers)]))

    @property
    def people(self) -> list[str]:
        """The trailers that name people, such as Signed-off-by and Co-authored-by."""
        return [trailer for trailer in self.trailers if _PERSON.match(trailer)]

    def with_trailers(self, more: Iterable[str]) -> "CommitMessage":
        """Add the trailers that it does not have yet."""
        unique: dict[str, str] = {}
        for trailer in (*self.trailers, *more):
            unique.setdefault(trailer.lower(), trailer)
        return replace(self, trailers=tuple(unique.values()))

    def for_item(self, mark: str | None) -> "CommitMessage":
        """Name the plan item that the change does, if any, and no other that its writer has copied."""
        own = tuple(trailer for trailer in self.trailers if not trailer.startswith(f"{ITEM_TRAILER}:"))
        return replace(self, trailers=(*own, f"{ITEM_TRAILER}: {mark}") if mark else own)

    def for_task(self, task: str, run: str) -> str:
        """Return the message with the trailers that name a task and a run."""
        return CONTROL.sub("", str(self.with_trailers([f"Harness-Task: {task}", f"Harness-Run: {run}"])))

    def shortened(self) -> "CommitMessage":
        """Truncate the message to the limits. A subject that is a whole paragraph moves to the body."""
        subject, body = self.subject, self.body
        if len(subject) > SUBJECT_LIMIT:
            subject, body = f"{textwrap.wrap(subject[:SUBJECT_LIMIT], 69)[0]}...", f"{subject}\n\n{body}"
        trailers = tuple(trailer[:SUBJECT_LIMIT] for trailer in self.trailers[-MOST_TRAILERS:])
        return CommitMessage(subject, body[:BODY_LIMIT].rstrip(), trailers)


_reading = threading.Lock()


def recent_subjects(repo: Repository, commit: str) -> list[str]:
    """Return the latest subjects up to a commit id, apart from merges', as examples of style. Blocking."""
    with _reading:  # Writers that share a base ask at the same moment.
        return _recent_subjects(repo, commit)


@lru_cache(maxsize=16)
def _recent_subjects(repo: Repository, commit: str) -> list[str]:
    options = ("--no-merges", "--encoding=UTF-8", "--format=%s", f"-{RECENT}")
    output = decode(repo.git.run("log", *options, commit, "--").stdout)
    return [CONTROL.sub("", subject)[:SUBJECT_LIMIT] for subject in output.split("\n") if subject]


def _trailers_in(paragraph: str) -> list[str] | None:
    """Return a paragraph's trailers, or None if it holds anything else. An indented line continues one."""
    entries = re.split(r"\n(?![ \t])", paragraph.strip("\n"))
    return entries if all(_TRAILER.match(entry) for entry in entries) else None
