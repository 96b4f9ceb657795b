"""The secrets that a command knows, and their redaction from text.

A command sets them once, with `know`. Its asyncio tasks and their threads inherit them.
"""

import hashlib
import html
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import NamedTuple
from urllib.parse import quote

from harness.core.errors import HarnessError
from harness.core.text import encode

REDACTED = "[redacted]"
REFERENCE = re.compile(r"\[redacted [0-9a-f]{12}\]")
"""Replaces a secret in a stored setting or command, so that it can be restored when that is read."""
_SHORTEST_ENCODED = 8
"""The base64 of a shorter value could occur by chance."""


class Secret(NamedTuple):
    """A value that must not reach a model, a log or a commit."""

    value: str
    origin: str
    """Where it is kept, in words for a message."""
    is_model_key: bool = False
    plain_values: tuple[str, ...] = ()
    """Set where the value is a whole file, whose passwords are too plain to be told from other text.

    A copy of that file is refused, and nothing is redacted.
    """


class Secrets:
    """A set of secrets. They are read on first use, and the base is searched only for one that occurs."""

    def __init__(
        self, read: Callable[[], Iterable[Secret]], in_base: Callable[[str], bool] = lambda value: False
    ) -> None:
        self._read = read
        self._in_base = cache(in_base)

    @cached_property
    def spellings(self) -> dict[str, Secret]:
        """Each secret as it is, and as programs escape or encode it. The longest come first."""
        found: dict[str, Secret] = {}
        for secret in sorted(self._read(), key=lambda one: not one.is_model_key):
            for text in (*_escaped(secret.value), *_in_base64(secret.value)):
                found.setdefault(text, secret)
        return dict(sorted(found.items(), key=lambda item: -len(item[0])))

    def redact(self, text: str, mark: Callable[[str], str] = lambda spelling: REDACTED) -> str:
        for spelling in self.spellings:
            if spelling in text and self._counts(spelling):
                text = text.replace(spelling, mark(spelling))
        return text

    def redact_pieces(self, pieces: Iterable[str]) -> Iterator[str]:
        """Redact a text that comes in pieces, also where one ends in the middle of a secret."""
        held = ""
        for piece in pieces:
            text = self.redact(held + piece)
            end = len(text) if text.endswith("\n") else len(text) - self._overlap(text, at_end=True)
            held = text[end:]
            if end:
                yield text[:end]
        if held:
            yield held

    def redact_around_cut(self, head: str, tail: str) -> tuple[str, str]:
        """Redact the texts on either side of a cut, and drop what may be part of a secret that it split."""
        head, tail = self.redact(head), self.redact(tail)
        return head[: len(head) - self._overlap(head, at_end=True)], tail[self._overlap(tail, at_end=False) :]

    def with_references(self, text: str) -> str:
        """Redact a text so that `resolved` can bring it back."""
        return self.redact(text, _reference)

    def resolved(self, text: str) -> str:
        """Return a stored setting or command with its secrets. Raises for one that is not known now."""

        def value(found: re.Match[str]) -> str:
            if spelling := next((one for one in self.spellings if _reference(one) == found[0]), None):
                return spelling
            raise HarnessError(
                f"`{text}` was stored without its secret, which is no longer set.",
                "Set that environment variable, or its line in the included file, as it was. Or "
                "start a new run.",
            )

        return REFERENCE.sub(value, text)

    def _counts(self, spelling: str) -> bool:
        secret = self.spellings[spelling]
        return secret.is_model_key or not (secret.plain_values or self._in_base(spelling))

    def _overlap(self, text: str, *, at_end: bool) -> int:
        """Count the characters at the end of a text that start a secret, or at its start that end one."""
        sizes = (
            size
            for one, secret in self.spellings.items()
            if not secret.plain_values
            for size in range(1, len(one))
            if (text.endswith(one[:size]) if at_end else text.startswith(one[-size:]))
        )
        return max(sizes, default=0)


def _escaped(value: str) -> Iterator[str]:
    """Yield a value as it is, and as it stands in a URL, JSON, a string literal, a shell's word or markup."""
    in_json, in_literal = json.dumps(value)[1:-1], value.replace("\\", "\\\\")
    yield from (value, in_json, quote(value, safe="", errors="replace"))
    yield in_json.replace("/", "\\/")
    yield re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", in_json)
    yield from (in_literal, in_literal.replace("'", "\\'"))
    yield from (value.replace("'", apostrophe) for apostrophe in ("'\\''", "'\"'\"'"))
    yield html.escape(value, quote=False)
    yield from (html.escape(value).replace("&#x27;", one) for one in ("&#x27;", "&#39;", "&apos;", "'"))


def _in_base64(value: str) -> Iterator[str]:
    """Yield the base64 characters that a value alone decides, for each of its three possible offsets."""
    data = encode(value)
    if len(data) < _SHORTEST_ENCODED:
        return
    for offset, skipped in enumerate((0, 2, 3)):
        yield b64encode(bytes(offset) + data).decode()[skipped : (offset + len(data)) * 4 // 3]


def _reference(spelling: str) -> str:
    return f"[redacted {hashlib.sha256(encode(spelling)).hexdigest()[:12]}]"


_NONE = Secrets(list)
_known: ContextVar[Secrets] = ContextVar("secrets")


def known() -> Secrets:
    """Return the secrets of the running command."""
    return _known.get(_NONE)


def know(secrets: Secrets) -> None:
    """Set the secrets for the rest of this command or asyncio task."""
    _known.set(secrets)


@contextmanager
def knowing(secrets: Secrets) -> Iterator[None]:
    """Set the secrets for a block. An error that leaves it is redacted."""
    token = _known.set(secrets)
    try:
        yield
    except HarnessError as error:
        error.args = error.message, error.hint = redact(error.message), redact(error.hint)
        raise
    finally:
        _known.reset(token)


def redact(text: str) -> str:
    """Redact the running command's secrets from a text."""
    return known().redact(text)
