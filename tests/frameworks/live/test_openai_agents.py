import threading

import agents
import pytest
from agents import GuardrailFunctionOutput, ModelSettings, RunContextWrapper, function_tool

from agentkit_client import AgentRunError, AgentRuntime, DefinitionError
from agentkit_client._bridges.bridge import as_native
from agentkit_client.testing import call, say
from tests.frameworks.steps import REFUND, Verdict, asks, transfer
from tests.support.tools import approve

pytestmark = pytest.mark.live_only


@pytest.fixture
def make_refund(refunds):
    async def refund(order_id: str) -> str:
        """Refund an order."""
        refunds.append(order_id)
        return f"done {order_id}"

    return lambda **options: function_tool(refund, **options)


@pytest.fixture
def make(server, name):
    def agent(*steps, role="", **fields):
        return agents.Agent(name=f"{name} {role}", model=server.model.add(steps), **fields)

    return agent


async def test_an_agent_runs_with_its_tools_and_settings(server, runtime, make):
    @function_tool
    def fetch(context: RunContextWrapper, method: str, body: str) -> dict:
        """Send a request."""
        return {"sent": [method, body, context.context["tenant"]], "on": threading.get_ident()}

    agent = make(
        call("fetch", method="PUT", body="a=1"),
        say({"score": 7}),
        instructions="Cost: ${SERVER_ONLY}",
        tools=[fetch],
        output_type=Verdict,
        model_settings=ModelSettings(temperature=0.25, max_tokens=77),
    )
    result = await runtime.run(agent, "go", context={"tenant": "acme"})

    assert (result.output, result.token_usage.total_tokens) == (Verdict(score=7), 30)
    assert result.tool_calls[0].result["sent"] == ["PUT", "a=1", "acme"]
    assert result.tool_calls[0].result["on"] != threading.get_ident()
    request = server.model.requests_to(agent.model)[0]
    assert "Cost: ${SERVER_ONLY}" in request.instructions
    assert request.tools["fetch"]["description"] == "Send a request."
    assert request.body["max_output_tokens"] == 77
    assert request.body["temperature"] == 0.25


async def test_an_approval_outlives_the_process(server, runtime, make, make_refund, refunds):
    agent = make(*REFUND, tools=[make_refund(needs_approval=True)])
    async with AgentRuntime(server.url) as first:
        started = await first.start(agent, "go")
        pause = await started.wait_until_waiting()
    assert ([each.args for each in pause.tool_calls], refunds) == ([{"order_id": "42"}], [])

    handle = await runtime.attach(started.execution_id, agent=agent)
    await handle.approve(pause=pause)
    assert ((await handle.wait_for_result()).text, refunds) == ("Refunded", ["42"])


async def test_a_function_says_which_calls_need_approval(make):
    async def is_large(context, arguments, call_id):
        return arguments["amount"] > 100

    @function_tool(needs_approval=is_large)
    def pay(amount: int): ...

    [tool] = as_native(make(tools=[pay])).tools
    assert [await asks(tool, amount=each) for each in (500, 5, "5")] == [True, False, True]


async def test_a_change_to_the_object_shows_in_the_next_start(runtime, make, make_refund, refunds):
    agent = make(*REFUND, tools=[make_refund()])
    await runtime.run(agent, "go")
    agent.tools[0].needs_approval = True

    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    await handle.reject()
    assert ((await handle.wait_for_result()).rejected, refunds) == (True, ["42"])


async def test_served_agents_share_a_tool(server, runtime, name, make, make_refund, refunds):
    tools = [make_refund(name_override=name)]
    steps = call(name, order_id="42"), say("Refunded")
    pair = [make(*steps, role=role, tools=tools) for role in ("east", "west")]
    async with AgentRuntime(server.url, agents=pair) as host:
        assert (await runtime.run(f"{name}_east", "go")).text == "Refunded"
        assert (await host.run(pair[1], "go")).text == "Refunded"
    assert refunds == ["42", "42"]


async def test_handoffs_pass_the_conversation_on(server, runtime, name, make, make_refund, refunds):
    billing = make(*REFUND, role="billing", tools=[make_refund(needs_approval=True)])
    sales = make(say("Buy more"), role="sales")
    triage = make(transfer("billing"), handoffs=[agents.handoff(billing), sales])
    billing.handoffs.append(triage)

    result = await runtime.run(triage, "Refund order 42", on_pause=approve)
    assert (result.text, refunds) == ("Refunded", ["42"])
    offered = server.model.requests_to(billing.model)[0].tools
    assert sorted(offered) == [f"{name}_billing_transfer_to_{name}_lead", "refund"]


async def test_an_agent_as_a_tool_keeps_its_approval(runtime, make, make_refund, refunds):
    clerk = make(*REFUND, role="clerk", tools=[make_refund()])
    ask = clerk.as_tool("ask_clerk", "Ask the clerk", needs_approval=True, max_turns=5)
    handle = await runtime.start(
        make(call("ask_clerk", request="42"), say("Done"), tools=[ask]), "go"
    )

    pause = await handle.wait_until_waiting()
    assert ([each.name for each in pause.tool_calls], refunds) == (["ask_clerk"], [])
    await handle.approve()
    assert ((await handle.wait_for_result()).text, refunds) == ("Done", ["42"])


