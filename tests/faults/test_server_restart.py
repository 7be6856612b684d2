import asyncio
import uuid

import pytest

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import LocalConductor, call, say
from tests.support.tools import Gate, collect, recorder


@pytest.mark.own_server
@pytest.mark.timeout(600)
async def test_waiters_outlive_a_killed_server(gate):
    """One run is paused and two are in a tool: one that ends during the outage, and one after."""
    refund, refunds = recorder(approval_required=True)
    quick_gate = Gate()
    async with LocalConductor([]) as server, AgentRuntime(server.url) as runtime:

        async def start(step, tool):
            model = server.model.add([step, say("survived")])
            agent = Agent(name=f"agent_{uuid.uuid4().hex[:8]}", model=model, tools=[tool])
            return await runtime.start(agent, "go")

        paused = await start(call("refund", order_id="1"), refund)
        pause = await paused.wait_until_waiting()
        handles = [paused, *[await start(call("gate"), each.tool) for each in (gate, quick_gate)]]
        await gate.reached.wait()
        await quick_gate.reached.wait()
        streams = asyncio.gather(*(collect(handle.stream()) for handle in handles))

        asyncio.get_running_loop().call_soon(quick_gate.open)
        await server.restart()
        await paused.approve(pause=pause)
        gate.open()

        for events in await streams:
            assert events[-1].result.text == "survived"
            assert [event.type for event in events].count("tool_result") == 1
    assert (refunds, gate.entries, quick_gate.entries) == (["1"], 1, 1)
