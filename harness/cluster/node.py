"""One node as the parent sees it."""

import asyncio
from collections import deque
from collections.abc import Iterable

from harness.cluster.bundles import bundle
from harness.cluster.line import Line
from harness.cluster.messages import WORKER, Welcome
from harness.core.events import Notice
from harness.core.protocols import Emit
from harness.core.threads import in_thread
from harness.repo.repository import Repository

_RECENT = 64


class Node:
    def __init__(self, name: str, cpus: float, line: Line, repo: Repository, emit: Emit) -> None:
        self.name = name
        self.cpus = cpus
        self.line = line
        self.jobs = 0
        self._repo = repo
        self._emit = emit
        self._lasting: list[str] = []
        self._recent: deque[str] = deque(maxlen=_RECENT)
        self._sending = asyncio.Lock()

    @property
    def known(self) -> list[str]:
        """Commits that it has. They need not be all: one that is forgotten is only sent again."""
        return [*self._lasting, *self._recent]

    def has(self, commit: str) -> None:
        self._recent.append(commit)

    async def prepare(self, welcome: Welcome, base: str) -> None:
        self._lasting = await self.line.call(WORKER, "welcome", welcome)
        await self.send([base])
        self._lasting.append(base)
        await self.line.call(WORKER, "prepare", base)

    async def send(self, commits: Iterable[str]) -> None:
        async with self._sending:  # In turn, so that what two jobs need travels once.
            for commit in commits:
                if commit in self.known:
                    continue
                if data := await in_thread(bundle, self._repo.git, commit, self.known):
                    await self.line.call(WORKER, "receive", data)
                self.has(commit)

    def warn(self, text: str) -> None:
        self._emit(Notice(text=f"On node {self.name}: {text}"))
