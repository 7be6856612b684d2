import anyio
import pytest
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from agentkit_client import AgentRuntime, Limits, tool
from agentkit_client.testing import call, faults, say
from tests.support.tools import Gate, recorder


@pytest.fixture(scope="session")
def points():
    """Gives a metric's data points that have some attribute values."""
    reader = InMemoryMetricReader()
    metrics.set_meter_provider(MeterProvider([reader]))  # a process may do this only once

    def read(name, *values):
        [resource] = reader.get_metrics_data().resource_metrics
        found = [each for scope in resource.scope_metrics for each in scope.metrics]
        every = [point for each in found if each.name == name for point in each.data.data_points]
        return [point for point in every if set(values) <= set(point.attributes.values())]

    return read


def total(points):
    return sum(point.value for point in points)


async def test_runs_and_pauses_are_counted_while_they_last(points, runtime, make_agent):
    def counts():
        return total(points("agentkit.runs.active")), total(points("agentkit.pauses.open"))

    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="1"), say("ok"), tools=[refund])
    first, second = await runtime.start(agent, "go"), await runtime.start(agent, "go")
    await first.wait_until_waiting()
    await second.wait_until_waiting()
    assert counts() == (2, 2)
    await first.approve()
    await first.wait_for_result()
    assert counts() == (1, 1)


async def test_a_call_has_its_wait_and_its_duration(points, runtime, make_agent):
    async def slow():
        await anyio.sleep(0.1)
        raise KeyError

    name = make_agent(name="slow").name
    agent = make_agent(call(name), say("ok"), tools=[tool(slow, name=name)])
    await runtime.run(agent, "go")
    [wait] = points("agentkit.tool.queue_wait", name)
    [duration] = points("agentkit.tool.duration", name, "KeyError")
    assert (wait.count, duration.count) == (1, 1)
    assert duration.sum >= 100


@pytest.mark.stub_only
@pytest.mark.parametrize(("reason", "streams"), [("limit", 0), ("failure", 1)])
@pytest.mark.on_server
async def test_a_run_without_a_stream_is_counted_once(points, server, make_agent, reason, streams):
    server.inject("stream", faults.status(404), times=None)
    async with AgentRuntime(server.url, limits=Limits(max_streams=streams)) as runtime:
        before = total(points("agentkit.stream.fallbacks", reason))

        async def once_counted(request):
            await server.until(lambda: total(points("agentkit.stream.fallbacks", reason)) > before)
            return say("ok")

        await runtime.run(make_agent(once_counted), "go")
    assert total(points("agentkit.stream.fallbacks", reason)) == before + 1


@pytest.mark.stub_only
@pytest.mark.on_server
async def test_a_lease_that_runs_out_is_counted(points, server, make_agent):
    gate, name = Gate(), make_agent(name="gate").name
    agent = make_agent(call(name), say("ok"), tools=[tool(gate.tool.function, name=name)])
    async with AgentRuntime(server.url) as runtime:
        handle = await runtime.start(agent, "go")
        await gate.reached.wait()
        server.inject("update", faults.status(503), times=None)
        await anyio.sleep(10.1)  # the length of a lease
        server.heal()
        gate.open()
        await handle.wait_for_result()
    assert total(points("agentkit.leases.lost", name)) == 1
