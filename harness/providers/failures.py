"""What a server's error means: try again, or which of our errors it is."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from harness.core.errors import AgentError, ContextOverflow, KeyRefused, UsageLimit
from harness.providers.backoff import LONGEST_WAIT
from harness.providers.services import Service
from harness.providers.wire import Json

# Servers agree on no code for these, so their words are all that there is to go by.
QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits)|billing_error|credit balance|usage.limit|key limit exceeded",
    re.I,
)
BAD_KEY = re.compile(r"(invalid|incorrect)[_ ]api[_ ]key|api key not valid", re.I)
OVERFLOW = re.compile(
    r"context[_ ](length|size|window|limit)|(prompt|input) is too long"
    r"|maximum prompt length|input token count",
    re.I,
)
WINDOW = re.compile(r'(?:"n_ctx": ?|maximum (?:context|prompt) length is |tokens > )(\d{3,9})')
REASONING = re.compile(r"thinking|thought.signature|encrypted.content|'rs_", re.I)

STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
"""For errors that arrive inside a stream, whose own status was 200."""


class Passing(AgentError):
    """A failure that another try may not meet."""

    wait: float | None = None
    """The seconds that the server asked for."""
    busy = False
    """The server is short of capacity, so other agents should wait too."""


class ReasoningRefused(AgentError):
    """The server does not take back the reasoning of earlier turns."""


@dataclass(frozen=True)
class Failure:
    status: int
    body: str
    wait: float | None = None

    @classmethod
    def in_event(cls, event: Json) -> "Failure | None":
        error = event.get("error") or (event.get("response") or {}).get("error")
        if not error and event.get("type") not in ("error", "response.failed"):
            return None
        fields = error if isinstance(error, dict) else event
        code = str(fields.get("code"))
        named = STATUSES.get(code) or STATUSES.get(str(fields.get("type")), 500)
        return cls(
            int(code) if re.fullmatch(r"[45]\d\d", code) else named, json.dumps({"error": error or event})
        )

    def error(self, service: Service) -> AgentError:
        status, body = self.status, self.body
        said = f"(HTTP {status}): {service.quote(self._message())}"
        if status == 402 or QUOTA.search(body) or (self.wait or 0) > LONGEST_WAIT:
            return UsageLimit(
                f"{service} has reached its usage limit{self._reset()} {said}",
                "Wait for the reset or add credit, then run: harness resume",
            )
        # OpenRouter also answers 403 to one prompt that its moderation flags.
        if status == 401 or (status == 403 and "flagged" not in body) or BAD_KEY.search(body):
            what = f"refused the key in {service.key_source}" if service.key else "wants a key"
            return KeyRefused(f"{service} {what} {said}", f"Put a valid key in {service.key_source}.")
        if status == 413 or (status != 429 and OVERFLOW.search(body)):
            overflow = ContextOverflow(
                f"The request is too long for the model of {service} {said}",
                "Use a model with a larger context, or give it a smaller task.",
            )
            overflow.window = int(found[1]) if (found := WINDOW.search(body)) else None
            return overflow
        if status in (408, 409, 429) or status >= 500:
            passing = Passing(f"{service} failed {said}", "Try again later, or with fewer --jobs.")
            passing.wait, passing.busy = self.wait, status in (429, 503, 529) or self.wait is not None
            return passing
        kind = ReasoningRefused if status == 400 and REASONING.search(body) else AgentError
        return kind(f"{service} refused the request {said}", "Check the model's name and the endpoint's URL.")

    def _message(self) -> str:
        try:
            error = json.loads(self.body)["error"]
            return str(error if isinstance(error, str) else error["message"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return self.body

    def _reset(self) -> str:
        if not self.wait or self.wait > timedelta(days=366).total_seconds():
            return ""
        return f" until {(datetime.now() + timedelta(seconds=self.wait)).astimezone():%Y-%m-%d %H:%M %Z}"
