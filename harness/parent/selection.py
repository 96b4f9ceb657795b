"""Which work a `merge` was asked for.

What the call names is always selected. A glob, a dependency or a bare `merge` selects one of our own tasks
only if it is `ready`, and nobody has it open or has undone it. A glob also selects external branches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.core.errors import HarnessError
from harness.journal.runs import latest_run_with_changes, observe_run
from harness.journal.task_state import TaskState
from harness.journal.tasks import observe_task
from harness.landing import gate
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
        asked = [ref for ref in resolver.find(names) if _is_wanted(selection, ref)]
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
        problem = "No match is `ready` to land." if names else "The latest run has no `ready` task."
        raise HarnessError(
            "\n".join([problem, *selection.left_out.values()]),
            "See what waits with `harness list`, and name a task or a branch: harness merge NAME",
        )
    return selection


def _is_wanted(selection: Selection, ref: ResolvedRef) -> bool:
    task = ref.task
    if ref.selected == "named" or task is None:
        return True
    if ref.own or (task.delivery.undone and ref.commit == task.change.commit):
        return selection.admits(task, gate.needs_naming(task))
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
    if not selection.admits(task, gate.needs_naming(task)):
        return None
    ref = resolver.of_task(task)
    moved = not ref.own and ref.commit != task.change.commit
    return ref if selection.admits(task, "its branch has new commits" if moved else None) else None
