"""The Ray driver: it keeps a worker on every node, and passes messages between them and the parent.

It is a separate process because Ray takes over a driver's signals, its process group and its output, and ends
it without notice when the cluster's head dies.
"""

import asyncio
import os
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.cluster import pipe
from harness.cluster.worker import Actor
from harness.core.clock import run_loop
from harness.core.errors import HarnessError

PACKAGE = "worktree-harness"
POLL_SECONDS = 2
CLOSE_SECONDS = 60


def main(address: str, descriptor: str) -> None:
    # The descriptor stays open to the very end, so the parent finds Ray's last output in the log.
    os.set_inheritable(int(descriptor), False)
    with joined(address):
        run_loop(_serve(socket.socket(fileno=os.dup(int(descriptor)))))


async def _serve(connection: socket.socket) -> None:
    """Pass messages on until the parent closes the connection, or dies."""
    reader, writer = await asyncio.open_connection(sock=connection)
    driver = Driver(partial(pipe.write, writer))
    async with asyncio.TaskGroup() as group:
        keeping = group.create_task(driver.keep_workers())
        async for message in pipe.read(reader):
            if isinstance(message, pipe.Data) and message.worker in driver.inboxes:
                driver.inboxes[message.worker].put_nowait(message.data)
        keeping.cancel()
        closing = [actor.close.remote() for actor in driver.actors.values()]
        if closing:
            await asyncio.wait(map(asyncio.ensure_future, closing), timeout=CLOSE_SECONDS)


class Driver:
    """Keeps an actor on every node, and relays its messages."""

    def __init__(self, post: Callable[[pipe.Message], None]) -> None:
        self.actors: dict[str, Any] = {}
        self.inboxes: dict[str, asyncio.Queue[bytes]] = {}
        self._post = post
        self._seen: set[str] = set()

    async def keep_workers(self) -> None:
        """Start a worker on each node.

        A node that comes later is used too, and a worker that dies on a living node is replaced.
        """
        async with asyncio.TaskGroup() as self._relays:
            if not (nodes := await self._new_nodes()):
                hint = "Add one with: ray start --address=ADDRESS"
                self._post(pipe.Refused(HarnessError("The cluster has no node with a CPU.", hint)))
            await asyncio.gather(*map(self._start_worker, nodes))
            self._post(pipe.Ready())
            while True:
                await asyncio.sleep(POLL_SECONDS)
                for node in await self._new_nodes():
                    self._relays.create_task(self._start_worker(node))

    async def _new_nodes(self) -> list[dict[str, Any]]:
        new = [node for key, node in (await _live_nodes()).items() if key not in self._seen]
        self._seen.update(node["NodeID"] for node in new)
        return new

    async def _start_worker(self, node: dict[str, Any]) -> None:
        name, worker = node["NodeName"] or node["NodeManagerAddress"], secrets.token_hex(8)
        there: Any = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        remote: Any = ray.remote(num_cpus=0, scheduling_strategy=there)
        try:
            _refuse_unfit(name, *await remote(_inspection()).remote(PACKAGE))
            actor = remote(Actor).remote()
            await actor.start.remote()
        except HarnessError as error:
            self._post(pipe.Refused(error))
        except RayError as error:
            if node["NodeID"] in await _live_nodes():  # Ray takes a while to notice that one has died.
                cause = str(error).strip().splitlines()[-1]
                self._post(pipe.Refused(HarnessError(f"No worker could start on node {name}: {cause}")))
        else:
            self.actors[worker], self.inboxes[worker] = actor, asyncio.Queue()
            self._post(pipe.Joined(worker, name, node["Resources"]["CPU"]))
            self._relays.create_task(self._relay(worker, node["NodeID"]))

    async def _relay(self, worker: str, node: str) -> None:
        """Relay a worker's messages until it is lost.

        One call at a time in each direction, since Ray may reorder the calls of an async actor.
        """
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._down(worker))
                group.create_task(self._up(worker))
                group.create_task(self._beat(worker))
        except* RayError:
            ray.kill(self.actors.pop(worker))  # It may only be unreachable, and must stop working.
            del self.inboxes[worker]
            self._post(pipe.Left(worker))
        await asyncio.sleep(POLL_SECONDS)
        self._seen.discard(node)

    async def _down(self, worker: str) -> None:
        inbox = self.inboxes[worker]
        while True:
            messages = [await inbox.get(), *(inbox.get_nowait() for _ in range(inbox.qsize()))]
            await self.actors[worker].put.remote(messages)

    async def _beat(self, worker: str) -> None:
        while True:
            await self.actors[worker].beat.remote()
            await asyncio.sleep(POLL_SECONDS)

    async def _up(self, worker: str) -> None:
        while True:
            for data in await self.actors[worker].take.remote():
                self._post(pipe.Data(worker, data))


async def _live_nodes() -> dict[str, dict[str, Any]]:
    nodes = await asyncio.to_thread(ray.nodes)
    return {node["NodeID"]: node for node in nodes if node["Alive"] and node["Resources"].get("CPU")}


def _inspection() -> Callable[[str], tuple[str | None, bool]]:
    # A nested function travels as code, so it also runs on a node that lacks this module.
    def inspect(package: str) -> tuple[str | None, bool]:
        import shutil
        from importlib.metadata import distributions

        return next((found.version for found in distributions(name=package)), None), bool(shutil.which("git"))

    return inspect


def _refuse_unfit(name: str, theirs: str | None, has_git: bool) -> None:
    if theirs != (ours := version(PACKAGE)):
        has = f"has {PACKAGE} {theirs}" if theirs else f"does not have {PACKAGE}"
        raise HarnessError(
            f"Node {name} {has}, and this is {ours}.",
            f"Install {PACKAGE}[cluster]=={ours} there, for the Python that runs Ray.",
        )
    if not has_git:
        raise HarnessError(f"Node {name} has no git.", "Install it there, on the PATH that Ray starts with.")


@contextmanager
def joined(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        if address == "local":
            # Not in TMPDIR: the path of a socket may have only about 100 bytes.
            folder = tempfile.TemporaryDirectory(prefix="harness-", dir="/tmp", ignore_cleanup_errors=True)
            _start(stack.enter_context(folder))
        else:
            ray.init(address, log_to_driver=False)
        stack.callback(ray.shutdown)
        yield


def _start(folder: str) -> None:
    # With the dashboard and usage statistics both off, Ray still starts the dashboard's process, which asks
    # the metadata addresses of three clouds where it runs. No option stops that. If Ray renames the method,
    # this raises and nothing starts.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(
            "local",
            num_cpus=1,  # Only the weight of the one node. Ray starts a process for each.
            resources={"TPU": 0},  # Finding their kind asks a metadata address too.
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=folder,
        )
