"""A CLI's own words for a failure, as the error that the parent acts on."""

import re

from harness.core.errors import AgentError, UsageLimit
from harness.core.wording import uncoloured

CAUSE_LIMIT = 2000
_USAGE_LIMIT = re.compile(
    r"usage.limit|hit your [\w' -]*limit|(hour|weekly|session|spend) limit reached|insufficient.quota"
    r"|quota exceeded|(exceeded|exhausted) your [\w ]*(quota|capacity)|credit balance is too low"
    r"|out of (credits|extra usage|usage)|rate.limit",
    re.IGNORECASE,
)
_LOGGED_OUT = re.compile(
    r"/login|\b(log|sign)(ged|ed)? ?in\b|\b401\b|unauthorized|authenticat|api.key", re.IGNORECASE
)


def failure(name: str, cause: str) -> AgentError:
    """The CLI's words are kept, and with them the time at which a limit is reset."""
    cause = uncoloured(cause).strip()
    shown = cause if len(cause) <= CAUSE_LIMIT else f"... {cause[-CAUSE_LIMIT:]}"
    if _USAGE_LIMIT.search(cause):
        return UsageLimit(f"{name} is at its usage limit: {shown}", "After the reset, run: harness resume")
    if _LOGGED_OUT.search(cause):
        return AgentError(f"{name} could not log in: {shown}", f"Start {name} yourself and log in.")
    return AgentError(f"{name} failed: {shown}")


def early_end(status: int | None, stderr: str, noise: str) -> str:
    """The cause, for a CLI that ended without saying so in its protocol."""
    ending = "closed its output" if status is None else f"exited with status {status}"
    printed = "\n".join(filter(None, [noise.strip(), stderr.strip()]))
    return f"it {ending} before it finished. " + (
        f"It printed:\n{printed}" if printed else "It printed nothing."
    )
