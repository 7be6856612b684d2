"""Translates an `Agent`'s deltas into ADK's partial events. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from agentkit_client.agentkit._host.agents.base import EventWriter
from agentkit_client.agentkit._protocol import Draft, Metadata, Part
from agentkit_client.events import DeltaEvent


class DraftTranslator:
    """Marks each event with its draft, so that our client can give the same deltas again.

    Other ADK clients expect partial events to end in one that repeats them all.
    """

    def __init__(self, root: EventWriter) -> None:
        self._root = root
        self._sent: dict[Draft, int] = {}
        self._this_stream: Counter[Draft] = Counter()
        self._open: dict[str, tuple[Draft, EventWriter]] = {}  # by execution
        self._pieces: defaultdict[Draft, list[str]] = defaultdict(list)

    def rewind(self) -> None:
        """A new stream begins, and repeats every draft from its start."""
        self._this_stream.clear()

    def translate(self, delta: DeltaEvent, writer: EventWriter) -> Iterator[bytes]:
        draft = Draft(delta.execution_id, delta.turn, delta.attempt)
        text = delta.text[max(0, self._sent.get(draft, 0) - self._this_stream[draft]) :]
        self._this_stream[draft] += len(delta.text)
        if not text and draft in self._sent:
            return
        self._sent[draft] = self._this_stream[draft]
        if (earlier := self._open.get(draft.execution_id)) and earlier[0] != draft:
            yield self._close(draft.execution_id, is_void=earlier[0].turn == draft.turn)
        self._open[draft.execution_id] = draft, writer
        self._pieces[draft].append(text)
        yield writer.event(Part(text=text), partial=True, custom_metadata=Metadata(draft=draft))

    def close_all(self, *, answer_follows: bool) -> Iterator[bytes]:
        """The run's answer is the whole event for its own agent's last draft."""
        for execution_id, (_, writer) in list(self._open.items()):
            if not (answer_follows and writer.name == self._root.name):
                yield self._close(execution_id, is_void=False)

    def _close(self, execution_id: str, *, is_void: bool) -> bytes:
        draft, writer = self._open.pop(execution_id)
        text, metadata = "".join(self._pieces.pop(draft)), Metadata(draft=draft)
        if is_void:
            return writer.event(interrupted=True, custom_metadata=metadata)
        return writer.event(Part(text=text), custom_metadata=metadata)
