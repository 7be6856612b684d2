"""The runtime contract: overlap, overload, disconnects, silence and memory."""

import asyncio

import aiohttp
import pytest
from aiohttp.test_utils import TestServer

from agentkit_client import AgentRunError
from agentkit_client.agentkit import HostLimits, create_app
from tests.agentkit.support import Held, echo, invoke, refusal, run_body

limited_modes = pytest.mark.parametrize("mode", ["basic", "stream"])


@pytest.fixture
def held():
    return Held()


@pytest.fixture
def hold(held, connect):
    async def start(url, **ids):
        handle = await (await connect(url)).start("hold", **ids)
        await held.entered.get()
        return handle

    return start


def test_the_defaults_are_the_contracts():
    assert (HostLimits().max_invocations, HostLimits().idle_timeout) == (4, 120)


@limited_modes
async def test_overlap_in_one_session_is_409(host, http, held, hold, mode):
    url = await host(held, mode)
    handle = await hold(url, user_id="alice", session_id="s")
    overlap = await invoke(http, url, user_id="alice", session_id="s")
    assert await refusal(overlap) == (409, "SessionBusy")
    assert (await invoke(http, url, user_id="bob", session_id="s")).status == 200

    held.release.set()
    await handle.wait_for_result()
    assert (await invoke(http, url, user_id="alice", session_id="s")).status == 200


@limited_modes
@pytest.mark.parametrize(("limits", "workers"), [(None, 4), (HostLimits(max_invocations=1), 1)])
async def test_a_full_pool_is_503_and_health_answers(host, http, held, hold, mode, limits, workers):
    url = await host(held, mode, limits=limits)
    handles = [await hold(url) for _ in range(workers)]
    assert await refusal(await invoke(http, url)) == (503, "ServiceUnavailable")
    for path in ("ping", "health", "readiness", "liveness"):
        assert (await http.get(f"{url}/{path}")).status == 200

    held.release.set()
    assert [(await handle.wait_for_result()).ok for handle in handles] == [True] * workers
    assert (await invoke(http, url)).status == 200


async def test_a_burst_gets_exactly_four_workers(host, http, held):
    url = await host(held, "stream")
    replies = await asyncio.gather(*(invoke(http, url, "hold") for _ in range(20)))
    held.release.set()
    assert sorted(reply.status for reply in replies) == [200] * 4 + [503] * 16
    await asyncio.gather(*(reply.read() for reply in replies))


async def test_server_mode_has_neither_limit(host, held, hold):
    url = await host(held, "server")
    handles = [await hold(url, session_id="s") for _ in range(6)]
    held.release.set()
    assert [(await handle.wait_for_result()).ok for handle in handles] == [True] * 6


@pytest.mark.parametrize("mode", ["basic", "stream", "server"])
@pytest.mark.parametrize("handler_cancellation", [False, True])
async def test_a_disconnect_cancels_and_frees_the_worker(
    listen, http, held, hold, caplog, mode, handler_cancellation
):
    app = create_app(held, mode, limits=HostLimits(max_invocations=1))
    url = await listen(app, handler_cancellation=handler_cancellation)
    await (await hold(url, session_id="s")).cancel()
    await held.cancelled.wait()
    assert (await invoke(http, url, session_id="s")).status == 200
    assert caplog.text == ""


async def test_a_disconnect_from_run_cancels_too(host, http, held):
    url = await host(held, "server")
    await http.post(f"{url}/apps/agent/users/u/sessions/s")
    body = run_body("agent", {"text": "hold"})
    request = asyncio.ensure_future(http.post(f"{url}/run", json=body))
    await held.entered.get()
    request.cancel()
    await held.cancelled.wait()
    assert request.cancelled()


@limited_modes
async def test_silence_ends_an_invocation(host, connect, mode):
    never = asyncio.Future()

    async def silent(invocation):
        return await never

    client = await connect(await host(silent, mode, limits=HostLimits(idle_timeout=0.05)))
    with pytest.raises(AgentRunError, match=r"no event for 0\.05 s"):
        await client.run("hi")
    assert never.cancelled()


async def test_the_idle_timeout_is_not_a_total(host, connect):
    async def steady(invocation):
        until = asyncio.get_running_loop().time() + 2.3
        while asyncio.get_running_loop().time() < until:
            yield ""
            await asyncio.sleep(0.01)
        yield "done"

    client = await connect(await host(steady, "stream", limits=HostLimits(idle_timeout=2)))
    assert (await client.run("hi")).text == "done"


async def test_an_agent_that_never_awaits_holds_up_nobody(host, http):
    ended = asyncio.Event()

    async def endless(invocation):
        try:
            while True:
                yield "x"
        finally:
            ended.set()

    url = await host(endless, "stream")
    async with invoke(http, url):
        assert (await http.get(f"{url}/ping")).status == 200
    await ended.wait()


