"""Bodies and ids from callers, checked."""

import asyncio
import codecs
import re
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from agentkit_client._run.json_objects import MAX_DEPTH, json_object
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._protocol import checked_id
from agentkit_client.errors import DefinitionError

T = TypeVar("T")

MAX_BODY_BYTES = 1024 * 1024


async def read_object(request: web.Request, timeout: float) -> dict[str, Any]:
    """The JSON object in the body; an empty body is an empty object."""
    body = bytearray()
    try:
        async with asyncio.timeout(timeout):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise RefusalError(413, f"the body is over {MAX_BODY_BYTES} bytes")
        text = body.removeprefix(codecs.BOM_UTF8).strip() or b"{}"
        return msgspec.json.decode(text, type=dict[str, Any] | None) or {}
    except TimeoutError:
        raise RefusalError(408, f"the body did not arrive within {timeout:g} s") from None
    except RecursionError:
        raise RefusalError(400, f"the body is nested more than {MAX_DEPTH} levels deep") from None
    except (ValueError, msgspec.MsgspecError) as error:
        raise RefusalError(400, f"the body must be a JSON object in UTF-8: {error}") from None
    except (web.RequestPayloadError, ConnectionError):
        raise RefusalError(400, "the body could not be read") from None


def convert(value: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise RefusalError(400, f"the body is not valid: {error}") from None


def camel_keys(value: Any) -> Any:
    """ADK's Python server takes snake_case too. Only the top level is renamed."""
    if not isinstance(value, dict):
        return value
    return {re.sub(r"_([a-z])", lambda m: m[1].upper(), key): item for key, item in value.items()}


def valid_id(name: str, value: object) -> str:
    try:
        return checked_id(name, value)
    except DefinitionError as error:
        raise RefusalError(400, str(error)) from None


def within_depth(name: str, value: dict[str, Any]) -> dict[str, Any]:
    try:
        return json_object(name, value)
    except DefinitionError as error:
        raise RefusalError(400, str(error)) from None


def id_header(request: web.Request, name: str) -> str | None:
    """A gateway may have checked one of two values, so a repeated header is refused."""
    values = request.headers.getall(name, [])
    if len(values) > 1:
        raise RefusalError(400, f"the header {name} was sent more than once")
    return valid_id(name, values[0]) if values else None
