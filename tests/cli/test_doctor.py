"""What `doctor` finds, and what it says to do."""

import uuid

import pytest
from agentkit_client.relay import Relay
from aiohttp import web

from agentkit_client import AgentRuntime
from agentkit_client.testing import call, fail, say
from tests.support.gateway import gateway
from tests.support.tools import recorder


def providers(*listed):
    """In place of the real route, which makes the server dial its address for Ollama."""

    async def answer(request):
        return web.json_response({"managedByHost": False, "providers": listed})

    return web.get("/api/providers/status", answer)


def found(done, subject):
    return [each for each in done.values if each["subject"] == subject]


async def test_a_missing_server_is_the_only_finding(offline):
    done = await offline("doctor")
    problem, advice = done.out.splitlines()
    assert (done.code, problem.startswith("✗ server: ")) == (5, True)
    assert "`agentkit-client dev` starts a local server" in advice


@pytest.mark.stub_only
async def test_the_providers_the_relay_and_a_model(server, cli, free_tcp_port):
    openai = {"name": "openai", "configured": True}
    ollama = {"name": "ollama", "configured": True, "reachable": False}
    works, broken = server.model.add([say("OK")]), server.model.add([fail("Incorrect API key")])
    async with (
        gateway(server, [providers(openai, ollama)]) as url,
        Relay([server.url], conductor=server.url, port=0) as relay,
    ):
        well = await cli("doctor", "--url", url, "--relay", relay.url)
        assert f"✓ relay: {relay.url} answers\n" in well.out
    assert (well.code, "✓ providers: the server lists openai\n" in well.out) == (0, True)
    assert f"✓ model: {works} answers\n" in (await cli("doctor", "--model", works)).out

    async with gateway(server, [providers(ollama)]) as url:
        gone = f"127.0.0.1:{free_tcp_port}"
        ill = await cli("doctor", "--url", url, "--json", AGENTKIT_RELAY_URL=gone)
    problems = [each["subject"] for each in ill.values if each["level"] == "problem"]
    assert (ill.code, problems) == (5, ["providers", "relay"])
    [trial] = found(await cli("doctor", "--model", broken, "--json"), "model")
    assert (trial["level"], "Incorrect API key" in trial["message"]) == ("problem", True)


async def test_calls_that_nobody_serves_are_named(server, cli, runtime, make_agent):
    def refunding(**options):
        refund, _ = recorder(f"refund_{uuid.uuid4().hex[:8]}", **options)
        return make_agent(call(refund.name, order_id="1"), say("Done"), tools=[refund])

    deployed, abandoned = refunding(), refunding(approval_required=True)
    await runtime.deploy(deployed)
    by_name = await runtime.start(deployed.name, "go")
    async with AgentRuntime(server.url) as gone:
        pause = await (await gone.start(abandoned, "go")).wait_until_waiting()
    left = await runtime.attach(pause.root_id)
    await left.approve()
    for handle in (by_name, left):
        async for event in handle.stream():
            if event.type == "tool_call":
                break

    async with gateway(server, [providers()]) as url:
        done = await cli("doctor", "--url", url, "--json")
    await by_name.cancel()
    await left.cancel()
    advice = {each["message"]: each["advice"] for each in found(done, "queues")}
    waiting = "nobody serves {!r}, which has 1 call waiting".format
    assert "agentkit-client serve" in advice[waiting(deployed.tools[0].name)]
    assert f"watch {left.execution_id} --agent" in advice[waiting(abandoned.tools[0].name)]
    assert [each["level"] for each in found(done, "release")] == ["ok"]
