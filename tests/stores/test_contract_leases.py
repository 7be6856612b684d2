"""Serving queues, writing journals, resting, mail and watching."""

import asyncio

import pytest

from agentkit_client import Status
from agentkit_client._engine.store import MAX_ENTRY_BYTES, LeaseLostError, Queue, Rest
from tests.stores.support import DONE, FAILED, answer, definition, eventually, letter, pause

pytestmark = pytest.mark.every_store

ENTRIES = [
    b'{"b": 1.50,  "a": 12345678901234567890123}',
    b'"\\u0000 ${workflow.secrets.TEST_TOKEN} $${x} \\\\"',
    '"é😀\u2060"'.encode(),
    b"null",
]


async def test_entries_come_back_byte_for_byte(here, there):
    lease = await here.hold()
    await lease.append(ENTRIES[:2], fence=False)
    await lease.append([], fence=True)
    await lease.append(ENTRIES[2:3], fence=True)
    assert list((await there.store.read(lease.run.id, 1)).entries) == ENTRIES[1:3]

    await lease.end(ENTRIES[3:], DONE)

    assert list((await there.store.read(lease.run.id)).entries) == ENTRIES
    assert list((await there.store.read(lease.run.id, 4)).entries) == []


async def test_a_write_may_hold_several_of_the_largest_entries(here, there):
    entries = [b'"' + each * (MAX_ENTRY_BYTES - 2) + b'"' for each in (b"a", b"b", b"c")]
    lease = await here.hold()

    await lease.append(entries, fence=True)
    await lease.release()

    assert [hash(each) for each in (await there.take()).entries] == [*map(hash, entries)]


async def test_a_run_passes_through_its_phases(here, there):
    async def state():
        progress = await there.store.read(run_id)
        return progress.status, progress.phase, progress.reason

    run_id = await here.start()
    assert await state() == (Status.RUNNING, "queued", None)
    lease = await here.take()
    assert await state() == (Status.RUNNING, "held", None)
    await lease.rest([], Rest(mail_seen=0, wants_messages=True))
    assert await state() == (Status.RUNNING, "resting", None)
    await here.store.post(run_id, letter("message", body=b'{"name":"go","data":1}'))
    assert await state() == (Status.RUNNING, "queued", None)
    await (await here.take()).end([], FAILED)
    assert await state() == (Status.FAILED, "ended", "it broke")
    assert not lease.lost.is_set()


async def test_a_run_reaches_only_its_own_queue(here, there):
    labelled, plain = await here.start(label="trial"), await here.start()

    assert (await there.take()).run.id == plain
    await eventually(lambda: here.store.neglected(here.agent, 0), [Queue(here.agent, "trial")])
    assert await here.store.neglected(here.agent, 600) == []
    assert (await there.take("trial")).run.id == labelled


async def test_each_run_is_offered_to_one_worker(here, there):
    there.leases = here.leases
    here.serve()
    there.serve()

    started = await asyncio.gather(*(each.start() for each in (here, there) * 10))

    leases = [await here.lease() for _ in started]
    await asyncio.gather(*(lease.end([], DONE) for lease in leases))
    assert sorted(lease.run.id for lease in leases) == sorted(started)
    assert here.leases.empty()


async def test_no_more_than_max_runs_are_held_over_all_queues(connect):
    here = await connect(max_runs=2)
    started = {await here.start(label=label) for label in (None, "trial", "trial")}
    here.serve()
    here.serve("trial")

    first, second = await here.lease(), await here.lease()
    await second.append([b"1"], fence=True)
    (waiting,) = started - {first.run.id, second.run.id}

    assert (await here.store.read(waiting)).phase == "queued"
    await first.end([], DONE)
    assert (await here.lease()).run.id == waiting


async def test_a_store_that_stopped_serving_leaves_runs_to_others(here, there):
    here.serve()
    await here.store.stop_serving()

    run_id = await here.start()

    assert (await there.take()).run.id == run_id
    assert here.leases.empty()


async def test_a_released_run_comes_back_after_its_delay(here, there):
    lease = await here.hold()
    await lease.append([b"1"], fence=True)
    before = here.store.now()

    await lease.release(1)

    assert (await there.store.read(lease.run.id)).phase == "queued"
    assert list((await there.take()).entries) == [b"1"]
    assert here.store.now() > before + 0.5


async def test_of_two_workers_that_hold_a_run_the_later_one_writes(here, there):
    old = await here.hold()
    await old.append([b"1"], fence=True)
    await there.store.cancel(old.run.id, None)
    await there.store.retry(old.run.id)
    new = await there.take()
    await new.append([b'"new"'], fence=True)

    for entries in ([], [b'"old"']):
        with pytest.raises(LeaseLostError):
            await old.append(entries, fence=True)
    await old.release()

    await new.end([b"3"], DONE)
    assert list((await here.store.read(old.run.id)).entries) == [b"1", b'"new"', b"3"]


