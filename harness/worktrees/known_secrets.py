"""Collects a repository's known secrets: from the environment, the settings and the user's private files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.core.errors import HarnessError
from harness.process import secret_values
from harness.process.logins import FOR_BUILDS, login_paths
from harness.process.redaction import REFERENCE, Secret, Secrets
from harness.process.secrets import KEY_VARIABLES, is_example, is_model_key
from harness.repo.leaks import in_base
from harness.repo.refused_secrets import remembered
from harness.repo.repository import Repository
from harness.settings.headers import CUSTOM_HEADERS, custom_headers, secrets_in
from harness.settings.model import Settings
from harness.settings.reader import read_settings
from harness.worktrees.mcp_secrets import mcp_secrets
from harness.worktrees.private_files import PrivateFile, private_files

_KEY_STORES = (".p12", ".pfx", ".jks", ".keystore", ".der", ".key", ".kdbx")
"""Binary files that hold keys."""
_FEWEST_DISTINCT_BYTES = 16
"""Content with less variety is no key, and could occur in any file."""


def secrets_of(repo: Repository, settings: Settings, base: str) -> Secrets:
    """Return the secrets of a command that builds on this commit."""
    return Secrets(partial(read_secrets, repo, settings), partial(in_base, repo.git, base))


def read_secrets(repo: Repository, settings: Settings | None = None) -> Iterator[Secret]:
    """Yield the secrets, by default under the checkout's settings if those can be read. Blocking."""
    if settings is None:
        settings = Settings()
        with suppress(HarnessError):
            settings = read_settings(repo.inputs, {})
    for key in settings.written_keys:
        yield from _model_key(key, "an api_key of your settings")
    for key in secrets_in(custom_headers()):
        yield from _model_key(key, f"${CUSTOM_HEADERS}")
    for variables, origin in ((os.environ, "${}"), (settings.env, "{} in [env]")):
        for name, value in variables.items():
            if REFERENCE.search(value):
                continue
            if name in KEY_VARIABLES or name in settings.key_variables:
                yield from _model_key(value, origin.format(name))
            else:
                yield from (
                    Secret(one, origin.format(name)) for one in secret_values.in_variable(name, value)
                )
    for entry, path in login_paths(FOR_BUILDS):  # Writers may read these, so they could copy them.
        yield from (Secret(value, f"{name} in {entry}") for name, value in secret_values.in_file(Path(path)))
    yield from mcp_secrets()
    files = list(private_files(repo))
    for private in files:
        yield from _in_file(private)
    if refused := list(remembered(repo.git, repo.common)):
        lines = [f"{name}={value}" for name, value in (*os.environ.items(), *settings.env.items())]
        text = "\n".join([*lines, *(secret_values.text_of(private.file) for private in files)])
        yield from (secret for secret in refused if not _is_renamed(secret, text))


def _is_renamed(secret: Secret, settings: str) -> bool:
    """Tell whether the user has said that a refused value is no secret, by giving it a name like `APP_ID`."""
    return all(
        re.search(rf"""(?i:_ID)["']?\s*[=:]\s*["']?{re.escape(value)}""", settings)
        for value in secret.plain_values or [secret.value]
    )


def _in_file(private: PrivateFile) -> Iterator[Secret]:
    """Yield a file's secret values, and the whole file if it may hold one that cannot be picked out."""
    path, file, included = private
    text = secret_values.text_of(file).strip()
    found = list(secret_values.in_file(file, os.path.basename(os.path.dirname(path)))) if text else []
    is_settings = included or secret_values.is_settings_file(file.name)
    if is_settings and len(text) <= secret_values.SMALL_FILE and not is_example(path):
        found += secret_values.opaque_tokens(text)
    yield from (Secret(value, f"{name} in {path}") for name, value in found)
    if len(text) <= secret_values.SMALL_FILE and (included or secret_values.is_mostly_settings(text)):
        unnamed = secret_values.random_values(text) if included or ".env" in file.name else set()
        if plain := (*secret_values.plain_passwords(text), *unnamed.difference(one for _, one in found)):
            yield Secret(text, f"a copy of {path}", plain_values=plain)
    if (included or file.suffix in _KEY_STORES) and (data := _binary_content(file)):
        yield Secret(os.fsdecode(data), f"a copy of {path}", plain_values=(data[-64:].hex(),))


def _binary_content(file: Path) -> bytes:
    """Return the content of a small file that is not plain text, and so could be a key."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= secret_values.SMALL_FILE:
            data = file.read_bytes()
            if re.search(rb"[\0-\x08]", data) and len(set(data)) >= _FEWEST_DISTINCT_BYTES:
                return data
    return b""


def with_secrets(settings: Settings, secrets: Secrets) -> Settings:
    """Return settings from the journal with each reference to a secret replaced by its value."""

    def resolved(value: Any) -> Any:
        match value:
            case str():
                return secrets.resolved(value)
            case list():
                return [resolved(item) for item in value]
            case dict():
                return {name: resolved(item) for name, item in value.items()}
            case BaseModel():
                fields = {name: new for name, old in value if (new := resolved(old)) != old}
                return value.model_copy(update=fields) if fields else value
        return value

    whole: Settings = resolved(settings)
    return whole


def _model_key(value: str, origin: str) -> Iterator[Secret]:
    for line in map(str.strip, value.splitlines()):
        if is_model_key(line):
            yield Secret(line, origin, is_model_key=True)
