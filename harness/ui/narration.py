"""A run's events as lines of progress."""

from harness.core import events
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.ui.page import Part
from harness.ui.standing import STYLES, lease_wait

Line = list[Part]


def news(state: RunState, event: events.Event) -> list[Line]:
    """What is worth a line of its own, also beside a live table. The state has the event already."""
    match event:
        case events.RunStarted() | events.RunResumed():
            return [[(opening(state, resumed=isinstance(event, events.RunResumed)), "bold")]]
        case events.Notice():
            return [[("warning: ", "yellow"), event.text] if event.warning else [event.text]]
        case events.LeaseChanged(status="waiting"):
            return [_of(event.task, f"waits {lease_wait(state, event.key)}")]
        case events.SentBack():
            return [_of(event.task, ("back to the writer: ", "yellow"), event.reason)]
        case events.Landed():
            where = f" into {event.onto} at {event.part.after[:8]}"
            return [_of(event.task, ("merged", STYLES[State.MERGED]), where)]
        case events.Proposed():
            return [_of(event.task, f"pull request {event.url}")]
    return []


def steps(state: RunState, event: events.Event) -> list[Line]:
    """What a live table would show."""
    match event:
        case events.StepStarted() if event.step != "waiting":
            return [_of(event.task, f"{event.step} {event.detail}")]
        case events.TaskEnded() if not _has_just_landed(state, event):
            return [_of(event.task, event.state.value, f": {event.reason}" if event.reason else "")]
    return []


def _has_just_landed(state: RunState, event: events.TaskEnded) -> bool:
    return event.state == State.MERGED and any(part.task_name == event.task_name for part in state.landed)


def opening(state: RunState, *, resumed: bool = False) -> str:
    at = f"{state.onto} at {state.base[:8]}" if state.onto else state.base[:8]
    if resumed:
        return f"Run {state.id} goes on. It started from {at}."
    verb = {"run": "starts from", "merge": "merges into", "review": "compares with", "ask": "reads"}
    return f"Run {state.id} {verb[state.options.command]} {at}."


def _of(task: str | None, *parts: Part) -> Line:
    return [(f"{task}: ", "bold"), *parts]
