"""Recording a person's approval, and saying what follows from it."""

from contextlib import closing

from harness.cli.looking import look
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.runs import catch_up, find_task, task_ids
from harness.journal.steering import give_approval
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.parent.sources import Sources, Work
from harness.ui.advice import Advice
from harness.ui.page import Page


def approve(name: str) -> None:
    with look() as (repo, known):
        works = [_with_task(known, work) for work in _held(known, name) or Sources(repo, known).find([name])]
    with closing(Journal(repo.state)) as journal, Page() as page:
        for work in works:
            if (
                work.earlier
                and work.earlier[1].state == State.MERGED
                and work.earlier[1].commit == work.commit
            ):
                page.line(f"{work.name} has landed already.")
                continue
            give_approval(journal, work.commit, work.earlier)
            page.line(f"You approved {work.name} at {work.commit[:8]}.")
            if work.earlier:
                _advise(page, Advice(catch_up(journal, work.earlier[0]), repo), work.earlier[1])
            else:
                page.command("Land it", ["harness", "merge", work.name])


def _held(journal: Journal, name: str) -> list[Work]:
    """A task that waits for a yes comes before a branch of its name."""
    run, task = find_task(journal, name) if name in task_ids(journal) else (RunState(), None)
    return [Work(name, task.commit, task.branch, (run, task))] if task and task.held and task.commit else []


def _with_task(journal: Journal, work: Work) -> Work:
    """A branch from elsewhere has a task once `review` or `merge` has taken up this commit."""
    if not work.earlier and work.name in task_ids(journal):
        run, task = find_task(journal, work.name)
        if task.commit == work.commit and task.state != State.MERGED:
            return Work(work.name, work.commit, work.branch, (run, task))
    return work


def _advise(page: Page, advice: Advice, task: TaskState) -> None:
    run = advice.state
    if run.live and (not task.state.ended or (task.state == State.READY and run.options.lands)):
        page.command("Its run goes on with it. See it", f"harness status {run.id}")
    elif task.state == State.STOPPED:
        page.command("Go on with its run", f"harness resume {run.id}")
    elif task.state == State.READY and (steps := advice.steps(task)):
        page.command(*steps[0])
    else:
        page.command("Land it, if its checks pass", advice.merge(task))