@pytest.mark.parametrize("in_a_team", [False, True])
async def test_an_input_guardrail_stops_the_run_before_the_model(server, runtime, make, in_a_team):
    @agents.input_guardrail
    def no_homework(context, agent, text):
        return GuardrailFunctionOutput(None, tripwire_triggered="homework" in text)

    others = [make(say("x"), role="other")] * in_a_team
    agent = make(say("Hello"), input_guardrails=[no_homework], handoffs=others)
    with pytest.raises(AgentRunError, match="no_homework"):
        await runtime.run(agent, "Do my homework")
    assert server.model.requests_to(agent.model) == []
    assert (await runtime.run(agent, "Hi")).text == "Hello"


@pytest.mark.parametrize("after_a_handoff", [False, True])
async def test_an_output_guardrail_gets_the_typed_answer(runtime, make, after_a_handoff):
    @agents.output_guardrail
    async def in_range(context, agent, verdict):
        return GuardrailFunctionOutput(None, tripwire_triggered=verdict.score > 10)

    steps = say({"score": 11}), say({"score": 3})
    agent = make(*steps, role="judge", output_type=Verdict, output_guardrails=[in_range])
    if after_a_handoff:
        agent = make(transfer("judge"), handoffs=[agent], output_type=Verdict)
    with pytest.raises(AgentRunError, match="in_range"):
        await runtime.run(agent, "go")
    assert (await runtime.run(agent, "go")).output == Verdict(score=3)


async def test_a_handoffs_note_passes_the_output_guardrail(server, runtime, name, make):
    checked = []

    @agents.output_guardrail
    def note(context, agent, answer):
        checked.append(answer)
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    sales = make(say("Buy more"), role="sales", handoff_description="Knows the prices")
    triage = make(transfer("sales"), handoffs=[sales], output_guardrails=[note])

    assert (await runtime.run(triage, "go")).text == "Buy more"
    assert checked == [f"Over to {name}_sales. Yours"]
    [offer] = server.model.requests_to(triage.model)[0].tools.values()
    assert "Knows the prices" in offer["description"]
    assert server.model.requests_to(sales.model)[0].tools == {}


async def test_instructions_from_a_function_and_a_model_for_one_start(server, runtime, name):
    agent = agents.Agent(name=name, instructions=lambda context, me: f"You are {me.name}")
    model = server.model.add([say("Yes")])
    assert (await runtime.run(agent, "go", model=model, max_duration=120)).text == "Yes"
    assert f"You are {name}" in server.model.requests_to(model)[0].instructions


@pytest.mark.parametrize(
    ("given", "sent"),
    [("gpt-4o", "openai/gpt-4o"), ("litellm/gemini/flash", "google_gemini/flash")],
)
async def test_model_names(runtime, given, sent):
    compiled = await runtime.plan(agents.Agent(name="Help Desk", model=given))
    definition = compiled.workflow_def
    assert (definition["name"], definition["model"]["name"]) == ("Help_Desk", sent)


async def test_worker_names_never_change(runtime, make_refund):
    def polite(context, agent, text):
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    clerk = agents.Agent(
        name="Pinned Clerk",
        instructions=lambda context, me: "Help",
        tools=[make_refund()],
        input_guardrails=[agents.input_guardrail(polite)],
        output_guardrails=[agents.output_guardrail(polite)],
    )
    twice = [clerk.as_tool(name, "Ask") for name in ("first", "second")]
    [deployed] = await runtime.deploy(agents.Agent(name="Pinned Desk", tools=twice))
    assert deployed.required_workers == [
        *(f"guardrail _check{number}" for number in ("", " 2", " 3", " 4")),
        *(f"instructions _system_prompt{number}" for number in ("", " 2")),
        "refund",
    ]


async def test_reasoning_effort_reaches_the_model(server, runtime, make):
    agent = make(say("Hm"), model_settings=ModelSettings(reasoning={"effort": "high"}))
    await runtime.run(agent, "go")
    assert server.model.requests_to(agent.model)[0].body["reasoning"]["effort"] == "high"


async def test_what_cannot_be_carried_over_is_refused(runtime, make, make_refund):
    async def sometimes(*args):
        return True

    other = make(say("x"), role="other")
    checked = agents.tool_input_guardrail(sometimes)
    judged = agents.output_guardrail(sometimes)
    for fields, cause in [
        ({"tools": [other.as_tool("t", "d", needs_approval=sometimes)]}, "as a function"),
        ({"tools": [make_refund(tool_input_guardrails=[checked])]}, "tool_input_guardrails"),
        ({"tools": [make_refund(is_enabled=sometimes)]}, "is_enabled"),
        ({"tools": [agents.WebSearchTool()]}, "the tool WebSearchTool"),
        ({"tools": [other.as_tool("t", "d", custom_output_extractor=sometimes)]}, "extractor"),
        ({"tools": [other.as_tool("t", "d", hooks=agents.RunHooks())]}, "hooks"),
        ({"tools": [other.as_tool("t", "d", run_config=agents.RunConfig())]}, "run_config"),
        ({"tools": [other.as_tool("t", "d", parameters=Verdict)]}, "parameters"),
        ({"handoffs": [agents.handoff(other, on_handoff=lambda context: None)]}, "on_handoff"),
        ({"handoffs": [agents.handoff(other, input_filter=sometimes)]}, "input_filter"),
        ({"handoffs": [other], "output_guardrails": [judged], "output_type": Verdict}, "handoffs"),
        ({"hooks": agents.AgentHooks()}, "hooks"),
        ({"tool_use_behavior": "stop_on_first_tool"}, "tool_use_behavior"),
        ({"model_settings": ModelSettings(parallel_tool_calls=False)}, "parallel_tool_calls"),
    ]:
        with pytest.raises(DefinitionError, match=f"{cause} cannot be carried over"):
            await runtime.start(make(say("x"), **fields), "go")
