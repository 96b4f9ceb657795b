"""Which values are secrets: among environment variables, and in files of any format.

A secret is the whole value of a setting with a secret-like name, a random word that follows such a name in
any other syntax, the password of a URL, or a private key. In a file of settings, so is an opaque token.
"""

import io
import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from harness.process.secrets import looks_secret

SHORTEST_VALUE = 16
_SHORTEST_PASSWORD = 6
SMALL_FILE = 2**16
"""Bytes up to which a file is parsed whole. Of a larger one, the parts around a `_HINT` are."""
LARGEST_FILE = 2**23
"""Bytes above which a file is data, and holds no settings."""
_CODE = (".py", ".rb", ".php", ".js", ".mjs", ".cjs", ".ts", ".go", ".rs", ".java", ".kt", ".swift", ".cs")
_OTHER_SYNTAX = (".json", ".yaml", ".yml", *_CODE)
_PUBLIC_FILES = (".pub", ".sha256", ".md5")
_URL_PASSWORD = re.compile(r"(?<![\w+.-])[\w+.-]++://[^/\s@:]*+:([^/\s]+)@[^\s\"']*")
_URL_TOKEN = re.compile(r"https?://([\w.-]{20,}+)@(?![\w.-]*sentry)")
"""A long name with no password is a token. The one in an address for Sentry is meant to be published."""
_WEBHOOK = re.compile(r"https://[^/\s]++/\S*?/([\w-]{16,}+)/?")
"""The end of a webhook's address is all that it takes to post there."""
_SETTING = re.compile(
    r"""(?<![\w.-])(?!(?<=\w:)[\w.-]++:\w)([\w.-]++)["']?\]?[ \t]*+(?:=>|:=|[:=])[ \t]*+"""
    r"""(?="([^"\r\n]{1,8192}+)"|'([^'\r\n]{1,8192}+)'|([^\s"'()\[\]{},;&]{1,8192}+)(?![(\[]))"""
)
"""A name with its value, in a comment, a URL's query, a connection string, JSON, YAML or code."""
_OTHER_SETTINGS = (
    re.compile(r"<([\w.-]++)>([^<\r\n]{1,8192}+)</"),
    re.compile(r"""["']([\w.:-]++)["'](?:, *| +value=)["']([^"'\r\n]{1,8192}+)"""),
)
"""A name with its value in an XML element, and as two strings in a row."""
_HINT = re.compile(r"token|secret|pass|pwd|key|auth|bearer|credential|salt|pat\b|pat_|webhook|@")
"""What the text around every secret has, in lower case."""
_WORD = re.compile(
    r"""(<)?([\w+/.-]++)(["']?[ \t]*+(?:=(?!=|["']?[ \t]*+(?:\r|$|[,;)<]))|:(?=[\s"']))|\()?""", re.MULTILINE
)
"""A word, with the signs that make it the name of a tag, a setting or a function."""
_FILLERS = ("value", "default", "string", "key")
"""Names that some formats put between a setting's own name and its value."""
_REACH = 4
"""How many words after a name its secret may stand."""
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?>(?:[\w\s+/=:,\\]|-(?!----))*))")
_PLACEHOLDER = re.compile(
    r"(?i)(?<![a-z])((change|replace)[-_ ]?(me|this|in)|your|placeholder|dummy)(?![a-z])"
)
_LOCAL_HOST = re.compile(r"@(localhost|127\.0\.0\.1|\[::1\])(?![\w.-])")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_DSN_PASSWORD = re.compile(r"(?<![\w.-])[\w.-]++:([^\s@]{1,8192}+)@(?:tcp|unix)\(")
"""Go's address of a MySQL server, which is no URL."""
_BOUNDARY = re.compile(r"[\r\n]|\\n|\$\{\w+\}|\{slot\}|\{port\}")
"""A value is known line by line, as diffs and tools show it, and without the parts that are filled in."""
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.I)
_PUBLIC_KEY = re.compile(r"(^|_)(PUBLIC|PUBLISHABLE)_KEY$", re.I)
_DESCRIPTIVE_NAME = re.compile(
    r"_(UR[LI]|ENDPOINT|DOMAIN|HOST|ISSUER|AUDIENCE|SCOPES?|REGION|ARN|NAME|PREFIX|PATH|FILE|DIR|MODEL|BACKEND"
    r"|CLASS|HASHER|ALGORITHM|TYPE|VERSION|AT|KEY_HEADER)$"
    r"|(^|_)(CACHE|SORT|PARTITION|ROUTING|OBJECT|S3)_KEY$|TOKENIZER$",
    re.I,
)
"""A name such as `TOKEN_URL`, which says where a secret is or how it is used, or a key that only looks up."""
_IDENTIFIER_NAME = re.compile(
    r"(^|_)(PUBLIC|PUBLISHABLE|SHA\d*|MD5|HASH|CHECKSUM|DIGEST|INTEGRITY|FINGERPRINT)(_|$)"
    r"|(^|_)([SU]?U?IDS?|PROJECT|BUCKET|BUILD|COMMIT|REV|REVISION|REF|TAG|RELEASE|ADDRESS|ACCOUNT|TENANT)$",
    re.I,
)
"""A name whose value is random, but only identifies something."""
_DOCUMENT = re.compile(
    r"(doc|document|sheet|spreadsheet|slide|presentation|form|folder|drive|file|page|wiki|note|board|design"
    r"|dashboard|calendar|video|playlist|channel|photo|image|avatar|logo|asset|article|post|issue|gist|survey"
    r"|guide|help|term|policy|notion|figma|loom|airtable)s?"
)
"""A word by which a URL, or its name, says that it leads to something that people look at."""
_ENTRANCE = re.compile(r"hook|(?<![a-z])(api|rpc|key|token|secret|private|auth|ping|invite|upload)")
"""A word by which it says that its last part lets a caller in."""
_TOKEN = re.compile(r"(?!pk_|sha\d+-|/)[\w+/.~|-]++=*")
_SETTINGS_FILE = re.compile(r"env|local|conf|settings|vars|^\.\w+rc$|\.(ini|cfg|properties)$", re.I)
_HOST_OR_FILE = re.compile(r"\.[a-z]{2,5}$")
_WORD_BREAK = re.compile(r"[^A-Za-z0-9]|[A-Z][a-z]{5,}")


