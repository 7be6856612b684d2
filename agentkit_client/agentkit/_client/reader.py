"""Reads a reply of any kind into a run's transcript and feed."""

from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._run.feed import Feed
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

    async def read(self, reply: Reply, *, is_event_list: bool) -> str | None:
        """Why the run failed, or `None` if the reply ended well."""
        try:
            if reply.is_event_stream:
                failure = await self._read_stream(reply)
            elif is_event_list:
                failure = await self._read_events(reply)
            else:
                failure = await self._read_value(reply)
        except msgspec.ValidationError as error:
            return f"the server sent a malformed tool confirmation: {error}"
        return failure or self._transcript.failure

    async def _read_stream(self, reply: Reply) -> str | None:
        stream = reply.events()
        failure: str | None = _NO_EVENTS
        while batch := await stream.read():
            for frame in batch:
                item = frames.read_frame(frame.event, frame.data)
                if isinstance(item, frames.Failure):
                    return item.reason
                self._take(item, len(frame.data))
            failure = None
        return failure

    async def _read_events(self, reply: Reply) -> str | None:
        events = await reply.decode(list[AdkEvent])
        for event in events:
            self._take(event)
        return None if events else _NO_EVENTS

    async def _read_value(self, reply: Reply) -> str | None:
        value = await reply.decode(object)
        if failure := frames.failure_in(value):
            return failure.reason
        if value is not None:
            self.data = value
            self._take(frames.plain_text(_codec.to_text(value)))
        return None

    def _take(self, event: AdkEvent, size: int = 0) -> None:
        for each in self._transcript.add(event):
            self._feed.publish(each, size)
