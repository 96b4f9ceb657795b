from harness.core import events
from harness.journal.run_state import RunState
from harness.ui.progress import live_table
from tests.support.stories import added, in_r1


def test_a_large_run_fits_the_screen_with_its_running_tasks_first():
    state = RunState(id="r1")
    for number in range(640):
        state.apply(added(f"t{number}"))
    for name, status in (("t600", "held"), ("t601", "waiting")):
        state.apply(in_r1(name, events.StepStarted(step="writing")))
        state.apply(in_r1(name, events.LeaseChanged(key="db/", status=status)))
    rows = live_table(state, 72, 12).plain.split("\n")
    assert len(rows) < 12 and max(map(len, rows)) < 72
    assert rows[1].startswith("t600") and rows[2].endswith("for the lease on db/, which t600 holds")
    assert rows[-2] == "and 632 more" and rows[-1].startswith("638 waiting, 2 running")
