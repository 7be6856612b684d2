"""What `doctor` finds, and what it says to do."""

import pytest

from agentkit_client import AgentRuntime
from agentkit_client.testing import call, fail, faults, say
from tests.support.tools import recorder


def found(done, subject):
    return [each for each in done.values if each["subject"] == subject]


async def test_a_missing_server_is_the_only_finding(offline):
    done = await offline("doctor")
    problem, advice = done.out.splitlines()
    assert (done.code, problem.startswith("✗ server: ")) == (5, True)
    assert "`agentkit-client dev` starts a local server" in advice


async def test_every_feature_and_a_model_are_tried(server, cli):
    done = await cli("doctor", "--json", "--model", server.model.add([say("OK")]))
    levels = [each["level"] for subject in ("features", "model") for each in found(done, subject)]
    assert levels == ["ok", "ok"], done.out


@pytest.mark.stub_only
async def test_the_feature_that_fails_is_named(server, cli):
    server.inject("search", faults.status(403), times=None)
    done = await cli("doctor", "--model", server.model.add([fail("Incorrect API key")]))
    inbox, model = (each for each in done.out.splitlines() if each.startswith("✗"))
    assert inbox.startswith("✗ features: the search for pauses, which the inbox needs: GET")
    assert (done.code, "Incorrect API key" in model) == (5, True)


@pytest.mark.conductor_only
async def test_runs_that_nobody_serves_are_named(server, cli, runtime, make_agent):
    refund, _ = recorder(approval_required=True)
    deployed, abandoned = (make_agent(call("refund", order_id="1"), tools=refund) for _ in "12")
    await runtime.deploy(deployed)
    by_name = await runtime.start(deployed.name, "go")
    async with AgentRuntime(server.url) as gone:
        pause = await (await gone.start(abandoned, "go")).wait_until_waiting()
    left = await runtime.attach(pause.root_id)
    await left.approve()

    done = await cli("doctor", "--json")
    await by_name.cancel()
    await left.cancel()
    advice = {each["message"]: each["advice"] for each in found(done, "queues")}
    waiting = "nobody serves agent {!r}, whose runs wait".format
    assert "agentkit-client serve" in advice[waiting(deployed.name)]
    assert f"watch {left.execution_id} --agent" in advice[waiting(abandoned.name)]
    assert [each["level"] for each in found(done, "release")] == ["ok"]


@pytest.mark.stub_only
async def test_neither_an_alarm_nor_another_namespaces_run_is_a_problem(
    server, cli, runtime, make_agent
):
    agent = make_agent(tools=recorder()[0])
    await runtime.schedule(agent, "go", cron="@yearly")
    async with AgentRuntime(server.url, namespace="staging") as staging:
        await staging.deploy(agent)
        await staging.start(agent.name, "go")
    assert [each["level"] for each in found(await cli("doctor", "--json"), "queues")] == ["ok"]


@pytest.mark.file_only
async def test_a_files_runs_that_nobody_serves_are_named(cli, runtime, make_agent):
    await runtime.deploy(agent := make_agent(tools=recorder()[0]))
    await runtime.start(agent.name, "go")
    while (finding := found(await cli("doctor", "--json"), "queues")[0])["level"] == "ok":
        pass
    assert finding["message"] == f"nobody serves agent {agent.name!r}, whose runs wait"
