import gc
import logging
import weakref

import anyio
import msgspec
import pytest

from agentkit_client import (
    AgentRuntime,
    DefinitionError,
    Op,
    Plan,
    Step,
    ToolContext,
    UnsupportedError,
    guardrail,
    tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import collect

MARKER = "tenant-4711"


def whose(context: ToolContext[dict]) -> bool:
    context.deps["seen"].append((context.private["tenant"], context.root_id))
    return True


async def test_private_reaches_every_function_and_nothing_else(
    server, make_agent, make_team, caplog
):
    caplog.set_level(logging.DEBUG, "agentkit_client")
    seen = []

    def instructions(prompt: str, run: ToolContext) -> str:
        return str(whose(run))

    callee = make_agent(call("whose"), say("Mine"), tools=whose, instructions=instructions)
    check = guardrail(lambda text, context: whose(context))
    member = make_agent(
        call(callee.name, request="go"), say("Done"), tools=callee, guardrails=check
    )
    team = make_team(
        "router", member, router=lambda prompt, context: whose(context) and member.name
    )
    async with (
        AgentRuntime(server.url, agents=[team], deps={"seen": seen}),
        AgentRuntime(server.url) as other,
    ):
        handle = await other.start(team.name, "go", private={"tenant": MARKER})
        events = await collect(handle.stream())
    assert seen == [(MARKER, handle.execution_id)] * 4
    shown = msgspec.json.encode(events).decode()
    assert MARKER not in shown + caplog.text + str(
        [(r.text, r.body) for r in server.model.requests]
    )


async def test_a_plans_tool_gets_it(server, make_agent):
    seen = []
    agent = make_agent(strategy="plan_execute", tools=whose)
    async with AgentRuntime(server.url, deps={"seen": seen}) as runtime:
        plan = Plan([Step("a", [Op("whose")])])
        result = await runtime.run(agent, "go", plan=plan, private={"tenant": MARKER})
    assert seen == [(MARKER, result.execution_id)]


async def test_tenants_share_one_definition_and_a_handle_knows_whose_it_is(server, make_agent):
    seen, ids = [], {}
    agent = make_agent(call("whose"), say("Done"), tools=whose)

    async def run(tenant):
        ids[tenant] = (await runtime.run(agent, "go", private={"tenant": tenant})).execution_id

    async with AgentRuntime(server.url, deps={"seen": seen}) as runtime:
        async with anyio.create_task_group() as group:
            for tenant in "abc":
                group.start_soon(run, tenant)
        assert (await runtime.deploy(agent))[0].version == 1
    async with AgentRuntime(server.url) as other:
        assert await (await other.attach(ids["b"])).private() == {"tenant": "b"}
    assert sorted(seen) == sorted(ids.items())


async def test_a_key_joins_only_a_run_with_the_same_private(runtime, make_agent):
    agent, mine = make_agent(say("Secret")), {"idempotency_key": "ticket-1", "private": {"t": "a"}}
    first, again = [await runtime.start(agent, "go", **mine) for _ in range(2)]
    assert (first.joined, again.joined, again.execution_id) == (False, True, first.execution_id)
    for private in ({"t": "b"}, None):
        with pytest.raises(DefinitionError, match="other private data") as refusal:
            await runtime.start(agent, "go", **mine | {"private": private})
        assert first.execution_id not in str(refusal.value)


async def test_deps_of_a_start_stay_with_its_run(server, make_agent):
    agent = make_agent(call("whose"), say("Done"), tools=tool(whose, approval_required=True))
    shared, first, resumed = ({"seen": []} for _ in range(3))
    private = {"tenant": "a"}
    async with AgentRuntime(server.url, agents=[agent], deps=shared) as serving:
        async with AgentRuntime(server.url) as runtime:
            one, two = [await runtime.start(agent, "go", private=private, deps=first) for _ in "12"]
            await one.approve(pause=await one.wait_until_waiting())
            await one.wait_for_result()
            await two.wait_until_waiting()
        handle = await serving.attach(two.execution_id, agent=agent, deps=resumed)
        await handle.approve()
        await handle.wait_for_result()
        plain = await serving.start(agent, "go", private=private)
        with pytest.raises(UnsupportedError, match="started without deps"):
            await serving.attach(plain.execution_id, agent=agent, deps=resumed)
        await plain.cancel()
    assert [each["seen"] for each in (shared, first, resumed)] == [
        [],
        [("a", one.execution_id)],
        [("a", two.execution_id)],
    ]


async def test_an_object_that_holds_its_own_agent_is_freed(runtime, make_agent):
    class Tenant:
        def __init__(self):
            self.agent = make_agent(say("Hi"), tools=self.look_up)

        def look_up(self) -> str:
            return "found"

    tenant = Tenant()
    await runtime.deploy(tenant.agent)
    watch = weakref.ref(tenant)
    del tenant
    gc.collect()
    assert watch() is None


async def test_an_attach_without_deps_does_not_swap_a_runs_own(server, make_agent):
    @tool(approval_required=True)
    def pay(context: ToolContext) -> str:
        return context.deps

    agent = make_agent(call("pay"), say("Paid"), tools=pay)
    async with AgentRuntime(server.url, deps="the runtime's account") as runtime:
        handle = await runtime.start(agent, "go", deps="Ada's account")
        pause = await handle.wait_until_waiting()
        await (await runtime.attach(pause.root_id, agent=agent)).approve()
        assert (await handle.wait_for_result()).tool_calls[0].result == "Ada's account"
