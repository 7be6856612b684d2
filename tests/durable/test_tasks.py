"""Tools whose steps and waits are in several tasks."""

import asyncio
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from agentkit_client import AgentRuntime, ToolContext
from agentkit_client.testing import skip_time
from tests.support.tools import collect, until_waiting


async def test_a_retry_does_not_begin_a_step_that_is_still_under_way(runtime, doing, gate):
    attempts = []

    async def reserve() -> None:
        attempts.append(1)
        if len(attempts) == 1:
            await gate.reached.wait()
            asyncio.get_running_loop().call_later(0.3, gate.open)  # later than the first retry
            raise ConnectionError

    async def book(context: ToolContext) -> str:
        steps = context.step("charge", gate.tool.function), context.step("reserve", reserve)
        return (await asyncio.gather(*steps))[0]

    result = await runtime.run(doing(book, retries=1), "go")
    assert (result.text, gate.entries, len(attempts)) == ("passed", 1, 2)


async def test_the_first_of_two_messages_ends_a_race(runtime, doing):
    async def ask(context: ToolContext) -> str:
        waits = [asyncio.create_task(context.wait_for(name)) for name in ("yes", "no")]
        done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()  # and the other wait is left behind

    handle = await runtime.start(doing(ask), "go")
    await until_waiting(handle, "'no'")
    while (await runtime.health()).running_tools:
        pass
    await handle.send("no", "Not today")
    assert (await handle.wait_for_result()).text == "Not today"


async def test_one_task_takes_its_steps_while_another_waits(runtime, doing):
    asked = asyncio.Event()

    async def ask(context: ToolContext) -> str:
        async def send() -> None:
            await asyncio.gather(context.step("draft", str, 1), context.step("draft", str, 2))
            await context.step("send", mark_as_asked)

        return (await asyncio.gather(context.wait_for("reply"), send()))[0]

    async def mark_as_asked() -> None:
        asked.set()

    handle = await runtime.start(doing(ask), "go")
    await asked.wait()
    await handle.send("reply", "Yes")
    assert (await handle.wait_for_result()).text == "Yes"


@pytest.mark.file_only
async def test_each_task_keeps_its_own_sleep(runtime, doing):
    reminded, is_short_asleep = [], asyncio.Event()

    async def look_up(days: int) -> None:
        if days == 30:  # so that the first time, the tasks get to their sleeps in the other order
            await is_short_asleep.wait()

    async def remind(context: ToolContext) -> None:
        async def after(days):
            await context.step("look up", look_up, days)
            is_short_asleep.set()
            await context.sleep(timedelta(days=days))
            await context.step("remind", reminded.append, days)

        await asyncio.gather(after(30), after(1))

    await skip_time(await runtime.start(doing(remind), "go"), timedelta(days=2))
    assert reminded == [1]


@pytest.mark.file_only
async def test_each_task_gets_its_own_values_again(runtime, doing):
    labelled, is_second_through = [], asyncio.Event()

    async def look_up(order: str) -> None:
        if order == "A":
            await is_second_through.wait()

    def label(order: dict, context: ToolContext) -> str:
        labelled.append(order["id"])
        context.state[order["id"]] = True
        return f"label {order['id']}"

    async def ship(context: ToolContext) -> list:
        async def one(order):
            await look_up(order["id"])  # which is no step, and waits only the first time
            is_second_through.set()
            return await context.step("label", label, order, context)

        labels = await asyncio.gather(one({"id": "A"}), one({"id": "B"}))
        await context.sleep(timedelta(days=1))
        return labels

    await skip_time(handle := await runtime.start(doing(ship), "go"), timedelta(days=2))
    assert (await handle.wait_for_result()).tool_calls[0].result == ["label A", "label B"]
    assert sorted(labelled) == ["A", "B"]


