"""Taking a run's landings back: by moving the branch where nobody can have seen them, else by reverts."""

from dataclasses import dataclass
from itertools import pairwise

from harness.core.errors import HarnessError
from harness.core.events import LandingPart, TaskEnded, Undone
from harness.core.tasks import State
from harness.core.threads import finish, in_thread
from harness.journal.recorder import Recorder
from harness.journal.run_state import RunState
from harness.journal.runs import catch_up, latest_landing_run, origins, read_run, running
from harness.journal.store import Journal
from harness.landing.moving import LOCK, settle
from harness.locks.write_lock import holding
from harness.repo.fast_forward import InProgress, InTheWay, TargetMoved, move_branch
from harness.repo.repository import Repository
from harness.repo.trees import merge_commits
from harness.workspace.files import SAVED


class NotUndone(HarnessError):
    """The call was right, but the landings cannot be taken back as things stand. Nothing was changed."""


@dataclass(frozen=True)
class Undoing:
    run: str
    branch: str
    tasks: list[str]
    old: str
    new: str
    why_reverted: str | None
    """None when the branch was moved back."""
    saved: str
    """The ref that keeps the old tip."""


async def undo_run(repo: Repository, journal: Journal, run: str | None) -> Undoing:
    """The default is the latest run or merge even if that has nothing to undo, so never an older one."""
    state = read_run(journal, latest_landing_run(journal) if run is None else run)
    with running(journal, state.id):
        recorder = Recorder(journal, catch_up(journal, state), str, ())
        await settle(repo, state, recorder.emit)
        if not state.landed:
            raise HarnessError(
                f"Run {state.id} has nothing to undo: it landed nothing, or was undone already.",
                "To undo an earlier run, name it: harness undo RUN",
            )
        async with holding(repo.state / LOCK):
            return await finish(_recorded(repo, journal, state, recorder))


async def _recorded(repo: Repository, journal: Journal, state: RunState, recorder: Recorder) -> Undoing:
    try:
        undoing = await in_thread(_move, repo, state)
    except (InProgress, InTheWay) as error:
        raise NotUndone(
            f"Nothing was undone: {error.message}.", f"{error.hint}, then run: harness undo {state.id}"
        ) from None
    except TargetMoved as error:
        raise NotUndone(f"Nothing was undone: {error.message}", f"Run: harness undo {state.id}") from None
    recorder.emit(Undone(head=undoing.new, reverted=state.landed if undoing.why_reverted else []))
    for earlier, task in origins(journal, (state.tasks[name] for name in undoing.tasks)):
        reason = state.tasks[task.id].reason
        journal.append(TaskEnded(run=earlier.id, task=task.id, state=State.READY, reason=reason))
    return undoing


def _move(repo: Repository, state: RunState) -> Undoing:
    assert state.onto
    parts, old = state.landed, repo.tip(state.onto)
    if lost := [part.task for part in parts if not repo.resolve(part.after)]:
        raise NotUndone(
            f"The landing of {lost[0]!r} is no longer in this repository: {state.onto} was rewritten since.",
            "If its change is still there, revert that with git.",
        )
    why, new = _why_revert(repo, parts, old), parts[0].before
    if why:
        new = old
        for part in reversed(parts):
            new = _revert(repo, state, part, new)
    saved = f"{SAVED}undo-{state.id}-{old[:12]}"
    # A commit of its own, since saved work expires by its date.
    keeper = repo.scratch_commit(f"{old}^{{tree}}", [old], f"{state.onto} before run {state.id} was undone")
    repo.set_own_ref(saved, keeper)
    if new != old:
        move_branch(repo, state.onto, old, new, backwards=not why)
    return Undoing(state.id, state.onto, [part.task for part in parts], old, new, why, saved)


def _why_revert(repo: Repository, parts: list[LandingPart], tip: str) -> str | None:
    if tip != parts[-1].after or any(one.after != other.before for one, other in pairwise(parts)):
        return "it has other commits since"
    # By first parents, since a branch that was merged may well have been pushed before.
    own = repo.git("rev-list", "--first-parent", f"{parts[0].before}..{tip}").split()
    return "they were pushed" if own and repo.refs(f"--contains={own[-1]}", "refs/remotes") else None


def _revert(repo: Repository, state: RunState, part: LandingPart, tip: str) -> str:
    """The tip without one landing. That is the tip itself where it has been reverted already."""
    merged, words = (
        merge_commits(repo, tip, part.before, base=part.after),
        f"This reverts commit {part.after}",
    )
    if merged.conflicts:
        if repo.git("rev-list", "-1", "-F", f"--grep={words}", f"{part.after}..{tip}"):
            return tip
        merge = repo.resolve(f"{part.after}^2")
        what = f"-m 1 {part.after[:12]}" if merge else f"{part.before[:12]}..{part.after[:12]}"
        raise NotUndone(
            f"Nothing was undone: later changes to {', '.join(merged.conflicts)} build on {part.task!r}.",
            f"On {state.onto}, run `git revert {what}` and resolve that. Then run: harness undo {state.id}",
        )
    if merged.tree == repo.tree(tip):
        return tip
    title = state.tasks[part.task].spec.title
    return repo.commit(
        merged.tree, [tip], f"Revert {part.task}: {title}\n\n{words}.\n\nHarness-Undo: {state.id}"
    )
