"""Blocking calls. The test's own loop serves the model, so they are made from a thread."""

import asyncio
import contextvars
import gc
import itertools
import signal
import sys
import threading
from subprocess import PIPE

import anyio
import pytest

from agentkit_client import AgentTimeoutError, Limits, RuntimeClosedError, Status, sync, tool
from agentkit_client.testing import call, say

TENANT = contextvars.ContextVar("tenant")


@tool(approval_required=True)
def sync_refund(order_id: str) -> str:
    return f"refunded {order_id}"


async def left_behind(before):
    """The new threads that do not end. Those of this loop's own executor are not the runtime's."""
    new = [each for each in set(threading.enumerate()) - before if "asyncio_" not in each.name]
    for thread in new:
        await asyncio.to_thread(thread.join, 30)
    return [each for each in new if each.is_alive()]


@pytest.mark.every_store
async def test_a_run_with_a_pause_inside_a_running_loop(server, make_agent):
    agent = make_agent(call("sync_refund", order_id="1"), say("Done"), tools=[sync_refund])
    seen = []

    def approve(handle, pause):
        seen.append((threading.current_thread(), TENANT.get(), handle.status().is_waiting))
        handle.approve(pause=pause)

    async def notebook_cell():
        TENANT.set("acme")
        with sync.AgentRuntime(server.url) as runtime:
            result = runtime.run(agent, "go", on_pause=approve)
            events = [each.type for each in runtime.attach(result.execution_id).stream()]
            assert runtime.attach(result.execution_id).status().status is Status.COMPLETED
        assert (result.tool_calls[0].result, events[-1]) == ("refunded 1", "done")
        assert seen == [(threading.current_thread(), "acme", True)]

    await asyncio.to_thread(asyncio.run, notebook_cell())


async def test_a_conversation(server, make_agent):
    def work():
        with sync.AgentRuntime(server.url) as runtime:
            chat = runtime.conversation(make_agent(say("Hi")), "thread-1")
            pieces = list(chat.start("Hello").text())
            return pieces, [each.content for each in chat.history()], chat.open_turn()

    assert await asyncio.to_thread(work) == (["Hi"], ["Hello", "Hi"], None)


async def test_one_runtime_opens_on_first_use_and_serves_many_threads(server, make_agent):
    agent, before = make_agent(say("Hi")), set(threading.enumerate())
    runtime = sync.AgentRuntime(server.url)
    assert set(threading.enumerate()) <= before

    calls = [asyncio.to_thread(runtime.run, agent, "go") for _ in range(4)]
    assert [result.text for result in await asyncio.gather(*calls)] == ["Hi"] * 4
    await asyncio.to_thread(runtime.close)
    assert await left_behind(before) == []
    with pytest.raises(RuntimeClosedError):
        runtime.run(agent, "go")


async def test_a_dropped_runtime_closes_once_its_handles_are_gone_too(server, make_agent):
    agent, before = make_agent(say("Hi")), set(threading.enumerate())

    def work():
        handle = sync.AgentRuntime(server.url).start(agent, "go")
        gc.collect()
        return handle.wait_for_result().text

    assert await asyncio.to_thread(work) == "Hi"
    assert await left_behind(before) == []


@pytest.mark.conductor_only
@pytest.mark.conductor_only
async def test_the_client_of_a_runtime_blocks_too(server, make_agent):
    def work():
        with sync.AgentRuntime(server.url) as runtime:
            result = runtime.run(make_agent(say("Hi")), "go")
            return runtime.client.get_agent_status(result.execution_id).status

    assert await asyncio.to_thread(work) is Status.COMPLETED


async def test_an_async_tool_that_blocks_on_its_own_runtime_is_told_so(server, make_agent):
    async def nested():
        return runtime.run(agent, "again").text

    agent = make_agent(call("nested"), say("ok"), tools=[nested])
    runtime = sync.AgentRuntime(server.url)
    result = await asyncio.to_thread(runtime.run, agent, "go")
    await asyncio.to_thread(runtime.close)
    assert "make it a plain def" in result.tool_calls[0].error


async def test_map_reads_prompts_in_the_callers_thread_and_only_as_needed(server, make_agent):
    agent, readers = make_agent(say("Hi")), set()

    def rows():
        while True:
            readers.add(threading.current_thread())
            yield "go"

    def work():
        with sync.AgentRuntime(server.url) as runtime:
            outcomes = itertools.islice(runtime.map(agent, rows(), concurrency=2), 3)
            return [each.result.text for each in outcomes], {threading.current_thread()}

    assert await asyncio.to_thread(work) == (["Hi"] * 3, readers)


