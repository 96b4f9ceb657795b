"""Which values are secrets: among environment variables, and in files such as `.env`."""

import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from harness.process.secrets import looks_secret

SHORTEST_VALUE = 16
_SHORTEST_PASSWORD = 6
LARGEST_FILE = 2**20
"""Bytes above which a file is data, and holds no settings."""
_OTHER_SYNTAX = (".json", ".yaml", ".yml", ".py", ".rb", ".php", ".js", ".mjs", ".cjs", ".ts")
_URL_PASSWORD = re.compile(r"(?<![\w+.-])[\w+.-]++://[^/\s@:]*+:([^/\s]+)@[^\s\"']*")
_URL_TOKEN = re.compile(r"https?://([\w.-]{20,}+)@(?![\w.-]*sentry)")
"""A long name with no password is a token. The one in an address for Sentry is meant to be published."""
_WEBHOOK = re.compile(r"https://[^/\s]++/\S*?/([\w-]{16,}+)/?")
"""The end of a webhook's address is all that it takes to post there."""
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?[ \t]*+[:=][ \t]*+"""
    r"""(?="([^"\r\n]{1,8192}+)"|'([^'\r\n]{1,8192}+)'|([^\s"'()\[\]{},;&]{1,8192}+)(?![(\[]))"""
)
"""A name with its value, in a comment, a URL's query, a connection string, JSON, YAML or code."""
_OTHER_SETTINGS = (
    re.compile(r"<([\w.-]++)>([^<\r\n]{1,8192}+)</"),
    re.compile(r"""\bdefine\( *["'](\w++)["'], *["']([^"'\r\n]{1,8192}+)"""),
)
"""A name with its value in an XML element, and in a PHP constant."""
_OPTION = re.compile(r"(?<![\w-])--([\w-]++) ++(\w[\w+/=.-]{0,8192}+)")
_DSN_PASSWORD = re.compile(r"(?<![\w.-])[\w.-]++:([^\s@]{1,8192}+)@(?:tcp|unix)\(")
"""Go's address of a MySQL server, which is no URL."""
_BOUNDARY = re.compile(r"[\r\n]|\\n|\$\{\w+\}|\{slot\}|\{port\}")
"""A value is known line by line, as diffs and tools show it, and without the parts that are filled in."""
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.I)
_WRAPPED = re.compile(r"`([^`]+)`|base64:(.+)|\$\{\w+:?-([^}]+)\}")
"""A value in backticks, behind the name of its encoding, or as the default of a variable."""
_PUBLIC_KEY = re.compile(r"(^|_)(PUBLIC|PUBLISHABLE)_KEY$", re.I)
_DESCRIPTIVE_NAME = re.compile(
    r"_(UR[LI]|ENDPOINT|DOMAIN|HOST|ISSUER|AUDIENCE|SCOPES?|REGION|ARN|NAME|PREFIX|PATH|FILE|DIR|MODEL|BACKEND"
    r"|CLASS|HASHER|ALGORITHM|TYPE|VERSION|AT|KEY_HEADER)$"
    r"|(^|_)(CACHE|SORT|PARTITION|ROUTING|OBJECT|S3)_KEY$|TOKENIZER$",
    re.I,
)
"""A name such as `TOKEN_URL`, which says where a secret is or how it is used, or a key that only looks up."""
_WORD_BREAK = re.compile(r"[^A-Za-z0-9]|[A-Z][a-z]{5,}")


def in_variable(name: str, value: str) -> Iterator[str]:
    """Yield the secrets that an environment variable holds."""
    yield from _named_secrets(name, value)
    if "WEBHOOK" in name.upper() and (address := _WEBHOOK.fullmatch(value)):
        yield from _long_enough(address[1])
    yield from _url_passwords(value)
    yield from (secret for _, secret in _settings(value))


def text_of(file: Path) -> str:
    """Return the text of a file that may hold settings. Data, and a file that cannot be read, have none."""
    try:
        if not file.is_file() or file.stat().st_size > LARGEST_FILE:
            return ""
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except (OSError, UnicodeError):
        return ""
    return "" if "\0" in text else text


