"""Work that exists already becomes the tasks of a `review` or a `merge`."""

from concurrent.futures import ThreadPoolExecutor

from harness.core.errors import HarnessError
from harness.core.events import Event, Source, TaskAdded, TaskEnded
from harness.core.options import Options
from harness.core.tasks import State, Task
from harness.journal.landings import History, landing_history
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.parent.bases import Base, base_of
from harness.parent.sources import Sources, Work
from harness.repo.diffs import messages
from harness.repo.repository import Repository
from harness.repo.trees import changes


def with_stacks(sources: Sources, works: list[Work]) -> list[Work]:
    """A task lands after the unlanded tasks that it builds on."""
    ordered: dict[str, Work] = {}
    for work in works:
        if work.earlier:
            run, task = work.earlier
            if not task.state.ended:
                raise HarnessError(
                    f"Task {task.id!r} is still running.", f"Wait, or run: harness stop {task.id}"
                )
            ordered |= {
                one.id: sources.of_task(run, one) for one in _below(run, task) if one.id not in ordered
            }
        ordered[work.name] = work
    return list(ordered.values())


def _below(run: RunState, task: TaskState) -> list[TaskState]:
    """What it stacks on, and what it comes after that has landed and was undone. The lowest is first."""
    found = [task]
    for one in found:
        names = dict.fromkeys([*reversed(one.stacks_on), *one.spec.after])
        others = (run.tasks[name] for name in names if name in run.tasks)
        found += [
            other for other in others if other.files and other.state != State.MERGED and other not in found
        ]
    return found[:0:-1]


def adopt(sources: Sources, works: list[Work], tip: str, options: Options) -> list[Event]:
    history, names = landing_history(sources.journal), {work.name for work in works}

    def one(index: int) -> list[Event]:
        ahead = works[:index] if options.strategy != "merge" else []
        base = base_of(sources.repo, history, tip, works[index], ahead)
        return _adopt(sources.repo, history, names, options, works[index], base)

    with ThreadPoolExecutor(4) as threads:
        return [event for events in threads.map(one, range(len(works))) for event in events]


def _adopt(
    repo: Repository, history: History, names: set[str], options: Options, work: Work, base: Base
) -> list[Event]:
    merging = options.command == "merge"
    run, task = work.earlier or (None, None)
    if task and not merging and task.state == State.MERGED and work.commit == task.commit:
        base = Base(task.base)  # What it landed can still be read.
    spec = task.spec if task else Task(id=work.name, prompt=_intent(repo, base.commit, work))
    stack = [base.on, *(one.id for one in _below(run, task))] if run and task else [base.on]
    below = [name for name in dict.fromkeys(stack) if name and name in names and merging]
    checks = [*spec.checks, *work.checks] if merging else []
    spec = spec.model_copy(update={"prompt": options.intent or spec.prompt, "after": below, "checks": checks})
    source = Source(
        commit=work.commit,
        base=base.commit,
        files=list(changes(repo.git, base.commit, work.commit)),
        branch=work.branch,
        run=run.id if run else None,
        by_writer=bool(task and (task.by_writer or (task.copied and work.commit != task.commit))),
        pinned=base.pinned,
        risks=task.risks if task else [],
        stacks_on=below,
        sides=task.sides if task else None,
    )
    added = TaskAdded(task=work.name, spec=spec, source=source)
    had_changes = (task and task.files) or any(part.commit == work.commit for part, _ in history)
    if merging and base.commit == work.commit and had_changes:
        return [added, TaskEnded(task=work.name, state=State.MERGED)]
    return [added]


def _intent(repo: Repository, base: str, work: Work) -> str:
    return "\n\n".join(messages(repo.git, base, work.commit)) or f"The changes of {work.name}"
