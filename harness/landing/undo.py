"""Taking landings back: by moving the branch where nobody can have seen them, else by reverts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from harness.core.errors import HarnessError
from harness.core.events import Committed, Event, Landed, LandingPart, LandingUndone, Undone
from harness.core.landing import Refusal
from harness.core.permit import Permit
from harness.core.tasks import State
from harness.core.threads import in_thread, uncancellable
from harness.journal.landings import active_landings
from harness.journal.recorder import Recorder
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.journal.tasks import followed_landing, landed_on_top_of, observe_task
from harness.landing.landed import Work, holds, was_taken_back
from harness.landing.moves import Move, Undo
from harness.landing.transaction import LOCK, recover_landings
from harness.landing.undo_checks import UndoChecks
from harness.locks.write_lock import holding
from harness.merging.resolution import revert_unions
from harness.repo.fast_forward import InProgress, InTheWay, TargetMoved, move_branch
from harness.repo.repository import Repository
from harness.repo.trees import edit_tree, merge_commits
from harness.repo.upstream import is_published
from harness.settings.model import Settings
from harness.worktrees.files import SAVED


class NotUndone(HarnessError):
    """The call was right, but the landings cannot be taken back as things stand. Nothing was changed."""


@dataclass(frozen=True)
class UndoResult:
    runs: list[RunState]
    """For each part, the run that landed it."""
    branch: str
    parts: list[LandingPart]
    old: str
    new: str
    why_reverted: str | None
    """None when the branch was moved back."""
    saved: str
    """The ref that keeps the old tip."""
    dependents: list[str] = field(default_factory=list)
    """The tasks that build on what was undone, and stay landed."""
    followed: list[str] = field(default_factory=list)
    """The tasks of which only a follow-up was undone."""
    landed_earlier: list[str] = field(default_factory=list)
    """The tasks and branches of which an earlier landing stays."""


async def undo_landings(
    repo: Repository,
    recorders: Sequence[Recorder],
    tasks: Collection[str] | None,
    checks: UndoChecks,
    *,
    again: str,
    force: bool = False,
) -> UndoResult:
    """Take back in one move what these runs landed on a branch: all of it, or the tasks of these names.

    The runs come in the order in which they landed. `again` is the command that repeats the call.
    Others may land while its checks run. It then starts again from the new tip.
    """
    runs = [recorder.state for recorder in recorders]

    def to_undo() -> list[LandingPart]:
        for recorder in recorders:
            recorder.refresh()
        return [part for run in runs for part in run.landed if tasks is None or part.task_name in tasks]

    while True:
        await recover_landings(repo, recorders[-1])
        if not (parts := to_undo()):
            raise HarnessError(
                f"Run {runs[-1].id} has nothing to undo: it landed nothing, or was undone already.",
                "To undo an earlier run or one task, name it: harness undo RUN, or harness undo TASK",
            )
        move, why = await in_thread(_plan, repo, runs, parts, again, force)
        later = _landed_since(active_landings(recorders[-1].journal, move.branch), parts)
        permit = await checks.ask_gate(move, later, partial(_without, repo, runs, parts))
        if isinstance(permit, Refusal):
            raise NotUndone(f"Nothing was undone, {permit}")
        async with holding(repo.state / LOCK):
            if to_undo() == parts and await in_thread(repo.tip, permit.branch) == permit.old:
                return await uncancellable(_recorded(repo, recorders, parts, permit, why, again))


def _landed_since(landings: list[Landed], parts: list[LandingPart]) -> list[Landed]:
    """Return the landings after the first of these parts, apart from the parts themselves."""
    first = next((index for index, one in enumerate(landings) if one.part in parts), len(landings))
    return [one for one in landings[first:] if one.part not in parts]


async def _recorded(
    repo: Repository,
    recorders: Sequence[Recorder],
    parts: list[LandingPart],
    permit: Permit,
    why: str | None,
    again: str,
) -> UndoResult:
    try:
        done = await in_thread(_move, repo, [one.state for one in recorders], parts, permit, why)
    except (InProgress, InTheWay) as error:
        raise NotUndone(f"Nothing was undone: {error.message}.", f"{error.hint}, then run: {again}") from None
    except TargetMoved as error:
        raise NotUndone(f"Nothing was undone: {error.message}", f"Run: {again}") from None
    undone = [await in_thread(_with_a_commit, repo, part) for part in parts]
    journal, names = recorders[-1].journal, [part.task_name for part in parts]
    to_record: list[Event] = []
    for run in dict.fromkeys(run.id for run in done.runs):
        own = [(old, new) for old, new, by in zip(parts, undone, done.runs, strict=True) if by.id == run]
        reverted = [part for _, part in own] if done.why_reverted else []
        to_record.append(Undone(run=run, head=done.new, reverted=reverted))
        for landed, part in own:
            task = observe_task(journal, part.task_name)
            # A branch may have gone on since.
            current = task.state == State.MERGED and task.delivery.landed == landed
            if current and part.commit != landed.commit:
                moved = Committed(run=run, commit=part.commit, base=part.base, files=task.change.files)
                to_record.append(moved.of(task.name))
            to_record.append(LandingUndone(run=run, part=part, reopens=current).of(task.name))
    recorders[-1].emit(*to_record)
    for recorder in recorders[:-1]:
        recorder.refresh()
    followed = (followed_landing(journal, observe_task(journal, name)) for name in names)
    on_top = [Work.of(observe_task(journal, name)) for name in landed_on_top_of(journal, names)]
    staying = [work.name for work in on_top if not await in_thread(was_taken_back, repo, done.old, work)]
    undone_tasks = [observe_task(journal, name) for name in dict.fromkeys(names)]
    earlier = [task.typed_name for task in undone_tasks if await in_thread(_has_landing, repo, done, task)]
    return replace(done, dependents=staying, followed=list(filter(None, followed)), landed_earlier=earlier)


def _has_landing(repo: Repository, done: UndoResult, task: TaskState) -> bool:
    """Whether the branch still has what a task landed before the landing that was undone."""
    if not (part := task.delivery.landed):
        return False
    return holds(repo, done.new, Work(task.name, part.base, part.commit, [part]))


def _landed_by(runs: list[RunState], part: LandingPart) -> RunState:
    return next(run for run in runs if part in run.landed)


def _with_a_commit(repo: Repository, part: LandingPart) -> LandingPart:
    """Use the squash commit if `git gc` pruned the original."""
    if repo.resolve(part.commit):
        return part
    return part.model_copy(update={"base": part.before, "commit": part.after})


def _plan(
    repo: Repository, runs: list[RunState], parts: list[LandingPart], again: str, force: bool
) -> tuple[Move, str | None]:
    """Return the move that takes these parts back, and why it has to be by reverts, if so."""
    state = runs[-1]
    assert state.onto
    onto = repo.present_name(state.onto)
    old = repo.tip(onto)
    if lost := [part.task for part in parts if not repo.resolve(part.after)]:
        raise NotUndone(
            f"The landing of {lost[0]!r} is no longer in this repository: {onto} was rewritten since.",
            "If its change is still there, revert that with git.",
        )
    if state.policy.delivery.push and not repo.contains(old, parts[-1].after):
        raise NotUndone(
            f"Nothing was undone: {onto} does not have the commits that were pushed.",
            f"Move away any ignored file of yours that they add, run `git pull` there, then: {again}",
        )
    why, new = _why_revert(repo, parts, onto, old), parts[0].before
    if why:
        new = old
        for part in reversed(parts):
            new = _revert(repo, _landed_by(runs, part), part, new, again)
    earlier = repo.git("log", "-g", "--format=%T", f"refs/heads/{onto}", "--").split()
    had_this_tree = repo.tree(new) in (repo.tree(old), *earlier)
    return Move("undo", onto, old, new, undo=Undo(again, force, had_this_tree)), why


def _without(repo: Repository, runs: list[RunState], parts: list[LandingPart], commit: str) -> str | None:
    """Return a commit without those of the parts that it has. None if they cannot be reverted there."""
    try:
        for part in reversed([part for part in parts if repo.contains(commit, part.after)]):
            commit = _revert(repo, _landed_by(runs, part), part, commit, "")
    except NotUndone:
        return None
    return commit


def _move(
    repo: Repository, runs: list[RunState], parts: list[LandingPart], permit: Permit, why: str | None
) -> UndoResult:
    state, old, new = runs[-1], permit.old, permit.new
    saved = f"{SAVED}undo-{state.id}-{old[:12]}"
    # A commit of its own, since saved work expires by its date. It keeps squashed work too.
    work = [part.commit for part in parts if repo.resolve(part.commit)]
    message = f"{state.onto} before run {state.id} was undone"
    repo.set_own_ref(saved, repo.scratch_commit(f"{old}^{{tree}}", [old, *work], message))
    if new != old:
        move_branch(repo, permit, backwards=not why)
    return UndoResult([_landed_by(runs, part) for part in parts], permit.branch, parts, old, new, why, saved)


def _why_revert(repo: Repository, parts: list[LandingPart], onto: str, tip: str) -> str | None:
    if tip != parts[-1].after or any(one.after != other.before for one, other in pairwise(parts)):
        return "it has other commits since"
    # By first parents, since a branch that was merged may well have been pushed before.
    own = repo.git("rev-list", "--first-parent", f"{parts[0].before}..{tip}").split()
    return "they were pushed" if own and is_published(repo, onto, own[-1]) else None


def _revert(repo: Repository, state: RunState, part: LandingPart, tip: str, again: str) -> str:
    """Return the tip without one landing. That is the tip itself where it has been reverted already."""
    merged = merge_commits(repo, tip, part.before, base=part.after)
    settings = Settings.model_validate({"shared": state.settings.get("shared", {})})
    joined = revert_unions(repo, settings, merged.conflicts)
    words = f"This reverts commit {part.after}"
    if conflicts := [path for path in merged.conflicts if path not in joined]:
        if repo.git("rev-list", "-1", "-F", f"--grep={words}", f"{part.after}..{tip}"):
            return tip
        merge = repo.resolve(f"{part.after}^2")
        what = f"-m 1 {part.after[:12]}" if merge else f"{part.before[:12]}..{part.after[:12]}"
        raise NotUndone(
            f"Nothing was undone: later changes to {', '.join(conflicts)} build on {part.task!r}.",
            f"On {state.onto}, run `git revert {what}` and resolve that. Then run: {again}",
        )
    if (tree := edit_tree(repo.git, merged.tree, joined)) == repo.tree(tip):
        return tip
    title = state.tasks[part.task_name].title
    return repo.commit(tree, [tip], f"Revert {part.task}: {title}\n\n{words}.\n\nHarness-Undo: {state.id}")
