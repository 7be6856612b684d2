"""Tools that outlive their process: steps, sleeps, messages and progress."""

import asyncio
import contextlib
import dataclasses
import enum
import gc
from datetime import date, timedelta
from decimal import Decimal

import pytest

from agentkit_client import (
    AgentRuntime,
    DefinitionError,
    Limits,
    ToolContext,
    UnsupportedError,
    tool,
)
from agentkit_client.testing import call, say, skip_time
from tests.support.tools import collect, until_waiting

DAY = timedelta(days=1)


@dataclasses.dataclass
class Label:
    code: str
    due: date


class SoldOutError(Exception):
    def __init__(self, item):
        super().__init__(f"no more {item}")
        self.item = item


async def test_a_step_gives_the_same_value_or_failure_after_a_restart(server, doing):
    ran, seen = [], []

    async def buy(order: str) -> Label:
        ran.append(order)
        return Label(f"L-{order}", date(2027, 3, 1))

    def reserve(item):
        ran.append(item)
        raise SoldOutError(item)

    async def ship(context: ToolContext) -> str:
        labels = [await context.step("label", buy, order) for order in "12"]
        labels += await asyncio.gather(*(context.step("label", buy, order) for order in "34"))
        try:
            await context.step("stock", reserve, "tape")
        except SoldOutError as error:
            seen.append((labels, str(error), error.item))
        await context.progress("Waiting for the courier")
        return (await context.wait_for("picked_up"))["time"]

    agent = doing(ship)
    async with AgentRuntime(server.url) as first:
        started = await first.start(agent, "go")
        await until_waiting(started, "the message 'picked_up'")
    async with AgentRuntime(server.url) as second:
        handle = await second.attach(started.execution_id, agent=agent)
        await handle.send("picked_up", {"time": "09:14"})
        *events, done = await collect(handle.stream())

    assert (done.result.text, sorted(ran)) == ("09:14", ["1", "2", "3", "4", "tape"])
    labels = [Label(f"L-{order}", date(2027, 3, 1)) for order in "1234"]
    assert seen == [(labels, "no more tape", "tape")] * 2
    assert [each.text for each in events if each.type == "progress"] == ["Waiting for the courier"]


async def test_messages_arrive_in_order_once_each_even_if_early(runtime, doing, gate):
    async def listen(context: ToolContext) -> list:
        await context.step("gate", gate.tool.function)
        return [await context.wait_for("scan") for _ in range(3)]

    handle = await runtime.start(doing(listen), "go")
    await gate.reached.wait()
    for name, data, key in [
        ("scan", 1, "a"),
        ("other", 9, None),
        ("scan", 7, "a"),
        ("scan", 2, None),
    ]:
        await handle.send(name, data, key=key)
    gate.open()
    await until_waiting(handle, "'scan'")
    await handle.send("scan", 3)
    assert (await handle.wait_for_result()).text == "[1,2,3]"
    with pytest.raises(UnsupportedError, match="has ended"):
        await handle.send("scan", 4)


@pytest.mark.parametrize("kind", ["async", "def"])
async def test_a_wait_is_no_failure_and_is_off_the_tools_clock(runtime, doing, kind):
    caught, stamps = [], []

    async def on_the_loop(context: ToolContext) -> str:
        try:
            await context.step("stamp", stamps.append, 1)
            await context.sleep(1.2)
        except Exception as error:
            caught.append(error)
        return "rested"

    def on_a_thread(context: ToolContext) -> str:
        try:
            context.blocking.step("stamp", stamps.append, 1)
            context.blocking.sleep(1.2)
        except Exception as error:
            caught.append(error)
        return "rested"

    agent = doing(on_the_loop if kind == "async" else on_a_thread, timeout=1, retries=2)
    assert ((await runtime.run(agent, "go")).text, caught, stamps) == ("rested", [], [1])


async def test_a_sleeping_run_holds_no_worker_and_can_be_cancelled(runtime, doing):
    async def rest(context: ToolContext) -> None:
        await context.sleep(DAY)

    handle = await runtime.start(doing(rest), "go")
    await until_waiting(handle, "it sleeps until")
    while (await runtime.health()).running_tools:
        pass
    await handle.cancel()
    assert (await handle.wait_for_result(check=False)).status == "TERMINATED"


@pytest.mark.file_only
async def test_days_are_skipped(runtime, doing):
    days = []

    async def remind(context: ToolContext) -> str:
        for day in range(3):
            await context.sleep(DAY)
            await context.step("remind", days.append, day)
        try:
            return await context.wait_for("reply", timeout=3 * DAY)
        except TimeoutError:
            return "no reply"

    handle = await runtime.start(doing(remind), "go")
    await skip_time(handle, 2.5 * DAY)
    assert days == [0, 1]
    await skip_time(handle, 3 * DAY)
    assert "'reply'" in (await handle.status()).holdup
    await skip_time(handle, DAY)
    assert (await handle.wait_for_result()).text == "no reply"


@pytest.mark.stub_only
async def test_only_a_files_time_can_be_skipped(runtime, make_agent):
    with pytest.raises(UnsupportedError, match="only on a file"):
        await skip_time(await runtime.start(make_agent(say("Hi")), "go"), DAY)


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("value", "cause"), [(object(), "has no JSON form"), (date.max, "return type")]
)
async def test_what_cannot_be_stored_is_named(runtime, doing, value, cause):
    async def keep(context: ToolContext) -> None:
        await context.step("make", lambda: value)

    handle = await runtime.start(doing(keep), "go")
    with pytest.raises(DefinitionError, match="must be JSON data"):
        await handle.send("any", object())
    told = (await handle.wait_for_result()).text
    assert ("step 'make' has run, but its value cannot be stored" in told, cause in told) == (
        True,
        True,
    )


