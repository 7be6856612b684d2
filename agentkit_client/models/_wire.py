"""What the three wire formats share: an address and a key, one request, and reading its reply."""

import copy
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar, Self

import anyio
import msgspec
from yarl import URL

from agentkit_client._codec.writing import well_formed
from agentkit_client._transport import http
from agentkit_client._transport.headers import redact, secrets_in
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.sse import EventStream
from agentkit_client.errors import (
    AgentAPIError,
    AgentConnectionError,
    DefinitionError,
    ModelError,
)
from agentkit_client.models import _failures, _providers, _schemas
from agentkit_client.models._messages import Json, ModelMessage, Reply, Request
from agentkit_client.models._model import ModelContext, Retries
from agentkit_client.models._transcript import as_sent_to

THREAD_HEADER = "X-Agentkit-Thread"

_WAIT_FOR_CLOSE = 0.25  # after the last event, so that the connection can be used again


class Reader(ABC):
    """Turns one reply into a `Reply`, and tells the context of each piece. No I/O."""

    def __init__(self, context: ModelContext) -> None:
        self.context = context
        self.has_ended = False

    @abstractmethod
    def on_event(self, event: Json) -> None: ...

    @abstractmethod
    def on_whole(self, body: Json) -> None:
        """For a server that does not stream."""

    def on_done(self) -> None:  # noqa: B027
        """The stream said `[DONE]`."""

    @abstractmethod
    def reply(self) -> Reply:
        """Raises `ModelError` if the reply is not whole."""


class WireModel(ABC):
    """A model that is asked over HTTP."""

    _usual_provider: ClassVar[str] = "openai"
    _unnamed_server: ClassVar[_providers.Provider | None] = None  # at a `base_url` alone
    _route: ClassVar[str]
    _reader: ClassVar[type[Reader]]

    def __init__(
        self,
        name: str,
        *,
        provider: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        extra: Mapping[str, Any] | None = None,
        media_types: Collection[str] | None = None,
        retries: Retries = Retries(),  # noqa: B008
    ) -> None:
        """Describe the model. Nothing is looked up or opened until it is asked.

        Args:
            name: What the provider calls the model.
            provider: Whose key, address, prices and habits apply, such as `"azure"`.
            api_key: By default the provider's, from the store's secrets or the environment.
            base_url: By default from the same place as the provider's key.
            headers: Sent with each request.
            extra: Merged into each request. Objects are merged, lists are added to, and `None`
                takes a field out.
            media_types: The kinds of file that the model takes. It gets a note for any other.
            retries: How the model is asked again after a failure that may pass.
        """
        self._provider_name, self._id = _providers.split(
            f"{provider or self._usual_provider}/{name}"
        )
        if self._provider_name not in _providers.PROVIDERS:
            known = ", ".join(_providers.PROVIDERS)
            raise DefinitionError(f"the provider is one of {known}, not {provider!r}")
        if not isinstance(name, str) or not self._id:
            raise DefinitionError(f"{type(self).__name__} needs the name of a model, not {name!r}")
        if not isinstance(retries, Retries):
            raise DefinitionError(f"retries takes Retries(attempts=...), not {retries!r}")
        self.name = f"{self._provider_name}/{self._id}"
        self.retries = retries
        unnamed = self._unnamed_server if base_url and provider is None else None
        self._provider = unnamed or _providers.PROVIDERS[self._provider_name]
        self._api_key = api_key
        self._url = self._provider.located_at(base_url) if base_url else None
        self._origin = _digest(self._url.with_user(None).with_query(None)) if self._url else ""
        self._headers = HttpOptions(headers=dict(headers or {})).headers
        self._extra = dict(extra or {})
        self._media_types = self._provider.media_types if media_types is None else media_types

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def reply(self, request: Request, context: ModelContext) -> Reply:
        """Make one attempt."""
        url, key = self._destination(context.secrets, context.base_url)
        headers = {**self._key_headers(key), **self._headers}
        if request.thread:
            headers[THREAD_HEADER] = _digest(request.thread)
        sent = _encoded(self._route, merged(self._body(request), self._extra), headers)
        reader = self._reader(context)
        try:
            with await context.connections.to(url).hold(sent, idle_timeout=None) as response:
                if response.is_event_stream:
                    await _read_stream(response.events(), reader)
                else:
                    reader.on_whole(_decoded(await response.read()))
            return msgspec.structs.replace(reader.reply(), model=self.name, origin=self._origin)
        except AgentAPIError as error:
            failure = _failures.refusal(str(error), error.status, error.retry_after)
        except AgentConnectionError as error:
            failure = ModelError(str(error), is_transient=True)
        except ModelError as error:
            failure = error
        # Raised out here, so that it is not chained to an error that may quote the key.
        failure.args = (redact(str(failure), [*secrets_in(headers), url.password or ""]),)
        raise failure

    def settled(self, secrets: Mapping[str, str], base_url: str | None) -> Self:
        """A copy that has its key and address, and looks for them no more."""
        settled = copy.copy(self)
        settled._url, settled._api_key = self._destination(secrets, base_url)
        return settled

    @abstractmethod
    def _body(self, request: Request) -> Json: ...

    def _key_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _destination(self, secrets: Mapping[str, str], base_url: str | None) -> tuple[URL, str]:
        provider = self._provider
        key, address = provider.settings_in(secrets)
        if self._api_key is not None:
            key = self._api_key.strip()
        elif provider.needs_key and not (key or self._url or base_url):
            raise ModelError(
                f"there is no key: set {provider.key} in this process's environment, or store it "
                "as a secret on the server"
            )
        if not (self._url or base_url or address):
            raise ModelError(f"there is no address: set {provider.address} beside the key")
        if not (key.isascii() and key.isprintable()):
            raise ModelError("the key holds a character that no key has; copy it again")
        return self._url or provider.located_at(base_url or address), key

    def _schema_for(self, request: Request) -> Json | None:
        """The answer's schema, if the provider can hold the model to it in this request."""
        when, schema = self._provider.schemas, request.output_schema
        can_hold = when == "always" or (when != "never" and not request.tools)
        return _schemas.for_answer(schema) if schema and can_hold else None

    def _history(self, request: Request, *, own: str) -> Iterator[ModelMessage]:
        return as_sent_to(own, self._provider.call_id, request.messages, self._origin)


