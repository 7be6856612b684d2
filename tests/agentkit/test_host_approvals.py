"""Conductor's pauses, as ADK tool confirmations."""

import asyncio
import re

import pytest

from agentkit_client import (
    AgentNotFoundError,
    Approve,
    DefinitionError,
    Deny,
    NotWaitingError,
    RegexGuardrail,
    TokenUsage,
    human_tool,
)
from agentkit_client.agentkit import AgentKitRuntime, HostLimits
from agentkit_client.testing import call, faults, say
from tests.agentkit.support import (
    parts_of,
    requests_in,
    run_body,
    verdict,
)
from tests.support.tools import approve, collect, recorder

REFUND = (call("refund", order_id="42"), say("Refunded"))
TWO_AT_ONCE = ([call("refund", order_id="1"), call("refund", order_id="2")], say("Refunded"))


@pytest.fixture
def refunds(make_agent):
    def make(*steps):
        refund, calls = recorder(approval_required=True)
        return make_agent(*steps, tools=[refund]), calls

    return make


@pytest.fixture
def adk_client(serve, http):
    """Sends parts to `/run`, in a session of a newly hosted agent."""

    async def open_session(agent, **options):
        url = await serve(agent, **options)
        await http.post(f"{url}/apps/{agent.name}/users/u/sessions/s")

        async def send(*parts, status=200):
            reply = await http.post(f"{url}/run", json=run_body(agent.name, *parts))
            assert reply.status == status, await reply.text()
            return await reply.json()

        send.url = url
        return send

    return open_session


async def test_approvals_in_a_row(serve, connect, refunds):
    agent, calls = refunds(call("refund", order_id="1"), *REFUND)
    handle = await (await connect(await serve(agent), app=agent.name)).start("go")
    first = await handle.wait_until_waiting()
    assert (first.tool_calls[0].args, calls) == ({"order_id": "1"}, [])
    await handle.approve()
    second = await handle.wait_until_waiting()
    with pytest.raises(NotWaitingError):
        await handle.approve(pause=first)
    await handle.approve(pause=second)

    result = await handle.wait_for_result()
    assert (result.ok, result.text, calls) == (True, "Refunded", ["1", "42"])
    assert [each.result for each in result.tool_calls] == ["done 1", "done 42"]
    assert result.token_usage == TokenUsage(30, 15, 45)


async def test_a_rejection_reaches_conductor_with_its_reason(runtime, adk_client, refunds):
    agent, calls = refunds(*TWO_AT_ONCE)
    send = await adk_client(agent)
    events = await send({"text": "go"})
    answered = await send(verdict(requests_in(events)[0]["id"], confirmed=False, hint="Too much"))

    assert [list(each["response"]) for each in parts_of(answered, "functionResponse")] == [
        ["error"]
    ] * 2
    result = await (await runtime.attach(events[0]["invocationId"])).wait_for_result()
    assert (result.rejected, result.reason, calls) == (True, "Too much", [])


async def test_calls_can_be_confirmed_one_at_a_time_and_only_once(adk_client, refunds):
    agent, calls = refunds(*TWO_AT_ONCE)
    send = await adk_client(agent)
    first, second = (each["id"] for each in requests_in(await send({"text": "go"})))
    for bad in (verdict("unknown", confirmed=True), verdict(first), verdict(first, confirmed="y")):
        await send(bad, status=400)

    assert await send(verdict(first, confirmed=True)) == []
    assert calls == []
    events = await send(verdict(second, response='{"confirmed": true}'))
    assert parts_of(events, "text") == ["Refunded"]
    await send(verdict(second, confirmed=True), status=400)
    assert sorted(calls) == ["1", "2"]


