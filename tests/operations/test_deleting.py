"""Listing conversations, and erasing what is stored."""

import asyncio
import uuid
from datetime import timedelta
from functools import partial

import pytest
from aiohttp import web

from agentkit_client import (
    AgentNotFoundError,
    AgentRuntime,
    DefinitionError,
    File,
    ToolContext,
    UnsupportedError,
    pdf_tool,
    tool,
)
from agentkit_client.testing import call, fail, say
from tests.support.database import has_text, holds_text
from tests.support.gateway import gateway, pass_on
from tests.support.search_index import listed, listed_pause
from tests.support.tools import approve, collect, recorder

NOW = timedelta()


async def test_a_users_conversations_are_listed_and_deleted(runtime, make_agent, sent):
    agent = make_agent(say("Hi"))
    for name in ("user-7/a", "user-70/a", "user-7/b", "user-7/a"):
        await runtime.conversation(agent, name).run(f"From {name}")
    await listed(runtime, 4, agent=agent.name)
    chats = await collect(runtime.conversations(agent, prefix="user-7/"))
    assert [each.id for each in chats] == ["user-7/a", "user-7/b"]

    for chat in chats * 2:
        await chat.delete()
    assert [each.id async for each in runtime.conversations(agent)] == ["user-70/a"]
    await chats[0].run("Anew")
    assert sent(agent)[-1].messages == [("user", "Anew")]


async def test_a_deleted_turn_leaves_no_trace(server, runtime, make_agent, make_team, sent):
    secret = uuid.uuid4().hex

    def scan(order_id: str) -> list:
        return [order_id, File(secret.encode(), "text/plain")]

    def model(request):
        is_due = request.prompt == secret and not request.tool_results
        return call("scan", order_id=secret) if is_due else say(f"re {request.prompt}")

    member = make_agent(model, tools=tool(scan, approval_required=True))
    chat = runtime.conversation(make_team("sequential", member), "ada")
    await chat.run("first")
    doomed = await runtime.attach((await chat.run(secret, on_pause=approve)).execution_id)
    await chat.run("third")
    assert await holds_text(server, secret)

    await doomed.delete()
    await chat.run("fourth")
    assert [text for role, text in sent(member)[-1].messages if role == "user"] == [
        "first",
        "third",
        "fourth",
    ]
    assert not await holds_text(server, secret)
    with pytest.raises(AgentNotFoundError):
        await runtime.attach(doomed.execution_id)


