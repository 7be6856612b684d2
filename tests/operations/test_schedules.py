"""Runs that the server starts by itself."""

import time
import uuid
from zoneinfo import ZoneInfo

import pytest

from agentkit_client import (
    AgentNotFoundError,
    AgentRuntime,
    DefinitionError,
    Message,
    UnsupportedError,
)
from agentkit_client.testing import StubServer, call, say
from tests.support.search_index import listed
from tests.support.tools import recorder

NEW_YEAR = "0 0 1 1 *"


async def schedules_of(runtime, agent):
    return [each for each in await runtime.schedules() if each.agent_name == agent.name]


async def test_a_scheduled_run_gets_all_that_a_start_would(server, make_agent):
    refund, calls = recorder(f"refund_{uuid.uuid4().hex[:8]}")
    agent = make_agent(call(refund.name, order_id="1"), say("Done"), tools=[refund])
    history = [Message("user", "I am Ada"), Message("assistant", "Hello")]
    prompt = "Check ${HOME}"
    async with AgentRuntime(server.url, agents=[agent]) as runtime:
        made = await runtime.schedule(
            agent, prompt, cron="*/2 * * * * *", history=history, context={"shop": "Bergen"}
        )
        try:
            if isinstance(server, StubServer):
                await server.run_schedule(made.name)
            *_, run = await listed(runtime, 1, schedule=made.name)
        finally:
            await runtime.remove_schedule(made.name)
        result = await (await runtime.attach(run.execution_id)).wait_for_result()

    assert (made.prompt, run.agent_name, calls[0]) == (prompt, agent.name, "1")
    assert result.history == [*history, Message("user", prompt), Message("assistant", "Done")]
    seen = server.model.requests_to(agent.model)[0].text
    assert all(text in seen for text in (prompt, "I am Ada", "Bergen"))


async def test_a_schedule_is_replaced_paused_resumed_and_removed(runtime, make_agent):
    agent = make_agent(say("Hi"))
    name = f"yearly-{agent.name}"
    made = await runtime.schedule(
        agent, "go", cron=" 0  9 1 1 *\n", timezone=ZoneInfo("Europe/Oslo"), name=name
    )
    assert (made.cron, made.timezone, made.paused) == ("0 9 1 1 *", "Europe/Oslo", False)
    assert await schedules_of(runtime, agent) == [made]

    await runtime.pause_schedule(name)
    replaced = await runtime.schedule(agent.name, "go on", cron="@yearly", name=name)
    assert (replaced.paused, replaced.prompt) == (True, "go on")
    assert await schedules_of(runtime, agent) == [replaced]
    resumed = await runtime.resume_schedule(name)
    assert [resumed] == await schedules_of(runtime, agent) == [await runtime.resume_schedule(name)]
    assert not resumed.paused

    await runtime.remove_schedule(name)
    with pytest.raises(AgentNotFoundError, match=f"no agent has a schedule named '{name}'"):
        await runtime.remove_schedule(name)


async def test_without_a_name_only_a_different_schedule_is_another(runtime, make_agent):
    agent = make_agent(say("Hi"))
    for prompt in ("one", "two", "one"):
        await runtime.schedule(agent, prompt, cron=NEW_YEAR)
    made = await schedules_of(runtime, agent)
    for each in made:
        await runtime.remove_schedule(each.name)
    assert sorted(each.prompt for each in made) == ["one", "two"]


async def test_a_schedule_that_could_not_run_as_written_is_refused(runtime, make_agent):
    agent = make_agent(say("Hi"))
    await runtime.deploy(agent)
    for options, error, message in [
        ({"cron": "0 25 * * *"}, DefinitionError, "is not valid"),
        ({"cron": "every day"}, DefinitionError, "five or six fields"),
        ({"cron": "0 0 30 2 *"}, DefinitionError, "never comes"),
        ({"timezone": "Oslo"}, DefinitionError, "timezone 'Oslo' is not an IANA name"),
        ({"timezone": "New York"}, DefinitionError, "is not an IANA name"),
        ({"timezone": "+25"}, DefinitionError, "is not an IANA name"),
        ({"name": "team:daily"}, DefinitionError, "schedule name"),
        ({"idempotency_key": "k"}, UnsupportedError, "every run would join the first"),
        ({"version": 99}, AgentNotFoundError, agent.name),
    ]:
        with pytest.raises(error, match=message):
            await runtime.schedule(agent.name, "go", **{"cron": NEW_YEAR} | options)
    assert await schedules_of(runtime, agent) == []


async def test_a_name_cannot_be_taken_from_another_agent(runtime, make_agent):
    first, second = make_agent(say("Hi")), make_agent(say("Hi"))
    made = await runtime.schedule(first, "go", cron=NEW_YEAR, name=f"daily-{first.name}")
    with pytest.raises(DefinitionError, match=f"belongs to agent '{first.name}'"):
        await runtime.schedule(second, "go", cron=NEW_YEAR, name=made.name)
    assert await runtime.remove_schedule(made.name) == made


async def test_each_time_starts_one_run_however_many_processes_serve(server, make_agent):
    agent = make_agent(say("Hi"))
    async with (
        AgentRuntime(server.url, agents=[agent]) as runtime,
        AgentRuntime(server.url, agents=[agent]),
    ):
        began = time.time()
        made = await runtime.schedule(agent, "go", cron="* * * * * *")
        await listed(runtime, 3, schedule=made.name)
        await runtime.remove_schedule(made.name)
        runs = await listed(runtime, 3, schedule=made.name)
    assert len(runs) <= int(time.time()) - int(began)
