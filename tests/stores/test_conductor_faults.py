"""The store on a server that loses replies, offers a task twice, or is behind a gateway."""

import asyncio
import base64
import itertools
import random
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client import AgentAuthError, Status
from agentkit_client._conductor.store.server import keyed_id
from agentkit_client._engine.store import MAX_ENTRY_BYTES, LeaseLostError, Rest
from tests.stores.support import DONE, answer, opened, pause

pytestmark = pytest.mark.conductor_only


@asynccontextmanager
async def behind_proxy(server, agent):
    """A store whose requests go through `proxy.fault(request, forward)` if that is set."""
    proxy = SimpleNamespace(fault=None)

    async def forward(request):
        url = server.url.removesuffix("/api") + request.raw_path
        headers, body = {"Content-Type": "application/json"}, await request.read()
        async with session.request(request.method, url, data=body, headers=headers) as reply:
            return web.Response(status=reply.status, body=await reply.read())

    async def handle(request):
        return await (proxy.fault(request, forward) if proxy.fault else forward(request))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with (
        aiohttp.ClientSession() as session,
        TestServer(app) as listening,
        opened(str(listening.make_url("/")), agent) as proxy.process,
    ):
        yield proxy


@pytest.fixture
async def proxy(server, here):
    async with behind_proxy(server, here.agent) as proxy:
        yield proxy


async def call(server, method, path, body=None):
    async with aiohttp.request(
        method, server.url + path, json=body, raise_for_status=True
    ) as reply:
        return await reply.json() if reply.content_type == "application/json" else None


async def offer_again(server, run_id):
    """As when a lease has run out."""
    tasks = (await call(server, "GET", f"/workflow/{run_id}"))["tasks"]
    update = {"workflowInstanceId": run_id, "taskId": tasks[-1]["taskId"], "status": "IN_PROGRESS"}
    await call(server, "POST", "/tasks", update | {"outputData": {"due": 1}})


async def test_every_write_is_made_once_though_its_first_reply_is_lost(proxy, there):
    here, seen = proxy.process, set()

    async def lose_first_reply(request, forward):
        reply, key = await forward(request), (request.raw_path, await request.read())
        if request.method == "GET" or key in seen:
            return reply
        seen.add(key)
        return web.Response(status=502)

    proxy.fault = lose_first_reply
    lease = await here.hold(key="once")
    assert not here.joined
    asked = pause(lease.run.id, here.agent)
    await lease.append([b"1"], fence=True)
    await lease.rest([b"2"], Rest(mail_seen=0, pauses=[asked], until=here.store.now() + 600))
    sent = await here.store.post(lease.run.id, answer(asked))
    await (await here.take()).end([b"3"], DONE)

    progress = await there.store.read(lease.run.id)
    assert (progress.status, list(progress.mail)) == (Status.COMPLETED, [sent])
    assert list(progress.entries) == [b"1", b"2", b"3"]


async def test_a_write_outlasts_an_outage(proxy, there):
    lease, failures = await proxy.process.hold(), itertools.count()

    async def fail_at_first(request, forward):
        return web.Response(status=503) if next(failures) < 6 else await forward(request)

    proxy.fault = fail_at_first
    await lease.end([b"1"], DONE)

    assert list((await there.store.read(lease.run.id)).entries) == [b"1"]


async def test_of_two_holders_that_write_at_once_one_history_survives(server, here, there):
    old = await here.hold()
    await offer_again(server, old.run.id)
    new = await there.take()

    writes = old.append([b'"old"'], fence=True), new.append([b'"new"'], fence=True)
    outcomes = await asyncio.gather(*writes, return_exceptions=True)

    assert {type(each) for each in outcomes} == {type(None), LeaseLostError}
    winner = [b'"old"', b'"new"'][outcomes.index(None)]
    assert list((await here.store.read(old.run.id)).entries) == [winner]


async def test_a_worker_that_was_replaced_finds_out_without_writing(server, here, there):
    old = await here.hold()
    await offer_again(server, old.run.id)
    new = await there.take()

    await old.lost.wait()
    await old.release()

    await new.end([], DONE)


