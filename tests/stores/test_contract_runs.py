"""Deploying, starting, steering and deleting."""

import asyncio

import pytest

from agentkit_client import AgentNotFoundError, Message, Status, UnsupportedError
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import LeaseLostError, Queue, Rest
from agentkit_client.models import File
from tests.stores.support import DONE, FAILED, definition, eventually, letter, pause, unique

pytestmark = pytest.mark.every_store

AWKWARD = "a\0b ${workflow.input} é\u2060😀 \\u0000 '\""
NO_RUN = "0b5e6a52-7d0c-4c3e-9a56-2f1d8f1c0000"


async def test_a_store_that_works_has_no_problems(here):
    assert await here.store.problems() == []


async def test_only_a_changed_definition_makes_a_version(here, there):
    first, second = definition(here.agent, description=AWKWARD), definition(here.agent, 2)

    versions = [(await here.store.deploy(each)).version for each in (first, first, second, first)]

    assert versions == [1, 1, 2, 3]
    assert (await there.store.deployed(here.agent)).definition == first
    assert (await there.store.deployed(here.agent, 2)).definition == second


async def test_what_was_not_deployed_is_not_found(here):
    with pytest.raises(AgentNotFoundError, match=here.agent):
        await here.store.deployed(here.agent)
    await here.store.deploy(definition(here.agent))
    with pytest.raises(AgentNotFoundError):
        await here.store.deployed(here.agent, 2)


async def test_a_start_changes_nothing_that_is_deployed(here):
    deployed = await here.store.deploy(definition(here.agent))

    run_id = await here.start(defined=definition(here.agent, 2), label="trial")

    assert (await here.store.deployed(here.agent)).definition == deployed.definition
    assert (await here.store.record(run_id)).definition == definition(here.agent, 2)


async def test_a_run_keeps_what_it_was_started_with(here, there):
    start = Start(
        prompt=AWKWARD,
        history=[Message("user", AWKWARD)],
        media=[File(b"\0\xff", "image/png"), "https://example.com/a.png"],
        context={AWKWARD: [1, None, 2.5]},
        private={"tenant": AWKWARD},
        budget={"tool_calls": 1},
    )
    await here.store.deploy(definition(here.agent))
    run_id = await here.start(start=start, version=1)
    await there.store.deploy(definition(here.agent, 2))

    record = await there.store.record(run_id)

    assert (record.id, record.start, record.version) == (run_id, start, 1)
    assert (record.definition, record.queue) == (definition(here.agent), Queue(here.agent))
    assert (await there.take()).run == record


async def test_starts_with_one_key_make_one_run(here, there):
    ids = await asyncio.gather(*(each.start(key="order 7") for each in (here, there) * 3))
    changed = await here.start(key="order 7", defined=definition(here.agent, 2))

    assert set(ids) == {changed}
    assert here.joined
    assert await here.start(key="order 8") != changed
    assert not here.joined


async def test_a_key_belongs_to_one_agent(here, connect):
    other = await connect(agent=unique("other"))
    assert await here.start(key="same") != await other.start(key="same")


@pytest.mark.parametrize("method", ["record", "read", "suspend", "resume", "retry"])
async def test_an_unknown_run_is_not_found(here, method):
    with pytest.raises(AgentNotFoundError):
        await getattr(here.store, method)(NO_RUN)


async def test_an_unknown_run_takes_no_mail_and_cannot_be_cancelled(here):
    with pytest.raises(AgentNotFoundError):
        await here.store.post(NO_RUN, letter())
    with pytest.raises(AgentNotFoundError):
        await here.store.cancel(NO_RUN, None)


async def test_cancelling_takes_the_lease_at_once(here):
    lease = await here.hold()
    await lease.append([b"1"], fence=True)

    await here.store.cancel(lease.run.id, "not needed")

    assert lease.lost.is_set()
    with pytest.raises(LeaseLostError):
        await lease.append([b"2"], fence=True)
    await lease.release()
    progress = await here.store.read(lease.run.id)
    assert (progress.status, progress.phase) == (Status.TERMINATED, "ended")
    assert (progress.reason, list(progress.entries)) == ("not needed", [b"1"])


