"""Remote procedure calls in both directions between the parent and one worker, over ordered messages."""

import asyncio
import io
import itertools
import pickle
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from harness.core.errors import HarnessError
from harness.core.threads import uncancellable
from harness.process.crashes import describe_crash

WORKER, PARENT = "worker", "parent"
"""The names under which the two serve a channel."""
CANCEL_SECONDS = 60
"""How long the other side gets to clean up after a call that was cancelled."""


class ConnectionLost(HarnessError):
    """The other side is gone."""


class RpcChannel:
    """One end of a connection, which calls the other end's objects and serves its own."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.redact: Callable[[str], str] = str
        """Applied to every text in all that is sent."""
        self.closed = False
        self._send = send
        self._served: dict[str, object] = {}
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[int, asyncio.Task[Any]] = {}

    @contextmanager
    def serving(self, name: str, target: object) -> Iterator[None]:
        """Let the other side call the target's methods. What comes later for this name is ignored."""
        self._served[name] = target
        try:
            yield
        finally:
            del self._served[name]

    def tell(self, name: str, method: str, *args: object) -> None:
        """Call a plain method, without waiting."""
        self._post("tell", None, (name, method, args))

    async def call(self, name: str, method: str, *args: object) -> Any:
        """Call an async method. Cancelling this cancels that, and waits for its cleanup."""
        if self.closed:
            raise ConnectionLost("The connection was lost.")
        number = next(self._numbers)
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        try:
            self._post("call", number, (name, method, args))
            await asyncio.wait([answer])
        except asyncio.CancelledError:
            self._post("cancel", number, None)
            await uncancellable(asyncio.wait([answer], timeout=CANCEL_SECONDS))
            raise
        finally:
            del self._asked[number]
        if isinstance(value := answer.result(), HarnessError):
            raise value
        return value

    def receive(self, message: bytes) -> None:
        if self.closed:
            return
        match _Unpickler(io.BytesIO(message)).load():
            case "tell", _, (name, method, args) if name in self._served:
                getattr(self._served[name], method)(*args)
            case "call", number, (name, method, args):
                self._answering[number] = asyncio.create_task(self._run(name, method, args))
                self._answering[number].add_done_callback(partial(self._answer, number))
            case "cancel", number, _ if number in self._answering:
                self._answering[number].cancel()
            case "answer", number, value if number in self._asked:
                self._asked[number].set_result(value)

    def close(self) -> None:
        """Close the channel. Pending calls raise `ConnectionLost`, and later messages are ignored."""
        self.closed = True
        for answer in self._asked.values():
            if not answer.done():
                answer.set_result(ConnectionLost("The connection was lost."))

    async def hang_up(self) -> None:
        """Close, and end the calls that the other side has made."""
        self.close()
        for task in self._answering.values():
            task.cancel()
        await asyncio.gather(*self._answering.values(), return_exceptions=True)

    async def _run(self, name: str, method: str, args: tuple[object, ...]) -> object:
        if name not in self._served:
            raise ConnectionLost("The call came too late.")
        return await getattr(self._served[name], method)(*args)

    def _answer(self, number: int, task: asyncio.Task[Any]) -> None:
        del self._answering[number]
        if task.cancelled():
            self._post("answer", number, HarnessError("The call was cancelled."))
        elif error := task.exception():
            self._post("answer", number, _portable(error, self.redact))
        else:
            self._post("answer", number, task.result())

    def _post(self, kind: str, number: int | None, content: object) -> None:
        if not self.closed:
            _Pickler(message := io.BytesIO(), self.redact).dump((kind, number, content))
            self._send(message.getvalue())


def _portable(error: BaseException, redact: Callable[[str], str]) -> HarnessError:
    """Return an error that the other side can unpickle. Only those of `core` take their own `args`."""
    if not isinstance(error, HarnessError):
        return HarnessError(describe_crash(error, redact=redact), f"That was on {socket.gethostname()}.")
    core = type(error).__module__ == HarnessError.__module__
    return error if core else HarnessError(error.message, error.hint)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, redact: Callable[[str], str]) -> None:
        super().__init__(file)
        self._redact = redact

    def persistent_id(self, value: object) -> str | None:
        """Redact a text. This is the one hook that sees every text, however deep it lies."""
        return clean if type(value) is str and (clean := self._redact(value)) != value else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, clean: str) -> str:
        return clean
