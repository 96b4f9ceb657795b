"""The landing itself: recorded first, then done, so that a crash in between can be settled."""

from harness.core.errors import HarnessError
from harness.core.events import LandingEnded, LandingPart, LandingStarted
from harness.core.protocols import Emit
from harness.core.threads import finish, in_thread
from harness.locks.write_lock import holding
from harness.repo.repository import Repository
from harness.repo.target import move_branch, take_back

LOCK = "landing.lock"


async def land(repo: Repository, branch: str, parts: list[LandingPart], emit: Emit) -> None:
    """Raises what `move_branch` raises."""

    async def recorded() -> None:
        emit(LandingStarted(parts=parts))
        try:
            await in_thread(move_branch, repo, branch, parts[0].before, parts[-1].after)
        except HarnessError:
            # Git may have moved the branch and failed afterwards.
            emit(LandingEnded(moved=(moved := await in_thread(_arrived, repo, branch, parts))))
            if not moved:
                raise
        else:
            emit(LandingEnded(moved=True))

    async with holding(repo.state / LOCK):
        await finish(recorded())


def settle(repo: Repository, branch: str, landing: LandingStarted) -> LandingEnded:
    """End a landing that a crash interrupted: it has happened, or what it wrote is taken back."""
    if _arrived(repo, branch, landing.parts):
        return LandingEnded(moved=True)
    take_back(repo, branch, landing.parts[0].before, landing.parts[-1].after)
    return LandingEnded(moved=False)


def _arrived(repo: Repository, branch: str, parts: list[LandingPart]) -> bool:
    new = repo.resolve(parts[-1].after)
    return new is not None and repo.contains(repo.tip(branch), new)
