"""How many requests the runtime makes, which only the stub can count."""

from collections import Counter

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import say

WINDOW = {"max_history_tokens": 50}


async def requests_until_started(stub, start):
    """Those up to the start itself. How many then follow the run depends on timing."""
    counts, before = [], stub.hits.copy()

    async def note(request, handler):
        counts.append(stub.hits - before)
        return await handler(request)

    stub.inject("start", note)
    await (await start()).wait_for_result()
    return counts[0]


async def test_a_known_definition_starts_with_one_request(stub):
    agent = Agent(name="greeter", model=stub.model.add([say("Hello")]))
    async with AgentRuntime(stub.url) as runtime:
        await runtime.deploy(agent)
        equal = agent.replace()
        counted = await requests_until_started(stub, lambda: runtime.start(equal, "Hi"))
    assert counted == Counter(start=1)


async def test_a_late_turn_of_a_conversation_costs_no_more_than_its_window(stub):
    agent = Agent(name="greeter", model=stub.model.add([say("Hello")]))

    async def take_turns(count):
        async with AgentRuntime(stub.url) as runtime:
            for _ in range(count):
                await runtime.conversation(agent, "thread", **WINDOW).run("Hi")

    async def next_turn_from_a_fresh_runtime():
        async with AgentRuntime(stub.url) as runtime:
            chat = runtime.conversation(agent, "thread", **WINDOW)
            return await requests_until_started(stub, lambda: chat.start("Hi"))

    await take_turns(17)
    earlier = await next_turn_from_a_fresh_runtime()
    await take_turns(22)
    assert (await next_turn_from_a_fresh_runtime()).total() <= earlier.total() + 5