def plain_passwords(text: str) -> tuple[str, ...]:
    """Return the values that are named like a secret, but are too short or plain to count as one."""
    values = ["".join(values) for name, *values in _SETTING.findall(text) if _is_secret_name(name)]
    values += [url[1] for url in _URL_PASSWORD.finditer(text)]
    return tuple(one for one in values if len(one) >= _SHORTEST_PASSWORD and not any(_long_enough(one)))


def in_file(file: Path) -> Iterator[tuple[str, str]]:
    """Yield the secrets that a file holds, as pairs of a name and a value."""
    if not (text := text_of(file)):
        return
    if file.suffix not in _OTHER_SYNTAX:
        from dotenv.parser import parse_stream

        for name, value, _, _ in parse_stream(io.StringIO(text)):
            if name and value:
                yield from ((name, secret) for secret in in_variable(name, value))
    yield from _settings(text)
    yield from (("a password", secret) for secret in _url_passwords(text))
    is_one_word = re.fullmatch(r"\s*+[\w+/.-]++=*+\s*", text)
    if re.match(r"-----BEGIN [A-Z ]*PRIVATE KEY", text) or (is_one_word and _is_secret_name(file.name)):
        yield from (("the key", secret) for secret in _long_enough(text))


def _is_secret_name(name: str) -> bool:
    """Tell whether a name is like a secret's, also as `api-key`, `db.pass` or `privateKey`."""
    return looks_secret(_with_underscores(name), "")


def _with_underscores(name: str) -> str:
    return re.sub(r"[.-]|(?<=[a-z])(?=[A-Z])", "_", name)


def _named_secrets(name: str, value: str) -> Iterator[str]:
    """Yield the parts of a value that its name makes secret."""
    name = _with_underscores(name)
    if not looks_secret(name, "") or _PUBLIC_KEY.search(name):
        return
    if not _DESCRIPTIVE_NAME.search(name) or _looks_random(value):
        yield from _long_enough(value)
        if (wrapped := _WRAPPED.fullmatch(value)) and _looks_random(inner := "".join(wrapped.groups(""))):
            yield from _long_enough(inner)
        if re.fullmatch(r"[\w+/=.-]++(, ?[\w+/=.-]++)+", value):
            yield from _long_enough("\n".join(filter(_looks_random, value.split(","))))


def _looks_random(value: str) -> bool:
    """Tell whether a value has a part that is no word or number, such as a token at the end of a URL."""
    return any(
        len(part) >= SHORTEST_VALUE or (len(part) >= 8 and re.search(r"\d\D+\d|\D\d+\D", part))
        for part in _WORD_BREAK.split(value)
    )


def _settings(text: str) -> Iterator[tuple[str, str]]:
    found = [one for form in (_SETTING, *_OTHER_SETTINGS) for one in form.findall(text)]
    for name, *values in (*found, *(one for one in _OPTION.findall(text) if _looks_random(one[1]))):
        yield from ((name, secret) for secret in _named_secrets(name, "".join(values)))


def _url_passwords(text: str) -> Iterator[str]:
    """Yield each password. One that is too short to count alone counts as its whole URL."""
    for token in (*_URL_TOKEN.findall(text), *_DSN_PASSWORD.findall(text)):
        yield from _long_enough(token)
    for url in _URL_PASSWORD.finditer(text):
        if len(password := url[1]) >= SHORTEST_VALUE:
            yield from _long_enough(f"{password}\n{unquote(password)}")
        elif re.search(r"\d", password):
            yield from _long_enough(url[0])


def _long_enough(value: str) -> Iterator[str]:
    """Yield the parts of a value that are no placeholder, and not the path of a key's file."""
    for part in _BOUNDARY.split(value):
        part = _SCHEME.sub("", part.strip())
        if len(part) < SHORTEST_VALUE or not re.search(r"\d", part):
            continue
        if not (part.startswith(("/", "~/")) and os.path.exists(os.path.expanduser(part))):
            yield part