def in_variable(name: str, value: str) -> Iterator[str]:
    """Yield the secrets that an environment variable holds."""
    yield from _named_secrets(name, value)
    if "WEBHOOK" in name.upper() and (address := _WEBHOOK.fullmatch(value)):
        yield from _long_enough(address[1])
    yield from _url_passwords(value)
    yield from (secret for _, secret in _settings(value))
    if _HINT.search(f"{name}={value}".lower()):
        yield from (secret for _, secret in _random_words(f"{name}={value}"))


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


def random_values(text: str) -> set[str]:
    """Return the values that look like a secret, whatever their names."""
    return {value for _, *parts in _SETTING.findall(text) if _is_random_word(value := "".join(parts))}


def is_settings_file(name: str) -> bool:
    return bool(_SETTINGS_FILE.search(name))


def opaque_tokens(text: str) -> Iterator[tuple[str, str]]:
    """Yield the settings whose value can only be a token, unless the name says that it is public or an ID."""
    for name, *parts in _SETTING.findall(text):
        value, excuses = "".join(parts), [_IDENTIFIER_NAME, _DESCRIPTIVE_NAME]
        if address := _WEBHOOK.fullmatch(value):
            if _ends_in_identifier(name, value[: address.start(1)]):
                continue
            value, excuses = address[1], [_IDENTIFIER_NAME]
        if not _TOKEN.fullmatch(value) or not _is_random_word(value):
            continue
        runs = re.findall(r"[A-Za-z0-9]{12,}", value)
        is_opaque = any(re.search(r"\d\D+\d", run) or len(run) >= 20 for run in runs)
        named = (form.search(_with_underscores(name)) for form in excuses)
        if is_opaque and not _HOST_OR_FILE.search(value) and not any(named):
            yield name, value


def _ends_in_identifier(name: str, start: str) -> bool:
    """Tell from its name and its start whether a URL is a link to a commit, a document or the like."""
    if _IDENTIFIER_NAME.search(start.split("/")[-2]):
        return True
    text = f"{_with_underscores(name)} {start}".lower()
    return any(map(_DOCUMENT.fullmatch, re.findall("[a-z0-9]+", text))) and not _ENTRANCE.search(text)


def has_secret_setting(text: str) -> bool:
    """Tell quickly whether a text has a private key, or a secret under a secret-like name."""
    return bool(_HINT.search(text.lower()) and (_PRIVATE_KEY.search(text) or any(_settings(text))))


def is_mostly_settings(text: str) -> bool:
    lines = [line for line in text.splitlines() if re.match(r"[^#;\w]*\w", line)]
    return 2 * sum(1 for line in lines if _SETTING.search(line)) >= len(lines)


def in_file(file: Path, folder: str = "") -> Iterator[tuple[str, str]]:
    """Yield the secrets that a file holds, as pairs of a name and a value.

    The name of the file or of its `folder` may say what is in it, as with `.pgpass` or `secrets/stripe`.
    """
    text = text_of(file)
    is_small, is_one_word = len(text) <= SMALL_FILE, re.fullmatch(r"\s*+[\w+/.-]++=*+\s*", text)
    named = any(map(_is_secret_name, (file.name, folder))) and file.suffix not in _PUBLIC_FILES
    if is_small and is_one_word and (named or _looks_random(text)):
        yield from (("the key", secret) for secret in _long_enough(text))
    elif is_small and named and "-----BEGIN " not in text:
        yield from (found for found in _random_words(text, "a key") if not _HOST_OR_FILE.search(found[1]))
    for key in _PRIVATE_KEY.findall(text):
        yield from (("the key", secret) for secret in _long_enough(key))
    if not _HINT.search(text.lower()):
        return
    text = text if is_small else _around_hints(text)
    if file.suffix not in _OTHER_SYNTAX and len(text) <= SMALL_FILE and "=" in text:
        from dotenv.parser import parse_stream

        for name, value, _, _ in parse_stream(io.StringIO(text)):
            if name and value:
                yield from ((name, secret) for secret in in_variable(name, value))
    for name, value in (*_settings(text), *_random_words(text)):
        if file.suffix not in _CODE or _is_literal(value, text):
            yield name, value
    yield from (("a password", secret) for secret in _url_passwords(text))


