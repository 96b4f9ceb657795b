"""A person's wishes, written to the journal for the run to pick up."""

from harness.core.errors import HarnessError
from harness.core.events import Approved, StopAsked, Told
from harness.core.results import Review
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.journal.verdicts import PERSON, Verdict, record_verdict

MESSAGE_LIMIT = 100_000


def tell(journal: Journal, run: RunState, task: TaskState, text: str) -> None:
    """A live run hands it to the agent. One that has ended does when it is resumed."""
    if not text.strip() or len(text) > MESSAGE_LIMIT:
        raise HarnessError(f"A message has between 1 and {MESSAGE_LIMIT:,} characters.")
    if run.died:
        raise HarnessError(
            f"Run {run.id} has died, so nobody would hear this.", f"Run: harness resume {run.id}"
        )
    if task.state == State.MERGED:
        raise HarnessError(f"Task {task.id!r} has landed.", 'Start a new one: harness run "..."')
    if task.source:
        raise HarnessError(
            f"{task.id!r} has no writer in run {run.id}.", "Change its branch, and merge it again."
        )
    journal.append(Told(run=run.id, task=task.id, text=text))


def ask_to_stop(journal: Journal, run: RunState, task: TaskState | None = None) -> bool:
    """False when there is nothing to stop."""
    if not run.live or (task and task.state.ended):
        return False
    journal.append(StopAsked(run=run.id, task=task.id if task else None))
    return True


def give_approval(journal: Journal, commit: str, of: tuple[RunState, TaskState] | None = None) -> None:
    """It covers this commit and no later one, and stands above any reviewer's verdict. Checks still count."""
    review = Review(status="ok", verdict="approve", reviewer=PERSON, commit=commit)
    record_verdict(journal, Verdict(review=review))
    if of:
        journal.append(Approved(run=of[0].id, task=of[1].id, commit=commit))
