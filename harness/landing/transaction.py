"""The landing itself: recorded first, then done, so that a crash in between can be settled."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from harness.core.errors import GitError, HarnessError, MachineError
from harness.core.events import LandingPart, LandingStarted, Notice
from harness.core.permit import Permit
from harness.core.threads import in_thread, uncancellable
from harness.journal.landings import landing_end, unfinished_landings
from harness.journal.recorder import Recorder
from harness.locks.write_lock import holding
from harness.repo.fast_forward import InTheWay, TargetMoved, follow_push, move_branch, roll_back
from harness.repo.orphans import await_orphans
from harness.repo.repository import Repository
from harness.repo.upstream import Upstream

LOCK = "landing.lock"


class UnknownOutcome(MachineError):
    """Git cannot say whether a landing has happened. No other begins until that is found out."""


class Withdrawn(Exception):
    """One of the tasks has left the queue, so nothing was begun."""


async def land(
    repo: Repository,
    recorder: Recorder,
    permit: Permit,
    upstream: Upstream | None,
    parts: list[tuple[str, LandingPart]],
    provided: Callable[[], bool],
) -> None:
    """Make the move that the gate permits, if a condition still holds. Each part is given with its run.

    Raises what `move_branch` raises, `Withdrawn` or `UnknownOutcome`.
    """
    onto, old, new = permit.branch, permit.old, permit.new
    landings = [
        LandingStarted(
            run=run,
            onto=onto,
            move=(old, new),
            push=bool(upstream),
            parts=[part for its, part in parts if its == run],
        )
        for run in dict.fromkeys(run for run, _ in parts)
    ]

    def end(moved: bool) -> None:
        recorder.emit(*(event for landing in landings for event in landing_end(landing, moved=moved)))

    async def recorded() -> None:
        if not recorder.emit(*landings, provided=provided):
            raise Withdrawn
        problems = []
        try:
            if upstream:
                problems.append(await in_thread(upstream.push, permit))
            else:
                await in_thread(move_branch, repo, permit)
        except (HarnessError, OSError):
            try:  # Git may have moved the branch and failed afterwards.
                moved = await in_thread(_arrived, repo, landings[0])
            except (GitError, OSError) as error:
                raise UnknownOutcome(f"it is not known whether {onto} has moved: {error}") from error
            end(moved)
            if not moved and not await in_thread(repo.resolve, new):
                raise TargetMoved("git gc removed the merge commit, so it has to be made again.") from None
            if not moved:
                raise
        else:
            end(True)
        if upstream:
            problems.append(await in_thread(_follow, upstream, permit))
        for problem in filter(None, problems):
            recorder.emit(*(Notice(run=landing.run, text=problem) for landing in landings))

    async with holding(repo.state / LOCK):
        await uncancellable(recorded())


async def recover_landings(repo: Repository, recorder: Recorder) -> None:
    """End each landing that a crash interrupted: it has happened, or what it wrote is taken back."""
    async with holding(repo.state / LOCK):
        await in_thread(roll_back, repo)
        for landing in unfinished_landings(recorder.journal):
            await in_thread(await_orphans)
            try:
                recorder.emit(*landing_end(landing, moved=await in_thread(_arrived, repo, landing)))
            except GitError:  # A remote that cannot be reached holds up only the run that pushed.
                if not landing.push or landing.run == recorder.state.id:
                    raise
    recorder.refresh()


def _follow(upstream: Upstream, permit: Permit) -> str | None:
    """Bring the local branch to what was pushed. Return a warning if it cannot follow."""
    repo, branch = upstream.repo, upstream.branch
    try:
        follow_push(repo, permit)
    except HarnessError as error:
        cause = error.message.rstrip(".")
        # `git pull` overwrites an ignored file without a word.
        step = f"{error.hint}, then run" if isinstance(error, InTheWay) else "Run"
        behind = f"The work is on {upstream.name}, but {branch} could not follow"
        return f"{behind}: {cause}. {step} `git pull` there."
    return None


def _arrived(repo: Repository, landing: LandingStarted) -> bool:
    branch, (old, new) = landing.onto, landing.move
    if landing.push:
        upstream = Upstream.of(repo, branch)
        with suppress(HarnessError):  # The settings have changed since. Then the upstream is the best guess.
            upstream = upstream and upstream.pushed_to()
        pushed = upstream.fetch() if upstream else None
        return bool(pushed and repo.still_contains(pushed, new))
    if not (tip := repo.resolve(f"refs/heads/{branch}")):
        return False
    if repo.still_contains(tip, new):
        return True
    # The user may have amended or rebased it since. Then only the reflog knows.
    log = repo.git("log", "-g", "--date=unix", "--format=%H %gd", f"refs/heads/{branch}", "--")
    moves = re.findall(r"^(\w+) .*@\{(\d+)\}$", log, re.MULTILINE)
    return any(
        (after, before) == (new, old) and int(when) >= int(landing.time)
        for (after, when), (before, _) in pairwise(moves)
    )
