"""One provider's HTTP client and retries, shared by all agents of a run."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import httpx

from harness.core.errors import AgentError, HarnessError
from harness.providers import backoff
from harness.providers.failures import Failure, Passing
from harness.providers.services import Service
from harness.providers.stream import REPLY_LIMIT, STREAM_LIMIT, TooLarge, read_body, read_events
from harness.providers.wire import Json, Turn

TIMEOUT = httpx.Timeout(600, connect=10)
"""A model may think, or a local one read its prompt, for minutes without sending a byte."""
FIRST_CONTACT_TRIES = 3
"""A server that has never answered is more likely a wrong address than a busy one."""
CHECK_URL = "Check that the endpoint's URL is that of the API. It often ends in /v1."


class Connection:
    def __init__(self, service: Service) -> None:
        self.service = service
        self._backoff = backoff.Backoff()
        self._answered = False
        try:
            self.client = httpx.AsyncClient(
                base_url=service.url,
                headers={"Content-Type": "application/json", **service.wire.headers(service.key)},
                timeout=TIMEOUT,
                limits=httpx.Limits(max_connections=None),  # `jobs` is the limit.
                trust_env=not service.local,  # A proxy cannot reach this machine's loopback.
            )
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise HarnessError(
                f"Cannot set up a connection to {service}: {service.quote(str(error))}",
                "Check its URL, and HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
            ) from None

    async def ask(self, body: Json) -> Turn:
        """One whole turn. Nothing of a try that failed is kept."""
        # A file's name can bring in a lone surrogate, which no server accepts.
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        tries = 0
        while True:
            await self._backoff.wait()
            try:
                return await self._try(content)
            except Passing as error:
                tries += 1
                if tries > len(backoff.DELAYS) or (tries >= FIRST_CONTACT_TRIES and not self._answered):
                    raise AgentError(f"After {tries} tries, {error.message}", error.hint) from None
                delay = backoff.DELAYS[tries - 1] if error.wait is None else error.wait
                if error.busy:
                    self._backoff.pause(delay)
                else:
                    await asyncio.sleep(backoff.spread(delay))

    async def _try(self, content: bytes) -> Turn:
        service = self.service
        try:
            async with self.client.stream("POST", service.wire.PATH, content=content) as response:
                self._answered = True
                return await self._read(response)
        except httpx.RequestError as error:
            cause = service.quote(str(error) or type(error).__name__)
            hint = "Check its URL, the network, and that the server is running."
            raise Passing(f"the connection to {service} failed: {cause}", hint) from None
        except TooLarge:
            limits = f"{REPLY_LIMIT // 10**6} MB, or {STREAM_LIMIT // 10**6} MB as a stream"
            hint = "The model may be repeating itself. Try another."
            raise AgentError(f"{service} sent a reply past the limit of {limits}.", hint) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = service.quote(f"{type(error).__name__}: {error}")
            raise AgentError(f"{service} sent a reply that cannot be read ({cause}).", CHECK_URL) from None

    async def _read(self, response: httpx.Response) -> Turn:
        if not response.is_success:
            wait = backoff.retry_after(response.headers)
            raise Failure(response.status_code, await read_body(response), wait).error(self.service)
        if "text/html" in response.headers.get("content-type", ""):
            raise AgentError(f"{self.service} answered with a web page.", CHECK_URL)
        async with aclosing(read_events(response)) as events:
            turn = await self.service.wire.read(self._until_error(events))
            await _drain(events)
        if turn is None:
            raise Passing(f"the reply of {self.service} ended before it was complete.", "Try again later.")
        if len(turn.message.text) + sum(len(call.arguments) for call in turn.message.calls) > REPLY_LIMIT:
            raise TooLarge
        return turn

    async def _until_error(self, events: AsyncIterator[Json]) -> AsyncIterator[Json]:
        async for event in events:
            if failure := Failure.in_event(event):
                raise failure.error(self.service)
            yield event


async def _drain(events: AsyncIterator[Json]) -> None:
    """A connection serves the next turn only if it was read to its end. That is worth a moment."""
    with suppress(TimeoutError, httpx.RequestError, ValueError):
        async with asyncio.timeout(0.2):
            async for _ in events:
                pass
