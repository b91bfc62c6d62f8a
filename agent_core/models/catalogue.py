"""A model's prices and context window: those that its user gave, or else those that `genai-prices` lists.

We use only the data that ships with that library. Its updater would contact a host that the user didn't configure.
A subclass of `Model` may have its own `price` or `context_window` with another meaning, so their types are checked.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from agent_core.models.base import Model
from agent_core.models.hosted import HostedModel
from agent_core.models.price import Price
from agent_core.values.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


def given_window(model: Model) -> int | None:
    return model.context_window if type(model.context_window) is int and model.context_window > 0 else None


def window_of(model: Model) -> int | None:
    """The most tokens that a request may have, or None if that isn't known."""
    if given := given_window(model):
        return given
    listed = _entry(model)
    return listed.context_window if listed else None


def has_price(model: Model) -> bool:
    return isinstance(model.price, Price) or _rates_now(model) is not None


def cost_of(model: Model, usage: Usage) -> float | None:
    """The dollars for a request made now. None if the price is unknown, or if the provider reported no tokens."""
    if not usage.total_tokens:
        return None
    if isinstance(model.price, Price):
        return model.price.of(usage)
    if (rates := _rates_now(model)) is None:
        return None
    import genai_prices

    cached, written = usage.cache_parts
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=written if isinstance(model, HostedModel) and model._caches_for_an_hour() else 0,
    )
    return float(rates.calc_price(tokens)["total_price"])


def _rates_now(model: Model) -> ModelPrice | None:
    """The listed rates, which may depend on the date and the hour. An entry with no rate for tokens counts as none."""
    listed = _entry(model)
    rates = listed.get_prices(datetime.now(UTC)) if listed else None
    return rates if rates is not None and rates.input_mtok is not None else None


def _entry(model: Model) -> ModelInfo | None:
    """A model on the user's own server has neither its maker's price nor its maker's window."""
    if not isinstance(model, HostedModel):
        return _listed(model.id, model.provider, model.endpoint)
    return None if model._is_self_hosted() else _listed(model.id, model.provider, model._home())


@lru_cache(maxsize=1024)
def _listed(model_id: str, provider: str, endpoint: str) -> ModelInfo | None:
    """The entry of the provider at `endpoint`. At an unknown address, such as a proxy's, that of the model's maker."""
    # Imported late: the data takes a tenth of a second and 11 MB, and a process that only submits runs never needs it.
    import genai_prices

    azure = [{"provider_id": "azure"}] if provider == "Azure" else []
    for where in ({"provider_api_url": endpoint}, *azure, {}):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model_id, **where).model  # type: ignore[call-overload,no-any-return]
    return None
