"""Ollama, which cuts a prompt that is too long without a word, so its window must be asked for."""

import os
from contextlib import suppress

import httpx

from harness.core.conversation import Reply, Request
from harness.providers.remote import RemoteModel
from harness.providers.services import Service

SMALLEST_WINDOW = 4096
"""Ollama's default on a machine with less than 24 GiB of video memory."""
_NO_ANSWER = (httpx.HTTPError, ValueError, LookupError, TypeError)


class OllamaModel(RemoteModel):
    _loaded = False

    async def complete(self, request: Request) -> Reply:
        reply = await super().complete(request)
        if self._told_window is None:
            # Only a model that is loaded has a size, and now it is.
            with suppress(*_NO_ANSWER):
                response = await self.connection.client.get(_native(self.service, "ps"), timeout=2)
                for model in response.json()["models"]:
                    if model["name"] in (self.name, f"{self.name}:latest"):
                        self._told_window = int(model["context_length"])
        self._loaded = True
        return reply

    def _assumed_window(self) -> int | None:
        """None before the first reply, so that a guess does not refuse a prompt that would have fitted."""
        length = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
        return (length.isdecimal() and int(length)) or (SMALLEST_WINDOW if self._loaded else None)


def newest_model(service: Service) -> str | None:
    """The chat model that was pulled last, if Ollama is running. Blocks."""
    with suppress(*_NO_ANSWER):
        headers = service.wire.headers(service.key)
        response = httpx.get(
            _native(service, "tags"), headers=headers, timeout=1, trust_env=not service.local
        )
        names: list[str] = [model["name"] for model in response.json()["models"]]
        return next((name for name in names if "embed" not in name), None)
    return None


def _native(service: Service, page: str) -> str:
    return f"{service.url.removesuffix('/v1')}/api/{page}"
