"""A run lives as long as its connection."""

import asyncio
import logging.handlers

import pytest

from agentkit_client import (
    AgentRunError,
    AgentTimeoutError,
    RuntimeClosedError,
    Status,
    UnsupportedError,
)
from agentkit_client.agentkit import AgentKitRuntime
from agentkit_client.testing import faults
from tests.agentkit.support import Held, echo
from tests.support.tools import collect


@pytest.fixture
def held():
    return Held()


async def test_leaving_a_stream_or_timing_out_leaves_the_run_going(host, connect, held):
    handle = await (await connect(await host(held, "stream"))).start("hold")
    async for event in handle.stream():
        assert event.text == "first "
        break
    with pytest.raises(AgentTimeoutError):
        await handle.wait_for_result(timeout=0.01)
    assert (await handle.status()).status is Status.RUNNING

    held.release.set()
    while not (await handle.status()).is_complete:  # nobody waits, and the reply is still read
        pass
    assert (await handle.wait_for_result()).text == "first second"


@pytest.mark.parametrize("mode", ["basic", "stream"])
async def test_cancel_drops_the_connection(host, connect, held, mode):
    handle = await (await connect(await host(held, mode))).start("hold")
    await held.entered.get()
    await handle.cancel("enough")
    await held.cancelled.wait()
    with pytest.raises(AgentRunError, match="TERMINATED: enough"):
        await handle.wait_for_result()


async def test_closing_drops_the_runs_and_leaves_no_task(host, held):
    async with AgentKitRuntime(await host(held, "stream")) as client:
        finished = await client.start("hi")
        await finished.wait_for_result()
        handle = await client.start("hold")
        waiter = asyncio.create_task(handle.wait_for_result())
        await held.entered.get()
    await held.cancelled.wait()

    for late in (waiter, client.start("hi"), client.ping()):
        with pytest.raises(RuntimeClosedError):
            await late
    assert (await finished.wait_for_result()).ok
    assert not [task for task in asyncio.all_tasks() if "agentkit_client" in task.get_name()]


async def test_what_the_contract_lacks_says_so(host, connect):
    client = await connect(await host(echo))
    handle = await client.start("hi")
    lacking = [handle.signal("x"), handle.stop(), handle.suspend(), handle.resume()]
    for call in (*lacking, client.attach(handle.execution_id), client.sessions.list()):
        with pytest.raises(UnsupportedError):
            await call


async def test_map_stays_within_a_runtimes_workers(host, connect):
    async def picky(invocation):
        return str(10 // int(invocation.prompt))

    client = await connect(await host(picky), retries=0)
    outcomes = await collect(client.map(["1", "0", "5"] * 10))
    assert [each.result.text for each in outcomes] == ["10", "", "2"] * 10
    assert [type(each.error) for each in outcomes[:2]] == [type(None), AgentRunError]


async def test_a_refusal_that_nobody_waits_for_is_logged(canned, connect, exits):
    logged = asyncio.Queue()
    handler = logging.handlers.QueueHandler(logged)
    logging.getLogger("agentkit_client").addHandler(handler)
    exits.callback(logging.getLogger("agentkit_client").removeHandler, handler)

    url, _ = await canned(faults.status(403))
    await (await connect(url)).start("hi")
    assert "gave 403" in (await logged.get()).message
