"""Looking at, answering and steering a run that another process started."""

from datetime import datetime

import msgspec
import pytest

from agentkit_client import Agent, RunStatus, human_tool
from agentkit_client.testing import call, say
from tests.cli.program import offered
from tests.support.search_index import listed
from tests.support.tools import Gate, recorder


@pytest.fixture
async def paused(runtime, make_agent):
    """A run that waits to refund order 1, and would then ask to refund order 2."""
    refund, calls = recorder(approval_required=True)
    steps = call("refund", order_id="1"), call("refund", order_id="2"), say("Done")
    handle = await runtime.start(make_agent(*steps, tools=[refund]), "go")
    return handle, await handle.wait_until_waiting(), calls


async def test_status_offers_a_command_that_answers_that_pause_alone(server, cli, paused):
    handle, first, calls = paused
    status = await cli("status", handle.execution_id)
    assert status.out.startswith(f"RUNNING\n? {first.agent_name} asks for approval\n")

    approval = offered(status.out, "approve")
    done = await cli(*approval, "--comment", "Receipt seen")
    assert done.out.endswith('    refund(order_id="1")\n✓ approved\n')
    second = await handle.wait_until_waiting()
    repeated = await cli(*approval)
    assert (repeated.code, await handle.pauses(), calls) == (4, [second], ["1"])
    assert "is not open" in repeated.err


async def test_status_and_reject_as_json(cli, paused):
    handle, pause, calls = paused
    status = await cli("status", handle.execution_id, "--json")
    assert msgspec.json.decode(status.out, type=RunStatus) == await handle.status()

    done = await cli("reject", f" {handle.execution_id}\n", "--reason", "Too much", "--json")
    assert done.values == [
        {
            "execution_id": handle.execution_id,
            "action": "rejected",
            "pause": msgspec.to_builtins(pause),
        }
    ]
    result = await handle.wait_for_result()
    assert (result.rejected, result.reason, calls) == (True, "Too much", [])


async def test_an_approval_takes_data_but_no_free_text(cli, paused):
    handle, _, calls = paused
    refused = await cli("respond", handle.execution_id, "yes please")
    assert (refused.code, refused.err) == (
        2,
        "error: this approval takes `approve`, `reject` or `respond --data`\n",
    )
    assert (await cli("respond", handle.execution_id, "--data", '{"approved": true}')).code == 0
    await handle.wait_until_waiting()
    assert calls == ["1"]


async def test_a_question_takes_text_but_no_verdict(server, cli, runtime, make_agent):
    agent = make_agent(call("ask_human", question="Which size?"), say("ok"), tools=[human_tool()])
    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    refused = await cli("approve", handle.execution_id)
    assert refused.err == "error: this question takes `respond`, not a yes or no\n"

    done = await cli("respond", handle.execution_id, "Größe 42")
    assert done.out == f"? {agent.name} has a question\n    Which size?\n✓ answered\n"
    await handle.wait_for_result()
    assert "Größe 42" in server.model.requests_to(agent.model)[1].text


async def test_cancel(cli, paused):
    handle, _, _ = paused
    done = await cli("cancel", handle.execution_id, "--reason", "R&D's call, 100%")
    assert (done.code, done.out) == (0, "TERMINATED: R&D's call, 100%\n")


async def test_signal_reaches_the_model_and_stop_ends_the_run(server, cli, runtime, make_agent):
    first, second = Gate(), Gate()
    refund, calls = recorder()
    steps = call("gate"), second.step(call("refund", order_id="1")), say("Never said")
    agent = make_agent(*steps, tools=[first.tool, refund])
    handle = await runtime.start(agent, "go")

    await first.reached.wait()
    assert (await cli("signal", handle.execution_id, "Be brief")).code == 0
    first.open()
    await second.reached.wait()
    assert "Be brief" in server.model.requests_to(agent.model)[1].text

    stopped = await cli("stop", handle.execution_id)
    assert stopped.out == "RUNNING: it will end after its current turn\n"
    second.open()
    assert ((await handle.wait_for_result()).text, calls) == ("", ["1"])


async def test_list_filters_and_limits(cli, runtime, make_agent):
    agent = make_agent(say("Hi"))
    _, newer = [await runtime.run(agent, "go") for _ in range(2)]
    await listed(runtime, 2, agent=agent.name, status="COMPLETED")

    [row] = (await cli("list", "--agent", agent.name, "--limit", "1", "--json")).values
    started = datetime.fromisoformat(row.pop("started")).astimezone()
    assert row == {
        "execution_id": newer.execution_id,
        "agent_name": agent.name,
        "status": "COMPLETED",
    }
    rows = (await cli("list", "--agent", agent.name, "--status", "completed")).out.splitlines()
    assert len(rows) == 2
    assert rows[0] == f"{newer.execution_id}  {started:%Y-%m-%d %H:%M}  COMPLETED   {agent.name}"
    none = await cli("list", "--agent", agent.name, "--status", "failed")
    assert (none.code, none.out, none.err) == (0, "", "No runs.\n")


async def test_of_several_pauses_one_must_be_named(cli, runtime, make_agent):
    refund, calls = recorder(approval_required=True)
    members = [make_agent(call("refund", order_id=n), say("ok"), tools=[refund]) for n in "12"]
    name = f"both_{members[0].name}"
    team = Agent(name=name, agents=members, strategy="parallel", synthesize=False)
    handle = await runtime.start(team, "go")
    pauses = []
    async for event in handle.stream():
        pauses += [event.pause] if event.type == "waiting" else []
        if len(pauses) == 2:
            break

    refused = await cli("approve", handle.execution_id)
    assert (refused.code, calls) == (2, [])
    assert all(f"--pause {pause.id}  ({pause.agent_name})" in refused.err for pause in pauses)
    await cli("reject", handle.execution_id, "--pause", pauses[0].id)
    assert await handle.pauses() == [pauses[1]]
    await handle.cancel()