async def test_an_open_run_is_not_deleted(runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    chat = runtime.conversation(
        make_agent(call("refund", order_id="1"), say("Done"), tools=refund), "ada"
    )
    handle = await chat.start("go")
    await handle.wait_until_waiting()
    for delete in (handle.delete, chat.delete):
        with pytest.raises(UnsupportedError, match="cancel"):
            await delete()
    await handle.approve()
    assert (await handle.wait_for_result()).text == "Done"


async def test_pruning_spares_open_runs_and_live_conversations(runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(
        lambda each: say("Hi") if each.prompt == "hi" else call("refund", order_id="1"),
        tools=refund,
    )
    over, live = runtime.conversation(agent, "over"), runtime.conversation(agent, "live")
    ended = [await each("hi") for each in (over.run, over.run, partial(runtime.run, agent))]
    await live.run("hi")
    waiting = [await live.start("wait"), await runtime.start(agent, "wait")]
    await listed(runtime, 4, agent=agent.name, status="COMPLETED")

    assert await runtime.prune(timedelta(hours=1), agent=agent.name) == []
    assert await runtime.prune(NOW, agent=agent.name) == [each.execution_id for each in ended]
    assert (await over.history(), len(await live.history())) == ([], 3)
    for handle in waiting:
        assert await handle.wait_until_waiting()
        await handle.cancel()
    with pytest.raises(DefinitionError, match="timedelta"):
        await runtime.prune(30)


async def test_a_paused_turn_is_not_shown_what_was_deleted_meanwhile(runtime, make_agent, sent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(say("Hi"), call("refund", order_id="1"), say("Paid"), tools=refund)
    chat = runtime.conversation(agent, "ada")
    await (first := await chat.start("A secret")).wait_for_result()
    await (second := await chat.start("Refund")).wait_until_waiting()
    await listed_pause(runtime, second, agent)
    await first.delete()
    await second.approve()
    await second.wait_for_result()
    assert "A secret" not in sent(agent)[-1].text


@pytest.mark.file_only
async def test_what_on_full_context_kept_of_a_turn_is_no_copy(server, runtime, make_agent):
    secret, full = uuid.uuid4().hex, fail("maximum context length exceeded")
    steps = say("Hi"), say("Noted"), full, say("Bye")
    chat = runtime.conversation(make_agent(*steps, on_full_context=lambda all_: all_[-3:]), "ada")
    await chat.run("Hello")
    await (told := await chat.start(secret)).wait_for_result()
    await chat.run("Goodbye")
    await told.delete()
    assert not await holds_text(server, secret)


@pytest.mark.live_only
async def test_the_servers_own_tasks_are_deleted_with_their_run(server, runtime, make_agent):
    secret = uuid.uuid4().hex
    agent = make_agent(call("generate_pdf", markdown=secret), say("Done"), tools=pdf_tool())
    await (handle := await runtime.start(agent, "go")).wait_for_result()
    assert await holds_text(server, secret)
    await handle.delete()
    assert not await holds_text(server, secret)


@pytest.mark.every_store
async def test_a_key_that_is_used_again_shares_nothing_with_the_deleted_run(
    server, runtime, make_agent
):
    @tool(approval_required=True)
    def refund(order_id: str, context: ToolContext) -> str:
        return context.call_id

    def model(request):
        return say("Paid") if request.tool_results else call("refund", order_id=request.prompt)

    agent = make_agent(model, tools=refund)
    old = await runtime.start(agent, "OLD", idempotency_key="ticket")
    before = await old.wait_until_waiting()
    async with AgentRuntime(server.url) as other:
        await (handle := await other.attach(old.execution_id)).cancel()
        await handle.delete()
        new = await runtime.start(agent, "NEW", idempotency_key="ticket")
        pause = await new.wait_until_waiting()
        assert (pause.tool_calls[0].args, pause.id == before.id) == ({"order_id": "NEW"}, False)
    with pytest.raises(AgentNotFoundError):
        await old.status()
    await new.approve()
    (made,) = (await new.wait_for_result()).tool_calls
    assert made.result == pause.tool_calls[0].id != before.tool_calls[0].id


@pytest.mark.live_only
@pytest.mark.parametrize(
    ("write", "arrives"), [("step", "after"), ("step", "during"), ("signal", "after")]
)
async def test_a_write_that_a_delete_overtakes_leaves_no_trace(
    server, make_agent, gate, write, arrives
):
    secret = uuid.uuid4().hex
    is_sent, may_arrive, has_arrived = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def start(request):
        if not has_text(await request.text(), secret if write == "step" else ":letter:"):
            return await pass_on(server, request)
        is_sent.set()
        await may_arrive.wait()
        reply = await pass_on(server, request)
        has_arrived.set()
        return reply

    async def remove(request):
        if arrives == "during" and request.match_info["id"] == handle.execution_id:
            may_arrive.set()
            await has_arrived.wait()
            await worker.aclose()  # it has seen the run still there
        return await pass_on(server, request)

    async def signal():
        with pytest.raises(AgentNotFoundError):
            await handle.signal(secret)

    routes = [web.post("/api/agent/start", start), web.delete("/api/workflow/{id}/remove", remove)]
    agent = make_agent(say(secret) if write == "step" else gate.step(say("Hi")))
    async with (
        gateway(server, routes) as url,
        AgentRuntime(url) as owner,
        AgentRuntime(url) as worker,
        asyncio.TaskGroup() as sending,
    ):
        handle = await worker.start(agent, "go")
        if write == "signal":
            await gate.reached.wait()
            sending.create_task(signal())
        await is_sent.wait()
        doomed = await owner.attach(handle.execution_id)
        await doomed.cancel()
        await doomed.delete()
        may_arrive.set()
        await has_arrived.wait()
    assert not await holds_text(server, secret if write == "step" else handle.execution_id)


@pytest.mark.live_only
async def test_runs_that_are_deleted_as_they_end_leave_no_trace(server, runtime, make_agent):
    """The server may still be writing a run's last records into its search index."""
    secret = uuid.uuid4().hex
    agent = make_agent(say(secret))

    async def run_and_delete():
        for _ in range(6):
            handle = await runtime.start(agent, "go")
            await handle.wait_for_result()
            await handle.delete()

    await asyncio.gather(*(run_and_delete() for _ in range(8)))
    assert not await holds_text(server, secret)
