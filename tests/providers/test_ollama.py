import pytest

from harness.core.conversation import DEFAULT_WINDOW
from harness.providers.models import default_model
from harness.providers.services import find_service
from tests.support.model_server import ModelServer, Raw


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("box", "http://box:11434/v1"),
        (":5000", "http://127.0.0.1:5000/v1"),
        ("127.0.0.1:0", "http://127.0.0.1:0/v1"),
        ("[::1]/path/", "http://[::1]:11434/path/v1"),
        ("https://box", "https://box/v1"),
    ],
)
def test_ollama_host_means_what_it_means_to_ollama(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert find_service("ollama", {}).url == url


async def test_the_window_is_unknown_until_ollama_has_said_it(serve, hello, monkeypatch):
    loaded = [
        {"name": "other:latest", "context_length": 1},
        {"name": "qwen3:latest", "context_length": 32768},
    ]
    model, _ = serve("ollama", ["Hi"], "qwen3", pages={"/api/ps": {"models": loaded}})
    assert model.window is None
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "64000")
    assert model.window == 64000
    await model.complete(hello)
    assert model.window == 32768


async def test_the_window_is_assumed_small_when_ollama_does_not_say_it(serve, hello):
    model, _ = serve("ollama", ["Hi"])
    await model.complete(hello)
    assert model.window == 4096


CLOUD = {"name": "big:latest", "remote_host": "https://ollama.example", "capabilities": ["tools"]}
CHAT = {"name": "chat:latest", "capabilities": ["completion"]}
LOCAL = {"name": "coder:latest", "capabilities": ["completion", "tools"]}


@pytest.mark.parametrize(
    ("models", "chosen", "payer"),
    [
        ([CLOUD, CHAT, LOCAL], "coder", "your own ollama"),
        ([CHAT, CLOUD], "big", "your account at https://ollama.example"),
    ],
)
def test_the_default_model_has_tools_and_is_local_if_one_is(monkeypatch, models, chosen, payer):
    with ModelServer(pages={"/api/tags": {"models": models}}) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        model, words = default_model({})
    assert model == f"ollama/{chosen}:latest" and words.startswith(payer)


@pytest.mark.parametrize("name", ["big", "other:cloud"])
async def test_a_cloud_models_window_is_not_this_machines(serve, hello, name):
    model, _ = serve(
        "ollama", ["Hi"], name, pages={"/api/tags": {"models": [CLOUD]}, "/api/ps": {"models": []}}
    )
    await model.complete(hello)
    assert model.window == DEFAULT_WINDOW


async def test_reasoning_goes_back_under_ollamas_name_for_it(serve, hello):
    thought = {"choices": [{"delta": {"reasoning": "Hm.", "content": "Hi"}, "finish_reason": "stop"}]}
    model, server = serve("ollama", [Raw([thought]), "Bye"])
    hello.messages.append((await model.complete(hello)).message)
    await model.complete(hello)
    assert server.requests[1].messages[-1]["reasoning"] == "Hm."
