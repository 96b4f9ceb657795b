import asyncio

import pytest

from harness.cluster.rpc import ConnectionLost, RpcChannel
from harness.core.errors import HarnessError, UsageLimit
from harness.core.results import AgentResult


class Far:
    def __init__(self):
        self.started, self.go, self.cleaned = asyncio.Event(), asyncio.Event(), False

    async def echo(self, value):
        if isinstance(value, Exception):
            raise value
        return value

    async def wait(self):
        self.started.set()
        try:
            await self.go.wait()
        finally:
            await asyncio.sleep(0)
            self.cleaned = True


@pytest.fixture
async def ends():
    soon = asyncio.get_running_loop().call_soon
    near = RpcChannel(lambda message: soon(other.receive, message))
    other = RpcChannel(lambda message: soon(near.receive, message))
    with other.serving("far", far := Far()):
        yield near, far


async def test_an_error_keeps_its_kind_and_a_bug_becomes_a_message(ends):
    with pytest.raises(UsageLimit, match="used up\nWait"):
        await ends[0].call("far", "echo", UsageLimit("used up", "Wait"))
    with pytest.raises(HarnessError, match="ValueError: odd"):
        await ends[0].call("far", "echo", ValueError("odd"))


async def test_a_cancelled_call_waits_for_the_cleanup_over_there(ends):
    line, far = ends
    call = asyncio.create_task(line.call("far", "wait"))
    await far.started.wait()
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled() and far.cleaned


async def test_an_answer_after_the_loss_is_ignored(ends):
    line, far = ends
    call = asyncio.create_task(line.call("far", "wait"))
    await far.started.wait()
    far.go.set()
    line.close()
    with pytest.raises(ConnectionLost):
        await call


async def test_keys_are_taken_out_of_texts_at_any_depth(ends):
    line, _ = ends
    line.redact = lambda text: text.replace("sk-secret", "[redacted]")
    answer = await line.call("far", "echo", {"a": [AgentResult(status="ok", risks=["is sk-secret"])]})
    assert answer["a"][0].risks == ["is [redacted]"]
