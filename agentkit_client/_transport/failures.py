"""HTTP statuses and aiohttp's exceptions, translated into this package's errors."""

import time
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import msgspec

from agentkit_client._transport.urls import without_secrets
from agentkit_client.errors import (
    AgentAPIError,
    AgentAuthError,
    AgentBusyError,
    AgentConnectionError,
    AgentNotFoundError,
    MessageTooLargeError,
)

NETWORK_ERRORS = (aiohttp.ClientError, OSError)  # TimeoutError is an OSError

_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
_JSON_OPENERS = (b"{", b"[", b'"')
_BY_STATUS = {
    401: AgentAuthError,
    403: AgentAuthError,
    404: AgentNotFoundError,
    429: AgentBusyError,
    503: AgentBusyError,
}


class _ErrorBody(msgspec.Struct):
    """The error shapes of Conductor, AgentKit and FastAPI in one."""

    message: Any = None
    error: Any = None
    detail: Any = None
    validation_errors: list[dict[str, Any]] | None = msgspec.field(
        default=None, name="validationErrors"
    )


def connection_error(what: str, cause: Exception) -> AgentConnectionError:
    if isinstance(cause, aiohttp.ClientResponseError):
        why = cause.message  # its str() has the URL, with any proxy password
    else:
        why = str(cause) or ("timed out" if isinstance(cause, TimeoutError) else "connection lost")
    return AgentConnectionError(
        f"{what} failed: {why}", maybe_applied=not isinstance(cause, _NEVER_SENT)
    )


def too_large(what: str, limit: int) -> MessageTooLargeError:
    return MessageTooLargeError(
        f"{what} sent a message of over {limit} bytes; see HttpOptions.max_message_bytes"
    )


def status_error(what: str, response: aiohttp.ClientResponse, body: bytes) -> AgentAPIError:
    message, code = _explain(response, body)
    kind = AgentBusyError if code == "SessionBusy" else _BY_STATUS.get(response.status)
    return (kind or AgentAPIError)(
        f"{what} gave {response.status}: {message}",
        status=response.status,
        code=code,
        retry_after=_retry_after(response.headers.get("Retry-After", "")),
    )


def undecodable(what: str, body: bytes, cause: msgspec.MsgspecError) -> Exception:
    if not isinstance(cause, msgspec.ValidationError) and body.lstrip().startswith(_JSON_OPENERS):
        return AgentConnectionError(f"{what} sent a cut reply: {cause}", maybe_applied=True)
    return AgentAPIError(
        f"{what} did not answer like an agent server; check the URL ({cause})", status=200
    )


def _explain(response: aiohttp.ClientResponse, body: bytes) -> tuple[str, str | None]:
    if location := response.headers.get("Location"):
        return f"redirected to {without_secrets(location)}; check the URL", None
    try:
        parsed = msgspec.json.decode(body, type=_ErrorBody)
    except msgspec.MsgspecError:
        hint = "; is this the URL of an agent server?" if response.status in (404, 405, 501) else ""
        return f"{response.reason}{hint}", None
    if isinstance(parsed.error, dict):
        return str(parsed.error.get("message")), parsed.error.get("type")
    message = str(parsed.message or parsed.detail or parsed.error or response.reason)
    details = [f"{e.get('path')}: {e.get('message')}" for e in parsed.validation_errors or ()]
    return "; ".join([message, *details]), parsed.error


def _retry_after(header: str) -> float | None:
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None
