import pytest

from harness.core.errors import HarnessError
from harness.providers.models import ALIASES, Providers, default_model, find_listing, resolve_alias
from harness.providers.services import KNOWN, find_service
from harness.settings.model import Endpoint
from tests.support.model_server import ModelServer


async def test_a_local_server_needs_no_key_and_no_proxy(monkeypatch, hello):
    with ModelServer(["Hi"]) as server, ModelServer() as proxy:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        providers = Providers({})
        await providers.get("openai/org/model:7b").complete(hello)
        await providers.aclose()
    seen = server.requests[0]
    assert (seen.path, seen.body["model"]) == ("/v1/chat/completions", "org/model:7b")
    assert "authorization" not in seen.headers


def test_openai_itself_is_spoken_to_in_responses(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-one\n")
    service = find_service("openai", {})
    assert (service.url + service.wire.PATH, service.key) == ("https://api.openai.com/v1/responses", "sk-one")


def test_an_endpoint_of_the_users_gets_only_its_own_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setenv("MY_KEY", "sk-mine")
    url = "http://localhost:1/v1"
    assert find_service("a", {"a": Endpoint(base_url=url)}).key == ""
    assert find_service("a", {"a": Endpoint(base_url=url, api_key_env="MY_KEY")}).key == "sk-mine"
    assert find_service("openai", {"openai": Endpoint(base_url=url, api_key="sk-file")}).key == "sk-file"


async def test_the_models_of_one_provider_share_its_back_off(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-one")
    providers = Providers({})
    assert providers.get("anthropic/one").connection is providers.get("haiku").connection
    await providers.aclose()


@pytest.mark.parametrize(
    ("model", "env", "said"),
    [
        ("antropic/x", {}, "Did you mean 'anthropic'"),
        ("gpt-5", {}, "provider/model"),
        ("openai/", {}, "provider/model"),
        ("anthropic/x", {}, "ANTHROPIC_API_KEY is not set"),
        ("openrouter/a/b", {"OPENROUTER_API_KEY": " "}, "OPENROUTER_API_KEY is not set"),
        ("openai/x", {"OPENAI_API_KEY": "“sk-secret”"}, "OPENAI_API_KEY has a character"),
        ("openai/x", {"OPENAI_BASE_URL": "localhost:8080"}, "URL in OPENAI_BASE_URL"),
        ("openai/x", {"OPENAI_BASE_URL": "http://localhost:port"}, "URL in OPENAI_BASE_URL"),
        ("openai/x", {"OPENAI_API_KEY": "sk-secret", "SSL_CERT_FILE": "/missing"}, "SSL_CERT_FILE"),
        ("nowhere/x", {}, "URL in base_url"),
        ("keyed/x", {}, "MY_KEY is not set"),
    ],
)
def test_a_model_that_cannot_work_is_refused_with_the_cause(monkeypatch, model, env, said):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    endpoints = {
        "nowhere": Endpoint(),
        "keyed": Endpoint(base_url="http://localhost:1", api_key_env="MY_KEY"),
    }
    with pytest.raises(HarnessError, match=said) as raised:
        Providers(endpoints).get(model)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("alias", "model", "resolved"),
    [
        ("haiku", "anthropic/x", f"anthropic/{ALIASES['haiku']['anthropic']}"),
        ("opus", "openrouter/a/b", f"openrouter/{ALIASES['opus']['openrouter']}"),
        ("haiku", "sonnet", f"anthropic/{ALIASES['haiku']['anthropic']}"),
        ("sonnet", "ollama/qwen3", "ollama/qwen3"),
        ("inherit", "anthropic/x", "anthropic/x"),
        ("claude-haiku-4-5", "anthropic/x", "anthropic/claude-haiku-4-5"),
        ("claude-haiku-4-5", "openai/x", "openai/x"),
        ("openai/y", "anthropic/x", "openai/y"),
    ],
)
def test_an_alias_never_moves_a_role_to_another_provider(alias, model, resolved):
    assert resolve_alias(alias, model) == resolved


def test_every_model_that_we_choose_has_a_price():
    chosen = [(name, known.model) for name, known in KNOWN.items() if known.model]
    for name, model in chosen + [pair for models in ALIASES.values() for pair in models.items()]:
        assert find_listing(find_service(name, {name: Endpoint(api_key="key")}), model), model


def test_the_default_is_a_key_else_a_running_ollama(monkeypatch):
    tags = {"models": [{"name": "nomic-embed-text:latest"}, {"name": "qwen3:8b"}]}
    with ModelServer(pages={"/api/tags": tags}) as ollama, ModelServer() as other:
        monkeypatch.setenv("OLLAMA_HOST", other.url)
        assert default_model({}) is None
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{ollama.port}")
        assert default_model({}) == ("ollama/qwen3:8b", f"your own ollama at 127.0.0.1:{ollama.port}")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-one")
        assert default_model({}) == (f"openai/{KNOWN['openai'].model}", "OPENAI_API_KEY")


@pytest.mark.parametrize(
    ("url", "api", "path"),
    [
        ("https://api.openai.com/v1/", None, "/responses"),
        ("https://eu.api.openai.com/v1", None, "/responses"),
        ("https://gateway.example/v1", None, "/chat/completions"),
        ("https://gateway.example/v1", "responses", "/responses"),
        ("https://api.openai.com/v1", "chat", "/chat/completions"),
    ],
)
def test_the_api_follows_the_setting_and_else_the_address(monkeypatch, url, api, path):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert path == find_service("openai", {"openai": Endpoint(api=api)}).wire.PATH
