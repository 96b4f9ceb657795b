"""What earlier runs landed, and what `undo` reverted."""

from harness.core.events import LandingPart, LandingStarted, Undone
from harness.journal.store import Journal

History = list[tuple[LandingPart, str | None]]


def landing_history(journal: Journal) -> History:
    """Each landing that was begun, newest first. One that `undo` reverted comes again, with that commit."""
    history: History = []
    for _, event in journal.select("kind IN ('LandingStarted', 'Undone') ORDER BY seq DESC"):
        if isinstance(event, LandingStarted):
            history += [(part, None) for part in reversed(event.parts)]
        elif isinstance(event, Undone):
            history += [(part, event.head) for part in event.reverted]
    return history