def token_detail(usage: Json | None, side: str, kind: str) -> int:
    """From the usage in one of OpenAI's formats."""
    return ((usage or {}).get(f"{side}_tokens_details") or {}).get(f"{kind}_tokens") or 0


def merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """`body` with `extra` laid over it, and without the fields that are `None`."""
    result = dict(body)
    for key, value in extra.items():
        ours = result.get(key)
        if isinstance(ours, dict) and isinstance(value, Mapping):
            result[key] = merged(ours, value)
        elif isinstance(ours, list) and isinstance(value, list | tuple):
            result[key] = [*ours, *(each for each in value if each not in ours)]
        else:
            result[key] = value
    return {key: value for key, value in result.items() if value is not None}


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _encoded(route: str, body: Json, headers: Mapping[str, str]) -> http.Request:
    try:
        return http.Request("POST", route, body=body, headers=headers)
    except DefinitionError as error:
        if not isinstance(error.__cause__, UnicodeEncodeError):
            raise
    return http.Request("POST", route, body=well_formed(body), headers=headers)


async def _read_stream(events: EventStream, reader: Reader) -> None:
    try:
        while not reader.has_ended and (frames := await events.read()):
            for frame in frames:
                if (data := frame.data.strip()) == "[DONE]":
                    reader.on_done()
                elif data:
                    reader.on_event(_decoded(data))
        with anyio.move_on_after(_WAIT_FOR_CLOSE):
            while await events.read():
                pass
    except AgentConnectionError:
        reader.reply()  # raises, unless all that was lost came after the reply's end


def _decoded(data: str | bytes) -> Json:
    try:
        return _decode(data)
    except ValueError:
        pass
    try:  # only this parser takes half of a surrogate pair, which a piece may end with
        if isinstance(event := json.loads(data), dict):
            return event
    except ValueError:
        pass
    raise ModelError("the reply is not a JSON object; check the address", is_transient=True)


_decode = msgspec.json.Decoder(Json).decode
