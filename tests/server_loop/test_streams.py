import asyncio
import tracemalloc

import anyio
import pytest
from aiohttp import web

from agentkit_client import (
    AgentRunError,
    AgentRuntime,
    HttpOptions,
    Limits,
    MessageTooLargeError,
)
from agentkit_client.testing import call, fail, faults, say
from agentkit_client.wire import ServerEvent
from tests.support.canned import frame, heartbeats, silence, sse, thought
from tests.support.tools import Gate, collect, recorder

pytestmark = pytest.mark.stub_only


async def thoughts_until(last, handle, gate):
    """The texts of the thoughts in a stream; the run is let go when `last` has been seen."""
    texts = []
    async for event in handle.stream():
        if event.type == "thinking" and event.text:
            texts.append(event.text)
            if event.text == last:
                gate.open()
    assert event.result.ok
    return texts


@pytest.mark.parametrize("last_words", [b"", frame(2, "done", output={"result": "a lie"})])
async def test_a_stream_that_closes_early_is_not_a_result(
    server, runtime, make_agent, gate, last_words
):
    server.inject("stream", sse(thought(1, "hm"), last_words), times=None)
    handle = await runtime.start(make_agent(gate.step(fail("out of credit"))), "go")
    waiter = asyncio.create_task(handle.wait_for_result())
    await server.until(lambda: server.hits["execution"] >= 2)
    gate.open()
    with pytest.raises(AgentRunError, match=r"FAILED: .*out of credit"):
        await waiter


@pytest.mark.parametrize(
    "fault",
    [
        sse(b":connected\n\n", then=heartbeats),
        faults.mute(),
        sse(then=silence),
        sse(thought(1, "and then nothing"), then=silence),
        sse(b"data:not json\n\n", b"\xff\xfe\n\n"),
        faults.reset(),
        faults.status(502),
        faults.status(200),
    ],
    ids=["heartbeats", "no headers", "mute", "falls mute", "garbage", "reset", "502", "a page"],
)
async def test_a_useless_stream_costs_no_result(server, runtime, make_agent, fault):
    server.inject("stream", fault, times=None)
    events = await collect(runtime.stream(make_agent(say("right")), "go"))
    assert [event.text for event in events if event.type == "text"] == ["right"]
    assert events[-1].result.text == "right"


@pytest.mark.parametrize(
    "connections",
    [
        [[(1, "a"), (2, "b")], [(1, "a"), (2, "b"), (3, "c")]],
        [[(1, "a"), (1, "a"), (2, "b"), (2, "b"), (3, "c")]],
        [[(2, "b"), (1, "a"), (2, "b"), (3, "c")]],
        [[(1, "a"), (2, "b")], [(1, "c")]],
    ],
    ids=["replayed", "repeated", "reordered", "restarted"],
)
async def test_each_event_arrives_once(server, runtime, make_agent, gate, connections):
    for events in connections:
        server.inject("stream", sse(*(thought(*event) for event in events)))
    server.inject("stream", faults.mute(), times=None)
    handle = await runtime.start(make_agent(gate.step(say("ok"))), "go")
    assert sorted(await thoughts_until("c", handle, gate)) == ["a", "b", "c"]


async def test_a_five_megabyte_event_arrives_whole(runtime, make_agent, gate):
    text = "é and more\n" * 450_000
    handle = await runtime.start(make_agent(gate.step(say("ok"))), "go")
    await runtime.client.push_event(handle.execution_id, ServerEvent(type="thinking", content=text))
    assert await thoughts_until(text, handle, gate) == [text]


async def test_a_stream_outlives_the_request_timeout(server, make_agent, gate):
    async with AgentRuntime(server.url, http=HttpOptions(timeout=0.5)) as runtime:
        handle = await runtime.start(make_agent(gate.step(say("ok"))), "go")
        with pytest.raises(TimeoutError):
            await handle.wait_for_result(timeout=1.5)
        gate.open()
        assert (await handle.wait_for_result()).ok
    assert server.hits["stream"] == 1


async def endless_line(response):
    while True:
        await response.write(b"x" * 2**20)


async def endless_reply(request, handler):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)
    await endless_line(response)


async def test_a_record_past_the_limit_is_refused(server, runtime, make_agent):
    server.inject("execution", endless_reply, times=None)
    with pytest.raises(MessageTooLargeError, match=str(64 * 2**20)):
        await runtime.run(make_agent(say("ok")), "go")


async def test_approve_is_not_starved_by_streams(server, runtime, make_agent, gate):
    refund, calls = recorder(approval_required=True)
    slow = make_agent(gate.step(say("ok")))
    crowd = asyncio.gather(*(runtime.run(slow, "go") for _ in range(150)))
    await server.until(lambda: server.open_streams == 150)

    handle = await runtime.start(
        make_agent(call("refund", order_id="1"), say("ok"), tools=[refund]), "go"
    )
    await handle.wait_until_waiting()
    await handle.approve()
    await handle.wait_for_result()
    assert (calls, server.open_streams >= 150) == (["1"], True)
    gate.open()
    assert all(result.ok for result in await crowd)


async def test_a_run_over_the_cap_takes_the_next_free_stream(server, make_agent):
    first, second = Gate(), Gate()
    async with AgentRuntime(server.url, limits=Limits(max_streams=1)) as runtime:
        holder = asyncio.create_task(runtime.run(make_agent(first.step(say("1"))), "go"))
        await server.until(lambda: server.open_streams == 1)
        queued = asyncio.create_task(runtime.run(make_agent(second.step(say("2"))), "go"))
        await second.reached.wait()
        await server.until(lambda: server.hits["execution"])
        assert server.hits["stream"] == 1

        first.open()
        await server.until(lambda: server.hits["stream"] == 2)
        second.open()
        assert [(await holder).text, (await queued).text] == ["1", "2"]


async def test_a_stalled_consumer_costs_bounded_memory(server, runtime, make_agent, gate):
    count, go = 1500, anyio.Event()

    async def flood(response):
        await go.wait()
        for number in range(1, count + 1):
            await response.write(thought(number, "x" * 100_000))
        await response.write(thought(count + 1, "last"))
        await silence(response)

    async def keep_up():
        seen = 0
        async for event in handle.stream():
            seen += event.type == "thinking" and len(event.text) > 4
            if event.type == "thinking" and event.text == "last":
                break
        return seen

    server.inject("stream", sse(then=flood))
    handle = await runtime.start(make_agent(gate.step(say("ok"))), "go")
    stalled = handle.stream()
    await anext(stalled)
    tracemalloc.start()
    try:
        go.set()
        assert await keep_up() == count
        assert tracemalloc.get_traced_memory()[1] < 50_000_000  # of 150 MB
    finally:
        tracemalloc.stop()

    gate.open()
    gap, *rest = await collect(stalled)
    assert gap.missed + sum(event.type == "thinking" for event in rest) == count + 1
    assert rest[-1].result.ok
