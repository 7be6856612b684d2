"""Both protocols, as the real clients from npm read them."""

import anyio
import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from agentkit_client import Approve, Budget, ToolContext, human_tool, tool
from agentkit_client.testing import call, fail, reply, say
from agentkit_client.ui import AgUi
from tests.support.tools import recorder

REFUND = 'call: refund {"order_id":"7"}'


async def test_a_turn_shows_all_its_parts_and_a_reload_shows_the_same(serve, visit, make_agent):
    @tool
    async def ship(order: str, context: ToolContext) -> dict:
        await context.progress("Packing")
        return {"order": order, "days": 2}

    first = reply("Let me see.", call("ship", order="7"), thinking="It needs shipping.")
    agent = make_agent(first, say("Two days."), say("Welcome."), tools=[ship], provider="anthropic")
    url = await serve(agent)
    page = await visit(url)
    assert page.lines == []

    await page.do("send", "Ship 7")
    shown = await page.do("send", "Thanks")

    assert sorted(shown[4:6]) == ["progress: Packing", 'result: {"order":"7","days":2}']
    assert shown[:4] + shown[6:] == [
        "user: Ship 7",
        "reasoning: It needs shipping.",
        "assistant: Let me see.",
        'call: ship {"order":"7"}',
        "assistant: Two days.",
        "user: Thanks",
        "assistant: Welcome.",
    ]
    reloaded = await visit(url)
    assert (reloaded.lines, reloaded.error) == (shown, None)


async def test_a_reload_joins_an_answer_that_is_being_written(serve, visit, make_agent):
    go_on = anyio.Event()

    async def pace(piece):
        if piece == 2:
            await go_on.wait()

    url = await serve(make_agent(reply("It is on its way.", pace=pace)))
    page = await visit(url)
    page.begin("send", "Where is it?")
    await page.shows("assistant: It is")
    reloaded = await visit(url, waits=False)
    await reloaded.shows("assistant: It is")
    go_on.set()

    whole = ["user: Where is it?", "assistant: It is on its way."]
    assert await page.settled() == await reloaded.settled() == whole


async def test_a_draft_that_broke_off_is_taken_back(serve, visit, make_agent):
    seen = anyio.Event()

    async def pace(piece):
        if piece == 2:
            await seen.wait()

    broken = reply("The wrong start of it", pace=pace, hang_up_after=3)
    page = await visit(await serve(make_agent(broken, say("Right."))))
    page.begin("send", "Go")
    await page.shows("assistant: The wrong")
    seen.set()

    assert (await page.settled(), page.error) == (["user: Go", "assistant: Right."], None)


@pytest.mark.parametrize("reloads", [False, True])
async def test_the_page_gives_each_call_a_verdict(serve, visit, make_agent, sent, reloads):
    refund, paid = recorder(approval_required=True)
    look_up, _ = recorder("look_up")
    calls = [
        call("refund", order_id="7"),
        call("refund", order_id="8"),
        call("look_up", order_id="9"),
    ]
    agent = make_agent(reply("One moment.", *calls), say("One of two."), tools=[refund, look_up])
    url = await serve(agent, may_answer=True)
    page = await visit(url)
    await page.do("send", "Refund")
    page = await visit(url) if reloads else page
    other = 'call: refund {"order_id":"8"}'
    assert page.lines[1:] == ["assistant: One moment.", REFUND, "asked", other, "asked"]

    shown = await page.do("decide", {"approved": True}, {"approved": False, "reason": "Too old"})

    assert (paid, page.error) == (["7"], None)
    assert sorted(shown) == sorted((await visit(url)).lines)
    assert sorted(shown[2:-1]) == [
        'call: look_up {"order_id":"9"}',
        REFUND,
        other,
        "result: The call was not approved.",
        "result: done 7",
        "result: done 9",
    ]
    assert shown[-1] == "assistant: One of two."
    assert "Too old" in sent(agent)[-1].text


