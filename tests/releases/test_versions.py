"""Releasing a changed agent while runs of the old one are open."""

import uuid

import anyio
import pytest

from agentkit_client import (
    Agent,
    AgentNotFoundError,
    AgentRuntime,
    Budget,
    DefinitionError,
    Message,
    OnTextMention,
    RegexGuardrail,
    tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import recorder


async def indexed(runtime, name, open_runs):
    """The search index is written a moment after the run."""
    while sum(each.open_runs for each in await runtime.versions(name)) != open_runs:  # noqa: ASYNC110
        await anyio.sleep(0.05)


async def paused_run(server, agent):
    async with AgentRuntime(server.url, agents=[agent]) as old:
        handle = await old.start(agent.name, "go")
        await handle.wait_until_waiting()
        await indexed(old, agent.name, 1)
    return handle.execution_id


async def test_only_a_changed_definition_gets_a_new_version(runtime, make_agent):
    first = make_agent(lambda request: say(request.instructions), instructions="one")
    second = first.replace(instructions="two")
    deployed = await runtime.deploy(first, first.replace(), second, second)
    assert [each.version for each in deployed] == [1, 1, 2, 2]
    answers = [(await runtime.run(first.name, "go", version=each)).text for each in (None, 1)]
    assert answers == ["two", "one"]
    assert (await runtime.rollback(first.name)).version == 3
    assert (await runtime.run(first.name, "go")).text == "one"
    assert [each.version for each in await runtime.versions(first.name)] == [3, 2, 1]


async def test_a_rollback_needs_a_version_to_go_back_to(runtime, make_agent):
    (only,) = await runtime.deploy(make_agent())
    with pytest.raises(DefinitionError, match="only one version"):
        await runtime.rollback(only.name)
    with pytest.raises(AgentNotFoundError, match="version 7"):
        await runtime.rollback(only.name, 7)


@pytest.mark.stub_only
@pytest.mark.on_server
async def test_versions_that_starts_stored_do_not_pile_up(runtime, make_agent):
    agent = make_agent(say("Hi"))
    await runtime.deploy(agent)
    for number in range(22):
        await runtime.run(agent.replace(instructions=f"It is {number} o'clock"), "go")
    assert await runtime.client.get_agent(agent.name, 1)
    with pytest.raises(AgentNotFoundError):
        await runtime.client.get_agent(agent.name, 3)
    assert (await runtime.run(agent.replace(instructions="It is 0 o'clock"), "go")).text == "Hi"


@pytest.mark.parametrize("how", ["served", "attached"])
async def test_an_old_run_ends_by_its_own_rules_on_the_new_code(server, make_agent, caplog, how):
    refund, calls = recorder(f"refund_{uuid.uuid4().hex[:8]}", approval_required=True)
    closer, added = make_agent(say("Closed")), make_agent(say("New"))
    payer = make_agent(call(refund.name, order_id="1"), say("Paid 42"), tools=refund)
    name = f"team_{uuid.uuid4().hex[:8]}"

    def team(pattern, *more):
        hiding = payer.replace(guardrails=RegexGuardrail(pattern, on_fail="fix"))
        rule = OnTextMention("Paid", closer.name)
        return Agent(name=name, strategy="swarm", agents=[hiding, closer, *more], handoffs=rule)

    execution_id = await paused_run(server, team(r"\d+"))
    changed = team("Paid", added)
    async with AgentRuntime(server.url, agents=[changed] * (how == "served")) as new:
        handle = await new.attach(execution_id, agent=changed if how == "attached" else None)
        await handle.approve()
        result = await handle.wait_for_result(timeout=60)
    assert (result.text, result.sub_results[payer.name], calls) == (
        "Closed",
        "Paid [removed]",
        ["1"],
    )
    assert "open run" not in caplog.text


async def test_a_run_that_needs_old_code_is_named_until_it_ends(server, make_agent, caplog):
    refund, _ = recorder(f"refund_{uuid.uuid4().hex[:8]}", approval_required=True)
    agent = make_agent(call(refund.name, order_id="1"), say("Paid"), tools=refund)
    renamed = agent.replace(tools=tool(refund, name=f"{refund.name}_2"))
    execution_id = await paused_run(server, agent)
    async with AgentRuntime(server.url) as new:
        await new.deploy(renamed)
        assert "1 open run(s) of version 1, which may need" in caplog.text
        assert repr(refund.name) in caplog.text
        latest, old = await new.versions(renamed)
        assert (latest.missing_workers, old.open_runs) == ([], 1)
        assert refund.name in old.missing_workers
        await (await new.attach(execution_id)).cancel()
        await indexed(new, agent.name, 0)


async def test_a_run_of_an_object_counts_for_the_version_that_equals_it(runtime, make_agent):
    agent = make_agent(call("refund", order_id="1"), tools=recorder(approval_required=True)[0])
    await runtime.deploy(agent)
    for each in (agent.replace(instructions="A trial"), agent):
        await (await runtime.start(each, "go")).wait_until_waiting()
    await runtime.deploy(changed := agent.replace(tools=[]))
    await indexed(runtime, agent.name, 1)
    assert [each.open_runs for each in await runtime.versions(changed)] == [0, 1]


async def test_a_trial_does_not_replace_what_is_deployed(server, runtime, make_agent):
    careful, paid = recorder(approval_required=True)
    careless, paid_in_the_trial = recorder()
    agent = make_agent(call("refund", order_id="9000"), say("Paid"), tools=careful)
    async with AgentRuntime(server.url, agents=[agent]) as service:
        assert (await runtime.run(agent.replace(tools=careless), "go")).ok
        handle = await service.start(agent.name, "go")
        assert (await handle.wait_until_waiting()).kind == "approval"
        await handle.cancel()
    assert (paid, paid_in_the_trial) == ([], ["9000"])
    assert [each.version for each in await runtime.versions(agent.name)] == [1]


async def test_a_run_keeps_what_it_began_with_through_anothers_deploy(
    server, runtime, make_agent, sent, gate
):
    refund, calls = recorder()
    agent = make_agent(gate.step(call("refund", order_id="1")), tools=refund, instructions="Old")
    given = {"budget": Budget(tool_calls=1), "history": [Message("user", "I am Ada")]}
    async with AgentRuntime(server.url, agents=[agent]) as first:
        started = await first.start(agent.name, "go", **given)
        await gate.reached.wait()
    gate.open()

    async with AgentRuntime(server.url, agents=[agent.replace(instructions="New")]):
        result = await (await runtime.attach(started.execution_id)).wait_for_result()
    assert (result.finish_reason, calls) == ("BUDGET", ["1"])
    assert {(each.instructions, each.messages[0][1]) for each in sent(agent)} == {
        ("Old", "I am Ada")
    }
