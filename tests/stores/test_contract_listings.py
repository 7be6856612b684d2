"""Lists of runs, the inbox, conversations and namespaces."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from agentkit_client import AgentNotFoundError, DefinitionError, Status
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Rest
from tests.stores.support import FAILED, answer, collect, definition, eventually, pause, unique

pytestmark = pytest.mark.every_store


async def test_runs_are_listed_newest_first_and_filtered(here, connect):
    failed = await here.hold()
    await failed.end([], FAILED)
    turn, plain = await here.start_turn("chat", 1), await here.start(label="trial")
    await (await connect(agent=f"{here.agent}_longer")).start()

    await eventually(here.run_ids, [plain, turn, failed.run.id])
    await eventually(lambda: here.run_ids(status=" failed"), [failed.run.id])
    assert await here.run_ids(conversation="chat") == [turn]
    assert await here.run_ids(conversation="chat", status="FAILED") == []
    assert await here.run_ids(since=timedelta(hours=1)) == [plain, turn, failed.run.id]
    assert await here.run_ids(since=datetime.now(UTC) + timedelta(hours=1)) == []
    newest, _, oldest = await collect(here.store.runs({"agent": here.agent}))
    assert (newest.agent_name, newest.status, newest.ended_at) == (here.agent, Status.RUNNING, None)
    assert oldest.started_at <= oldest.ended_at


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"colour": "red"}, "no argument 'colour'"),
        ({"status": "DONE"}, "none of RUNNING"),
        ({"since": "yesterday"}, "must be a datetime"),
        ({"agent": "a' OR '1"}, "not an agent's name"),
        ({"conversation": ""}, "must be some text"),
    ],
)
async def test_a_bad_filter_is_refused(here, wanted, message):
    with pytest.raises(DefinitionError, match=message):
        await here.run_ids(**wanted)


async def test_changing_listed_runs_skips_none(here):
    async def count():
        return len(await here.run_ids())

    started = await asyncio.gather(*(here.start() for _ in range(110)))
    await eventually(count, 110)

    listed = []
    async for run in here.store.runs({"agent": here.agent, "status": "RUNNING"}):
        listed.append(run.execution_id)
        await here.store.cancel(run.execution_id, None)

    assert sorted(listed) == sorted(started)


async def test_the_inbox_has_the_open_pauses_oldest_first(here, there):
    member = unique("member")
    first, second = await here.hold(), await here.hold()
    own, members = pause(first.run.id, here.agent), pause(first.run.id, member, expires_in=600)
    expired, latest = pause(second.run.id, member, expires_in=-60), pause(second.run.id, here.agent)
    await first.rest([], Rest(mail_seen=0, pauses=[own, members]))
    await second.rest([], Rest(mail_seen=0, pauses=[expired, latest]))

    await eventually(there.inbox, [own, members, latest])
    assert await collect(there.store.pauses(member)) == [members]
    assert latest in await collect(there.store.pauses(None))

    await there.store.post(first.run.id, answer(own))
    await (await here.take()).rest([], Rest(mail_seen=1, pauses=[members]))
    await eventually(there.inbox, [members, latest])
    await there.store.cancel(first.run.id, None)
    await there.store.post(second.run.id, answer(latest))
    await eventually(there.inbox, [])


async def test_turns_are_there_at_once_and_one_run_has_each_number(here, there):
    ids = []
    for number in range(1, 5):
        assert await there.store.next_turn(here.agent, "chat") == number
        ids.append(await here.start_turn("chat", number))

    assert (await there.start_turn("chat", 4), there.joined) == (ids[3], True)
    turns = there.store.turns
    assert await turns(here.agent, "chat", before=None, limit=2) == [(4, ids[3]), (3, ids[2])]
    assert await turns(here.agent, "chat", before=3, limit=9) == [(2, ids[1]), (1, ids[0])]
    assert await turns(unique("other"), "chat", before=None, limit=9) == []


async def test_a_deleted_turn_is_left_out_and_hides_no_other(here, there):
    ids = [await here.start_turn("chat", number) for number in range(1, 5)]
    for run_id in ids[::2]:
        await here.store.cancel(run_id, None)
        await here.store.delete(run_id)

    turns = await there.store.turns(here.agent, "chat", before=None, limit=9)

    assert turns == [(4, ids[3]), (2, ids[1])]
    assert await there.store.next_turn(here.agent, "chat") == 5


async def test_different_ids_never_share_a_conversation(here):
    chats = ["ada", "ada ", "Ada", "ada\0", "\u00e9", "e\u0301", "a'*%_"]

    ids = [await here.start_turn(chat, 1) for chat in chats]

    assert len(set(ids)) == len(chats)
    for chat, run_id in zip(chats, ids, strict=True):
        assert await here.store.turns(here.agent, chat, before=None, limit=9) == [(1, run_id)]


async def test_conversations_are_listed_by_prefix_latest_first(here):
    def listed(prefix):
        return lambda: collect(here.store.conversations(here.agent, prefix))

    for chat, number in [("u7/a", 1), ("u7/😀", 1), ("u70/a", 1), ("U7/b", 1), ("u7/a", 2)]:
        await here.start_turn(chat, number)

    await eventually(listed(""), ["u7/a", "U7/b", "u70/a", "u7/😀"])
    assert await listed("u7/")() == ["u7/a", "u7/😀"]
    assert await listed("u_")() == await listed("%")() == await listed("*")() == []


@pytest.mark.parametrize("namespace", [None, "shop-production"])
async def test_namespaces_share_nothing(connect, namespace):
    ours, theirs = await connect(namespace="shop-staging"), await connect(namespace=namespace)
    theirs.serve()
    deployed = await ours.store.deploy(definition(ours.agent))
    name = unique("yearly")
    times = {"cron": "@yearly", "timezone": "UTC", "follows_latest": True}
    await ours.store.schedules.save(name, deployed, Start(), **times)
    lease = await ours.hold(key="same")
    asked = pause(lease.run.id, ours.agent)
    await lease.rest([], Rest(mail_seen=0, pauses=[asked]))
    await ours.start_turn("chat", 1)
    await eventually(ours.inbox, [asked])

    own = await theirs.start(key="same")

    assert (await theirs.lease()).run.id == own != lease.run.id
    await eventually(theirs.run_ids, [own])
    assert asked not in await collect(theirs.store.pauses(None))
    assert await theirs.store.next_turn(ours.agent, "chat") == 1
    assert await collect(theirs.store.conversations(ours.agent, "")) == []
    assert name not in [each.name for each in await theirs.store.schedules.all()]
    with pytest.raises(AgentNotFoundError):
        await theirs.store.deployed(ours.agent)
    with pytest.raises(AgentNotFoundError):
        await theirs.store.read(lease.run.id)
    await ours.store.schedules.remove(name)