async def test_a_run_that_is_offered_to_its_own_holder_goes_on(server, here):
    lease = await here.hold()
    await offer_again(server, lease.run.id)
    here.serve()

    other = await here.start()

    assert (await here.lease()).run.id == other
    await lease.end([], DONE)
    assert here.leases.empty()


@pytest.mark.parametrize("closing", ["rest", "end"])
async def test_another_worker_finishes_what_the_last_page_says(server, proxy, there, closing):
    async def drop_updates(request, forward):
        is_update = (request.method, request.path) == ("POST", "/api/tasks")
        return web.Response() if is_update else await forward(request)

    lease = await proxy.process.hold()
    proxy.fault = drop_updates
    if closing == "rest":
        await lease.rest([b"1"], Rest(mail_seen=0, pauses=[pause(lease.run.id, there.agent)]))
    else:
        await lease.end([b"1"], DONE)
    await offer_again(server, lease.run.id)

    there.serve()

    progress = await there.until(lease.run.id, lambda run: run.phase in ("resting", "ended"))
    assert progress.phase == {"rest": "resting", "end": "ended"}[closing]
    assert there.leases.empty()


@pytest.mark.live_only
async def test_a_run_whose_poll_was_abandoned_is_offered_again(server, here):
    run_id = await here.start()
    assert await call(server, "GET", f"/tasks/poll/batch/{here.agent}_akh_engine")

    lease = await here.take()
    await lease.end([], DONE)

    assert (await here.store.read(run_id)).status is Status.COMPLETED


@pytest.mark.live_only
async def test_a_write_may_be_larger_than_a_record(here, there):
    noise = random.Random(1).randbytes
    entries = [b'"%s"' % base64.b64encode(noise(MAX_ENTRY_BYTES // 4 * 3 - 3)) for _ in range(3)]
    lease = await here.hold()

    await lease.end(entries, DONE)

    assert [*map(hash, (await there.store.read(lease.run.id)).entries)] == [*map(hash, entries)]


async def test_a_run_whose_pages_were_pruned_fails_by_name(server, here, proxy):
    lease = await here.hold()
    await lease.append([b"1"], fence=True)
    await lease.append([b"2"], fence=True)
    await lease.release()
    created = round(lease.run.created_at * 1000)
    first_page = keyed_id("agentkit_record", f"{lease.run.id}:{created}:page:0")

    async def hide(request, forward):
        return web.Response(status=404) if first_page in request.path else await forward(request)

    proxy.fault = hide
    proxy.process.serve()

    progress = await proxy.process.until(lease.run.id, lambda run: run.status.ended)
    assert progress.status is Status.FAILED
    assert f"journal of run {lease.run.id} was removed" in progress.reason


@pytest.mark.parametrize("route", ["/tasks/poll", "/agent/start", "/workflow/decide"])
async def test_a_route_that_is_forbidden_is_named(proxy, route):
    async def forbid(request, forward):
        return web.Response(status=403) if route in request.path else await forward(request)

    proxy.fault = forbid

    with pytest.raises(AgentAuthError, match=route):
        await proxy.process.hold()


async def test_a_watcher_needs_no_search_index(proxy, there):
    async def forbid(request, forward):
        return web.Response(status=403) if "search" in request.path else await forward(request)

    proxy.fault, lease = forbid, await there.hold()
    await lease.rest([], Rest(mail_seen=0, pauses=[pause(lease.run.id, there.agent)]))
    ended = asyncio.create_task(proxy.process.until(lease.run.id, lambda run: run.status.ended))
    await proxy.process.store.read(lease.run.id)

    await there.store.cancel(lease.run.id, None)

    assert (await ended).status is Status.TERMINATED


async def test_a_run_with_no_mail_asks_for_nothing_that_is_missing(proxy):
    """The server logs a stack trace for each 404."""
    here, statuses = proxy.process, set()

    async def note(request, forward):
        statuses.add((reply := await forward(request)).status)
        return reply

    await (await here.hold()).end([], DONE)
    proxy.fault = note
    lease = await here.hold()
    await lease.look()
    await lease.append([b"1"], fence=True)
    await here.store.read(lease.run.id)
    await lease.end([], DONE)
    await here.store.read(lease.run.id)

    assert statuses == {200}
