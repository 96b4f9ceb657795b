"""Which work a `merge` was asked for.

What the call names is always selected. A glob, a dependency or a bare `merge` selects one of our own tasks
only if it is `ready`, and nobody has it open or has undone it. A glob also selects external branches,
unless they were dropped or undone. Further commits do not change that, since they would bring the rest along.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.core.errors import HarnessError
from harness.core.tasks import State
from harness.journal.queries import undecided_reviews
from harness.journal.runs import latest_run_with_changes, observe_run
from harness.journal.task_state import TaskState
from harness.journal.tasks import external_task, observe_task
from harness.landing import gate
from harness.landing.landed import Work, was_reverted_after_hand_landing, was_taken_back
from harness.parent.branches import RefResolver, ResolvedRef


@dataclass
class Selection:
    """The work that a `merge` takes, in the order of landing, and what it leaves out."""

    refs: list[ResolvedRef] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """A sentence for the user, by the name of the task."""

    def admits(self, task: TaskState, reason: str | None) -> bool:
        """Return whether a task that was not named may be selected.

        If there is a `reason` not to, record it.
        """
        if reason:
            self.left_out[task.name] = f"{task.typed_name} is left out: {reason}."
        return not reason


def select(resolver: RefResolver, names: Sequence[str]) -> Selection:
    """Return the work that these names select, each after the unlanded tasks that it builds on."""
    selection = Selection()
    if names:
        found = _with_undone_predecessors(resolver, resolver.find(names), names)
        dropped = dropped_matches(resolver, found)
        selection.left_out |= {
            ref.key: why_dropped(ref, dropped[ref.key]) for ref in found if ref.key in dropped
        }
        asked = [ref for ref in found if ref.key not in dropped and _is_wanted(selection, resolver, ref)]
    else:
        asked = _ready_in_latest_run(selection, resolver)
    by_key = {ref.key: ref for ref in asked}
    ordered: dict[str, ResolvedRef] = {}
    for ref in asked:
        for task in resolver.below(ref):
            if task.name in by_key:
                ordered.setdefault(task.name, by_key[task.name])
            elif task.name not in ordered and (needed := _if_ready(selection, resolver, task)):
                ordered[task.name] = replace(needed, selected="dependency")
        ordered[ref.key] = ref
    selection.refs = list(ordered.values())
    if not selection.refs:
        problem = (
            "No task that matches is `ready` to land." if names else "The latest run has no `ready` task."
        )
        raise HarnessError(
            "\n".join([problem, *selection.left_out.values()]),
            "See what waits with `harness list`, and name a task or a branch: harness merge NAME",
        )
    return selection


def dropped_matches(resolver: RefResolver, refs: Sequence[ResolvedRef]) -> dict[str, TaskState]:
    """Return the external branches that only a glob matches and that were last dropped, by their key.

    One that is new under its name also counts if it was dropped under another.
    """
    journal = resolver.journal
    matches = [ref for ref in refs if ref.selected == "glob" and not ref.own]
    reviews = undecided_reviews(journal) if matches else {}
    dropped = {}
    for ref in matches:
        known = [ref.task] if ref.task else [external_task(journal, one) for one in resolver.other_names(ref)]
        for task in filter(None, known):
            latest = observe_task(journal, review) if (review := reviews.get(task.shown_name)) else task
            if latest.state == State.DROPPED:
                dropped[ref.key] = latest
    return dropped


def why_dropped(ref: ResolvedRef, task: TaskState) -> str:
    """Return the sentence that says why a glob leaves a dropped branch out."""
    under = "" if task.id == ref.id else f" as {task.id}"
    return f"{ref.id} is left out: it was dropped{under}. Name it to bring it back."


def _with_undone_predecessors(
    resolver: RefResolver, refs: list[ResolvedRef], names: Sequence[str]
) -> list[ResolvedRef]:
    """Put before each follow-up that is named by its id the tasks that it follows, if they were taken back.

    As for `undo`, an id means the task with all its follow-ups. The last one alone is only a part of it.
    """
    found: dict[str, ResolvedRef] = {}
    for ref in refs:
        line, task = [ref], ref.own if ref.id in names else None
        while task and task.origin.follows:
            task = observe_task(resolver.journal, task.origin.follows)
            if task.state == State.READY or _was_taken_back_by_hand(resolver, task):
                line.insert(0, resolver.of_task(task))
        found |= {one.key: one for one in line}
    return list(found.values())


def _was_taken_back_by_hand(resolver: RefResolver, task: TaskState) -> bool:
    if task.state != State.MERGED or not task.delivery.landings or task.policy.delivery.push:
        return False
    tip = resolver.repo.find_branch(task.delivery.landings[-1].onto)
    return bool(tip and was_taken_back(resolver.repo, tip, Work.of(task)))


def _needs_naming(resolver: RefResolver, task: TaskState) -> str | None:
    """Return why a task may not be chosen unnamed, going by the journal and then by its target."""
    if reason := gate.needs_naming(task):
        return reason
    tip = resolver.repo.find_branch(resolver.target) if resolver.target else None
    if tip and was_reverted_after_hand_landing(resolver.repo, tip, Work.of(task), task.id):
        return "it was landed by hand, and then reverted"
    return None


def _is_wanted(selection: Selection, resolver: RefResolver, ref: ResolvedRef) -> bool:
    task = ref.task
    if ref.selected == "named" or task is None:
        return True
    if ref.own or task.delivery.undone:
        return selection.admits(task, _needs_naming(resolver, task))
    return True


def _ready_in_latest_run(selection: Selection, resolver: RefResolver) -> list[ResolvedRef]:
    """Return the latest run's `ready` tasks. If it merged some of an earlier run's, the rest."""
    run_id = latest_run_with_changes(resolver.journal)
    while run_id:
        run = observe_run(resolver.journal, run_id)
        waiting = (observe_task(resolver.journal, name) for name, task in run.tasks.items() if task.open)
        if found := [ref for task in waiting if (ref := _if_ready(selection, resolver, task))]:
            return [replace(ref, selected="latest_run") for ref in found]
        run_id = run.other_runs.earlier
    return []


def _if_ready(selection: Selection, resolver: RefResolver, task: TaskState) -> ResolvedRef | None:
    """Return a task's work, if it may land without being named."""
    if not selection.admits(task, _needs_naming(resolver, task)):
        return None
    ref = resolver.of_task(task)
    moved = not ref.own and ref.commit != task.change.commit
    return ref if selection.admits(task, "its branch has new commits" if moved else None) else None
