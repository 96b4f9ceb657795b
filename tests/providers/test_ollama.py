import pytest

from harness.providers.services import find_service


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
