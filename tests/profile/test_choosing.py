"""How a runtime comes by its profile, and what a flag that is off leaves to the server."""

import dataclasses
import logging
import uuid

import anyio
import pytest
from aiohttp import web

import agentkit_client as ak
from agentkit_client import Agent, AgentRuntime, DefinitionError, ServerProfile
from agentkit_client.testing import call, say

FIXED = ServerProfile(**{field.name: False for field in dataclasses.fields(ServerProfile)})


@pytest.fixture
def greeter(stub):
    return Agent(name="greeter", model=stub.model.add([say("Hello")]))


def answering(stub, **reply):
    async def answer(request, handler):
        return web.Response(**reply)

    stub.inject("version", answer)


async def test_the_server_is_asked_once_and_only_for_a_good_start(stub, greeter, caplog):
    caplog.set_level(logging.INFO, "agentkit_client.registry")
    async with AgentRuntime(stub.url) as runtime:
        with pytest.raises(DefinitionError, match="its gate works only"):
            await runtime.start(greeter.replace(gate=bool), "Hi")
        assert not stub.hits
        async with anyio.create_task_group() as group:
            for _ in range(5):
                group.start_soon(runtime.run, greeter, "Hi")
    assert stub.hits["version"] == 1
    assert not caplog.messages


@pytest.mark.parametrize(
    ("reply", "words"),
    [({"text": "9.0.0\n"}, "release '9.0.0' is untested"), ({"status": 403}, "names no release")],
)
async def test_an_unknown_release_keeps_the_workarounds(stub, greeter, caplog, reply, words):
    caplog.set_level(logging.INFO, "agentkit_client.registry")
    answering(stub, **reply)
    guarded = greeter.replace(guardrails=ak.RegexGuardrail("Hi", position="input"))
    async with AgentRuntime(stub.url) as runtime:
        assert not (await runtime.run(guarded, "Hi", check=False)).ok
        await runtime.run(greeter, "Hi")
    (line,) = caplog.messages
    assert words in line
    assert "treated as Conductor 3." in line


async def test_one_agent_is_compiled_for_each_runtimes_profile(stub, greeter):
    team = Agent(name="team", strategy="round_robin", agents=[greeter, greeter.replace(name="b")])

    async def order(**options):
        async with AgentRuntime(stub.url, **options) as runtime:
            definition = (await runtime.plan(team)).workflow_def["metadata"]["agentDef"]
        return [each["name"] for each in definition["agents"]]

    assert await order(profile=ServerProfile(skips_first_member=False)) == ["greeter", "b"]
    assert not stub.hits["version"]
    assert await order() == ["b", "greeter"]


async def test_a_server_without_faults_runs_its_own_workflow(server, make_agent):
    agent = make_agent(say("Hello"))
    async with AgentRuntime(server.url) as usual, AgentRuntime(server.url, profile=FIXED) as plain:
        plans = [(await each.plan(agent)).workflow_def for each in (usual, plain)]
        assert [len(each["tasks"]) > 1 for each in plans] == [True, False]
        assert (await plain.run(agent, "Hi")).text == "Hello"
        with pytest.raises(ak.UnsupportedError, match="profile says that it needs none"):
            await plain.run(agent, "Hi", budget=ak.Budget(model_calls=1))


async def test_calls_and_answers_need_neither_leases_nor_reading_back(server, make_agent):
    pay = ak.tool(lambda: "Paid", name=f"pay_{uuid.uuid4().hex[:8]}", approval_required=True)
    agent = make_agent(call(pay.name), say("Done"), tools=pay)
    profile = ServerProfile(holds_dead_claims=False, accepts_second_answers=False)
    async with AgentRuntime(server.url, profile=profile) as runtime:
        result = await runtime.run(agent, "Pay", on_pause=lambda handle, pause: handle.approve())
    assert [each.result for each in result.tool_calls] == ["Paid"]
    if hasattr(server, "hits"):
        assert server.hits["update"] == 3  # the check of the call, the answer and the result


def test_a_profile_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        FIXED.skips_first_member = True
