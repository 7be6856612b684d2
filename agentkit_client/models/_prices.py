"""What a reply cost, by the prices that the `genai-prices` package ships with."""

import functools
from decimal import Decimal

import anyio.to_thread

from agentkit_client.models import _providers
from agentkit_client.models._messages import Reply


async def cost_of(reply: Reply) -> Decimal | None:
    """`None` for a model whose prices are unknown, and for a reply that came with no usage."""
    provider, name = _providers.split(reply.model)
    row = _providers.PROVIDERS.get(provider)
    seller = row.prices if row else provider
    if not seller or not reply.usage.total_tokens:
        return None
    if not _load.cache_info().currsize:
        await anyio.to_thread.run_sync(_load)
    import genai_prices  # noqa: PLC0415

    try:
        usage = genai_prices.Usage(
            input_tokens=reply.usage.prompt_tokens,
            output_tokens=reply.usage.completion_tokens,
            cache_read_tokens=reply.usage.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            cache_write_1h_tokens=reply.hour_cache_tokens,
        )
        return genai_prices.calc_price(usage, name, provider_id=seller).total_price
    except LookupError:
        return None
    except ValueError:  # the provider's counts contradict each other
        return None


@functools.cache
def _load() -> None:
    """The import and the first look-up take a good part of a second."""
    import genai_prices  # noqa: PLC0415

    genai_prices.calc_price(genai_prices.Usage(input_tokens=1), "gpt-4o", provider_id="openai")
