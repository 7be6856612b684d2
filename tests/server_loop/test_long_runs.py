"""The server sends a record whole, so each look at a long run is dear."""

import pytest

from agentkit_client import AgentRuntime, Limits
from agentkit_client.testing import call, say
from tests.support.tools import collect, recorder

pytestmark = pytest.mark.stub_only

TURNS = 60


@pytest.fixture
def look_ups():
    return [call("look_up", order_id=str(number)) for number in range(TURNS)]


async def test_every_event_of_a_long_run_arrives(runtime, make_agent, look_ups):
    agent = make_agent(*look_ups, say("ok"), tools=[recorder("look_up")[0]], max_turns=TURNS + 1)
    *events, _ = await collect(runtime.stream(agent, "go"))
    turn = ["thinking", "tool_call", "tool_result"]
    assert [event.type for event in events] == [*turn * TURNS, "thinking", "text"]


async def test_a_late_call_is_still_streamed_while_it_runs(server, make_agent, look_ups, gate):
    tools = [recorder("look_up")[0], gate.tool]
    agent = make_agent(*look_ups, call("gate"), say("ok"), tools=tools, max_turns=TURNS + 2)
    async with AgentRuntime(server.url, limits=Limits(checks_per_second=0.001)) as runtime:
        await runtime.run(make_agent(say("ok")), "go")
        async for event in runtime.stream(agent, "go", timeout=30):
            if event.type == "tool_call" and event.name == "gate":
                gate.open()
    assert event.result.tool_calls[-1].result == "passed"