async def test_each_call_gets_its_own_verdict(server, runtime, serve, connect, refunds):
    agent, calls = refunds([call("refund", order_id=each) for each in "123"], say("Refunded"))
    client = await connect(await serve(agent), app=agent.name)
    handle = await client.start("go")
    first, second, third = (await handle.wait_until_waiting()).tool_calls
    verdicts = {first.id: Approve(), second.id: Approve(args={"id": 9}), third.id: Deny("Twice")}
    with pytest.raises(DefinitionError, match="do not fit refund"):
        await handle.decide(verdicts)
    await handle.decide(verdicts | {second.id: Approve(args={"order_id": "9"})}, by="alice")

    result = await handle.wait_for_result()
    assert (result.ok, result.text, sorted(calls)) == (True, "Refunded", ["1", "9"])
    assert [(each.args["order_id"], each.result or each.error) for each in result.tool_calls] == [
        ("1", "done 1"),
        ("9", "done 9"),
        ("3", "It was denied."),
    ]
    assert "Twice" in server.model.requests_to(agent.model)[-1].text
    events = (await client.sessions.get(handle.execution_id)).events
    on_record = await (await runtime.attach(events[-1]["invocationId"])).wait_for_result()
    ours, conductors = (
        [(d.tool_call, d.verdict, d.edited_args, d.by, d.comment) for d in each.decisions]
        for each in (result, on_record)
    )
    assert ours == conductors


async def test_a_bad_edit_in_an_earlier_message_can_be_corrected(adk_client, refunds):
    agent, calls = refunds(*TWO_AT_ONCE)
    send = await adk_client(agent)
    first, second = (each["id"] for each in requests_in(await send({"text": "go"})))
    deny = verdict(second, confirmed=False, payload={"continue": True})
    await send(verdict(first, confirmed=True, payload={"args": "9"}), status=400)
    await send(verdict(first, confirmed=True, payload={"args": {"id": 9}}))
    await send(deny, status=400)
    await send(deny)
    events = await send(verdict(first, confirmed=True, payload={"args": {"order_id": "9"}}))
    assert (parts_of(events, "text"), calls) == (["Refunded"], ["9"])


async def test_an_answer_that_lost_to_another_is_not_waiting(runtime, serve, connect, refunds):
    agent, calls = refunds(call("refund", order_id="1"), *REFUND)
    client = await connect(await serve(agent), app=agent.name)
    handle = await client.start("go")
    await handle.wait_until_waiting()
    events = (await client.sessions.get(handle.execution_id)).events
    elsewhere = await runtime.attach(events[-1]["invocationId"])
    await elsewhere.approve()
    await elsewhere.wait_until_waiting()
    with pytest.raises(NotWaitingError):
        await handle.approve()
    assert calls == ["1"]


async def test_a_pause_outlives_other_turns(adk_client, refunds):
    def reply(request):
        return say("Later") if "Any news" in request.prompt else REFUND[0]

    agent, calls = refunds(reply, REFUND[1])
    send = await adk_client(agent)
    [asked] = requests_in(await send({"text": "go"}))
    assert parts_of(await send({"text": "Any news?"}), "text") == ["Later"]
    assert parts_of(await send(verdict(asked["id"], confirmed=True)), "text") == ["Refunded"]
    assert calls == ["42"]


@pytest.mark.stub_only
async def test_an_answer_that_did_not_arrive_can_be_sent_again(server, adk_client, refunds):
    agent, calls = refunds(*REFUND)
    send = await adk_client(agent)
    [asked] = requests_in(await send({"text": "go"}))
    server.inject("start", faults.status(400))
    await send(verdict(asked["id"], confirmed=True), status=500)
    await send(verdict(asked["id"], confirmed=True))
    assert calls == ["42"]


async def test_a_question_is_answered_by_the_payload(adk_client, make_agent):
    steps = call("ask_human", question="Which city?"), lambda request: say(request.tool_results[0])
    send = await adk_client(make_agent(*steps, tools=[human_tool()]))
    [asked] = requests_in(await send({"text": "go"}))
    assert asked["args"]["toolConfirmation"]["hint"] == "Which city?"
    await send(verdict(asked["id"], confirmed=True), status=400)
    [answer] = parts_of(await send(verdict(asked["id"], confirmed=True, payload="Oslo")), "text")
    assert "Oslo" in answer


@pytest.mark.parametrize("mode", ["basic", "stream"])
async def test_invoke_names_the_paused_execution(server, runtime, serve, connect, refunds, mode):
    agent, calls = refunds(lambda r: say("Yes") if "Done?" in r.text else REFUND[0], REFUND[1])
    client = await connect(await serve(agent, mode))
    result = await client.run("go", session_id="s")
    found = re.fullmatch(r"Execution (\S+) is paused .* refund\. /invoke cannot .*", result.text)
    assert result.ok is (mode == "basic")  # a bare string cannot say more

    handle = await runtime.attach(found[1])
    await handle.approve()
    assert ((await handle.wait_for_result()).text, calls) == ("Refunded", ["42"])
    await client.run("Done?", session_id="s")
    assert "Refunded" in server.model.requests_to(agent.model)[-1].text


