"""An `Agent` on Conductor behind the host."""

import asyncio
from datetime import timedelta

import msgspec
import pytest
from aiohttp import web

from agentkit_client import (
    AgentConnectionError,
    AgentRunError,
    AgentRuntime,
    Status,
    TokenUsage,
    ToolContext,
)
from agentkit_client.agentkit import HostLimits, create_app
from agentkit_client.testing import call, fail, faults, reply, say
from tests.agentkit.support import (
    invoke,
    parts_of,
    refusal,
    status_at_end,
)
from tests.support.search_index import listed
from tests.support.tools import collect, kinds, recorder


class Verdict(msgspec.Struct):
    guilty: bool


async def test_tools_text_and_usage_arrive(serve, connect, make_agent):
    refund, _ = recorder()
    client = await connect(
        await serve(
            make_agent(call("refund", order_id="42"), say("Refunded"), tools=[refund]), "stream"
        )
    )
    events = await collect(client.stream("Refund 42"))
    assert kinds(events) == ["tool_call", "tool_result", "text", "done"]
    result = events[-1].result
    assert (result.ok, result.text, result.token_usage) == (
        True,
        "Refunded",
        TokenUsage(20, 10, 30),
    )
    assert [(c.args, c.result) for c in result.tool_calls] == [({"order_id": "42"}, "done 42")]


async def test_the_sessions_history_goes_as_messages(server, runtime, host, connect, make_agent):
    refund, _ = recorder()

    def answer(request):
        if "Who am I?" in request.text:
            return say("Ada")
        return say("Noted") if request.calls else call("refund", order_id="42")

    agent = make_agent(answer, tools=[refund])
    client = await connect(await host(agent, runtime=runtime))
    await client.run("I am Ada", session_id="s")
    for user_id in (None, None, "bob"):
        await client.run("Who am I?", session_id="s", user_id=user_id)
    *_, third, other = server.model.requests_to(agent.model)
    assert third.messages[:5] == [
        ("user", "I am Ada"),
        ("assistant", "Noted"),
        ("user", "Who am I?"),
        ("assistant", "Ada"),
        ("user", "Who am I?"),
    ]
    [made] = third.calls
    assert (made.arguments, "done 42" in made.result) == ({"order_id": "42"}, True)
    assert "Ada" not in other.text


@pytest.mark.parametrize(
    ("step", "output_type"),
    [(say('{"guilty": "maybe"}'), Verdict), (reply("", finish="odd"), None)],
)
async def test_an_answer_that_is_not_ok_stays_so(serve, connect, make_agent, step, output_type):
    client = await connect(await serve(make_agent(step, output_type=output_type), "stream"))
    result = await client.run("hi")
    assert (result.ok, result.finish_reason) == (False, "OTHER")


async def test_a_teams_answer_is_not_ok_if_a_member_ran_out_of_turns(serve, connect, make_agent):
    spent = make_agent(call("refund", order_id="1"), tools=recorder()[0], max_turns=1)
    client = await connect(await serve(spent >> make_agent(say("Written")), "stream"))
    result = await client.run("hi")
    assert (result.ok, result.text, result.finish_reason) == (False, "Written", "OTHER")


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (say("Hel", cut_short=True), "MAX_TOKENS"),
        (call("refund", order_id="1"), "TOOL_CALLS"),
        (reply("", finish="odd"), "OTHER"),
    ],
)
async def test_a_basic_reply_is_a_whole_answer_or_an_error(serve, connect, make_agent, step, why):
    agent = make_agent(step, tools=recorder()[0], max_turns=1)
    result = await (await connect(await serve(agent, "basic"))).run("hi", check=False)
    assert (result.ok, result.text) == (False, "")
    assert f"the agent gave no whole answer ({why})" in result.reason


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
        started.set_result(request.match_info["id"])
        await gone.wait()
        return reply

    @web.middleware
    async def notice_the_end(request, handler):
        try:
            return await handler(request)
        finally:
            gone.set()

    server.inject("decide", slow_reply)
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


async def test_a_tools_exception_is_redacted(serve, connect, make_agent):
    async def leaky() -> str:
        raise ValueError("s3cret")

    agent = make_agent(call("leaky"), say("Sorry"), tools=[leaky])
    result = await (await connect(await serve(agent, "stream"))).run("go")
    assert (result.text, result.tool_calls[0].error) == ("Sorry", "The tool failed.")


@pytest.mark.stub_only
async def test_a_shutdown_does_not_wait_for_a_silent_server(
    server, serve, connect, stuck, exits, caplog
):
    agent, reached = stuck
    await (await connect(await serve(agent, limits=HostLimits(shutdown_grace=0.2)))).start("go")
    await reached.get()
    server.inject("*", faults.mute(), times=None)
    await exits.aclose()
    assert "grace ended before the agent had closed" in caplog.text


async def test_a_shutdown_cancels_a_run_and_its_tool(runtime, serve, http, stuck, exits):
    agent, reached = stuck
    reply = await invoke(http, await serve(agent, limits=HostLimits(shutdown_grace=4)))
    execution_id = await reached.get()
    await exits.aclose()
    assert "shutting down" in await reply.text()
    assert await status_at_end(runtime, execution_id) is Status.TERMINATED


async def test_a_session_remembers_a_failed_turn_and_outlives_a_restart(
    serve, connect, http, exits, make_agent, sent
):
    refund, calls = recorder()
    agent = make_agent(call("refund", order_id="70"), fail(), say("Yes"), tools=[refund])
    client = await connect(await serve(agent), app=agent.name)
    assert not (await client.run("Refund 70", user_id="u", session_id="s", check=False)).ok
    await exits.aclose()

    url = await serve(agent)
    sessions = f"{url}/apps/{agent.name}/users/u/sessions"
    assert [each["id"] for each in await (await http.get(sessions)).json()] == ["s"]
    stored = await (await http.get(f"{sessions}/s")).json()
    assert parts_of(stored["events"], "text")[0] == "Refund 70"
    await (await connect(url, app=agent.name)).run("Did I get it?", user_id="u", session_id="s")
    assert ([each.result for each in sent(agent)[-1].calls], calls) == (["done 70"], ["70"])

    await http.delete(f"{sessions}/s")
    assert (await http.get(f"{sessions}/s")).status == 404


async def test_a_paused_session_is_whole_after_a_restart_and_a_prune(
    server, serve, connect, http, exits, make_agent
):
    def model(request):
        is_due = request.messages[-1][1] == "Refund" and not request.tool_results
        return call("refund", order_id="70") if is_due else say("Fine")

    refund, calls = recorder(approval_required=True)
    agent, session = make_agent(model, tools=refund), {"user_id": "u", "session_id": "s"}
    client = await connect(await serve(agent), app=agent.name)
    await (await client.start("Refund", **session)).wait_until_waiting()
    await client.run("Thanks", **session)
    await exits.aclose()

    async with AgentRuntime(server.url) as desk:
        await listed(desk, 2, agent=agent.name)
        assert await desk.prune(timedelta(), agent=agent.name) == []
        url = f"{await serve(agent)}/apps/{agent.name}/users/u/sessions/s"
        assert "adk_request_confirmation" in await (await http.get(url)).text()

        (paused,) = [each async for each in desk.runs(agent=agent.name, status="RUNNING")]
        await (handle := await desk.attach(paused.execution_id)).approve()
        assert ((await handle.wait_for_result()).ok, calls) == (True, ["70"])
        assert (await (await http.get(url)).text()).count("Fine") == 2
        await desk.conversation(agent, "agentkit/u/s").delete()
        assert (await (await http.get(url)).json())["events"] == []
