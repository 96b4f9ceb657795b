"""What the parent and its Ray driver say to each other, over a pair of sockets."""

import asyncio
import pickle
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from harness.core.errors import HarnessError


@dataclass(frozen=True)
class Joined:
    """A worker has started on a node."""

    worker: str
    name: str
    cpus: float


@dataclass(frozen=True)
class Left:
    """A worker is lost."""

    worker: str


@dataclass(frozen=True)
class Refused:
    """A node, or the whole cluster, cannot be used."""

    error: HarnessError


@dataclass(frozen=True)
class Ready:
    """Every node that the cluster had at the start has joined."""


@dataclass(frozen=True)
class Data:
    """One message of a worker's channel, in either direction."""

    worker: str
    data: bytes


Message = Joined | Left | Refused | Ready | Data


def write(stream: asyncio.StreamWriter, message: Message) -> None:
    if not stream.is_closing():
        data = pickle.dumps(message)
        stream.write(len(data).to_bytes(8) + data)


async def read(stream: asyncio.StreamReader) -> AsyncIterator[Message]:
    """Yield messages until the other side is gone."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            yield pickle.loads(await stream.readexactly(int.from_bytes(await stream.readexactly(8))))
