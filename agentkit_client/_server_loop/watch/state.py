"""The watcher's state machine: it is told what was heard and seen, and says when to look next.

It does no I/O and reads no clock.
"""

from collections.abc import Sequence

from agentkit_client._conductor.event_stream import StreamCursor, is_final
from agentkit_client._run.feed import Feed
from agentkit_client._server_loop.compiler.calls import call_id
from agentkit_client._server_loop.compiler.execution import HUMAN, OPEN, Execution
from agentkit_client._server_loop.record.pauses import open_pauses
from agentkit_client._server_loop.record.result import build_result
from agentkit_client._server_loop.watch.timeline import Timeline
from agentkit_client._transport.sse import Frame
from agentkit_client.events import TextEvent
from agentkit_client.wire import ServerEvent

_FIRST_RECHECK = 0.01  # the stream can run ahead of the record
_FIRST_POLL = 0.25
_SLOWEST_POLL = 2.0
_SAFETY_CHECK = 5.0  # while a working stream would announce any change
_STEPS_PER_CHECK = 50  # a record of several times this many is read that much less often
_SLOWEST_CHECK = 30.0
_REST_PER_STEP = 0.01  # for each step of a record beyond `_STEPS_PER_CHECK`
_WAITING_ONLY = frozenset({HUMAN, "DO_WHILE", "JOIN", "SUB_WORKFLOW"})
_TURNING_POINTS = frozenset({"done", "error", "waiting", "handoff"})


class WatchState:
    """Writes one run's feed. Only a record ever opens a pause or ends the run.

    Attributes:
        paused_in: The executions that had a pause open in the last record.
        waits_for_people: Whether nothing else was under way in it.
        rest: The least time between two reads that only bring events. The server sends a record
            whole, so a long one would otherwise be sent several times in each turn.
    """

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._cursor: StreamCursor | None = None
        self.timeline = Timeline(feed)
        self.wants_events = 0
        self.heard_end = False
        self.paused_in: tuple[str, ...] = ()
        self.waits_for_people = False
        self.rest = 0.0
        self._safety_check = _SAFETY_CHECK
        self._stream_works = False
        self._beyond_stream = False
        self._delay = _FIRST_POLL
        self._announced: str | None = None
        self._pause_order: dict[str, int] = {}

    @property
    def cursor(self) -> StreamCursor:
        if self._cursor is None:
            self._cursor = StreamCursor()
        return self._cursor

    def on_frames(self, frames: Sequence[Frame]) -> bool:
        """Take in streamed frames. True if the record should be read at once."""
        if not (fresh := self.cursor.fresh(frames)):
            return self.timeline.is_full
        self._stream_works = True  # heartbeats prove nothing: they outlive the run
        urgent = bool(self.feed.pauses)  # one was answered elsewhere, then
        to_pass_on = []
        for entry in fresh:
            if (event := entry[0]).type not in _TURNING_POINTS:
                to_pass_on.append(entry)
                continue
            urgent = True
            if is_final(event, self.feed.execution_id):
                self.heard_end = True
                self._delay = _FIRST_RECHECK
            elif event.type == "waiting":
                self._expect_pause(event)
            else:  # a member has begun or ended, and its pauses with it
                to_pass_on.append(entry)
        self.timeline.on_streamed(to_pass_on)
        return urgent or self.timeline.is_full

    @property
    def owes_events(self) -> bool:
        """Whether somebody waits for events that only a record can release."""
        return bool(self.wants_events and self.timeline.held)

    def on_stream_lost(self) -> bool:
        """True if the stream had been working, so that its end may mean something."""
        worked, self._stream_works = self._stream_works, False
        if worked:
            self._delay = min(self._delay, _FIRST_POLL)
        elif self._cursor:
            self._cursor.rewind()
        if self.paused_in and not self.timeline.has_streamed_events:
            self._cursor = None  # a replay would repeat nothing, and the pause may be long
        return worked

    def on_answered(self, pause_id: str) -> None:
        self.feed.set_pauses([pause for pause in self.feed.pauses if pause.id != pause_id])
        self.waits_for_people = False
        self._delay = _FIRST_POLL

    def on_record(self, root: Execution, held_before: int) -> bool:
        """Take in a record that was asked for after `held_before` events. True if it has news."""
        if self.feed.result is not None:
            return False
        has_news = self.timeline.on_record(root, held_before)
        if root.status.ended:
            self._finish(root)
            return True
        pauses = open_pauses(root)
        for pause in pauses:
            self._pause_order.setdefault(pause.id, len(self._pause_order))
        if self._announced in self._pause_order:
            self._announced = None
        self.feed.set_pauses(sorted(pauses, key=lambda pause: self._pause_order[pause.id]))
        self.paused_in = tuple(pause.execution_id for pause in pauses)
        self.waits_for_people = bool(pauses) and _only_waits(root, self.paused_in)
        steps = len(root.tasks) / _STEPS_PER_CHECK
        self._safety_check = min(_SAFETY_CHECK * max(steps, 1), _SLOWEST_CHECK)
        self.rest = min(max(len(root.tasks) - _STEPS_PER_CHECK, 0) * _REST_PER_STEP, _SAFETY_CHECK)
        # The server forwards events by one level only.
        self._beyond_stream = any(
            child.has_members and not child.status.ended for child in root.children.values()
        )
        self._delay = min(self._delay * 1.5, _FIRST_POLL if has_news else _SAFETY_CHECK)
        if self._delay == _SAFETY_CHECK:  # what the stream announced was old news
            self.heard_end, self._announced = False, None
        return has_news

    @property
    def expects_news(self) -> bool:
        """Whether the stream has announced something that the record has yet to show."""
        return self.heard_end or self._announced is not None

    @property
    def relies_on_stream(self) -> bool:
        return self._stream_works and not (self._beyond_stream or self.expects_news)

    def next_check_in(self, *, trusts_stream: bool = True, trusts_index: bool = False) -> float:
        """Seconds from the last look at the record until the next routine one."""
        if self.expects_news:
            return self._delay
        if trusts_index and not self.wants_events:  # it tells of pauses and ends, but of no more
            return self._safety_check
        if self.relies_on_stream and (trusts_stream or not self.wants_events):
            return self._safety_check
        return max(min(self._delay, _SLOWEST_POLL), _FIRST_POLL, self.rest)

    def _expect_pause(self, event: ServerEvent) -> None:
        if event.pending_tool and event.pending_tool.task_ref_name:
            owner = event.execution_id or self.feed.execution_id
            self._announced = call_id(owner, event.pending_tool.task_ref_name)
            self._delay = _FIRST_RECHECK

    def _finish(self, root: Execution) -> None:
        result = build_result(root)
        if result.text:
            self.feed.publish(
                TextEvent(execution_id=root.id, agent_name=root.agent_name, text=result.text),
                len(result.text),
            )
        self.feed.finish(result)


def _only_waits(root: Execution, paused_in: Sequence[str]) -> bool:
    """Whether each execution under way waits for a person, or for a child that does."""
    for execution in root.walk():
        under_way = [task for task in execution.tasks if task.status in OPEN]
        if any(task.task_type not in _WAITING_ONLY for task in under_way):
            return False
        has_child = any(not child.status.ended for child in execution.children.values())
        if not (execution.status.ended or has_child or execution.id in paused_in):
            return False
    return True
