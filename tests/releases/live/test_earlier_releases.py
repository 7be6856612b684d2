"""What releases 0.1.0 and 0.2.0 themselves, from this repository's history, leave on a server."""

import io
import os
import sys
import tarfile
import uuid

import aiohttp
import anyio
import msgspec
import pytest

from agentkit_client import AgentRuntime, Approve, Message, Pause
from agentkit_client.testing import call, say
from tests.releases.live import first_release, second_release

pytestmark = pytest.mark.live_only


@pytest.fixture
def run_release(pytestconfig, tmp_path):
    """Runs a module with the package as it was at a commit, and gives what it printed."""

    async def run(commit, module, *arguments):
        command = ["git", "archive", commit, "agentkit_client"]
        archive = await anyio.run_process(command, cwd=pytestconfig.rootpath)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(tmp_path, filter="data")
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, module.__file__, *arguments]
        return (await anyio.run_process(command, env=env, stderr=None)).stdout

    return run


async def test_a_paused_run_of_the_first_is_approved_and_finished(server, run_release):
    name = f"team_{uuid.uuid4().hex[:8]}"
    payer = server.model.add([call(f"{name}_pay", order_id="1"), say("Paid 42")])
    definition = name, payer, server.model.add([say("Closed")])
    printed = await run_release("0be90a3", first_release, server.url, *definition)
    is_todays_code, pause = msgspec.json.decode(printed, type=tuple[bool, Pause])
    assert not is_todays_code

    team = first_release.define(*definition)
    async with AgentRuntime(server.url, agents=[team]) as runtime:
        handle = await runtime.start(team, "go", idempotency_key="first")
        assert (handle.joined, handle.execution_id) == (True, pause.root_id)
        await handle.approve(pause=pause)
        result = await handle.wait_for_result(timeout=120)
        versions = await runtime.versions(team)
    assert (result.ok, first_release.PAID) == (True, ["1"])
    assert result.sub_results[f"{name}_payer"] == "Paid [removed]"
    assert [each.content for each in result.history] == ["Hello", "Hi", "go", "Closed"]
    assert [(each.version, each.missing_workers) for each in versions] == [(2, []), (1, [])]


async def test_all_that_the_second_stored_goes_on(server, run_release):
    def play(request):
        if request.tool_results or request.prompt.startswith("Hello"):
            return say(" ".join(request.tool_results) or "Hi")
        verb, *_, number = request.prompt.split()
        if verb == "Pay":
            return call(f"{name}_pay", amount=int(number))
        return call(f"{name}_look_up", order_id=number)

    name, model = f"shop_{uuid.uuid4().hex[:8]}", server.model.add([play])
    printed = await run_release("f2ab8e2", second_release, server.url, name, model)
    stored = msgspec.json.decode(printed, type=tuple[bool, list[Message], Pause, str])
    is_todays_code, messages, pause, running_id = stored
    assert not is_todays_code

    agent = second_release.define(name, model)
    async with AgentRuntime(server.url, agents=[agent]) as runtime:
        running = await (await runtime.attach(running_id)).wait_for_result()
        assert running.tool_calls[0].result == "beans sold 8"

        assert [each.id async for each in runtime.pauses(agent=name)] == [pause.id]
        paused = await runtime.attach(pause.root_id)
        verdicts = {pause.tool_calls[0].id: Approve(args={"amount": 30})}
        await paused.decide(verdicts, pause=pause, by="Grace")
        assert (await paused.wait_for_result()).ok
        assert second_release.PAID == [(30, "Grace")]

        chat = runtime.conversation(agent, "ada")
        for going_on in (chat.run("Hello"), runtime.run(agent, "Hello", history=messages)):
            result = await going_on
            assert [each.content for each in result.history][::2] == ["Look up 7", "Hello"]
            assert "beans sold 7" in str(server.model.requests_to(model)[-1].calls)
        assert [each.id async for each in runtime.conversations(agent)] == ["ada"]

        assert [each.version for each in await runtime.versions(name)] == [3, 2, 1]
        assert (await runtime.run(name, "Hello again", version=1)).text == "Hi"
        assert "Be brief." in server.model.requests_to(model)[-1].instructions

        [schedule] = [each for each in await runtime.schedules() if each.name == name]
        assert (schedule.agent_name, schedule.prompt, schedule.paused) == (name, "Hello", False)
        async with aiohttp.request("GET", f"{server.url}/scheduler/schedules/{name}") as reply:
            due = (await reply.json())["startWorkflowRequest"]
        async with aiohttp.request("POST", f"{server.url}/workflow", json=due) as reply:
            scheduled = await runtime.attach(await reply.text())  # as the scheduler starts it
        assert (await scheduled.wait_for_result()).text == "Hi"
        assert await scheduled.private() == {"shop": "beans"}
        assert (await runtime.pause_schedule(name)).paused
        await runtime.remove_schedule(name)
