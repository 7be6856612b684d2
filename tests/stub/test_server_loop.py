"""The part of the server's own loop that the stub has, and its refusal of the rest."""

import uuid

import pytest

from agentkit_client import AgentAPIError, AgentClient, AgentRequest, Status
from agentkit_client.testing import call, fail, say
from agentkit_client.wire import AgentConfig, ToolConfig
from tests.support.tools import recorder

MEMBER = AgentConfig(name="member", model="openai/any")


@pytest.fixture
async def client(server):
    async with AgentClient(server.url) as client:
        yield client


async def finished(client, **fields):
    config = AgentConfig(name=f"raw_{uuid.uuid4().hex[:8]}", **fields)
    started = await client.start_agent(AgentRequest(agent_config=config, prompt="go"))
    while not (status := await client.get_agent_status(started.execution_id)).status.ended:
        pass  # in a cluster, the end is only in the stream of the node that saw it
    return status


@pytest.mark.stub_only
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"agents": [MEMBER]}, "`agents`"),
        ({"callbacks": [{"position": "before_model"}]}, "`callbacks`"),
        ({"instructions": {"_worker_ref": "write"}}, "instructions that are not text"),
        ({"tools": [ToolConfig(name="page", tool_type="http")]}, "http tools"),
    ],
)
async def test_the_stub_names_what_it_would_not_run(client, fields, named):
    with pytest.raises(AgentAPIError, match=f"does not run {named} .* use LocalConductor"):
        await finished(client, model="openai/any", **fields)


@pytest.mark.conductor_only
async def test_a_failed_model_call_is_tried_again(server, client):
    status = await finished(client, model=server.model.add([fail(status=503), say("Hello")]))
    assert (status.status, status.output["result"]) == (Status.COMPLETED, "Hello")


@pytest.mark.conductor_only
async def test_the_calls_of_one_turn_all_reach_the_model(server, runtime, make_agent):
    refund, calls = recorder()
    both = [call("refund", order_id="1"), call("refund", order_id="2")]
    agent = make_agent(both, say("Done"), tools=refund, on_server=True)
    assert ((await runtime.run(agent, "go")).text, sorted(calls)) == ("Done", ["1", "2"])
    shown = server.model.requests_to(agent.model)[-1].text
    assert "done 1" in shown
    assert "done 2" in shown


@pytest.mark.stub_only  # the real server takes 14 s to give up
async def test_a_retry_goes_on_from_the_step_that_failed(runtime, make_agent):
    refund, calls = recorder()
    replies = [say("Done"), *[fail("down", status=503)] * 4]
    script = call("refund", order_id="1"), lambda request: replies.pop()
    agent = make_agent(*script, tools=refund, on_server=True)
    failed = await runtime.run(agent, "go", check=False)
    assert (failed.status, len(replies)) == (Status.FAILED, 1)

    await runtime.client.retry_execution(failed.execution_id)
    handle = await runtime.attach(failed.execution_id, agent=agent)
    assert ((await handle.wait_for_result()).text, calls) == ("Done", ["1"])