async def test_a_caller_that_stops_reading_loses_its_worker(host, http, caplog):
    ended = asyncio.Event()

    async def flood(invocation):
        try:
            while invocation.prompt == "flood":
                yield "x" * 100_000
        finally:
            ended.set()

    limits = HostLimits(idle_timeout=1, caller_timeout=1.5, max_invocations=1)
    url = await host(flood, "stream", limits=limits)
    async with invoke(http, url, "flood") as stalled:
        await ended.wait()
        assert (await invoke(http, url)).status == 200
        with pytest.raises(aiohttp.ClientPayloadError):
            await stalled.read()
    assert caplog.messages == ["a caller read nothing for 1.5 s, and was dropped"]


async def test_a_caller_that_does_not_read_a_whole_reply_is_dropped(host, http, caplog):
    async def large(invocation):
        return "x" * 20_000_000

    async with invoke(http, await host(large, limits=HostLimits(caller_timeout=0.1))) as stalled:
        while "was dropped" not in caplog.text:  # noqa: ASYNC110 (a log has no event)
            await asyncio.sleep(0.05)
        with pytest.raises(aiohttp.ClientPayloadError):
            await stalled.read()


async def test_a_quiet_agent_is_no_stalled_caller(host, held, hold):
    handle = await hold(await host(held, "stream", limits=HostLimits(caller_timeout=0.3)))
    await asyncio.sleep(0.8)  # a slow agent, not a wait
    held.release.set()
    assert (await handle.wait_for_result()).text == "first second"


@pytest.mark.parametrize("path", ["/invoke", "/run", "/apps/echo/users/u/sessions"])
async def test_half_a_body_is_408(host, http, path):
    async def half():
        yield b'{"prompt": '
        await asyncio.Future()

    url = await host(echo, "server", limits=HostLimits(caller_timeout=0.05))
    reply = await http.post(url + path, data=half())
    assert await refusal(reply) == (408, "RequestTimeout")
    assert reply.headers["Connection"] == "close"


async def test_under_another_runner_a_shutdown_closes_idle_connections(held, hold):
    async with TestServer(create_app(held, "stream")) as server:
        handle = await hold(str(server.make_url("/")))
        reader, writer = await asyncio.open_connection(server.host, server.port)
        writer.write(b"GET /ping HTTP/1.1\r\nHost: here\r\n\r\n")
        await reader.readuntil(b"}")
        stopping = asyncio.create_task(server.close())
        assert await reader.read() == b""
        writer.close()
        held.release.set()
        assert (await handle.wait_for_result()).text == "first second"
        await stopping


async def test_the_grace_bounds_an_agent_that_never_closes(host, exits, held, caplog):
    held.aclose = asyncio.Event().wait
    await host(held, limits=HostLimits(shutdown_grace=0.05))
    await exits.aclose()
    assert "grace ended before the agent had closed" in caplog.text


async def test_the_session_unused_for_longest_is_evicted(host, connect):
    client = await connect(await host(echo, limits=HostLimits(max_sessions=2)))
    for session_id in ("a", "b", "a", "c"):
        await client.run("x", session_id=session_id)
    assert (await client.run("y", session_id="a")).text == "x | x | x | x | x | x | y"
    assert (await client.run("y", session_id="b")).text == "y"


async def test_sessions_are_bounded_in_bytes_too(host, connect):
    client = await connect(await host(echo, "server", limits=HostLimits(max_session_bytes=50_000)))
    for session_id in "abc":
        await client.run("x" * 10_000, session_id=session_id)
    assert [each.id for each in await client.sessions.list()] == ["b", "c"]
    await client.sessions.create("d", state={"big": "x" * 45_000})
    assert [each.id for each in await client.sessions.list()] == ["d"]


async def test_a_session_in_use_is_not_evicted(host, connect, held, hold):
    url = await host(held, "server", limits=HostLimits(max_sessions=2))
    handle = await hold(url, session_id="busy")
    client = await connect(url)
    for session_id in "ab":
        await client.sessions.create(session_id)
    held.release.set()
    await handle.wait_for_result()
    assert {each.id for each in await client.sessions.list()} == {"busy", "b"}


async def test_deleting_a_session_ends_its_turn(host, connect, held, hold):
    url = await host(held, "server")
    handle = await hold(url, session_id="s")
    client = await connect(url)
    await client.sessions.delete("s")
    assert held.cancelled.is_set()
    assert await client.sessions.list() == []
    with pytest.raises(AgentRunError, match="session was deleted"):
        await handle.wait_for_result()
