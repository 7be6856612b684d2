"""Sending a request to a service, and reading its reply for a model."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from yarl import URL

from agentkit_client import _codec
from agentkit_client._bridges.web.credentials import Credentials
from agentkit_client._bridges.web.offers import ServiceError
from agentkit_client._transport.urls import proxy_for, without_secrets
from agentkit_client.errors import AgentConnectionError
from agentkit_client.models import File
from agentkit_client.models._providers import IMAGES, PDF

_SHOWN_TO_MODELS = (*IMAGES, PDF)
_LONGEST_ERROR = 10_000
_LONGEST_SECRET = 16_384


@dataclass(frozen=True)
class Request:
    method: str
    url: URL
    headers: dict[str, str] = field(default_factory=dict)
    body: aiohttp.Payload | None = None


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A reply, without secrets in its `status` and `text`.

    Attributes:
        status: Such as `HTTP 404 Not Found`.
        is_cut: Whether there was more than the limit allows.
    """

    code: int
    status: str
    media_type: str
    data: bytes
    text: str
    is_cut: bool

    def raise_for_status(self) -> None:
        if self.code >= 400:
            raise ServiceError(f"{self.status}: {self.text[:_LONGEST_ERROR]}".removesuffix(": "))

    def for_model(self) -> Any:
        """The service has acted, so only its own word makes the call an error."""
        self.raise_for_status()
        if self.code >= 300 or not self.data:
            return self.status
        is_binary = self.media_type in _SHOWN_TO_MODELS or "\0" in self.text
        if self.is_cut:
            note = f"({self.status}. The reply was cut off after {len(self.data)} bytes.)"
            return note if is_binary else f"{self.text}\n{note}"
        if is_binary:
            return as_file(self.data, self.media_type)
        if self.media_type.endswith("json"):
            with contextlib.suppress(ValueError):
                return _codec.parse_json(self.text)
        return self.text


def as_file(data: bytes, media_type: str | None) -> File | str:
    """A note in its place, if it is of a type for which providers would refuse the request."""
    if media_type in _SHOWN_TO_MODELS:
        return File(data, media_type)
    return (
        f"(The tool returned {len(data)} bytes of {media_type or 'data'}, which cannot be shown.)"
    )


class _NotFollowedError(Exception):
    """Stops a redirect before anything is sent to its target."""


@dataclass(frozen=True)
class Endpoint:
    """A service, as one set of credentials reaches it."""

    session: aiohttp.ClientSession
    credentials: Credentials
    max_bytes: int

    async def send(self, request: Request, *, may_leave: bool = False) -> Reply:
        """Raises `AgentConnectionError` if no reply arrives.

        Args:
            may_leave: Follow a redirect to another host, without the headers. Not for a model's
                call, whose arguments may have chosen where a redirect leads.
        """

        async def each_hop(
            hop: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if _is_same_service(request.url, hop.url):
                hop.headers.update(self.credentials.headers | request.headers)
            elif not may_leave:
                target = without_secrets(str(hop.url))
                raise _NotFollowedError(
                    f"A redirect to {target} was not followed, because it leads to another host."
                )
            response = await send(hop)
            if response.status == 301 and hop.method == "POST":  # it would go on as a GET
                response.release()
                target = without_secrets(response.headers.get("Location", ""))
                raise ServiceError(
                    self.credentials.hide(f"HTTP 301: nothing was done, as it moved to {target}")
                )
            return response

        try:
            async with self.session.request(
                request.method,
                request.url,
                data=request.body,
                proxy=proxy_for(request.url),
                middlewares=[each_hop],
            ) as response:
                return await self._read(response)
        except _NotFollowedError as refusal:
            status = self.credentials.hide(str(refusal))
            return Reply(code=302, status=status, media_type="", data=b"", text="", is_cut=False)
        except aiohttp.ClientError as error:
            why = error.message if isinstance(error, aiohttp.ClientResponseError) else error
            message = f"no reply from {self.credentials.host}: {type(error).__name__}: {why}"
            unsent = isinstance(error, aiohttp.ClientConnectorError)
        # Raised out here, since the cause holds the request and its headers.
        raise AgentConnectionError(
            self.credentials.hide(message.removesuffix(": ")), maybe_applied=not unsent
        )

    async def _read(self, response: aiohttp.ClientResponse) -> Reply:
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > self.max_bytes + _LONGEST_SECRET:  # or the cut could leave half of one
                break
        is_cut = len(data) > self.max_bytes
        text = self.credentials.hide(_decoded(data, response.charset))
        if is_cut:
            text = text.encode()[: self.max_bytes].decode(errors="ignore")
        return Reply(
            code=response.status,
            status=self.credentials.hide(f"HTTP {response.status} {response.reason}".strip()),
            media_type=response.content_type,
            data=bytes(data[: self.max_bytes]),
            text=text,
            is_cut=is_cut,
        )


def _is_same_service(first: URL, then: URL) -> bool:
    is_upgrade = (first.port, then.scheme, then.port) == (80, "https", 443)
    return first.host == then.host and (
        is_upgrade or (first.scheme, first.port) == (then.scheme, then.port)
    )


def _decoded(data: bytearray, charset: str | None) -> str:
    try:
        text = data.decode(charset or "utf-8", "replace")
    except LookupError:
        text = data.decode("utf-8", "replace")
    return text.removeprefix("\ufeff")