async def test_a_lease_brings_the_secrets_that_it_names(here):
    lease = await here.hold(defined=definition(here.agent, secrets=["TEST_TOKEN", "NOT_SET"]))
    assert dict(lease.secrets) == {"TEST_TOKEN": "s3cret-token"}


async def test_mail_arrives_once_in_order_and_unchanged(here, there):
    lease = await here.hold()
    letters = [letter(body=ENTRIES[1]), letter("stop", body=b"null"), letter(body=ENTRIES[2])]

    for each in [*letters, letters[0]]:
        await there.store.post(lease.run.id, each)

    _, mail = await lease.look()
    assert [(m.id, m.kind, m.body) for m in mail] == [(m.id, m.kind, m.body) for m in letters]
    assert all(each.at > 0 for each in mail)
    assert list((await there.store.read(lease.run.id)).mail) == list(mail)


async def test_of_all_who_answer_at_once_one_wins(here, there):
    lease = await here.hold()
    asked = pause(lease.run.id, here.agent)
    await lease.rest([], Rest(mail_seen=0, pauses=[asked]))

    posts = [each.store.post(lease.run.id, answer(asked)) for each in (here, there) * 4]
    (winner,) = {each.id for each in await asyncio.gather(*posts)}

    _, mail = await (await here.take()).look()
    assert [each.id for each in mail] == [winner]


async def test_an_ended_run_gives_only_the_letters_that_it_has(here):
    lease = await here.hold()
    first = await here.store.post(lease.run.id, letter("answer", "one", b"{}"))
    await lease.end([], DONE)

    assert (await here.store.post(lease.run.id, letter("answer", "one", b"{}"))).id == first.id
    assert await here.store.post(lease.run.id, letter("answer", "two", b"{}")) is None
    assert await here.store.post(lease.run.id, letter()) is None


async def test_an_answer_that_came_before_the_rest_wakes_the_run(here, there):
    lease = await here.hold()
    asked = pause(lease.run.id, here.agent)
    await there.store.post(lease.run.id, answer(asked))

    await lease.rest([b"1"], Rest(mail_seen=0, pauses=[asked]))

    assert list((await there.take()).entries) == [b"1"]


async def test_neither_old_mail_nor_a_signal_wakes_a_run(here):
    lease = await here.hold()
    await here.store.post(lease.run.id, letter("answer", "earlier", b"{}"))
    await lease.rest([], Rest(mail_seen=1, pauses=[pause(lease.run.id, here.agent)]))

    await here.store.post(lease.run.id, letter("signal"))

    assert (await here.store.read(lease.run.id)).phase == "resting"


async def test_a_run_wakes_at_its_time(here, there):
    lease = await here.hold()
    until = here.store.now() + 0.5

    await lease.rest([b"1"], Rest(mail_seen=0, until=until))

    await there.until(lease.run.id, lambda run: run.phase == "queued")
    assert list((await there.take()).entries) == [b"1"]
    assert here.store.now() >= until - 0.1


@pytest.mark.parametrize("watcher", ["here", "there"])
async def test_a_watcher_hears_of_a_rest_a_waking_and_the_end(here, there, watcher):
    async def heard(phase, action):
        watching = {"here": here, "there": there}[watcher]
        await asyncio.gather(watching.until(run_id, lambda run: run.phase == phase), action)

    lease = await here.hold()
    run_id = lease.run.id
    asked = pause(run_id, here.agent)

    await heard("resting", lease.rest([], Rest(mail_seen=0, pauses=[asked])))
    await heard("queued", here.store.post(run_id, answer(asked)))
    await heard("ended", (await here.take()).end([], DONE))


async def test_a_close_watcher_hears_of_entries_mail_and_previews(here, there):
    async def heard(condition, action):
        await asyncio.gather(there.until(lease.run.id, condition, closely=True), action)

    async def show(preview):
        lease.preview(lambda: b'"stale"')
        lease.preview(lambda: preview)

    lease = await here.hold()

    await heard(lambda run: run.entries, lease.append([b"1"], fence=False))
    await heard(lambda run: run.mail, here.store.post(lease.run.id, letter()))
    await heard(lambda run: run.preview == ENTRIES[1], show(ENTRIES[1]))
    await heard(lambda run: run.preview == ENTRIES[2], show(ENTRIES[2]))


async def test_a_watcher_that_stopped_hears_nothing_and_the_others_go_on(here):
    lease, calls = await here.hold(), []
    stop = here.store.watch(lease.run.id, lambda: calls.append("news"), closely=True)
    ended = asyncio.create_task(here.until(lease.run.id, lambda run: run.status.ended))
    await here.store.read(lease.run.id)

    stop()
    calls.clear()
    await lease.end([], DONE)

    assert (await ended).status is Status.COMPLETED
    assert calls == []
