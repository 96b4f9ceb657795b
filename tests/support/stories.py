"""Runs that are written straight into a journal, for the tests of what shows them."""

from harness.core import events
from harness.core.policy import Flags, call_for
from harness.core.results import Finding, Review
from harness.core.tasks import Task
from harness.journal.runs import read_run
from harness.journal.store import Journal
from harness.repo.repository import Repository

HOSTILE = (
    "</td></pre>\"'><script>document.title='owned'</script><img src=x onerror=\"document.title='owned'\">"
    " [/bold] [link](x) {0} @alice fixes #1 \x1b[2J `\n```\n::error::no\n\n# <b>100%</b>"
)


def added(task, command="run", **fields):
    """The event by which the run `r1` makes a task."""
    spec = Task(**{"id": task, "prompt": f"Do {task}", **fields})
    return events.TaskAdded(
        run="r1",
        spec=spec,
        after=[f"r1/{one}" for one in spec.after],
        policy=call_for(command, Flags()).policy.with_options(backend="any"),
    ).of(f"r1/{task}")


def in_r1(task, event):
    event = event.model_copy(update={"run": "r1"})
    return event.of(f"r1/{task}") if task else event


class Story:
    """The run `r1`, which began at time 100."""

    def __init__(self, project):
        self.project, self.repo = project, Repository.find(project.path)
        self.journal = Journal(self.repo.state)
        call = call_for("run", Flags())
        self.tell(None, events.RunStarted(call=call, settings={}, onto="main", base=project.head, time=100))

    @property
    def state(self):
        return read_run(self.journal, "r1")

    def tell(self, task, *batch):
        self.journal.append(*(in_r1(task, event) for event in batch))

    def add(self, task, *batch, **fields):
        self.tell(task, added(task, **fields), *batch)

    def commit(self, task, files):
        base = self.state.base
        self.project.git("switch", "-q", "--detach", base)
        commit = self.project.commit(files)
        self.tell(task, events.Committed(commit=commit, base=base, files=list(files)))
        return commit

    def review(self, task, *findings, summary=""):
        """Each finding is a dict of its fields."""
        review = Review(
            status="ok",
            verdict="request_changes",
            reviewer="reviewer",
            summary=summary,
            commit=self.state.tasks[f"r1/{task}"].change.commit,
            findings=[Finding(**{"path": "a.txt", "verified": True, **one}) for one in findings],
        )
        self.tell(task, events.Reviewed(reviews=[review]))
