"""Asking a model: retries, fallback, the time limit, cost and the span."""

import functools
import logging
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import anyio
import anyio.to_thread
import msgspec

from agentkit_client import _tracing
from agentkit_client._codec.writing import well_formed
from agentkit_client.errors import AgentError, DefinitionError, ModelError
from agentkit_client.models import _providers
from agentkit_client.models._anthropic import Anthropic
from agentkit_client.models._chat import OpenAIChat
from agentkit_client.models._messages import Reply, Request
from agentkit_client.models._model import Connections, Listener, Model, ModelContext, Retries
from agentkit_client.models._responses import OpenAI
from agentkit_client.models._wire import WireModel

logger = logging.getLogger("agentkit_client.models")

_TIMEOUT = 660.0
_RETRIES = Retries()
_FORMATS: dict[str, type[WireModel]] = {
    "responses": OpenAI,
    "chat": OpenAIChat,
    "messages": Anthropic,
}


class Fallback:
    """Asks each model in turn until one replies. Every call begins with the first.

    A model is given up once its own retries are spent. The next one is shown the calls and
    results so far.

    Args:
        models: Each is a `provider/name` or a model.
    """

    def __init__(self, *models: Model | str | Any) -> None:
        if not models:
            raise DefinitionError("Fallback needs at least one model")
        try:
            self.models = tuple(map(as_model, models))
        except ModelError as error:
            raise DefinitionError(str(error)) from None
        self.name = self.models[0].name

    def __repr__(self) -> str:
        return f"Fallback({', '.join(repr(model.name) for model in self.models)})"

    async def reply(self, request: Request, context: ModelContext) -> Reply:
        """The first reply that any of the models gives."""
        errors: list[ModelError] = []
        for model in self.models:
            if errors:
                logger.warning("falling back to %s: %s", model.name, errors[-1])
                await context.listener.on_retry(errors[-1])
            try:
                return await _ask(model, request, context)
            except ModelError as error:
                errors.append(error)
        raise ModelError(
            "; ".join(map(str, errors)),
            status=errors[-1].status,
            is_context_full=any(error.is_context_full for error in errors),
            attempts=sum(error.attempts for error in errors),
        )


async def ask(
    model: Model | str,
    request: Request,
    *,
    connections: Connections,
    secrets: Mapping[str, str],
    listener: Listener,
    base_url: str | None = None,
) -> Reply:
    """One whole reply, or a `ModelError`.

    The provider's key is sent to `base_url`, so it must not come from a stored definition alone.
    """
    context = ModelContext(connections, secrets, listener, base_url)
    return await _ask(as_model(model), request, context)


def is_model(given: object) -> bool:
    """Whether `given` is a model object, of ours or of pydantic-ai."""
    return not isinstance(given, type) and (_is_pydantic_ai(given) or isinstance(given, Model))


def as_model(given: Any) -> Model:
    if isinstance(given, str):
        return _named(given)
    if _is_pydantic_ai(given):
        from agentkit_client.models._pydantic_ai import PydanticAIModel  # noqa: PLC0415

        return PydanticAIModel(given)
    if not is_model(given):
        raise DefinitionError(f"a model is 'provider/name' or a Model, not {type(given).__name__}")
    model: Model = given
    return model


def providers_of(model: object) -> set[str]:
    """Those that it may ask. It is empty for a function, which has yet to choose."""
    if isinstance(model, Fallback):
        return set().union(*map(providers_of, model.models))
    name = as_model(model).name if is_model(model) else model
    return {_providers.split(name)[0]} if isinstance(name, str) else set()


def model_named(name: str, secrets: Mapping[str, str], base_url: str | None = None) -> Model:
    """The model of a `provider/name`, with its key and address settled now."""
    return _named(name).settled(secrets, base_url)


