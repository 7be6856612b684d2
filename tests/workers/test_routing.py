import asyncio

import pytest

from agentkit_client import (
    AgentClient,
    AgentNotFoundError,
    AgentRequest,
    AgentRuntime,
    UnsupportedError,
    tool,
)
from agentkit_client.testing import call, say
from tests.support.search_index import listed, listed_pause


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


@pytest.mark.every_store
@pytest.mark.parametrize("on_server", [False, True])
async def test_two_agents_with_a_tool_of_one_name_keep_their_calls(server, make_agent, on_server):
    if on_server and server.url.startswith("sqlite"):
        pytest.skip("a file has no loop of its own")
    steps = call("shared_lookup"), say("ok")
    here, there = (
        make_agent(*steps, tools=each, on_server=on_server) for each in (lookup_here, lookup_there)
    )
    async with (
        AgentRuntime(server.url, agents=[here]) as first,
        AgentRuntime(server.url, agents=[there]),
    ):
        results = await asyncio.gather(*(first.run(each.name, "go") for each in [here, there] * 5))
    assert [each.tool_calls[0].result for each in results] == ["here", "there"] * 5


@pytest.mark.conductor_only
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


async def test_namespaces_keep_everything_apart(server, make_agent):
    base = make_agent(call("whoami"), say("ok"))
    asks = {"approval_required": True}

    def runtime_of(name):
        agent = base.replace(tools=[tool(whoami_of(name), **asks)])
        return AgentRuntime(server.url, namespace=f"{name}-{base.name}", agents=[agent])

    async with runtime_of("staging") as staging, runtime_of("live") as live:
        handles = {}
        for each in (staging, live):
            handles[each] = await each.conversation(base.name, "ada").start("go")
            await each.schedule(base.name, "go", cron="@yearly", name="daily")
            assert not (await each.start(base.name, "go", idempotency_key="k")).joined
        for each, name in ((staging, "staging"), (live, "live")):
            await listed_pause(each, handles[each], base)
            own = {run.execution_id for run in await listed(each, 2)}
            assert len(own) == 2
            assert {pause.root_id async for pause in each.pauses()} <= own
            await handles[each].approve()
            assert (await handles[each].wait_for_result()).tool_calls[0].result == name
            assert [one.name for one in await each.schedules()] == ["daily"]
            await each.remove_schedule("daily")
        with pytest.raises(AgentNotFoundError):
            await live.attach(handles[staging].execution_id)
