"""Reads a reply of any kind into a run's transcript and feed."""

from typing import Any

import msgspec

from agentkit_client._run.feed import Feed
from agentkit_client._transport.failures import undecodable
from agentkit_client._transport.http import Reply
from agentkit_client.agentkit._client import frames
from agentkit_client.agentkit._client.transcript import Transcript
from agentkit_client.agentkit._protocol import AdkEvent

_NO_EVENTS = "the reply ended without any event"  # how Java's agent server can fail


class ReplyReader:
    """The server chooses between a stream and one JSON value.

    Attributes:
        data: What a basic runtime returned.
    """

    def __init__(self, transcript: Transcript, feed: Feed) -> None:
        self.data: Any = None
        self._transcript = transcript
        self._feed = feed

    async def read(self, reply: Reply, path: str) -> str | None:
        """Why the run failed, or `None` if the reply ended well."""
        try:
            if reply.is_event_stream:
                failure = await self._read_stream(reply, path)
            elif path == "/run":
                failure = self._read_events(await _whole(reply, path, list[AdkEvent]))
            else:
                failure = self._read_value(await _whole(reply, path, Any))
        except msgspec.ValidationError as error:
            return f"the server sent a malformed tool confirmation: {error}"
        except RecursionError:  # or it would fail every run of the runtime
            return "the reply is nested too deep to be read"
        return failure or self._transcript.failure

    async def _read_stream(self, reply: Reply, path: str) -> str | None:
        stream = reply.events(pasted_text=path == "/invoke")
        failure: str | None = _NO_EVENTS
        while batch := await stream.read():
            for frame in batch:
                item = frames.read_frame(frame.event, frame.data)
                if isinstance(item, frames.Failure):
                    return item.reason
                self._publish(item, len(frame.data))
            failure = None
        return failure

    def _read_events(self, events: list[AdkEvent]) -> str | None:
        for event in events:
            self._publish(event)
        return None if events else _NO_EVENTS

    def _read_value(self, value: object) -> str | None:
        if failure := frames.failure_in(value):
            return failure.reason
        if value is not None:
            self.data = value
            self._publish(frames.plain_text(frames.as_text(value)))
        return None

    def _publish(self, event: AdkEvent, size: int = 0) -> None:
        for each in self._transcript.add(event):
            self._feed.publish(each, size)


async def _whole(reply: Reply, path: str, shape: Any) -> Any:
    body = await reply.read()
    try:
        return msgspec.convert(frames.read_body(body, reply.content_type, reply.charset), shape)
    except (*frames.NOT_JSON, LookupError, msgspec.ValidationError) as error:
        raise undecodable(f"POST {path}", body, error) from error
