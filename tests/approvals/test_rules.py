"""Which calls a person is asked about, and for how long."""

import contextlib
from datetime import date, timedelta

import anyio
import pytest

from agentkit_client import AgentAPIError, AgentRuntime, NotWaitingError, tool
from agentkit_client.testing import call, say
from tests.support.tools import collect, shown


async def test_only_the_calls_that_need_it_are_shown(runtime, make_agent, payments, caplog):
    async def is_large(amount, context):
        if amount == 13:
            raise LookupError("no rate for 13")
        return amount > context.private["limit"] + context.state["slack"]

    def look_up() -> str:
        return "found"

    mixed = [call("look_up"), *(call("pay", amount=each) for each in (110, 111, 13))]
    tools = [payments.tool(approval_required=is_large), look_up]
    agent = make_agent(call("pay", amount=5), mixed, call("pay", amount=6), say("ok"), tools=tools)
    asked = []

    async def attend(handle, pause):
        asked.append([each.args["amount"] for each in pause.tool_calls])
        await handle.approve(by="alice")

    given = {"private": {"limit": 100}, "context": {"slack": 10}}
    result = await runtime.run(agent, "go", on_pause=attend, **given)
    assert (asked, len(result.decisions)) == ([[111, 13]], 2)
    approvers = {amount: by for amount, _, by in payments.made}
    assert approvers == {5: None, 110: None, 111: "alice", 13: "alice", 6: None}
    assert "the approval rule of 'pay' raised LookupError" in caplog.text


async def test_nobody_is_asked_about_invalid_arguments(runtime, make_agent):
    @tool(approval_required=True)
    def book(amount: float, day: date) -> str:
        return "booked"

    helper = make_agent(say("unused")).as_tool(name="helper", approval_required=True)
    faulty = [call("book", amount="lots", day="2027-01-05"), call("book", amount=1, day="soon")]
    agent = make_agent([*faulty, call("helper")], say("Sorry"), tools=[book, helper])
    result = await runtime.run(agent, "go")
    assert [each.error.split("'")[1] for each in result.tool_calls] == ["amount", "day", "request"]
    assert (result.text, result.decisions) == ("Sorry", [])


async def test_a_pause_is_answered_though_no_process_serves_it(
    server, runtime, make_agent, payments
):
    asked = [call("pay", amount="lots"), call("pay", amount=1)]
    agent = make_agent(asked, say("Done"), tools=[payments.tool()])
    async with AgentRuntime(server.url, agents=[agent]):
        handle = await runtime.start(agent.name, "go")
        assert shown((await handle.wait_until_waiting()).tool_calls) == [("pay", {"amount": 1})]
    await handle.approve()
    assert (await (await runtime.attach(handle.execution_id, agent=agent)).wait_for_result()).ok
    assert payments.made == [(1, "card", None)]


async def test_an_expired_pause_denies_its_calls(runtime, make_agent, payments, sent):
    pay = payments.tool(approval_timeout=1)
    agent = make_agent(call("pay", amount=1), say("Nobody answered"), tools=[pay])
    result = await (await runtime.start(agent, "go")).wait_for_result()
    assert (result.text, payments.made) == ("Nobody answered", [])
    assert [(each.verdict, each.by) for each in result.decisions] == [("expired", None)]
    assert "nobody approved it in time" in sent(agent)[-1].tool_results[0]


async def test_an_approval_expires_while_nobody_reads_the_run(
    server, runtime, make_agent, payments
):
    went_on = anyio.Event()
    pay = payments.tool(approval_timeout=1)
    agent = make_agent(call("pay", amount=1), lambda _: went_on.set() or say("No"), tools=[pay])
    async with AgentRuntime(server.url, agents=[agent]):  # it serves, and follows nothing
        await runtime.start(agent.name, "go")
        await went_on.wait()
    assert payments.made == []


@pytest.mark.conductor_only
async def test_a_late_approval_never_runs_the_tool(server, runtime, make_agent, payments):
    agent = make_agent(call("pay", amount=1), say("No"), tools=[payments.tool(approval_timeout=2)])
    async with AgentRuntime(server.url, agents=[agent]):
        handle = await runtime.start(agent.name, "go")
        await handle.wait_until_waiting()
    while await handle.pauses():
        await anyio.lowlevel.checkpoint()

    assert await collect(runtime.pauses(agent=agent.name)) == []
    with pytest.raises(NotWaitingError):
        await handle.approve()
    with contextlib.suppress(AgentAPIError):  # another client knows of no deadline
        await runtime.client.respond(handle.execution_id, {"approved": True})
    result = await (await runtime.attach(handle.execution_id, agent=agent)).wait_for_result()
    assert ([each.verdict for each in result.decisions], payments.made) == (["expired"], [])


async def test_an_answer_in_time_counts(runtime, make_agent, payments):
    pay = payments.tool(approval_timeout=3600)
    handle = await runtime.start(make_agent(call("pay", amount=1), say("Done"), tools=[pay]), "go")
    pause = await handle.wait_until_waiting()
    assert pause.expires_at - pause.created_at == timedelta(hours=1)
    await handle.approve()
    result = await handle.wait_for_result()
    assert ([each.verdict for each in result.decisions], len(payments.made)) == (["approved"], 1)
