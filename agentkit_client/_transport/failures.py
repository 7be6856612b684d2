"""HTTP statuses and aiohttp's exceptions, translated into this package's errors."""

import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

import aiohttp
import msgspec

from agentkit_client._transport.headers import redact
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
DECODING_ERRORS = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)

_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
_JSON_OPENERS = (b"{", b"[", b'"')
_LONGEST_TEXT = 500
_NO_SUCH_ROUTE = (404, 405, 501)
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
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            why = f"the proxy answered {cause.status} {why}"
    elif isinstance(cause, aiohttp.ConnectionTimeoutError):
        why = "timed out while connecting"  # its str() has the URL, with the query
    else:
        why = str(cause) or ("timed out" if isinstance(cause, TimeoutError) else "connection lost")
    return AgentConnectionError(
        f"{what} failed: {why}", maybe_applied=not isinstance(cause, _NEVER_SENT)
    )


def too_large(what: str, limit: int) -> MessageTooLargeError:
    return MessageTooLargeError(
        f"{what} sent a message of over {limit} bytes; see HttpOptions.max_message_bytes"
    )


def status_error(
    what: str, response: aiohttp.ClientResponse, body: bytes, secrets: Sequence[str]
) -> AgentAPIError:
    """`secrets` are taken out of the message, since a gateway may quote the one that it refuses."""
    message, code = _explain(response, redact(body.decode(errors="replace"), secrets))
    kind = AgentBusyError if code == "SessionBusy" else _BY_STATUS.get(response.status)
    return (kind or AgentAPIError)(
        f"{what} gave {response.status}: {message}",
        status=response.status,
        code=code,
        retry_after=_retry_after(response.headers.get("Retry-After", "")),
    )


def undecodable(what: str, body: bytes, cause: Exception) -> Exception:
    is_malformed = not isinstance(cause, msgspec.ValidationError | RecursionError)
    if is_malformed and body.lstrip().startswith(_JSON_OPENERS):
        return AgentConnectionError(f"{what} sent a cut reply: {cause}", maybe_applied=True)
    return AgentAPIError(
        f"{what} did not answer like an agent server; check the URL ({cause})", status=200
    )


def _explain(response: aiohttp.ClientResponse, body: str) -> tuple[str, str | None]:
    if location := response.headers.get("Location"):
        return f"redirected to {without_secrets(location)}; check the URL", None
    try:
        parsed = msgspec.json.decode(body, type=_ErrorBody)
    except DECODING_ERRORS:
        return _explain_text(response, body), None
    if isinstance(parsed.error, dict):
        details = parsed.error.get("metadata")  # where OpenRouter quotes the provider behind it
        quoted = f": {details['raw']}" if isinstance(details, dict) and "raw" in details else ""
        return f"{parsed.error.get('message') or parsed.error}{quoted}", parsed.error.get("type")
    message = str(parsed.message or parsed.detail or parsed.error or _explain_text(response, body))
    details = [f"{e.get('path')}: {e.get('message')}" for e in parsed.validation_errors or ()]
    return "; ".join([message, *details]), parsed.error


def _explain_text(response: aiohttp.ClientResponse, body: str) -> str:
    """The body as one short line, unless it is a web page or only repeats the status."""
    text = " ".join(body[: 4 * _LONGEST_TEXT].split())
    phrase = response.reason or responses.get(response.status, "no reason was given")
    says_more = text.lower().strip("0123456789:.{} ") not in ("", phrase.lower(), "page not found")
    if says_more and text.isprintable() and not text.startswith("<"):
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    hint = "; is this the URL of an agent server?" if response.status in _NO_SUCH_ROUTE else ""
    return phrase + hint


def _retry_after(header: str) -> float | None:
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None
