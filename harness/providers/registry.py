"""Models by name, and the choice of one for a user who named none."""

from collections.abc import Mapping

from harness.core.errors import HarnessError
from harness.providers.connection import Connection
from harness.providers.ollama import OllamaModel, newest_model
from harness.providers.openrouter import OpenRouterModel
from harness.providers.remote import RemoteModel
from harness.providers.services import KNOWN, find_key, find_service
from harness.settings.model import Endpoint

ALIASES = {
    "sonnet": {"anthropic": "claude-sonnet-5-5", "openrouter": "anthropic/claude-sonnet-5.5"},
    "opus": {"anthropic": "claude-opus-5-5", "openrouter": "anthropic/claude-opus-5.5"},
    "haiku": {"anthropic": "claude-haiku-5-5", "openrouter": "anthropic/claude-haiku-5.5"},
}
KINDS: dict[str, type[RemoteModel]] = {"ollama": OllamaModel, "openrouter": OpenRouterModel}


class Providers:
    """The models of one run. Those of one provider share its connections and its back-off."""

    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        self._endpoints = endpoints
        self._connections: dict[str, Connection] = {}
        self._models: dict[str, RemoteModel] = {}

    def get(self, model: str) -> RemoteModel:
        if model not in self._models:
            provider, _, name = resolve_alias(model, None).partition("/")
            if not provider or not name:
                raise HarnessError(
                    f"The model {model!r} is not of the form provider/model.",
                    f"For example: anthropic/{KNOWN['anthropic'].model}. "
                    f"The providers are {', '.join({**KNOWN, **self._endpoints})}.",
                )
            if provider not in self._connections:
                self._connections[provider] = Connection(find_service(provider, self._endpoints))
            self._models[model] = KINDS.get(provider, RemoteModel)(self._connections[provider], name)
        return self._models[model]

    async def aclose(self) -> None:
        for connection in self._connections.values():
            await connection.client.aclose()


def resolve_alias(alias: str, model: str | None) -> str:
    """What a role's `model` means in a run of `model`. A name that its provider lacks means that model."""
    if "/" in alias:
        return alias
    provider = model.partition("/")[0] if model and "/" in model else "anthropic"
    if name := ALIASES.get(alias, {}).get(provider):
        return f"{provider}/{name}"
    if model and alias.startswith({"anthropic": "claude-", "openai": "gpt-"}.get(provider, ())):
        return f"{provider}/{alias}"
    return model or alias


def default_model(endpoints: Mapping[str, Endpoint]) -> tuple[str, str] | None:
    """A model and what pays for it: the first provider with a key, else a running Ollama. Blocks."""
    for name, known in KNOWN.items():
        key, source = find_key(name, endpoints.get(name, Endpoint()))
        if key and known.model:
            return f"{name}/{known.model}", source
    ollama = find_service("ollama", endpoints)
    if model := newest_model(ollama):
        return f"ollama/{model}", f"your own {ollama}"
    return None
