"""The watcher's state machine against a model of the server, under any order of events.

It does no I/O, so it is driven directly: no socket could produce these orders on demand.
"""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from agentkit_client import Status
from agentkit_client._run.feed import Feed
from agentkit_client._server_loop.compiler.execution import Execution
from agentkit_client._server_loop.watch.state import WatchState
from agentkit_client._transport.sse import Frame
from agentkit_client.wire import PendingTool, TaskRecord
from tests.support.canned import frame

RUN = "run-1"
ENDINGS = [Status.COMPLETED, Status.FAILED, Status.TERMINATED, Status.TIMED_OUT]


class Server:
    """A run that calls one approved tool for each turn, and the stream that tells of it."""

    def __init__(self):
        self.status, self.tasks, self.pending = Status.RUNNING, [], None
        self.frames, self.sent, self.turn = [], 0, 0

    def emit(self, kind, **fields):
        self.sent += 1
        raw = frame(len(self.frames) + 1, kind, executionId=RUN, timestamp=self.sent, **fields)
        self.frames.append(Frame(kind, raw.decode().partition("data:")[2].strip(), ""))

    def add(self, kind, reference, status="COMPLETED", **output):
        self.tasks.append(
            TaskRecord(
                task_type=kind, reference_task_name=reference, status=status, output_data=output
            )
        )

    def ask(self):
        self.turn += 1
        asked = {"taskReferenceName": f"call{self.turn}", "name": "pay"}
        self.add("LLM_CHAT_COMPLETE", f"a_llm__{self.turn}", toolCalls=[asked], tokenUsed=1)
        self.emit("thinking", content=f"a_llm__{self.turn}")
        reference = f"a_approval_human__{self.turn}"
        self.add("HUMAN", reference, "IN_PROGRESS")
        self.pending = PendingTool(task_ref_name=reference, tool_name="pay")
        self.emit("waiting", pendingTool={"taskRefName": reference})

    def approve(self):
        self.add("HUMAN", self.tasks.pop().reference_task_name, approved=True)
        self.add("pay", f"call{self.turn}_0__{self.turn}", result=self.turn)
        self.pending = None
        self.emit("tool_call", toolName="pay")
        self.emit("tool_result", toolName="pay", result=self.turn)

    def record(self):
        output = {"result": "the answer"} if self.status is Status.COMPLETED else {}
        fields = {"status": self.status, "tasks": list(self.tasks), "pending": self.pending}
        return Execution(id=RUN, name="a", output=output, **fields)


class Watching(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.server, self.feed = Server(), Feed(RUN)
        self.state = WatchState(self.feed)
        self.in_flight = None  # a record that has been read and has not yet arrived
        self.last_record = self.server.record()

    def is_running(self):
        return not self.server.status.ended

    @precondition(is_running)
    @rule()
    def the_run_moves_on(self):
        self.server.approve() if self.server.pending else self.server.ask()

    @precondition(is_running)
    @rule()
    def a_worker_pushes_a_thought(self):
        self.server.emit("thinking", content=f"thought {self.server.sent}")

    @precondition(is_running)
    @rule(status=st.sampled_from(ENDINGS))
    def the_run_ends(self, status):
        self.server.status, self.server.pending = status, None
        self.server.emit("done")

    @rule(kind=st.sampled_from(["done", "error"]))
    def an_old_ending_is_replayed(self, kind):
        self.server.emit(kind, toolName="workflow", output={"result": "a lie"})

    @rule()
    def the_server_restarts(self):
        self.server.frames = []
        self.state.on_stream_lost()

    @precondition(lambda self: self.server.frames)
    @rule(data=st.data())
    def any_frames_arrive(self, data):
        if self.feed.result is None:
            self.state.on_frames(data.draw(st.lists(st.sampled_from(self.server.frames))))

    @rule()
    def a_check_begins_or_ends(self):
        if self.in_flight is None:
            self.in_flight = self.server.record(), self.state.timeline.held
        else:
            self.state.on_record(*self.in_flight)
            self.last_record, self.in_flight = self.in_flight[0], None

    def events(self):
        position = 0
        while entry := self.feed.read(position):
            event, position = entry
            yield event

    @invariant()
    def only_a_record_ends_the_run(self):
        result, record = self.feed.result, self.last_record
        assert (result.status if result else Status.RUNNING) is record.status
        assert not result or result.text == record.output.get("result", "")

    @invariant()
    def the_pauses_are_those_of_the_last_record(self):
        pending = self.last_record.pending
        expected = [f"{RUN}:{pending.task_ref_name}"] if pending else []
        assert [pause.id for pause in self.feed.pauses] == expected

    @invariant()
    def each_event_comes_once_and_in_order(self):
        events = list(self.events())
        thoughts = [event.text for event in events if event.type == "thinking" and event.text]
        assert len(thoughts) == len(set(thoughts))
        assert all(text.startswith("thought") for text in thoughts)
        calls = sum(task.task_type == "pay" for task in self.last_record.tasks)
        tool_events = [event for event in events if event.type.startswith("tool")]
        assert [event.type for event in tool_events] == ["tool_call", "tool_result"] * calls
        assert [event.result for event in tool_events[1::2]] == list(range(1, calls + 1))

    @invariant()
    def the_next_check_is_never_far(self):
        assert 0 < self.state.next_check_in() <= 5


TestWatching = Watching.TestCase
TestWatching.settings = settings(max_examples=150, derandomize=True, database=None, deadline=None)
