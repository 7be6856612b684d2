"""The side of the relay that Conductor calls, in place of a provider."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from functools import partial

import anyio
import msgspec
from aiohttp import web

from agentkit_client._transport.headers import redact, secrets_in
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.sse import EventStream
from agentkit_client.errors import AgentConnectionError, AgentError
from agentkit_client.relay._completions import Completions
from agentkit_client.relay._dialect import Dialect, Json, ProviderError
from agentkit_client.relay._drafts import DraftBoard
from agentkit_client.relay._forwarding import headers_of, passed_back, refusal
from agentkit_client.relay._messages import Messages
from agentkit_client.relay._responses import Responses
from agentkit_client.relay._upstreams import why_missing
from agentkit_client.wire._relay import CallAddress

logger = logging.getLogger("agentkit_client.relay")

_LONGEST_SILENCE = 600.0  # a reasoning model may think for minutes
_WAIT_FOR_CLOSE = 0.1
_WRONG_SHAPE = (msgspec.MsgspecError, LookupError, TypeError, AttributeError, ValueError)

_decode = msgspec.json.Decoder(Json).decode


class ModelCalls:
    """Answers each call with the provider's whole reply or with an error, never with a part."""

    def __init__(self, upstreams: Mapping[str, Transport], board: DraftBoard) -> None:
        self._upstreams = upstreams
        self._board = board
        self._has_seen_stranger = False

    def routes(self) -> list[web.RouteDef]:
        address = CallAddress(*(f"{{{name}}}" for name in CallAddress._fields)).path
        dialects = (Responses, Completions, Messages)
        return [web.post(address + each.path, partial(self._answer, each)) for each in dialects]

    async def _answer(self, spoken: type[Dialect], http: web.Request) -> web.Response:
        address, dialect = CallAddress(**http.match_info), spoken()
        if (upstream := self._upstreams.get(address.upstream)) is None:
            return refusal(403, why_missing(address.upstream))
        try:
            body = _decode(await http.read())
            if is_marked := dialect.take_mark(body, address.mark):
                dialect.prepare(body)
        except _WRONG_SHAPE:
            return refusal(400, f"this is not a request for {dialect.path}")
        request = Request("POST", dialect.path, body=body, headers=headers_of(http))
        try:
            if is_marked:
                reply = await self._relay(upstream, request, dialect, address)
            else:
                reply = await self._pass_through(upstream, request)
        except AgentError as error:
            failure = passed_back(error)
        except ProviderError as error:
            said = redact(str(error), secrets_in(request.headers))
            failure = refusal(error.status, f"the provider reported a failure: {said}")
        except _WRONG_SHAPE:
            failure = refusal(502, f"{upstream.url} did not answer in the form of {dialect.path}")
        else:
            return web.Response(body=reply, content_type="application/json")
        # The provider's message may quote the prompt, so only Conductor gets it.
        logger.warning("a model call of run %r failed with %d", address.root_id, failure.status)
        return failure

    async def _relay(
        self, upstream: Transport, request: Request, dialect: Dialect, address: CallAddress
    ) -> bytes:
        is_shown = address.text == "shown"
        with (
            self._board.writing(address) if is_shown else contextlib.nullcontext() as write,
            await upstream.hold(request, idle_timeout=_LONGEST_SILENCE) as response,
        ):
            if response.is_event_stream:
                await _gather(response.events(), dialect, write)
                reply = dialect.assembled()
            else:  # some servers cannot stream
                reply = _decode(await response.read())
        if reply is None:
            message = f"the stream from {upstream.url} broke off before the reply's end"
            raise AgentConnectionError(message, maybe_applied=True)
        dialect.adapt(reply)
        if address.answer == "prose":
            dialect.shield_text(reply)
        return msgspec.json.encode(reply)

    async def _pass_through(self, upstream: Transport, request: Request) -> bytes:
        if not self._has_seen_stranger:
            self._has_seen_stranger = True
            logger.warning(
                "Conductor sent the relay a call that did not ask for it. Such calls are passed on "
                "unchanged. To stop them, set OPENAI_BASE_URL, ANTHROPIC_BASE_URL and "
                "GROK_BASE_URL for Conductor"
            )
        with await upstream.hold(request, idle_timeout=_LONGEST_SILENCE) as response:
            return await response.read()


async def _gather(
    stream: EventStream, dialect: Dialect, write: Callable[[str], None] | None
) -> None:
    is_over = False
    while not is_over and (frames := await stream.read()):
        pieces = [dialect.add(_decode(each.data)) for each in frames if each.data != "[DONE]"]
        if write and (text := "".join(pieces)):
            write(text)
        is_over = dialect.has_ended or frames[-1].data == "[DONE]"
    # A connection can serve the next call only if its response was read to the end.
    with anyio.move_on_after(_WAIT_FOR_CLOSE), contextlib.suppress(AgentError):
        while await stream.read():
            pass
