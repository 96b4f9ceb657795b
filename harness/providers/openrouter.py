"""OpenRouter, which caches a prompt for Anthropic's models only when asked to."""

from harness.core.conversation import Request
from harness.providers.messages import CACHED
from harness.providers.remote import RemoteModel
from harness.providers.wire import Json


class OpenRouterModel(RemoteModel):
    def _body(self, request: Request) -> Json:
        return super()._body(request) | (CACHED if self.name.startswith("anthropic/") else {})
