"""The settings in force: flags over variables over the repository's file over the user's."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from harness.core.errors import HarnessError
from harness.settings.documents import parse_toml, read_text
from harness.settings.model import Settings
from harness.settings.validation import validated

FILE = "harness.toml"
STEERS_KEYS = re.compile(
    # The variables of model APIs, of agent CLIs and of the harness itself,
    r"(ANTHROPIC|(AZURE_)?OPENAI|OPENROUTER|OLLAMA|GEMINI|CLAUDE|CODEX|OPENCODE|CODE_ASSIST|HARNESS)_.*"
    r"|GOOGLE_(GEMINI|GENAI|VERTEX|API_KEY).*|.*_BEDROCK.*|PI_CODING_AGENT_DIR"
    # those that choose which configuration a CLI reads,
    r"|HOME|XDG_(CONFIG|DATA)_HOME"
    # and those that put someone else between a client and its server.
    r"|(HTTPS?|ALL)_PROXY|SSL_CERT_(FILE|DIR)|.*_CA_(CERTS|BUNDLE)|NODE_TLS_.*",
    re.IGNORECASE,
)
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|node|bun|ruby|perl")


def user_file() -> Path:
    return user_config_path("worktree-harness") / FILE


def read_settings(root: Path, flags: Mapping[str, object]) -> Settings:
    """Each source is validated alone, so that a message names the one that is wrong."""
    user, project = _from_file(user_file()), _from_file(root / FILE)
    above = [*_from_variables(), validated(Settings, dict(flags), "The options")]
    _refuse_endpoints(project, root / FILE, _merged([user, *above]))
    settings = _merged([user, project, *above])
    for backend in settings.backends.values():
        for words in filter(None, (backend.command, backend.acp)):
            _anchor(words, root)
    return settings


def _anchor(words: list[str], root: Path) -> None:
    """Take an agent's program, or the script that it interprets, from the user's checkout.

    The agent starts in a worktree, where the same relative path is a file that the branch may have changed.
    """
    if "/" in words[0]:
        words[0] = str(root / os.path.expanduser(words[0]))
    if _INTERPRETER.fullmatch(Path(words[0]).name) and words[1:] and os.path.isfile(root / words[1]):
        words[1] = str(root / words[1])


def _from_file(path: Path) -> Settings:
    data = parse_toml(read_text(path), str(path)) if os.path.lexists(path) else {}
    return validated(Settings, data, str(path))


def _from_variables() -> Iterator[Settings]:
    for name in Settings.model_fields:
        variable = f"HARNESS_{name.upper()}"
        if text := os.environ.get(variable, "").strip():
            yield validated(Settings, {name: _variable_value(text)}, variable)


def _variable_value(text: str) -> object:
    """A list or table in JSON, else the text itself: `[ -f x ] && make` is a command."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text, parse_float=str), list | dict):
            return value
    return text


def _merged(layers: list[Settings]) -> Settings:
    values: dict[str, Any] = {}
    for layer in layers:
        for name in layer.model_fields_set:
            value = getattr(layer, name)
            if isinstance(value, dict):
                # The stronger layer's keys go last, because the last pattern of [shared] wins.
                value = {key: old for key, old in values.get(name, {}).items() if key not in value} | value
            values[name] = value
    return Settings().model_copy(update=values)


def _refuse_endpoints(project: Settings, path: Path, trusted: Settings) -> None:
    keys = trusted.key_variables
    refused = [f"providers.{name}" for name in project.providers]
    refused += [f"env.{name}" for name in project.env if name in keys or STEERS_KEYS.fullmatch(name)]
    if refused:
        raise HarnessError(
            f"{path}: a repository cannot set {', '.join(refused)}: that could send your key elsewhere.",
            f"If you trust it, move it to your own file, {user_file()}, or to your environment.",
        )