def _named(name: str) -> WireModel:
    provider, model = _providers.split(name)
    if not model or provider not in _providers.PROVIDERS:
        raise ModelError(
            f"{name!r} is not 'provider/name' with one of {', '.join(_providers.PROVIDERS)}. For "
            "another provider, give OpenAIChat(name, base_url=...) or a pydantic-ai model",
            attempts=0,
        )
    return _FORMATS[_providers.PROVIDERS[provider].format](model, provider=provider)


def _is_pydantic_ai(given: object) -> bool:
    return isinstance(given, getattr(sys.modules.get("pydantic_ai.models"), "Model", ()))


async def _ask(model: Model, request: Request, context: ModelContext) -> Reply:
    if isinstance(model, Fallback):
        return await model.reply(request, context)
    provider, name = _providers.split(model.name)
    row, settings = _providers.PROVIDERS.get(provider), request.settings
    asked = {"max_tokens": settings.max_tokens, "temperature": settings.temperature}
    with _tracing.chat_span((row and row.traced_as) or provider, name, asked) as trace:
        reply = _storable(_ended(await _with_retries(model, request, context)))
        reply = msgspec.structs.replace(reply, model=reply.model or model.name)
        if trace:
            trace.on_reply(reply.text, reply.finish_reason, reply.usage)
    if reply.cost is None:
        return msgspec.structs.replace(reply, cost=await cost_of(reply))
    return reply


async def _with_retries(model: Model, request: Request, context: ModelContext) -> Reply:
    retries: Retries = getattr(model, "retries", _RETRIES)
    attempts = 0
    while True:
        try:
            return await _attempt(model, request, context)
        except ModelError as error:
            attempts += error.attempts
            failure = ModelError(
                well_formed(f"{model.name}: {error}"),
                status=error.status,
                is_transient=error.is_transient,
                is_context_full=error.is_context_full,
                retry_after=error.retry_after,
                attempts=attempts,
            )
            if (wait := retries.wait_after(failure)) is None:
                raise failure from error.__cause__
        logger.info("%s; asking again in %.1f s", failure, wait)
        await context.listener.on_retry(failure)
        await anyio.sleep(wait)


async def _attempt(model: Model, request: Request, context: ModelContext) -> Reply:
    timeout = request.settings.timeout or _TIMEOUT
    with anyio.move_on_after(timeout):
        try:
            return await model.reply(request, context)
        except ModelError:
            raise
        except Exception as error:
            kind = "" if isinstance(error, AgentError) else f"{type(error).__name__}: "
            raise ModelError(f"{kind}{error}") from error
    raise ModelError(f"no whole reply came within {timeout:g} s", is_transient=True)


def _ended(reply: Reply) -> Reply:
    """With the finish reason that its content shows. Of a broken reply only the words are kept."""
    reason = reply.finish_reason
    if reason not in ("STOP", "TOOL_CALLS"):
        return msgspec.structs.replace(reply, calls=[], native=None)
    reason = "TOOL_CALLS" if reply.calls else "STOP" if reply.text.strip() else "EMPTY"
    return msgspec.structs.replace(reply, finish_reason=reason)


def _storable(reply: Reply) -> Reply:
    """With no lone surrogate, which JSON in UTF-8 cannot hold."""
    try:
        msgspec.json.encode(reply)
    except UnicodeEncodeError:
        return msgspec.convert(well_formed(msgspec.to_builtins(reply)), Reply)
    return reply


async def cost_of(reply: Reply) -> Decimal | None:
    """By the prices that `genai-prices` ships with. `None` without them, or without any usage."""
    provider, name = _providers.split(reply.model)
    row = _providers.PROVIDERS.get(provider)
    seller = row.prices if row else provider
    if not seller or not reply.usage.total_tokens:
        return None
    if not _load_prices.cache_info().currsize:
        await anyio.to_thread.run_sync(_load_prices)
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
    except (LookupError, ValueError):  # the model is unknown, or its counts contradict each other
        return None


@functools.cache
def _load_prices() -> None:
    """The import and the first look-up take a good part of a second."""
    import genai_prices  # noqa: PLC0415

    genai_prices.calc_price(genai_prices.Usage(input_tokens=1), "gpt-4o", provider_id="openai")