def _is_literal(value: str, code: str) -> bool:
    """Tell whether a value is first met after a quote or in a comment, and so is no name of the program."""
    start = code.find(value)
    return start < 0 or bool(re.search(r"""["'`#]|//""", code[code.rfind("\n", 0, start) + 1 : start]))


def _around_hints(text: str) -> str:
    """Return each line that has a hint, and the line after it."""
    lines = text.split("\n")
    hits = [index for index, line in enumerate(lines) if _HINT.search(line.lower())]
    return "".join(f"{lines[one]}\n" for one in sorted({*hits, *(hit + 1 for hit in hits)} - {len(lines)}))


def _random_words(text: str, default: str = "") -> Iterator[tuple[str, str]]:
    """Yield each random word that closely follows a secret-like name, with no other setting's name between.

    A `default` name holds for the words that belong to no setting.
    """
    name, left = "", 0
    for tag, word, assigned in _WORD.findall(text):
        is_name, word = tag or assigned or word.startswith("--"), word.lstrip("-")
        if (owner := name if left > 0 else default) and not is_name and _is_random_word(word):
            yield owner, word
        elif word.lower() in _FILLERS or not word.strip("/.") or (tag and word[0] == "/"):
            continue
        elif _names_secret_itself(word):
            name, left = word, _REACH
        elif is_name:
            name, left = "", 1
        else:
            left -= 1


@lru_cache(maxsize=4096)
def _names_secret_itself(word: str) -> bool:
    if "/" in word or not _is_secret_name(word) or _is_random_word(word):
        return False
    return not any(form.search(_with_underscores(word)) for form in (_PUBLIC_KEY, _DESCRIPTIVE_NAME))


def _is_random_word(word: str) -> bool:
    is_path = word.startswith(("//", "./", "../"))
    return len(word) >= SHORTEST_VALUE and not is_path and _looks_random(word) and any(_long_enough(word))


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    """Tell whether a name is like a secret's, also as `api-key`, `db.pass` or `privateKey`."""
    return looks_secret(_with_underscores(name), "")


def _with_underscores(name: str) -> str:
    return re.sub(r"[.:-]|(?<=[a-z])(?=[A-Z])", "_", name)


def _named_secrets(name: str, value: str) -> Iterator[str]:
    """Yield the parts of a value that its name makes secret."""
    name = _with_underscores(name)
    if not looks_secret(name, "") or _PUBLIC_KEY.search(name):
        return
    is_address = value.startswith(("http://", "https://")) and not re.search(r"[?#@\s]", value)
    if is_address and not _looks_random(value):
        return
    if not _DESCRIPTIVE_NAME.search(name) or _looks_random(_UUID.sub("", value)):
        yield from _long_enough(value)


def _looks_random(value: str) -> bool:
    """Tell whether a value has a part that is no word or number, such as a token at the end of a URL."""
    return any(
        len(part) >= SHORTEST_VALUE or (len(part) >= 8 and re.search(r"\d\D+\d|\D\d+\D", part))
        for part in _WORD_BREAK.split(value)
    )


def _settings(text: str) -> Iterator[tuple[str, str]]:
    for form in (_SETTING, *_OTHER_SETTINGS):
        for name, *values in form.findall(text):
            if _is_secret_name(name):
                yield from ((name, secret) for secret in _named_secrets(name, "".join(values)))


def _url_passwords(text: str) -> Iterator[str]:
    """Yield each password. One that is too short to count alone counts as its URL, if that is remote."""
    for token in (*_URL_TOKEN.findall(text), *_DSN_PASSWORD.findall(text)):
        yield from _long_enough(token)
    for url in _URL_PASSWORD.finditer(text):
        if len(password := url[1]) >= SHORTEST_VALUE:
            yield from _long_enough(f"{password}\n{unquote(password)}")
        elif re.search(r"\d", password) and not _LOCAL_HOST.search(url[0]):
            yield from _long_enough(url[0])


def _long_enough(value: str) -> Iterator[str]:
    """Yield the parts of a value that are no placeholder, and not the path of a key's file."""
    for part in _BOUNDARY.split(value):
        part = _SCHEME.sub("", part.strip())
        if len(part) < SHORTEST_VALUE or not re.search(r"\d", part):
            continue
        if _PLACEHOLDER.search(part) and not _looks_random(part):
            continue
        if not (part.startswith(("/", "~/")) and os.path.exists(os.path.expanduser(part))):
            yield part
