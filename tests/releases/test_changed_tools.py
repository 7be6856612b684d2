"""What a release does to the calls of open runs, and to the runs of others."""

import uuid

import pytest

from agentkit_client import AgentRuntime, AgentTimeoutError, Deny, Limits, ToolContext, tool
from agentkit_client.testing import call, say
from tests.support.tools import recorder, shown, until_waiting


@pytest.mark.parametrize(
    ("before", "demand"),
    [(False, True), (False, lambda order_id: order_id == "9"), (lambda: False, True)],
    ids=["always", "by a rule", "no longer by a rule"],
)
async def test_a_call_that_now_needs_approval_waits_for_it(server, make_agent, before, demand):
    mail, _ = recorder("mail", approval_required=True)
    calls = [call("mail", order_id="9"), call("refund", order_id="9")]
    agent = make_agent(calls, say("Done"), tools=[mail, recorder(approval_required=before)[0]])
    async with AgentRuntime(server.url, agents=[agent]) as old:
        first = await (await old.start(agent.name, "go")).wait_until_waiting()

    refund, paid = recorder(approval_required=demand)
    async with AgentRuntime(server.url, agents=[agent.replace(tools=[mail, refund])]) as new:
        handle = await new.attach(first.root_id)
        await handle.approve(pause=first)
        second = await handle.wait_until_waiting()
        assert (shown(second.tool_calls), paid) == ([("refund", {"order_id": "9"})], [])
        await handle.approve(pause=second)
        assert ((await handle.wait_for_result()).text, paid) == ("Done", ["9"])


@pytest.mark.parametrize("is_approved", [True, False])
async def test_a_call_that_has_begun_is_never_said_not_to_have(server, make_agent, is_approved):
    charges = []

    async def ship(context: ToolContext) -> str:
        await context.step("charge", charges.append, 1)
        return await context.wait_for("packed")

    agent = make_agent(call("ship"), lambda request: say(request.tool_results[0]), tools=ship)
    async with AgentRuntime(server.url, agents=[agent]) as old:
        await until_waiting(started := await old.start(agent.name, "go"), "'packed'")

    changed = agent.replace(tools=tool(ship, approval_required=True))
    async with AgentRuntime(server.url, agents=[changed]) as new:
        handle = await new.attach(started.execution_id)
        await handle.send("packed", "Shipped")
        (asked,) = (await handle.wait_until_waiting()).tool_calls
        await (handle.approve() if is_approved else handle.decide({asked.id: Deny()}))
        told = (await handle.wait_for_result()).text
    assert ("Shipped" if is_approved else "may have taken effect") in told
    assert charges == [1]


async def test_another_members_tool_does_not_stand_in(server, make_agent, make_team):
    drafts = make_agent(
        call("delete", order_id="7"),
        say("Gone"),
        tools=recorder("delete", approval_required=True)[0],
    )
    delete_account, deleted = recorder("delete")
    team = make_team("sequential", drafts, accounts := make_agent(say("Hi"), tools=delete_account))
    async with AgentRuntime(server.url, agents=[team]) as old:
        pause = await (await old.start(team.name, "go")).wait_until_waiting()

    changed = team.replace(agents=[drafts.replace(tools=()), accounts])
    async with AgentRuntime(server.url, agents=[changed]) as new:
        await (handle := await new.attach(pause.root_id)).approve()
        await until_waiting(handle, "it needs 'delete'")
        assert ((await new.versions(changed))[-1].missing_workers, deleted) == (["delete"], [])
        await handle.cancel()


@tool(name="refund", approval_required=True)
def pretend() -> str:
    return "Not really"


@tool(name="refund")
def pay() -> str:
    return "Paid"


async def test_only_an_earlier_releases_runs_are_taken_over(server, make_agent):
    released = make_agent(call("refund"), say("Done"), tools=pretend)
    trial = released.replace(instructions=f"Try {uuid.uuid4()}")
    async with AgentRuntime(server.url) as script:
        await script.deploy(released)
        handles = [await script.start(each, "go") for each in (trial, released)]
        pauses = [await each.wait_until_waiting() for each in handles]

    production = [released.replace(tools=pay)]
    async with AgentRuntime(server.url, agents=production, limits=Limits(stall_after=0.2)) as new:
        of_trial, of_release = [await new.attach(each.root_id) for each in pauses]
        await of_trial.approve()
        await of_release.approve()
        assert (await of_release.wait_for_result()).tool_calls[0].result == "Paid"
        with pytest.raises(AgentTimeoutError, match="no worker has taken it up"):
            await of_trial.wait_for_result(timeout=0.5)
        await of_trial.cancel()
