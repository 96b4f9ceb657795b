"""One node of a cluster, as the parent sees it."""

import asyncio
from collections import deque
from collections.abc import Iterable

from harness.cluster.clone import RunSetup, bundle
from harness.cluster.rpc import WORKER, RpcChannel
from harness.core.events import Notice
from harness.core.protocols import Emit
from harness.core.threads import in_thread
from harness.repo.repository import Repository

_RECENT = 64


class Node:
    """One node as the parent sees it: its load, its channel and the commits that it has."""

    def __init__(self, name: str, cpus: float, channel: RpcChannel, repo: Repository, emit: Emit) -> None:
        self.name = name
        self.cpus = cpus
        self.channel = channel
        self.jobs = 0
        self._repo = repo
        self._emit = emit
        self._lasting: list[str] = []
        self._recent: deque[str] = deque(maxlen=_RECENT)
        self._sending = asyncio.Lock()

    @property
    def known(self) -> list[str]:
        """Commits that the node is known to have. One that is missing here is only sent again."""
        return [*self._lasting, *self._recent]

    async def prepare(self, setup: RunSetup, base: str) -> None:
        self._lasting = await self.channel.call(WORKER, "open_run", setup)
        await self.send([base])
        self._lasting.append(base)
        await self.channel.call(WORKER, "prepare", base)

    async def send(self, commits: Iterable[str]) -> None:
        async with self._sending:  # One at a time, so a commit that two jobs need is sent once.
            for commit in commits:
                if commit in self.known:
                    continue
                if data := await in_thread(bundle, self._repo.git, commit, self.known):
                    await self.channel.call(WORKER, "receive", data)
                self._recent.append(commit)

    def warn(self, text: str) -> None:
        self._emit(Notice(text=f"On node {self.name}: {text}"))