@pytest.mark.file_only
@pytest.mark.parametrize("is_loose", [False, True])
async def test_a_step_whose_value_cannot_be_stored_is_not_retried(runtime, doing, is_loose):
    charges = []

    def charge() -> dict:
        charges.append(1)
        return {"paid": Decimal("2.50") if is_loose else object()}

    async def pay(context: ToolContext) -> None:
        await context.step("charge", charge)

    told = (await runtime.run(doing(pay, retries=2), "go")).text
    assert ("its value cannot be stored" in told, charges) == (True, [1])


class Code(enum.Enum):
    DECLINED = "declined"


class PaymentError(Exception):
    def __init__(self):
        self.code, self.connection = Code.DECLINED, asyncio.Lock()

    def __str__(self):
        return f"declined, and locked: {self.connection.locked()}"


@pytest.mark.file_only
async def test_a_failure_is_the_same_before_and_after_a_sleep(runtime, doing):
    seen = []

    def charge():
        raise PaymentError

    async def pay(context: ToolContext) -> None:
        try:
            await context.step("charge", charge)
        except PaymentError as error:
            seen.append((error.code, str(error), hasattr(error, "connection")))
        await context.sleep(DAY)

    await skip_time(await runtime.start(doing(pay), "go"), 2 * DAY)
    assert seen == [(Code.DECLINED, "declined, and locked: False", False)] * 2


@pytest.mark.file_only
async def test_a_step_within_a_step_is_not_taken_for_a_later_one(runtime, doing):
    charges = []

    async def buy(context: ToolContext) -> None:
        async def deposit() -> None:
            await context.step("charge", charges.append, 10)

        await context.step("deposit", deposit)
        await context.sleep(DAY)
        await context.step("charge", charges.append, 90)

    await skip_time(await runtime.start(doing(buy), "go"), 2 * DAY)
    assert charges == [10, 90]


@pytest.mark.file_only
async def test_each_change_to_the_state_counts_once_across_a_sleep(runtime, doing):
    async def count(context: ToolContext) -> dict:
        context.state["outside"] += 1
        await context.step("note", context.state.update, inside=1)
        await context.sleep(DAY)
        return context.state

    handle = await runtime.start(doing(count), "go", context={"outside": 0})
    await skip_time(handle, 2 * DAY)
    assert (await handle.wait_for_result()).tool_calls[0].result == {"outside": 1, "inside": 1}


@pytest.mark.file_only
@pytest.mark.parametrize("how", ["suspended", "closed"])
async def test_no_step_begins_once_the_run_is_held_back(server, doing, gate, how):
    ran = []

    async def work(context: ToolContext) -> None:
        await context.step("gate", gate.tool.function)
        await context.step("next", ran.append, 1)

    async with AgentRuntime(server.url, shutdown_grace=3600) as runtime:
        handle = await runtime.start(doing(work), "go")
        await gate.reached.wait()
        if how == "suspended":
            await handle.suspend()
            gate.open()
            while (await runtime.health()).running_tools:
                pass
        else:
            waiter = asyncio.create_task(handle.wait_for_result())
            waiter.add_done_callback(lambda done: (done.exception(), gate.open()))
    assert ran == []


@pytest.mark.file_only
@pytest.mark.parametrize("kind", ["async", "def"])
async def test_tools_that_sleep_leave_their_slots_and_threads_to_others(server, make_agent, kind):
    async def on_the_loop(context: ToolContext) -> None:
        await context.sleep(DAY)

    def on_a_thread(context: ToolContext) -> None:
        context.blocking.sleep(DAY)

    rest = tool(on_the_loop if kind == "async" else on_a_thread, name="rest")
    agent = make_agent([call("rest")] * 3, say("Rested"), tools=rest)
    async with AgentRuntime(server.url, limits=Limits(max_tool_calls=2, max_threads=1)) as runtime:
        handle = await runtime.start(agent, "go")
        await skip_time(handle, 1.5 * DAY)
        assert (await handle.wait_for_result()).text == "Rested"


@pytest.mark.file_only
async def test_a_failure_keeps_its_class_through_an_outer_step(runtime, doing, tmp_path):
    seen = []

    def charge():
        raise PaymentError

    async def pay(context: ToolContext) -> None:
        gc.collect()
        for function in (charge, (tmp_path / "missing").read_text):

            async def outer(function=function):
                await context.step("inner", function)

            try:
                await context.step("outer", outer)
            except (PaymentError, FileNotFoundError) as error:
                seen.append(getattr(error, "filename", None))
        await context.sleep(DAY)

    await skip_time(await runtime.start(doing(pay), "go"), 2 * DAY)
    assert seen == [None, str(tmp_path / "missing")] * 2


async def test_a_retry_of_a_loop_does_what_is_left_for_each_item(runtime, doing):
    charges, shipped = [], []

    def charge(order: str) -> None:
        charges.append(order)
        if charges == ["A"]:
            raise ConnectionError

    async def ship_all(context: ToolContext) -> None:
        for order in "ABC":
            with contextlib.suppress(ConnectionError):
                await context.step("charge", charge, order)
                await context.step("ship", shipped.append, order)
        if len(shipped) < 3:
            raise ConnectionError

    await runtime.run(doing(ship_all, retries=1), "go")
    assert (charges, shipped) == (["A", "B", "C", "A"], ["B", "C", "A"])
