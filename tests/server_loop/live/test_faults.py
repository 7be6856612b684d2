"""Each flag of `ServerProfile`, shown on the server with none of our workarounds.

Beside them are the faults for which a definition is refused, or of which the manual warns. A
failure here is good news: the server no longer has that fault.
"""

import contextlib
import dataclasses
import uuid

import aiohttp
import anyio
import msgspec
import pytest

from agentkit_client import AgentClient, ServerProfile
from agentkit_client.testing import call, fail, raw_call, say
from agentkit_client.wire import AgentConfig, AgentRequest, GuardrailConfig, ToolConfig
from tests.support.database import undo_launch
from tests.support.tools import Gate

FAULTS = {}
# The server answers a call of this tool by itself, so these runs need no worker.
UNKNOWN = "no_such_tool"
TOOL = ToolConfig(name="never_served", tool_type="worker", input_schema={"type": "object"})


def fault(shown):
    FAULTS[shown.__name__] = shown
    return shown


def guardrail(**fields):
    settings = {"name": "rule", "guardrail_type": "regex", "on_fail": "raise", "patterns": ["x"]}
    return GuardrailConfig(**settings | fields)


class Stock:
    """The server's own routes, with definitions as any client would send them."""

    def __init__(self, client, server):
        self.client, self.server, self.model = client, server, server.model

    def agent(self, *steps, provider="openai", **fields):
        model = self.model.add(steps or [say("done")], provider=provider)
        return AgentConfig(name=f"stock_{uuid.uuid4().hex[:8]}", model=model, **fields)

    def sent(self, agent):
        return self.model.requests_to(agent.model)

    async def compiled(self, agent):
        return (await self.client.compile_agent(AgentRequest(agent_config=agent))).workflow_def

    async def tasks(self, agent):
        """As text to search in. The metadata is left out, since it repeats the definition."""

        def without_metadata(value):
            if isinstance(value, dict):
                return {k: without_metadata(v) for k, v in value.items() if k != "metadata"}
            return list(map(without_metadata, value)) if isinstance(value, list) else value

        return msgspec.json.encode(without_metadata(await self.compiled(agent))).decode()

    async def start(self, agent, **fields):
        request = AgentRequest(agent_config=agent, prompt="go", **fields)
        return (await self.client.start_agent(request)).execution_id

    async def run(self, agent, **fields):
        run_id = await self.start(agent, **fields)
        while True:
            if (state := await self.client.get_agent_status(run_id)).status.ended:
                return state
            await anyio.sleep(0.1)

    @contextlib.asynccontextmanager
    async def at_task(self, agent, task_type):
        """Runs an agent until it has a task of this type, and gives the run's id and the task."""
        run_id, found = await self.start(agent), []
        while not found:
            await anyio.sleep(0.1)
            tasks = (await self.client.get_full_execution(run_id)).tasks
            found = [task for task in tasks if task.task_type == task_type]
        yield run_id, found[0]
        await self.client.cancel_agent(run_id)

    async def first_call(self, step):
        """The arguments with which the server offers a worker the model's call."""
        async with self.at_task(self.agent(step, tools=[TOOL]), TOOL.name) as (_, task):
            return {key: value for key, value in task.input_data.items() if key[0] != "_"}

    async def request(self, method, path, **options):
        async with aiohttp.request(method, self.client.url + path, **options) as reply:
            return reply.status, await reply.read()


@fault
async def skips_first_member(stock):
    first, second = stock.agent(), stock.agent()
    await stock.run(stock.agent(strategy="round_robin", agents=[first, second], max_turns=1))
    assert (len(stock.sent(first)), len(stock.sent(second))) == (0, 1)


@fault
async def loses_json_between_members(stock):
    first, second = stock.agent(say({"city": "Paris"})), stock.agent()
    await stock.run(stock.agent(strategy="sequential", agents=[first, second]))
    assert stock.sent(second)[0].prompt.endswith("Previous agent output:\n{}")


@fault
async def ignores_bare_timeout(stock):
    bare = await stock.compiled(stock.agent(timeout_seconds=7))
    guarded = await stock.compiled(stock.agent(timeout_seconds=7, guardrails=[guardrail()]))
    assert bare["timeoutSeconds"] != 7 == guarded["timeoutSeconds"]


@fault
async def ignores_input_guardrails(stock):
    agent = stock.agent(guardrails=[guardrail(position="input", patterns=["go"])])
    assert (await stock.run(agent)).output["result"] == "done"


@fault
async def ignores_parallel_synthesis(stock):
    member = stock.agent()
    team = stock.agent(strategy="parallel", agents=[member], synthesize=True)
    tasks = await stock.tasks(team)
    assert [each.model.partition("/")[2] in tasks for each in (member, team)] == [True, False]


@fault
async def ignores_handoff_termination(stock):
    fields = {"agents": [stock.agent()], "stop_when": {"taskName": "our_stopper"}}
    assert "our_stopper" in await stock.tasks(stock.agent(strategy="round_robin", **fields))
    assert "our_stopper" not in await stock.tasks(stock.agent(strategy="handoff", **fields))


