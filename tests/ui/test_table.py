from harness.core import events
from harness.core.tasks import Task
from harness.journal.run_state import RunState
from harness.ui.table import live_table


def test_a_large_run_fits_the_screen_with_its_running_tasks_first():
    state = RunState()
    for number in range(640):
        state.apply(events.TaskAdded(spec=Task(id=f"t{number}", prompt="x")))
    for name, status in (("t600", "held"), ("t601", "waiting")):
        state.apply(events.StepStarted(task=name, step="writing"))
        state.apply(events.LeaseChanged(task=name, key="db/", status=status))
    rows = live_table(state, 72, 12).plain.split("\n")
    assert len(rows) < 12 and max(map(len, rows)) < 72
    assert rows[1].startswith("t600") and rows[2].endswith("for the lease on db/, which t600 holds")
    assert rows[-2] == "and 632 more" and rows[-1].startswith("638 waiting, 2 running")
