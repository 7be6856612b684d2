"""The open pauses of all runs."""

import pytest

from agentkit_client import AgentRuntime, DefinitionError, human_tool
from agentkit_client.testing import call, say, skip_time
from tests.support.search_index import listed_pause
from tests.support.tools import collect


async def paused(runtime, agent):
    handle = await runtime.start(agent, "go")
    return handle, await listed_pause(runtime, handle, agent)


async def test_it_lists_what_handles_show(server, runtime, make_agent, make_team, payments):
    payer = make_agent(call("pay", amount=1), say("Done"), tools=[payments.tool()])
    asker = make_agent(call("ask_human", question="Where?"), say("Done"), tools=[human_tool()])
    team = make_team("sequential", make_team("sequential", payer))
    handles, pauses = zip(*[await paused(runtime, a) for a in (payer, asker, team)], strict=True)
    roots = {each.root_id for each in pauses}

    async with AgentRuntime(server.url) as desk:

        async def inbox(agent=None):
            return [each async for each in desk.pauses(agent=agent) if each.root_id in roots]

        assert await inbox(payer.name) == [pauses[0], pauses[2]]
        assert await inbox(f" {team.name} ") == [pauses[2]]
        assert await inbox(asker.name) == [pauses[1]]
        assert (pauses[1].question, bool(pauses[1].created_at)) == ("Where?", True)
        assert await inbox(payer.name[:-1]) == []

        await (await desk.attach(pauses[0].root_id)).approve(pause=pauses[0])
        await handles[2].cancel()
        assert await inbox(payer.name) == []
        await handles[1].cancel()


@pytest.mark.file_only
async def test_pages_skip_nothing_while_they_are_answered(runtime, make_agent, payments):
    agent = make_agent(call("pay", amount=1), say("Done"), tools=[payments.tool()])
    handles = [await runtime.start(agent, "go") for _ in range(130)]
    while len(await collect(runtime.pauses())) < len(handles):
        pass
    by_run = {handle.execution_id: handle for handle in handles}

    async for pause in runtime.pauses():
        await by_run.pop(pause.root_id).cancel()
    assert by_run == {}


@pytest.mark.stub_only
async def test_a_blank_name_is_no_filter(runtime):
    with pytest.raises(DefinitionError, match="not an agent's name"):
        await collect(runtime.pauses(agent=" "))


@pytest.mark.every_store
async def test_a_pause_is_listed_while_another_member_works(
    runtime, make_agent, make_team, payments, gate
):
    payer = make_agent(call("pay", amount=1), say("Paid"), tools=[payments.tool()])
    team = make_team("parallel", payer, make_agent(gate.step(say("Slow"))), synthesize=False)
    handle, pause = await paused(runtime, team)
    assert await collect(runtime.pauses(agent=payer.name)) == [pause]
    await handle.approve()
    assert await collect(runtime.pauses(agent=payer.name)) == []
    gate.open()
    assert (await handle.wait_for_result()).ok


async def test_a_pause_that_was_given_up_leaves_the_inbox(runtime, make_agent, payments, gate):
    payer = make_agent(call("pay", amount=1), tools=[payments.tool()], timeout=1)
    agent = make_agent(call(payer.name, request="Pay"), gate.step(say("Sorry")), tools=payer)
    handle = await runtime.start(agent, "go")
    await gate.reached.wait()
    while await collect(runtime.pauses(agent=agent.name)):
        pass
    gate.open()
    assert "timed out" in (await handle.wait_for_result()).tool_calls[0].error


@pytest.mark.file_only
async def test_a_retry_gives_a_member_its_time_anew(runtime, make_agent, make_team, payments):
    payer = make_agent(call("pay", amount=1), say("Paid"), tools=[payments.tool()], timeout=600)
    handle = await runtime.start(make_team("sequential", payer), "go", max_duration=300)
    await skip_time(handle, 3600)
    assert (await handle.wait_for_result(check=False)).status == "TIMED_OUT"
    await handle.retry()
    await handle.wait_until_waiting()
    await handle.approve()
    assert (await handle.wait_for_result()).text == "Paid"
