"""What earlier runs landed, and what `undo` reverted."""

from harness.core.events import LandingPart, LandingStarted, Undone
from harness.journal.store import Journal


def landing_history(journal: Journal) -> list[tuple[LandingPart, bool]]:
    """Each landing that was begun or reverted, newest first, and whether it is the revert."""
    history: list[tuple[LandingPart, bool]] = []
    for _, event in journal.select("kind IN ('LandingStarted', 'Undone') ORDER BY seq DESC"):
        if isinstance(event, LandingStarted):
            history += [(part, False) for part in event.parts]
        elif isinstance(event, Undone):
            history += [(part, True) for part in event.reverted]
    return history