@fault
async def ignores_coordinator_settings(stock):
    url = "http://127.0.0.1/elsewhere"
    assert url in await stock.tasks(stock.agent(base_url=url))
    assert url not in await stock.tasks(stock.agent(base_url=url, agents=[stock.agent()]))


@fault
async def ignores_team_callbacks(stock):
    callbacks = [{"position": "before_agent", "taskName": "our_callback"}]
    assert "our_callback" in await stock.tasks(stock.agent(callbacks=callbacks))
    team = stock.agent(callbacks=callbacks, agents=[stock.agent()])
    assert "our_callback" not in await stock.tasks(team)


@fault
async def ignores_include_contents(stock):
    first, second = stock.agent(say("a secret")), stock.agent(include_contents="none")
    await stock.run(stock.agent(strategy="sequential", agents=[first, second]))
    assert "a secret" in stock.sent(second)[0].text


@fault
async def continues_cut_answers(stock):
    agent = stock.agent(say("the start", cut_short=True), say("the end"), guardrails=[guardrail()])
    assert (await stock.run(agent)).output["result"] == "the end"


@fault
async def drops_openai_temperature(stock):
    await stock.run(agent := stock.agent(temperature=0.7))
    assert "temperature" not in stock.sent(agent)[0].body


@fault
async def pastes_tool_results(stock):
    await stock.run(agent := stock.agent(call(UNKNOWN), say("done"), tools=[TOOL]))
    request = stock.sent(agent)[1]
    assert UNKNOWN in request.tool_results[0]
    assert UNKNOWN in request.prompt


@fault
async def hides_calls_from_anthropic(stock):
    agent = stock.agent(call(UNKNOWN), provider="anthropic", tools=[TOOL], max_turns=2)
    await stock.run(agent)
    assert stock.sent(agent)[1].calls == []


@fault
async def loses_calls_on_retry(stock):
    agent = stock.agent(call(UNKNOWN), fail(), say("done"), tools=[TOOL], max_turns=2)
    await stock.run(agent)
    assert [len(each.calls) for each in stock.sent(agent)[:3]] == [0, 1, 0]


@fault
async def parses_text_arguments(stock):
    arguments = await stock.first_call(call(TOOL.name, text="[1] is cited before [2]"))
    assert arguments["text"] == [1]


@fault
async def runs_unreadable_calls(stock):
    assert await stock.first_call(raw_call(TOOL.name, '{"folder": "tm')) == {"method": TOOL.name}


@fault
async def limits_context_size(stock):
    state = await stock.run(stock.agent(tools=[TOOL]), context={"text": "x" * 300_000})
    assert state.status == "FAILED"
    assert "variables" in state.reason_for_incompletion.lower()


@fault
async def holds_dead_claims(stock):
    tool = ToolConfig(name=f"tool_{uuid.uuid4().hex[:8]}", tool_type="worker")
    async with stock.at_task(stock.agent(call(tool.name), tools=[tool]), tool.name):
        claimed = []
        while not claimed:
            _, body = await stock.request("GET", f"/tasks/poll/batch/{tool.name}?timeout=500")
            claimed = msgspec.json.decode(body)
    assert claimed[0]["responseTimeoutSeconds"] == 3600


@fault
async def accepts_second_answers(stock):
    tool = msgspec.structs.replace(TOOL, approval_required=True)
    async with stock.at_task(stock.agent(call(tool.name), tools=[tool]), "HUMAN") as (run_id, task):
        answer = {"workflowInstanceId": run_id, "taskId": task.task_id, "status": "COMPLETED"}
        answer["outputData"] = {"approved": True}
        replies = [await stock.request("POST", "/tasks", json=answer) for _ in range(2)]
    assert replies[0] == replies[1] == (200, task.task_id.encode())


@fault
async def relaunches_failed_children(stock):
    async def child_of_team():
        tasks = (await stock.client.get_full_execution(run_id)).tasks
        return next(each for each in tasks if each.task_type == "SUB_WORKFLOW").sub_workflow_id

    gate = Gate()
    member = stock.agent(gate.step(say("done")))
    team = stock.agent(strategy="sequential", agents=[member])
    async with stock.at_task(team, "SUB_WORKFLOW") as (run_id, task):
        await gate.reached.wait()
        while not (first := await child_of_team()):
            pass
        await undo_launch(stock.server, task.task_id)
        await stock.client.cancel_agent(first)
        assert await child_of_team() not in (None, first)
    gate.open()


@pytest.mark.parametrize("flag", FAULTS)
async def test_the_server_still_has_the_fault(live, flag):
    async with AgentClient(live.url) as client:
        await FAULTS[flag](Stock(client, live))


def test_every_flag_is_shown():
    assert {field.name for field in dataclasses.fields(ServerProfile)} <= FAULTS.keys()
