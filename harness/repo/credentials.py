"""Finding the credentials in git's config, and making a copy of the config without them."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

from harness.repo.repository import ConfigEntry

SIGNING = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign")
# A long name with no password is a token.
_USER_IN_URL = re.compile(r"(?<=://)(?:[^/\s@]*:[^/\s]+|[^/\s@:]{20,})@")
_SECRET_KEY = re.compile(
    r"http\.(.+\.)?extraheader|(?!alias\.).+\.[\w-]*(token|password|smtppass|secret|apikey)"
)
_SECRET_SETTING = re.compile(r"(extraheader|token|password|smtppass|secret|apikey)\s*=", re.IGNORECASE)
_HELPER_KEY = re.compile(r"credential\.(.+\.)?helper|core\.askpass")
_FILE_KEY = re.compile(r"http\.(.+\.)?(cookiefile|sslkey)")


def without_password(text: str) -> str:
    """Take the user name and password out of each URL in a text."""
    return _USER_IN_URL.sub("", text)


def is_helper(entry: ConfigEntry) -> bool:
    return bool(_HELPER_KEY.fullmatch(entry.key) and entry.value)


def holds_secret(entry: ConfigEntry) -> bool:
    return _is_secret(entry) or bool(_USER_IN_URL.search(entry.value))


def may_hold_secret(text: str) -> bool:
    """Return whether the text of a config file could have a secret, without parsing it."""
    text = text.replace("\\\n", "")
    return bool(_SECRET_SETTING.search(text) or _USER_IN_URL.search(text.replace('"', "")))


def _is_secret(entry: ConfigEntry) -> bool:
    """Return whether a whole setting is a secret, so that it has to be dropped and not only cleaned."""
    inline = is_helper(entry) and "password=" in entry.value
    return bool(_SECRET_KEY.fullmatch(entry.key) or _USER_IN_URL.search(entry.key) or inline)


def cleaned(entries: Iterable[ConfigEntry]) -> list[tuple[str, str]]:
    """Return config settings without secrets or includes, for a file that replaces the user's."""
    return [
        (entry.key, without_password(entry.value))
        for entry in entries
        if not (_is_secret(entry) or entry.key.startswith(("include.", "includeif.")))
    ]


def config_text(settings: Iterable[tuple[str, str]]) -> str:
    """Return settings in the form of git's config files."""
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        if middle:
            section += " " + _quoted(".".join(middle))
        lines.append(f"[{section}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def password_files(entries: Iterable[ConfigEntry]) -> Iterator[str]:
    """Yield the files in which git finds a password for a server."""
    for entry in entries:
        if entry.file and holds_secret(entry):
            yield entry.file
        if _FILE_KEY.fullmatch(entry.key):
            yield os.path.expanduser(entry.value)
        elif is_helper(entry):
            yield from _option_values(entry.value, "--file", "--socket")


def key_files(entries: Iterable[ConfigEntry]) -> Iterator[str]:
    """Yield the SSH and signing keys that git is told to use, wherever they are."""
    yield from _option_values(os.environ.get("GIT_SSH_COMMAND", ""), "-i")
    for entry in entries:
        if entry.key == "user.signingkey":
            yield os.path.expanduser(entry.value.removesuffix(".pub"))
        elif entry.key == "core.sshcommand":
            yield from _option_values(entry.value, "-i")


def _option_values(command: str, *options: str) -> Iterator[str]:
    with suppress(ValueError):
        words = [part for word in shlex.split(command) for part in word.split("=", 1)]
        for option, value in pairwise(words):
            if option in options:
                yield os.path.expanduser(os.path.expandvars(value))
