"""Collects a repository's known secrets: from the environment, the settings and the user's private files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel

from harness.core.errors import HarnessError
from harness.process import secret_values
from harness.process.redaction import REFERENCE, Secret, Secrets
from harness.process.secrets import KEY_VARIABLES, is_model_key
from harness.repo.leaks import in_base
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.settings.reader import read_settings
from harness.worktrees.private_files import private_files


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
    for path, file in private_files(repo):
        yield from (Secret(value, f"{name} in {path}") for name, value in secret_values.in_file(file))
        text = secret_values.text_of(file).strip()
        if plain := secret_values.plain_passwords(text):
            yield Secret(text, f"a copy of {path}", plain_values=plain)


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
