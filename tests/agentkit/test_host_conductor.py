"""An `Agent` on Conductor behind the host."""

import asyncio
import json
import re

import pytest
from aiohttp import web

from agentkit_client import (
    AgentConnectionError,
    AgentRunError,
    AgentRuntime,
    NotWaitingError,
    Status,
    TokenUsage,
    ToolContext,
    human_tool,
)
from agentkit_client.agentkit import AgentKitRuntime, HostLimits, create_app
from agentkit_client.testing import call, faults, say
from tests.agentkit.support import invoke, parts_of, refusal, requests_in, run_body, verdict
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
def serve(runtime, exits, server, monkeypatch, listen):
    """The host gets a runtime of its own, so `runtime` is an onlooker that serves no tool."""
    monkeypatch.setenv("CONDUCTOR_SERVER_URL", server.url)
    return lambda agent, mode="server", **options: listen(create_app(agent, mode, **options))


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


async def status_at_end(runtime, execution_id):
    return (await (await runtime.attach(execution_id)).wait_for_result(check=False)).status


async def test_tools_text_and_usage_arrive(serve, connect, make_agent):
    refund, _ = recorder()
    client = await connect(await serve(make_agent(*REFUND, tools=[refund]), "stream"))
    events = await collect(client.stream("Refund 42"))
    assert [event.type for event in events] == ["tool_call", "tool_result", "text", "done"]
    result = events[-1].result
    assert (result.ok, result.text, result.token_usage) == (
        True,
        "Refunded",
        TokenUsage(20, 10, 30),
    )
    assert [(c.args, c.result) for c in result.tool_calls] == [({"order_id": "42"}, "done 42")]


async def test_the_sessions_history_reaches_the_model(server, runtime, host, connect, make_agent):
    agent = make_agent(say("Noted"))
    client = await connect(await host(agent, runtime=runtime))
    await client.run("I am Ada", session_id="s")
    await client.run("Who am I?", session_id="s")
    await client.run("Who am I?", session_id="s", user_id="bob")
    _, second, other = server.model.requests_to(agent.model)
    assert re.search("I am Ada.*Noted.*Who am I", second.text, re.DOTALL)
    assert "Ada" not in other.text


async def test_an_answer_that_was_cut_short_says_so(serve, connect, make_agent):
    client = await connect(await serve(make_agent(say("Hel", cut_short=True)), "stream"))
    result = await client.run("hi")
    assert (result.ok, result.text, result.finish_reason) == (False, "Hel", "MAX_TOKENS")


@pytest.fixture
def stuck(make_agent):
    """An agent whose tool never returns, and a queue of the executions that have reached it."""
    reached = asyncio.Queue()

    async def wait(context: ToolContext) -> str:
        reached.put_nowait(context.execution_id)
        return await asyncio.Future()

    return make_agent(call("wait"), say("Never"), tools=[wait]), reached


@pytest.fixture
async def impatient(server):
    async with AgentRuntime(server.url, shutdown_grace=0) as runtime:
        yield runtime


@pytest.mark.parametrize("mode", ["basic", "stream"])
async def test_a_disconnect_cancels_the_run(impatient, host, connect, stuck, mode):
    agent, reached = stuck
    handle = await (await connect(await host(agent, mode, runtime=impatient))).start("go")
    execution_id = await reached.get()
    await handle.cancel()
    assert await status_at_end(impatient, execution_id) is Status.TERMINATED


async def test_a_run_that_ends_badly_is_a_redacted_failure(impatient, host, connect, stuck):
    agent, reached = stuck
    handle = await (await connect(await host(agent, "stream", runtime=impatient))).start("go")
    await (await impatient.attach(await reached.get())).cancel("s3cret")
    with pytest.raises(AgentRunError, match="InvocationError") as raised:
        await handle.wait_for_result()
    assert "s3cret" not in str(raised.value)


@pytest.mark.stub_only
async def test_a_disconnect_during_the_start_leaves_no_run(
    server, impatient, listen, connect, stuck
):
    started, gone = asyncio.Future(), asyncio.Event()

    async def slow_reply(request, handler):
        reply = await handler(request)
        started.set_result(json.loads(reply.body)["executionId"])
        await gone.wait()
        return reply

    @web.middleware
    async def notice_the_end(request, handler):
        try:
            return await handler(request)
        finally:
            gone.set()

    server.inject("start", slow_reply)
    app = create_app(stuck[0], runtime=impatient)
    app.middlewares.append(notice_the_end)
    handle = await (await connect(await listen(app))).start("go")
    await started
    await handle.cancel()
    assert await status_at_end(impatient, started.result()) is Status.TERMINATED


@pytest.mark.stub_only
async def test_a_failure_before_streaming_is_500(server, serve, http, make_agent):
    url = await serve(make_agent(say("Hi")), "stream")
    server.inject("start", faults.status(403))
    assert await refusal(await invoke(http, url)) == (500, "InvocationError")


@pytest.mark.stub_only
async def test_an_unreachable_conductor_fails_the_start_up(server, serve, make_agent):
    server.inject("*", faults.reset(), times=None)
    with pytest.raises(AgentConnectionError):
        await serve(make_agent(say("Hi")))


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
    server.inject("respond", faults.status(502))
    await send(verdict(asked["id"], confirmed=True), status=500)
    await send(verdict(asked["id"], confirmed=True))
    assert calls == ["42"]


@pytest.mark.live_only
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
    agent, calls = refunds(lambda r: say("Yes") if "Done?" in r.prompt else REFUND[0], REFUND[1])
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


@pytest.mark.parametrize("how", ["evicted", "deleted", "stopped"])
async def test_a_paused_run_ends_with_its_session(runtime, exits, adk_client, refunds, how):
    agent, calls = refunds(*REFUND)
    send = await adk_client(agent, limits=HostLimits(max_sessions=1))
    execution_id = (await send({"text": "go"}))[0]["invocationId"]
    assert (await (await runtime.attach(execution_id)).status()).is_waiting

    if how == "stopped":
        await exits.aclose()
    else:
        async with AgentKitRuntime(send.url) as client:
            sessions = client.sessions
            await (sessions.create() if how == "evicted" else sessions.delete("s", user_id="u"))
    assert (await status_at_end(runtime, execution_id), calls) == (Status.TERMINATED, [])
