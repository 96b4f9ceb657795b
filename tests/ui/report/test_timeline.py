from harness.core.events import LeaseChanged, StepStarted, TaskEnded
from harness.ui.report.page import Span, critical_path, spans
from tests.support.stories import Story


def worked(start, end):
    return StepStarted(step="writing", time=start), TaskEnded(state="merged", time=end)


def test_a_lane_starts_waiting_pauses_after_an_end_and_is_cut_at_the_present(project):
    story = Story(project)
    story.add("a", *worked(102, 105), StepStarted(step="reviewing", time=107))
    lane = spans(story.state, story.state.tasks["r1/a"], until=110)
    assert lane == [Span("waiting", 0, 2), Span("writing", 2, 3), Span("review", 7, 3)]


def test_the_critical_path_follows_dependencies_and_leases(project):
    story = Story(project)
    story.add("holder", LeaseChanged(key="m/", status="held"), *worked(100, 104))
    story.add(
        "waiter", *(LeaseChanged(key="m/", status=one) for one in ("waiting", "held")), *worked(104, 106)
    )
    story.add("quick", *worked(100, 101))
    story.add("apart", *worked(100, 108))
    story.add("last", *worked(106, 109), after=["quick", "waiter"])
    run = story.state
    lanes = {task.name: spans(run, task, 109) for task in run.tasks.values()}
    leases = [event for _, event in story.journal.events("r1")]
    assert critical_path(run, lanes, leases) == ["r1/holder", "r1/waiter", "r1/last"]
