import math
from contextlib import closing

from harness.core.events import Spent, TaskAdded
from harness.core.results import AgentRole, Usage
from harness.core.tasks import Task
from harness.journal.run_state import RunState
from harness.journal.runs import catch_up
from harness.journal.store import Journal


def spent(task, role, cost, run="r"):
    return Spent(run=run, task=task, role=role, usage=Usage(input_tokens=7, output_tokens=2, cost_usd=cost))


def test_spending_read_from_the_journal_equals_its_fold_event_by_event():
    writer, reviewer = AgentRole.IMPLEMENTER, AgentRole.REVIEWER
    added = [TaskAdded(run="r", task=name, spec=Task(id=name, prompt="Do it")) for name in "ab"]
    turns = [spent("a", writer, 0.5), spent("b", writer, None), spent("a", reviewer, 0.25)]
    read, folded = RunState(id="r"), RunState(id="r")
    with closing(Journal(None)) as journal:
        for batch in (
            [*added, *turns * 3],
            [*turns, spent("a", writer, None)],
            [],
            [spent("b", writer, math.inf)],
        ):
            journal.append(*batch, spent("a", writer, 9, run="another"))
            for event in batch:
                folded.apply(event)
            assert catch_up(journal, read).report() == folded.report()
    assert read.tasks["a"].usage == Usage(input_tokens=63, output_tokens=18, cost_usd=3)