async def test_errors_are_those_of_the_async_api(server, make_agent):
    agent = make_agent(call("sync_refund", order_id="1"), tools=[sync_refund])

    def work():
        with sync.AgentRuntime(server.url) as runtime:
            with pytest.raises(AgentTimeoutError):
                runtime.start(agent, "go").wait_for_result(0.05)
            with pytest.raises(ZeroDivisionError):
                runtime.run(agent, "go", on_pause=lambda handle, pause: 1 / 0)
            with pytest.raises(SystemExit):
                list(runtime.stream(agent, "go", on_pause=lambda handle, pause: sys.exit()))
            assert isinstance(runtime.start(agent, "go"), sync.AgentHandle)

    await asyncio.to_thread(work)


PROGRAM = """
import asyncio, os, select, signal, sys, threading
from agentkit_client import Agent, RuntimeClosedError, tool
from agentkit_client.sync import AgentRuntime

url, model, case = sys.argv[1:]

@tool(approval_required=case == "prompt")
async def wait():
    print("waiting", flush=True)
    try:
        await asyncio.Event().wait()
    finally:
        print("cleaned up", flush=True)

def stuck():
    print("waiting", flush=True)
    threading.Event().wait()

def ask(handle, pause):
    print("waiting", flush=True)
    # input() misses a signal that arrives between its prompt and its read.
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        pass

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
agent = Agent(name="waiter", model=model, tools=[wait, stuck])
runtime = AgentRuntime(url, shutdown_grace=3600)
if case == "unclosed":
    runtime.run(agent, "go")
elif case == "fork":
    runtime.deploy(agent)
    if os.fork() == 0:
        try:
            runtime.deploy(agent)
        except RuntimeClosedError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
else:
    with runtime:
        runtime.run(agent, "go", on_pause=ask)
"""


def program(server, case, tools=("wait",)):
    arguments = [server.url, server.model.add([list(map(call, tools))]), case]
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, *arguments]
    return asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)


@pytest.mark.file_only
@pytest.mark.parametrize(
    ("case", "said"), [("tool", b"cleaned up\n"), ("unclosed", b"cleaned up\n"), ("prompt", b"")]
)
async def test_ctrl_c_cuts_the_grace_short_and_leaves_nothing_behind(server, case, said):
    process = await program(server, case)
    assert await process.stdout.readline() == b"waiting\n"
    process.send_signal(signal.SIGINT)
    with anyio.fail_after(60):
        await process.wait()
    out, err = await process.communicate()
    assert (out, err.count(b"Traceback"), err.splitlines()[-1]) == (said, 1, b"KeyboardInterrupt")


@pytest.mark.file_only
@pytest.mark.parametrize("case", ["tool", "unclosed"])
async def test_a_second_ctrl_c_ends_the_wait_for_a_def_tool(server, case):
    process = await program(server, case, tools=("wait", "stuck"))
    said = b""
    while said.count(b"waiting") < 2:
        said += await process.stdout.readuntil()
    process.send_signal(signal.SIGINT)
    await process.stdout.readuntil(b"cleaned up")
    process.send_signal(signal.SIGINT)
    await process.communicate()
    assert process.returncode == -signal.SIGINT


@pytest.mark.file_only
async def test_a_runtime_from_before_a_fork_says_so_instead_of_hanging(server):
    out, err = await (await program(server, "fork")).communicate()
    assert (b"first use it after the fork" in out, b"ResourceWarning" in err) == (True, False)


async def test_a_tool_that_waits_for_a_run_leaves_it_a_thread(server, make_agent):
    def look() -> str:
        return "seen"

    def ask() -> str:
        return runtime.run(inner, "go").tool_calls[0].result

    inner = make_agent(call("look"), say("Done"), tools=look)
    outer = make_agent(call("ask"), say("Done"), tools=ask)
    runtime = sync.AgentRuntime(server.url, limits=Limits(max_threads=1))

    def script():
        with runtime:
            return runtime.run(outer, "go", timeout=30)

    result = await asyncio.to_thread(script)
    assert result.tool_calls[0].result == "seen"


async def test_a_callbacks_stop_iteration_reaches_the_caller(server, make_agent):
    agent = make_agent(call("sync_refund", order_id="1"), tools=[sync_refund])

    def script():
        with sync.AgentRuntime(server.url) as runtime:
            runtime.run(agent, "go", on_pause=lambda *_: next(iter(())), timeout=30)

    with pytest.raises(RuntimeError, match="StopIteration"):
        await asyncio.to_thread(script)
