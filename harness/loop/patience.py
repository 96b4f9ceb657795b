"""An agent that goes astray is told so once. The second time, it fails."""

import hashlib
import json
from contextlib import suppress

from harness.core.conversation import ToolCall
from harness.core.errors import HarnessError

REPEATED = (
    "You have made this same call before and got this same result. Do something else, or call finish. "
    "If you repeat it again, you will be stopped."
)


class GaveUp(Exception):
    """The agent is stopped, for the reason in the message."""


class Patience:
    def __init__(self) -> None:
        self.turn = 0
        self._told: dict[object, int] = {}
        self._ever: set[bytes] = set()
        self._lately: set[bytes] = set()

    def spent(self, fault: object) -> bool:
        """Whether the model was told of this fault in an earlier turn, and so had the chance to mend it."""
        return self._told.setdefault(fault, self.turn) < self.turn

    def misfit(self, error: HarnessError) -> HarnessError:
        """What to tell the model about a result that does not fit."""
        if self.spent("result"):
            raise GaveUp(f"Its result did not fit, twice. {error.message}") from error
        return HarnessError(error.message, "Call finish with a result that fits.")

    def repeats(self, call: ToolCall, result: str) -> bool:
        """Whether this call gave this result before, with nothing new since, as in any circle of calls."""
        arguments = call.arguments
        with suppress(ValueError, RecursionError):
            arguments = json.dumps(json.loads(arguments), sort_keys=True)
        step = hashlib.sha256(ascii((call.name, arguments, result)).encode()).digest()
        if step in self._lately:
            if self.spent(step):
                raise GaveUp(f"It repeated the same {call.name} call, with the same result, after a warning.")
            return True
        if step not in self._ever:
            self._told = {fault: turn for fault, turn in self._told.items() if fault not in self._lately}
            self._lately.clear()
        self._ever.add(step)
        self._lately.add(step)
        return False
