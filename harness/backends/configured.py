"""A backend under [backends]: its program comes from the inputs, and never judges a change to itself."""

import os
from collections.abc import Callable, Sequence

from harness.core.agents import TaskEnvelope
from harness.core.protocols import Backend, Parent
from harness.core.results import AgentResult, AgentRole
from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.repo.repository import Repository
from harness.repo.trees import changes, read_file, tracked
from harness.settings.inputs import Inputs
from harness.settings.model import Settings
from harness.settings.programs import Reach, runnable


class ConfiguredBackend:
    """Starts a configured command, with the files that it names taken from the inputs."""

    def __init__(self, words: Sequence[str], inputs: Inputs, start: Callable[[list[str]], Backend]) -> None:
        self._words = words
        self._inputs = inputs
        self._start = start

    async def run(self, envelope: TaskEnvelope, parent: Parent) -> AgentResult:
        reviews = envelope.role is AgentRole.REVIEWER and self._inputs.is_checkout
        words = await in_thread(lambda: runnable(self._words, self._inputs, reviews=reviews))
        return await self._start(words).run(envelope, parent)


def refusal_to_review(
    repo: Repository, settings: Settings, backend: str, base: str, commit: str, remote: bool
) -> AgentResult | None:
    """Return a failed review if this backend may run a file that the change alters. Blocking."""
    program = settings.backends.get(backend)
    if backend == "builtin" and not program:
        return None
    changed = changes(repo.git, base, commit)
    executables = {
        path for path, sides in changed.items() if any(blob and blob.mode != "100644" for blob in sides)
    }
    reach = Reach(
        repo.inputs,
        {*tracked(repo.git, base), *changed},
        executables,
        lambda path: os.fsdecode(read_file(repo.git, base, path) or b""),
    )
    relocated = repo.inputs.is_checkout and not remote
    words = program and (program.command or program.acp)
    reach.follow(words or [backend], settings.env, relocated=relocated)  # A CLI's name is its program's.
    if not (own := [path for path in changed if path in reach]):
        return None
    return AgentResult(
        status="failed",
        role=AgentRole.REVIEWER,
        summary=f"The backend {backend!r} may run {format_names(own)}, which this change alters, "
        "so it cannot judge it. Name another with --review-backend, or approve it yourself.",
    )