async def test_a_worker_hears_that_another_process_cancelled(here, there):
    lease = await here.hold()

    await there.store.cancel(lease.run.id, None)

    await lease.lost.wait()
    with pytest.raises(LeaseLostError):
        await lease.end([], DONE)
    await lease.release()


async def test_cancelling_leaves_an_ended_run_alone(here):
    lease = await here.hold()
    await lease.end([], DONE)

    await here.store.cancel(lease.run.id, "late")

    assert (await here.store.read(lease.run.id)).status is Status.COMPLETED


async def test_a_suspended_run_is_offered_only_once_it_is_resumed(here, there):
    suspended = await here.start()
    await there.store.suspend(suspended)
    other = await here.start()
    here.serve()

    assert (await here.lease()).run.id == other
    assert (await here.store.read(suspended)).status is Status.PAUSED
    assert here.leases.empty()
    await there.store.resume(suspended)
    assert (await here.lease()).run.id == suspended


async def test_a_suspended_run_keeps_its_lease_and_takes_its_writes(here, there):
    lease = await here.hold()
    await there.store.suspend(lease.run.id)

    assert (await lease.look())[0] is Status.PAUSED
    await lease.append([b"1"], fence=True)
    await lease.release()
    await there.store.resume(lease.run.id)

    assert list((await there.take()).entries) == [b"1"]


@pytest.mark.parametrize("how", ["failed", "cancelled"])
async def test_a_retry_goes_on_with_the_journal_and_the_mail(here, there, how):
    lease = await here.hold()
    sent = await there.store.post(lease.run.id, letter())
    await lease.append([b"1"], fence=True)
    if how == "failed":
        await lease.end([], FAILED)
    else:
        await here.store.cancel(lease.run.id, "stop")
        await lease.release()

    await there.store.retry(lease.run.id)

    again = await there.take()
    status, mail = await again.look()
    assert (again.run.id, list(again.entries)) == (lease.run.id, [b"1"])
    assert (status, [each.id for each in mail]) == (Status.RUNNING, [sent.id])
    await again.end([b"2"], DONE)
    progress = await here.store.read(lease.run.id)
    assert (progress.status, progress.reason) == (Status.COMPLETED, None)
    assert list(progress.entries) == [b"1", b"2"]


async def test_an_open_or_completed_run_cannot_be_retried(here):
    lease = await here.hold()
    with pytest.raises(UnsupportedError):
        await here.store.retry(lease.run.id)
    await lease.end([], DONE)
    with pytest.raises(UnsupportedError):
        await here.store.retry(lease.run.id)


async def test_a_run_times_out_and_a_retry_has_its_time_anew(here):
    lease = await here.hold(defined=definition(here.agent, timeout=600), timeout=1)

    progress = await here.until(lease.run.id, lambda run: run.status.ended)
    await lease.lost.wait()
    await lease.release()
    await here.store.retry(lease.run.id)

    assert progress.status is Status.TIMED_OUT
    assert (await here.store.read(lease.run.id)).status is Status.RUNNING


async def test_a_resting_run_has_its_definitions_timeout(here):
    lease = await here.hold(defined=definition(here.agent, timeout=1))
    await lease.rest([], Rest(mail_seen=0, pauses=[pause(lease.run.id, here.agent)]))

    progress = await here.until(lease.run.id, lambda run: run.status.ended)

    assert progress.status is Status.TIMED_OUT
    await eventually(here.inbox, [])


async def test_a_deleted_run_is_gone_and_deleting_can_be_repeated(here, there):
    kept, lease = await here.hold(), await here.hold(key="once")
    await lease.end([b"1"], DONE)

    await there.store.delete(lease.run.id)
    await there.store.delete(lease.run.id)

    with pytest.raises(AgentNotFoundError):
        await here.store.read(lease.run.id)
    await eventually(here.run_ids, [kept.run.id])
    assert await here.store.record(kept.run.id) == kept.run
    await here.start(key="once")
    assert not here.joined


async def test_an_open_run_is_not_deleted(here):
    run_id = await here.start()
    with pytest.raises(UnsupportedError):
        await here.store.delete(run_id)
    assert (await here.store.read(run_id)).status is Status.RUNNING