async def test_a_page_that_answers_second_sees_what_won(serve, visit, make_agent):
    refund, paid = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="7"), say("No refund."), tools=[refund])
    url = await serve(agent, may_answer=True)
    page = await visit(url)
    await page.do("send", "Refund")
    await (await visit(url)).do("decide", {"approved": False})

    shown = await page.do("decide", {"approved": True})

    assert shown[1:] == [REFUND, "result: The call was not approved.", "assistant: No refund."]
    assert paid == []


async def test_by_default_the_page_waits_for_somebody_else(serve, visit, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    agent = make_agent(call("refund", order_id="7"), say("Done."), tools=[refund])
    page = await visit(await serve(agent))
    page.begin("send", "Refund")
    await page.shows("waiting: approval")

    handle = await runtime.conversation(agent, "ada/c").open_turn()
    [pause] = await handle.pauses()
    await handle.decide({pause.tool_calls[0].id: Approve(args={"order_id": "8"})})

    edited = ['call: refund {"order_id":"8"}', "result: done 8"]
    assert await page.settled() == ["user: Refund", *edited, "assistant: Done."]


async def test_the_page_answers_a_question(serve, visit, make_agent):
    ask = human_tool(name="ask", description="Ask the customer.")
    agent = make_agent(call("ask", question="Which size?"), say("Large it is."), tools=[ask])
    page = await visit(await serve(agent, may_answer=lambda pause: pause.kind == "question"))

    assert await page.do("send", "A shirt") == ["user: A shirt", "question: Which size?"]
    assert (await page.do("answer", "Large"))[1:] == [
        'call: ask {"question":"Which size?"}',
        'result: {"response":"Large"}',
        "assistant: Large it is.",
    ]


async def test_a_failed_turn_is_tried_again_without_repeating_a_call(serve, visit, make_agent):
    refund, paid = recorder()
    agent = make_agent(call("refund", order_id="7"), fail("sk-123"), say("Done."), tools=[refund])
    url = await serve(agent)
    page = await visit(url)

    failed = ["user: Refund", REFUND, "result: done 7", "notice: FAILED"]
    assert await page.do("send", "Refund") == failed
    assert page.error == "The assistant could not answer. Please try again."
    reloaded = await visit(url)
    assert (reloaded.lines, reloaded.error) == (failed, None)

    assert await page.do("retry") == [*failed[:-1], "assistant: Done."]
    assert (paid, page.error) == (["7"], None)


async def test_notices_outlive_a_reload(serve, visit, make_agent):
    refund, _ = recorder()
    steps = say("It was", cut_short=True), call("refund", order_id="7")
    url = await serve(make_agent(*steps, tools=[refund]), budget=Budget(model_calls=1))
    page = await visit(url)
    await page.do("send", "One")
    shown = await page.do("send", "Two")

    assert shown[:3] == ["user: One", "assistant: It was", "notice: MAX_TOKENS"]
    assert shown[-1] == "notice: BUDGET"
    assert (await visit(url)).lines == shown


async def test_each_ag_ui_event_fits_the_types_of_its_python_package(runtime, make_agent):
    refund, _ = recorder(approval_required=True, approval_timeout=600)
    first = reply("Well.", call("refund", order_id="7"), thinking="Hm.")
    agent = make_agent(first, fail(), tools=[refund], provider="anthropic")
    front_end, types = AgUi(runtime.conversation(agent, "c"), may_answer=True), TypeAdapter(Event)

    async def post(**body):
        response = await front_end.post({"threadId": "c", "runId": "r", "messages": []} | body)
        lines = b"".join([each async for each in response.body]).splitlines()
        return [types.validate_json(each[6:]) for each in lines if each.startswith(b"data: ")]

    *_, paused = await post(messages=[{"id": "m", "role": "user", "content": "Refund"}])
    [interrupt] = paused.outcome.interrupts
    payload = {"approved": True, "editedArgs": {"order_id": "8"}}
    resumed = await post(
        resume=[{"interruptId": interrupt.id, "status": "resolved", "payload": payload}]
    )

    assert interrupt.expires_at
    assert resumed[-1].type == "RUN_ERROR"
    assert [each.content for each in (await post())[1].messages if each.role == "tool"] == [
        "done 8"
    ]