@pytest.mark.file_only
async def test_a_race_keeps_its_winner(runtime, doing):
    acts = []

    async def settle(context: ToolContext) -> None:
        paid, late = map(asyncio.ensure_future, (context.wait_for("paid"), context.sleep(3600)))
        await asyncio.wait([paid, late], return_when=asyncio.FIRST_COMPLETED)
        act = "ship" if paid.done() else "cancel"
        paid.cancel()
        await context.step(act, acts.append, act)
        await context.sleep(7200)

    await skip_time(handle := await runtime.start(doing(settle), "go"), 4000)
    await handle.send("paid", None)
    await skip_time(handle, 8000)
    assert ((await handle.wait_for_result()).ok, acts) == (True, ["cancel"])


@pytest.mark.file_only
async def test_a_pools_thread_reports_and_takes_steps(runtime, doing):
    def upload(context: ToolContext) -> list:
        def part(number):
            context.blocking.progress(f"Part {number}")
            return context.blocking.step("send", str, number)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(part, range(2)))

    *events, done = await collect(runtime.stream(doing(upload), "go"))
    assert {each.text for each in events if each.type == "progress"} == {"Part 0", "Part 1"}
    assert done.result.tool_calls[0].result == ["0", "1"]


@pytest.mark.file_only
async def test_a_retry_waits_for_the_thread_of_a_step_that_timed_out(runtime, doing):
    attempts, charges, is_retried = [], [], threading.Event()

    def charge() -> str:
        charges.append(1)
        is_retried.wait()
        return "Charged"

    async def pay(context: ToolContext) -> str:
        attempts.append(1)
        if attempts[1:]:
            is_retried.set()
        return await context.step("charge", charge)

    assert (await runtime.run(doing(pay, timeout=0.5, retries=3), "go")).text == "Charged"
    assert charges == [1]


@pytest.mark.file_only
async def test_a_step_that_changes_what_it_is_known_by_is_named(runtime, doing):
    async def ship(context: ToolContext) -> None:
        await asyncio.gather(context.step("enrich", dict.update, {"id": 1}, is_known=True))

    assert "has changed the arguments" in (await runtime.run(doing(ship), "go")).text


async def test_the_loser_of_a_race_leaves_its_message(server, doing):
    async def listen(context: ToolContext) -> list:
        heard = []
        while "close" not in heard:
            waits = [asyncio.create_task(context.wait_for(name)) for name in ("close", "comment")]
            done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for each in pending:
                each.cancel()
            heard += [each.result() for each in done]
        return heard

    async with AgentRuntime(server.url) as sender:
        await sender.deploy(agent := doing(listen))
        handle = await sender.start(agent.name, "go")
        for name in ("comment", "close"):
            await handle.send(name, name)
        async with AgentRuntime(server.url, agents=[agent]):
            assert (await handle.wait_for_result()).tool_calls[0].result == ["comment", "close"]


@pytest.fixture(params=["idle", "busy"])
async def process(request):
    """In a busy one, the store's threads are quick beside a turn of the event loop."""

    async def work():
        while request.param == "busy":
            hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 500)
            await asyncio.sleep(0)

    working = asyncio.create_task(work())
    yield
    working.cancel()


@pytest.mark.file_only
@pytest.mark.usefixtures("process")
async def test_a_replay_heeds_a_background_task_where_it_did_before(runtime, doing, gate):
    mailed, counts = [], []

    async def mail(number: int) -> None:
        mailed.append(number)
        await gate.tool.function()

    async def campaign(context: ToolContext) -> None:
        stop = asyncio.create_task(context.wait_for("stop"))
        for number in range(1000):
            if stop.done():
                break
            await context.step("mail", mail, number)
        counts.append(len(mailed))
        await context.sleep(3600)

    handle = await runtime.start(doing(campaign), "go")
    await gate.reached.wait()
    await handle.send("stop", None)
    gate.open()
    await skip_time(handle, 7200)
    assert counts == [len(mailed)] * 2
    assert len(mailed) < 10
