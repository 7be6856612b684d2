"""The relay, in a process of its own: how soon text arrives, and how much it can carry."""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import time
import uuid

import aiohttp
import psutil
from aiohttp import test_utils, web

from agentkit_client import Agent, AgentRuntime, tool
from agentkit_client.relay import Relay
from agentkit_client.testing import LocalConductor, ScriptedModel, call, reply
from agentkit_client.wire._relay import CallAddress
from benchmarks.server import allow_open_files

STREAMS, TOKENS_A_SECOND, SECONDS = 200, 50, 10
LONG_ANSWER = " ".join(f"w{number}" for number in range(20_000))


async def serve(upstream, conductor):
    allow_open_files()
    async with Relay([f"openai={upstream}"], conductor=conductor, port=0) as relay:
        print(relay.url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


@contextlib.asynccontextmanager
async def relay_process(upstream, conductor):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = ("-m", "benchmarks.relay", "--serve", upstream, "--url", conductor)
    process = await asyncio.create_subprocess_exec(sys.executable, *command, **pipes)
    try:
        yield (await process.stdout.readline()).decode().strip(), psutil.Process(process.pid)
    finally:
        process.stdin.close()
        await process.wait()


def show(title, seconds):
    ordered = sorted(each * 1000 for each in seconds)
    p99 = ordered[round((len(ordered) - 1) * 0.99)]
    print(f"{title}: p50 {statistics.median(ordered):.1f} ms, p99 {p99:.1f} ms, n={len(ordered)}")


async def stream_timestamps(request):
    """A provider each of whose tokens is the time at which it was due."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    frame = (
        b'event: response.output_text.delta\ndata: {"type":"response.output_text.delta",'
        b'"item_id":"msg_1","output_index":0,"content_index":0,"delta":"%f "}\n\n'
    )
    began = time.monotonic()
    for number in range(TOKENS_A_SECOND * SECONDS):
        due = began + number / TOKENS_A_SECOND
        await asyncio.sleep(due - time.monotonic())
        await response.write(frame % due)
    await response.write(b'data: {"type":"response.completed","response":{"output":[]}}\n\n')
    return response


async def allow_reader(request):
    return web.json_response({"executionId": request.match_info["id"], "status": "RUNNING"})


async def one_of_many(session, relay_url, number, lags):
    await asyncio.sleep(number / STREAMS)
    address = CallAddress(f"run{number}", f"run{number}", "writer", "1", "shown", "prose", "openai")
    url, body = (
        f"{relay_url}{address.path}/v1/responses",
        {"instructions": address.mark, "input": []},
    )
    async with session.get(f"{relay_url}/runs/{address.root_id}/deltas") as deltas:
        asking, count = asyncio.ensure_future(session.post(url, json=body)), 0
        while count < TOKENS_A_SECOND * SECONDS:
            if (line := await deltas.content.readline()).startswith(b"data:"):
                now, tokens = time.monotonic(), json.loads(line[5:])["text"].split()
                lags += [now - float(due) for due in tokens]
                count += len(tokens)
            assert line, "the relay closed a reader's stream"
    async with await asking as answer:
        assert answer.status == 200, await answer.text()


async def many_streams():
    """This process plays Conductor, the provider and the readers, so only the relay is timed."""
    app, lags = web.Application(), []
    app.router.add_post("/v1/responses", stream_timestamps)
    app.router.add_get("/api/agent/{id}/status", allow_reader)
    async with (
        test_utils.TestServer(app) as others,
        relay_process(str(others.make_url("")), str(others.make_url(""))) as (url, process),
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        cpu_before = sum(process.cpu_times()[:2])
        await asyncio.gather(*(one_of_many(session, url, n, lags) for n in range(STREAMS)))
        cpu, memory = sum(process.cpu_times()[:2]) - cpu_before, process.memory_info().rss
    show(f"{STREAMS} streams of {TOKENS_A_SECOND} tokens a second, token due to reader", lags)
    print(f"  the relay used {cpu / SECONDS:.0%} of one core and {memory / 1e6:.0f} MB")


def writer(model, script, **fields):
    name = f"writer_{uuid.uuid4().hex[:8]}"
    return Agent(name=name, model=model.add(script), max_tokens=50_000, **fields)


async def first_delta(runtime, model):
    """The second token waits for the first to arrive, so that a late delta is timed, not lost."""
    written, lags, arrived = [], [], asyncio.Event()

    async def pace(number):
        if number:
            await arrived.wait()
        else:
            written.append(time.monotonic())

    agent = writer(model, [reply("One two", pace=pace)])
    for _ in range(33):
        arrived.clear()
        async for event in runtime.stream(agent, "Count", timeout=60):
            if event.type == "delta" and not arrived.is_set():
                lags.append(time.monotonic() - written[-1])
                arrived.set()
    show("Provider's first token to first delta", lags[3:])


async def around_an_answer(runtime, model, title, text):
    """The model writes `text` beside a call that needs approval, and again as its answer."""
    last_token, lags = 0.0, {"waiting": [], "done": []}

    async def pace(number):
        nonlocal last_token
        if number % 10 == 0:
            await asyncio.sleep(0.001)
        last_token = time.monotonic()

    @tool(approval_required=True)
    async def publish() -> str:
        return "published"

    script = [reply(text, call("publish"), pace=pace), reply(text, pace=pace)]
    agent = writer(model, script, tools=[publish])
    for _ in range(6):
        events = []
        async for event in runtime.stream(agent, "Write", on_pause=lambda run, _: run.approve()):
            events.append(event)
            if event.type in lags:
                lags[event.type].append(time.monotonic() - last_token)
        kinds = [event.type for event in events]
        assert [kinds.count(each) for each in ("tool_call", "waiting", "tool_result")] == [1] * 3
        assert (text * 2).startswith("".join(e.text for e in events if e.type == "delta"))
        assert events[-1].result.text == text
    show(f"{title}, last token to pause", lags["waiting"][1:])
    show(f"{title}, last token to result", lags["done"][1:])


async def main(url):
    allow_open_files()
    await many_streams()
    async with contextlib.AsyncExitStack() as stack:
        model = await stack.enter_async_context(ScriptedModel())
        url = url or (await stack.enter_async_context(LocalConductor(model))).url
        relay_url, _ = await stack.enter_async_context(relay_process(model.url, url))
        runtime = await stack.enter_async_context(AgentRuntime(url, relay=relay_url))
        await first_delta(runtime, model)
        await around_an_answer(runtime, model, "2 tokens", "Short answer")
        await around_an_answer(runtime, model, "20,000 tokens", LONG_ANSWER)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a Conductor that is running already")
    parser.add_argument("--serve", metavar="UPSTREAM", help=argparse.SUPPRESS)
    options = parser.parse_args()
    asyncio.run(serve(options.serve, options.url) if options.serve else main(options.url))
