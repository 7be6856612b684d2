import asyncio

import pytest

from agentkit_client import (
    AgentClient,
    AgentRequest,
    AgentRuntime,
    DefinitionError,
    UnsupportedError,
    tool,
)
from agentkit_client.testing import call, say


def whoami_of(tenant):
    return tool(lambda: tenant, name="whoami")


@tool(name="shared_lookup")
def lookup_here():
    return "here"


@tool(name="shared_lookup")
def lookup_there():
    return "there"


async def test_each_run_reaches_its_own_closure(server, runtime, make_agent):
    base = make_agent(call("whoami"), say("ok"))
    agents = {tenant: base.replace(tools=[whoami_of(tenant)]) for tenant in ("a", "b", "c")}
    async with AgentRuntime(server.url) as other:
        runs = [(runtime, "a"), (other, "b"), (runtime, "c")] * 3
        results = await asyncio.gather(*(via.run(agents[who], "go") for via, who in runs))
    assert [result.tool_calls[0].result for result in results] == [who for _, who in runs]


async def test_two_module_level_tools_cannot_share_a_name(server, make_agent):
    async with AgentRuntime(server.url, agents=[make_agent(tools=[lookup_here])]) as runtime:
        rival = make_agent(tools=[lookup_there])
        with pytest.raises(DefinitionError, match="shared_lookup"):
            await runtime.start(rival, "go")
        assert (await runtime.client.list_executions(agent_name=rival.name)).total_hits == 0


async def test_agents_given_on_entry_are_served_for_any_client(server, runtime, make_agent):
    agent = make_agent(call("whoami"), say("ok"), tools=[whoami_of("service")])
    async with AgentRuntime(server.url, agents=[agent]), AgentClient(server.url) as client:
        started = await client.start_agent(AgentRequest(name=agent.name, prompt="go"))
        result = await (await runtime.attach(started.execution_id)).wait_for_result()
    assert result.tool_calls[0].result == "service"


async def test_serve_runs_until_cancelled(server, runtime, make_agent):
    agent = make_agent(call("whoami"), say("ok"), tools=[whoami_of("served")])
    await runtime.deploy(agent)
    async with AgentRuntime(server.url) as worker:
        serving = asyncio.create_task(worker.serve(agent))
        assert (await runtime.run(agent.name, "go")).tool_calls[0].result == "served"
        assert serving.cancel()
        with pytest.raises(asyncio.CancelledError):
            await serving


async def test_a_stateful_run_stays_with_the_runtime_that_started_it(server, runtime, make_agent):
    base = make_agent(*[call("whoami")] * 4, say("ok"), stateful=True)
    first, second = (base.replace(tools=[whoami_of(name)]) for name in ("first", "second"))
    async with (
        AgentRuntime(server.url, agents=[first]),
        AgentRuntime(server.url, agents=[second]) as starter,
    ):
        result = await starter.run(base.name, "go")
        with pytest.raises(UnsupportedError, match="stateful"):
            await runtime.start(base.name, "go")
    assert [each.result for each in result.tool_calls] == ["second"] * 4