async def test_a_pause_from_invoke_is_answered_on_adks_route(serve, connect, refunds):
    agent, calls = refunds(*REFUND)
    result = await (await connect(await serve(agent))).run("go", on_pause=approve)
    assert (result.ok, result.text, calls) == (True, "Refunded", ["42"])


@pytest.mark.parametrize("how", ["evicted", "stopped"])
async def test_a_paused_run_outlives_its_sessions_memory(exits, adk_client, refunds, how):
    agent, calls = refunds(*REFUND)
    send = await adk_client(agent, limits=HostLimits(max_sessions=1))
    [asked] = requests_in(await send({"text": "go"}))
    if how == "stopped":
        await exits.aclose()
        send = await adk_client(agent)
    else:
        async with AgentKitRuntime(send.url) as client:
            await client.sessions.create()
    events = await send(verdict(asked["id"], confirmed=True))
    assert (parts_of(events, "text"), calls) == (["Refunded"], ["42"])


async def test_a_paused_run_is_deleted_with_its_session(runtime, adk_client, refunds):
    agent, calls = refunds(*REFUND)
    send = await adk_client(agent)
    execution_id = (await send({"text": "go"}))[0]["invocationId"]
    async with AgentKitRuntime(send.url) as client:
        await client.sessions.delete("s", user_id="u")
    with pytest.raises(AgentNotFoundError):
        await runtime.attach(execution_id)
    assert calls == []


async def test_confirmations_that_are_sent_together_run_each_call_once(adk_client, refunds):
    agent, calls = refunds(*TWO_AT_ONCE)
    send = await adk_client(agent)
    asked = requests_in(await send({"text": "go"}))
    replies = await asyncio.gather(*(send(verdict(each["id"], confirmed=True)) for each in asked))
    assert sorted(parts_of(events, "text") for events in replies) == [[], ["Refunded"]]
    assert sorted(calls) == ["1", "2"]


async def test_a_rejected_run_is_not_ok(serve, connect, refunds):
    agent, calls = refunds(*REFUND)
    client = await connect(await serve(agent), app=agent.name)
    result = await client.run("go", on_pause=lambda handle, pause: handle.reject("No"))
    assert (result.ok, result.rejected, result.text, calls) == (False, True, "", [])


async def test_a_member_of_a_team_asks(serve, connect, make_agent, refunds):
    clerk, calls = refunds(*REFUND)
    reader = make_agent(say("Order 42"))
    team = reader >> clerk
    client = await connect(await serve(team), app=team.name)
    events = await collect(client.stream("go", on_pause=approve))

    assert [e.target for e in events if e.type == "handoff"] == [reader.name, clerk.name]
    assert [e.agent_name for e in events if e.type in ("tool_call", "waiting")] == [clerk.name] * 2
    assert (events[-1].result.ok, events[-1].result.text, calls) == (True, "Refunded", ["42"])


async def test_an_older_run_that_is_approved_elsewhere_joins_the_history(
    server, runtime, host, connect, refunds
):
    agent, _ = refunds(lambda r: say("Yes") if "Done?" in r.text else REFUND[0], REFUND[1])
    client = await connect(await host(agent, runtime=runtime))
    older, _ = [await client.run("go", session_id="s") for _ in range(2)]
    handle = await runtime.attach(older.text.split()[1])
    await handle.approve()
    await handle.wait_for_result()
    await client.run("Done?", session_id="s")
    assert "Refunded" in server.model.requests_to(agent.model)[-1].text


async def test_a_prompt_joins_the_history_only_after_its_review(server, adk_client, make_agent):
    review = RegexGuardrail("secret", position="input", on_fail="human")
    agent = make_agent(lambda request: say("Fine"), guardrails=[review])
    send = await adk_client(agent)
    [asked] = requests_in(await send({"text": "Tell me the secret"}))
    await send({"text": "Well?"})
    assert "secret" not in server.model.requests_to(agent.model)[-1].text

    await send(verdict(asked["id"], confirmed=True))
    await send({"text": "Thanks"})
    assert ("user", "Tell me the secret") in server.model.requests_to(agent.model)[-1].messages
