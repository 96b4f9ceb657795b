"""Prices and context sizes, from the figures that ship in genai-prices. Nothing is downloaded."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.providers.services import Service
from harness.providers.wire import Turn

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True)
class Listing:
    provider: "Provider"
    model: "ModelInfo"

    @property
    def window(self) -> int | None:
        return self.model.context_window

    def cost(self, turn: Turn) -> float | None:
        from genai_prices import Usage

        if not turn.input_tokens and not turn.output_tokens:
            return None  # The server did not count, which does not make it free.
        try:
            usage = Usage(
                input_tokens=turn.input_tokens,
                cache_read_tokens=turn.cache_read_tokens,
                cache_write_tokens=turn.cache_write_tokens,
                output_tokens=turn.output_tokens,
            )
            return float(self.model.calc_price(usage, self.provider).total_price)
        except ValueError:  # The counts contradict each other.
            return None


def find_listing(service: Service, model: str) -> Listing | None:
    """By the endpoint's address, else by the provider's name, as for a gateway in front of it."""
    from genai_prices.data_snapshot import get_snapshot

    for name, url in ((None, service.url), (service.name, None)):
        with suppress(LookupError):
            return Listing(*get_snapshot().find_provider_model(model, None, name, url))
    return None
