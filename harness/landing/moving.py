"""The landing itself: recorded first, then done, so that a crash in between can be settled."""

import re
from itertools import pairwise

from harness.core.errors import GitError, HarnessError
from harness.core.events import LandingEnded, LandingPart, LandingStarted
from harness.core.protocols import Emit
from harness.core.threads import finish, in_thread
from harness.journal.run_state import RunState
from harness.locks.write_lock import holding
from harness.repo.fast_forward import TargetMoved, move_branch, roll_back
from harness.repo.orphans import await_orphans
from harness.repo.repository import Repository

LOCK = "landing.lock"


class Unsettled(HarnessError):
    """Git cannot say whether a landing has happened. No other may begin until `settle` has found out."""


async def land(repo: Repository, branch: str, parts: list[LandingPart], emit: Emit) -> None:
    """Raises what `move_branch` raises, or `Unsettled`."""

    async def recorded() -> None:
        emit(landing := LandingStarted(parts=parts))
        try:
            await in_thread(move_branch, repo, branch, parts[0].before, parts[-1].after)
        except (HarnessError, OSError):
            try:  # Git may have moved the branch and failed afterwards.
                moved = await in_thread(_arrived, repo, branch, landing)
            except (GitError, OSError) as error:
                raise Unsettled(f"it is not known whether {branch} has moved: {error}") from error
            emit(LandingEnded(moved=moved))
            if not moved and not await in_thread(repo.resolve, parts[-1].after):
                raise TargetMoved("git gc took the candidate, so it has to be made again.") from None
            if not moved:
                raise
        else:
            emit(LandingEnded(moved=True))

    async with holding(repo.state / LOCK):
        await finish(recorded())


async def settle(repo: Repository, run: RunState, emit: Emit) -> None:
    """End a landing that a crash interrupted: it has happened, or what it wrote is taken back."""
    async with holding(repo.state / LOCK):
        await in_thread(roll_back, repo)
        if run.landing and run.onto:
            await in_thread(await_orphans)
            emit(LandingEnded(moved=await in_thread(_arrived, repo, run.onto, run.landing)))


def _arrived(repo: Repository, branch: str, landing: LandingStarted) -> bool:
    old, new = landing.parts[0].before, landing.parts[-1].after
    if not (tip := repo.resolve(f"refs/heads/{branch}")):
        return False
    if repo.resolve(new) and repo.contains(tip, new):
        return True
    # The user may have amended or rebased it since. Then only the reflog knows.
    log = repo.git("log", "-g", "--date=unix", "--format=%H %gd", f"refs/heads/{branch}", "--")
    moves = re.findall(r"^(\w+) .*@\{(\d+)\}$", log, re.MULTILINE)
    return any(
        (after, before) == (new, old) and int(when) >= int(landing.time)
        for (after, when), (before, _) in pairwise(moves)
    )
