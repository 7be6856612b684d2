import asyncio
import enum
import secrets
import threading

import anyio
import msgspec
import pydantic
import pytest

from agentkit_client import ToolContext, tool
from agentkit_client.testing import call, faults, say


@pytest.fixture
def use(server, runtime, make_agent):
    """Have a model call a tool once. Gives the recorded call, and what the model was told."""

    async def use(function, /, **args):
        as_tool = tool(function)
        agent = make_agent(call(as_tool.name, **args), say("ok"), tools=[as_tool])
        [recorded] = (await runtime.run(agent, "go")).tool_calls
        return recorded, server.model.requests_to(agent.model)[1].tool_results[0]

    return use


@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError])
async def test_a_tool_that_raises_runs_once(use, error):
    attempts = []

    async def charge():
        attempts.append(1)
        raise error("card declined")

    recorded, told = await use(charge)
    assert attempts == [1]
    assert (recorded.error, recorded.result) == (f"{error.__name__}: card declined", None)
    assert "card declined" in told


async def test_retries_keep_the_call_id(use):
    ids = []

    @tool(retries=2)
    def flaky(context: ToolContext):
        ids.append(context.call_id)
        if len(ids) < 3:
            raise ConnectionError
        return "third time"

    recorded, _ = await use(flaky)
    assert (recorded.result, ids) == ("third time", [recorded.id] * 3)


async def test_arguments_that_do_not_fit_go_back_to_the_model(use):
    def add(a: int, b: int):
        raise AssertionError("must not run")

    recorded, told = await use(add, a="one", c=3)
    for problem in ("'a'", "'b' is missing", "'c' is unknown"):
        assert problem in recorded.error
        assert problem in told


async def test_arguments_arrive_as_their_annotations(use):
    class Size(enum.Enum):
        LARGE = "large"

    class Line(msgspec.Struct):
        size: Size

    class Buyer(pydantic.BaseModel):
        name: str

    def order(lines: list[Line], buyer: Buyer, note: str | None = None):
        return [lines == [Line(Size.LARGE)], buyer, note]

    recorded, _ = await use(order, lines=[{"size": "large"}], buyer={"name": "Ada"})
    assert recorded.result == [True, {"name": "Ada"}, None]


@pytest.mark.parametrize("text", ["${SERVER_ONLY}", "$${SERVER_ONLY}", "[1] and", "42", "null"])
async def test_text_stays_text(use, text):
    received = []

    def store(payload: str):
        received.append(payload)

    await use(store, payload=text)
    assert received == [text]


async def test_a_parameter_named_method(use):
    def pay(method: str):
        return method

    recorded, _ = await use(pay, method="card")
    assert (recorded.args, recorded.result) == ({"method": "card"}, "card")


@pytest.mark.parametrize("value", [None, 0, "[1]", [1], {"result": 1}, {"a": {"b": None}}])
async def test_a_result_is_recorded_as_returned(use, value):
    recorded, _ = await use(tool(lambda: value, name="give"))
    assert (recorded.result, recorded.error) == (value, None)


async def test_an_unknown_tool_is_an_error(runtime, make_agent):
    agent = make_agent(call("invented"), say("sorry"), tools=[tool(lambda: 1, name="real")])
    [recorded] = (await runtime.run(agent, "go")).tool_calls
    assert (recorded.name, "no tool named" in recorded.error) == ("invented", True)


async def test_fifty_async_calls_overlap(runtime, make_agent):
    all_inside = asyncio.Barrier(50)

    async def meet():
        await all_inside.wait()
        return "met"

    agent = make_agent([call("meet")] * 50, say("ok"), tools=[meet])
    result = await runtime.run(agent, "go", timeout=120)
    assert [each.result for each in result.tool_calls] == ["met"] * 50


async def test_a_blocking_tool_never_stalls_the_loop(runtime, make_agent):
    blocking, released = threading.Event(), threading.Event()

    def block():
        blocking.set()
        return released.wait(60)

    async def release():
        await anyio.to_thread.run_sync(blocking.wait)
        released.set()

    agent = make_agent([call("block"), call("release")], say("ok"), tools=[block, release])
    assert (await runtime.run(agent, "go")).tool_calls[0].result is True


def test_a_decorated_tool_is_still_its_function():
    @tool(approval_required=True)
    def whose(order: str, context: ToolContext) -> str:
        """Says whose."""
        return f"{order} in {context.execution_id}"

    assert whose("42", ToolContext(execution_id="run")) == "42 in run"
    assert (whose.__name__, whose.__doc__) == ("whose", "Says whose.")


@pytest.mark.stub_only
async def test_an_exception_is_logged_with_its_traceback_and_no_content(use, caplog):
    def look_up(card):
        return {}[card]

    def charge(card: str):
        try:
            look_up(card)
        except KeyError as error:
            raise ValueError(card) from error

    recorded, _ = await use(charge, card="card-4111")
    [logged] = caplog.records
    assert logged.levelname == "WARNING"
    for part in (recorded.id, "in look_up", "KeyError", "in charge", "ValueError"):
        assert part in logged.message
    assert "card-4111" not in caplog.text


@pytest.mark.stub_only
async def test_a_result_passes_a_gateway_that_takes_only_small_requests(server, use):
    async def refuse_large(request, handler):
        is_large = len(await request.read()) > 50_000
        return await (faults.status(413)(request, handler) if is_large else handler(request))

    server.inject("*", refuse_large, times=None)
    exports, text = [], secrets.token_hex(100_000)
    recorded, told = await use(tool(lambda: exports.append(1) or text, name="export"))
    assert (recorded.result, told, exports) == (text, text, [1])


async def test_an_error_cannot_ask_the_server_for_a_secret(use):
    def fetch():
        raise ValueError("${workflow.secrets.TEST_TOKEN}")

    _, told = await use(fetch)
    assert ("TEST_TOKEN" in told, "s3cret" in told) == (True, False)
