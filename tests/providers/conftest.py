from contextlib import AsyncExitStack

import pytest

from harness.core.conversation import Message, Request
from harness.providers.connection import DELAYS
from harness.providers.models import Providers
from harness.settings.model import Endpoint
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_delays(monkeypatch):
    monkeypatch.setattr("harness.providers.connection.DELAYS", (0,) * len(DELAYS))


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request):
    return request.param


@pytest.fixture
def hello():
    return Request(system="Be brief.", messages=[Message(role="user", text="Hello")])


@pytest.fixture
async def serve():
    """`serve(api, script)` gives a model and its scripted server. `api` may also name a provider."""
    async with AsyncExitStack() as stack:

        def start(api, script, name="scripted", pages=None, api_key="sk-secret-123", **settings):
            server = stack.enter_context(ModelServer(script, pages=pages))
            provider = {"chat": "openai", "responses": "openai", "messages": "anthropic"}.get(api, api)
            if api == "responses":
                settings["api"] = api
            endpoints = {provider: Endpoint(base_url=f"{server.url}/v1", api_key=api_key, **settings)}
            providers = Providers(endpoints)
            stack.push_async_callback(providers.aclose)
            return providers.get(f"{provider}/{name}"), server

        yield start
