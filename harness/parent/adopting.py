"""Work that exists already becomes the tasks of a `review` or a `merge`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness.core.errors import HarnessError
from harness.core.events import Event, LandingPart, Source, TaskAdded, TaskEnded
from harness.core.options import Options
from harness.core.tasks import State, Task
from harness.journal.landings import landing_history
from harness.parent.sources import Sources, Work
from harness.repo.diffs import messages
from harness.repo.repository import Repository
from harness.repo.trees import changes

History = list[tuple[LandingPart, bool]]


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
            below = (run.tasks[name] for name in task.stacks_on if name in run.tasks)
            ordered |= {one.id: sources.of_task(run, one) for one in below if one.state != State.MERGED}
        ordered[work.name] = work
    return list(ordered.values())


def adopt(sources: Sources, works: list[Work], tip: str, options: Options) -> list[Event]:
    one = partial(
        _adopt, sources.repo, landing_history(sources.journal), {work.name for work in works}, tip, options
    )
    with ThreadPoolExecutor(4) as threads:
        return [event for events in threads.map(one, works) for event in events]


def _adopt(
    repo: Repository, history: History, names: set[str], tip: str, options: Options, work: Work
) -> list[Event]:
    merging = options.command == "merge"
    run, task = work.earlier or (None, None)
    base, pinned = _base(repo, history, tip, work)
    spec = task.spec if task else Task(id=work.name, prompt=_intent(repo, base, work))
    below = [name for name in task.stacks_on if name in names] if task and merging else []
    checks = spec.checks if merging else []
    spec = spec.model_copy(update={"prompt": options.intent or spec.prompt, "after": below, "checks": checks})
    source = Source(
        commit=work.commit,
        base=base,
        files=list(changes(repo.git, base, work.commit)),
        branch=work.branch,
        run=run.id if run else None,
        by_writer=bool(task and (task.by_writer or (task.copied and work.commit != task.commit))),
        pinned=pinned,
        risks=task.risks if task else [],
        stacks_on=below,
        sides=task.sides if task else None,
    )
    added = TaskAdded(task=work.name, spec=spec, source=source)
    had_changes = (task and task.files) or any(part.commit == work.commit for part, _ in history)
    if merging and base == work.commit and had_changes:
        return [added, TaskEnded(task=work.name, state=State.MERGED)]
    return [added]


def _intent(repo: Repository, base: str, work: Work) -> str:
    return "\n\n".join(messages(repo.git, base, work.commit)) or f"The changes of {work.name}"


def _base(repo: Repository, history: History, tip: str, work: Work) -> tuple[str, bool]:
    """Where the work's own change starts, and whether git would say otherwise.

    Git takes a reverted landing for merged, and a squashed one for not merged. The journal knows better.
    """
    for part, reverted in history:
        if (part.commit == work.commit or part.task == work.name) and _within(repo, work.commit, part.commit):
            if reverted:
                return part.base, True
            if _within(repo, tip, part.after):
                if repo.contains(tip, part.commit):
                    break
                return part.commit, True
    shared = repo.merge_base(tip, work.commit)
    if shared is None:
        shallow = (repo.common / "shallow").exists()
        hint = "Fetch more of it: git fetch --unshallow" if shallow else "Name a branch of the same project."
        raise HarnessError(f"{work.name} has no history in common with the target.", hint)
    own = work.earlier and work.earlier[1].base
    if own and _within(repo, work.commit, own) and not repo.contains(shared, own):
        return own, False
    return shared, False


def _within(repo: Repository, tip: str, commit: str) -> bool:
    """Like `contains`, for a commit that `git gc` may have taken since the journal named it."""
    return repo.resolve(commit) is not None and repo.contains(tip, commit)
