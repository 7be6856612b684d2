"""Definitions that are refused before anything is sent."""

import re

import pytest

import agentkit_client as ak
from agentkit_client import Agent, DefinitionError, Op, Plan, Ref, RegexGuardrail, Step
from agentkit_client.models import Fallback

MODEL = "openai/gpt-4o"
URL = "http://127.0.0.1/x"


def look(query: str) -> str:
    return query


def lone(name="a", **fields):
    return Agent(**{"name": name, "model": MODEL, **fields})


def team(strategy, **fields):
    return lone(**{"name": "t", "strategy": strategy, "agents": [lone(), lone("b")], **fields})


def planner(*tools, **fields):
    return lone("t", strategy="plan_execute", tools=tools or [look], **fields)


def rule(**options):
    return RegexGuardrail("x", **options)


def thinker(**fields):
    return lone(**{"model": "anthropic/c", "thinking_budget_tokens": 2000, **fields})


def swarm_with(handoff):
    return team("swarm", agents=[lone(handoffs=handoff), lone("b")])


AGENTS = {
    "'a': instructions must be text or a function": lambda: lone(instructions={"name": "tpl"}),
    "'a': include_contents must be 'default' or 'none'": lambda: lone(include_contents="off"),
    "in an instructions function": lambda: lone(tools=look, prefill_tools=[look]),
    "required_tools names 'find'": lambda: lone(tools=look, required_tools="find"),
    "required_tools takes the names": lambda: lone(tools=look, required_tools=look),
    "put required_tools on the member": lambda: team("handoff", tools=look, required_tools="look"),
    "model_timeout must be above zero": lambda: lone(model_timeout=0),
    "stop_when takes a function, not str": lambda: lone(stop_when="DONE"),
    "only Anthropic and Gemini are sent": lambda: lone(thinking_budget_tokens=2000),
    "raise max_tokens above 2000": lambda: thinker(max_tokens=2000),
    "no thinking_budget_tokens below 1024": lambda: thinker(thinking_budget_tokens=100),
    "that thinks takes no temperature": lambda: thinker(temperature=0.2),
    "'a': only function tools get credentials": lambda: lone(credentials="KEY"),
    "'a': strategy swarm needs members": lambda: lone(strategy="swarm"),
    "'a': planner needs strategy=Strategy.PLAN_EXECUTE": lambda: lone(planner=lone("b")),
    "'a': termination takes Termination, not int": lambda: lone(termination=5),
    "'a': callbacks takes Callbacks, not function": lambda: lone(callbacks=look),
    "'a': 'x' is not a guardrail": lambda: lone(guardrails="x"),
    "'t': router needs strategy=Strategy.ROUTER": lambda: team("handoff", router=look),
    "'t': it needs a router": lambda: team("router"),
    "'t': a swarm team calls no tools": lambda: team("swarm", tools=look),
    "'t': no model of its own would use instructions": lambda: team("sequential", instructions="x"),
    "'t': no model of its own would use base_url": lambda: team("random", base_url=URL),
    "'t': it needs a model to synthesize": lambda: team("parallel", model=None),
    "would use after_model": lambda: team("swarm", callbacks=ak.Callbacks(after_model=look)),
    "set before_tool on": lambda: team("handoff", callbacks=ak.Callbacks(before_tool=look)),
    "no loop for stop_when": lambda: team("parallel", stop_when=bool),
    "no loop for termination": lambda: team("sequential", termination=ak.MaxMessageTermination(1)),
    "fits no output_type": lambda: team("parallel", synthesize=False, output_type=dict),
    "needs a model to turn its transcript": lambda: team("random", model=None, output_type=dict),
    "would hide from 'a' what": lambda: planner(planner=lone(include_contents="none")),
    "a team cannot be asked again": lambda: team("swarm", guardrails=rule(on_fail="retry")),
    "has the team's own name": lambda: team("sequential", name="a"),
    "named 'Done', which ends": lambda: team("manual", agents=lone("Done")),
    "handoffs of 'a' leads to 'c'": lambda: swarm_with(ak.OnTextMention("x", "c")),
    "handoffs of 't' leads to 'c'": lambda: team("swarm", handoffs=ak.OnCondition("c", look)),
    "waits for 'look', which is none": lambda: swarm_with(ak.OnToolResult("look", "b")),
    "allowed_transitions names 'c'": lambda: team("swarm", allowed_transitions={"a": ["c"]}),
    "a plan calls tools, not agents": lambda: planner(agents=lone()),
    "needs the tools that its plans call": lambda: lone(strategy="plan_execute"),
    "planner_context needs a planner": lambda: planner(planner_context="x"),
}
PARTS = {
    "is no regular expression": lambda: RegexGuardrail("("),
    "it needs a pattern": lambda: RegexGuardrail([]),
    "on_fail must be one of raise, retry, fix, human": lambda: rule(on_fail="block"),
    "has no match to replace": lambda: rule(mode="allow", on_fail="fix"),
    "must be 'provider/model'": lambda: ak.LLMGuardrail("gpt-4o", "Be kind"),
    "with | and &": lambda: ak.MaxMessageTermination(1) or ak.MaxMessageTermination(2),
    "needs a limit above zero": ak.TokenUsageTermination,
    "needs some text": lambda: ak.StopMessageTermination(" "),
    "name and then a function": lambda: ak.OnCondition(look, "b"),
    "max_calls must be above zero": lambda: ak.tool(look, max_calls=0),
    "JSON Schema of type 'object'": lambda: ak.Tool.from_schema(look, {"type": "string"}),
    "either allowed_commands or allow_shell": ak.CliConfig,
    "no list can hold a shell back": lambda: ak.CliConfig(["ls"], allow_shell=True),
    "allowed_languages must be among": lambda: ak.CodeExecutionConfig("cobol"),
    "http_tool needs a name": lambda: ak.http_tool(URL),
    "must start with http": lambda: ak.mcp_tools("localhost:3000"),
    "may not choose the host": lambda: ak.http_tool("http://{host}/x", name="get"),
    "add 'a' to its depends_on": lambda: Step("b", Op("look", {"query": [{"q": Ref("a")}]})),
    "uses Ref('a')": lambda: Step("b", Op("look", generate=ak.Generate("x", context=Ref("a")))),
    "args or generate, not both": lambda: Op("look", {"query": 1}, ak.Generate("x")),
    "two steps named 'a'": lambda: Plan([Step("a", Op("look"))] * 2),
    "depends on 'b', no step's id": lambda: Plan(Step("a", Op("look"), depends_on="b")),
    "has a cycle: a -> b -> a": lambda: Plan(
        [Step("a", Op("look"), depends_on="b"), Step("b", Op("look"), depends_on="a")]
    ),
}
IN_CONTEXT = {
    "'a': its handoffs work only in": lambda: lone(handoffs=ak.OnTextMention("x", "b")),
    "'t': within another agent it gets no plan": lambda: planner() >> lone(),
    "named like a transfer tool": lambda: team(
        "swarm", agents=lone(tools=ak.tool(look, name="a_transfer_to_savings"))
    ),
    "too long for a model": lambda: team("swarm", agents=[lone("a" * 30), lone("b" * 30)]),
    "'b': its gate works only if another step": lambda: lone() >> lone("b", gate=bool),
    "metadata must be JSON data": lambda: lone(metadata={"f": look}),
}


@pytest.mark.parametrize("message", AGENTS | PARTS)
def test_refused_where_it_is_written(message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        (AGENTS | PARTS)[message]()


@pytest.mark.stub_only
@pytest.mark.parametrize("message", IN_CONTEXT)
async def test_refused_when_it_is_deployed(runtime, message):
    agent = IN_CONTEXT[message]()
    with pytest.raises(DefinitionError, match=re.escape(message)):
        await runtime.deploy(agent)


@pytest.mark.stub_only
@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"steps": "all"}, "the plan is malformed"),
        (Plan(Step("a", Op("look", {"query": look}))), "of JSON data"),
    ],
)
async def test_a_plan_is_refused_before_the_start(runtime, plan, message):
    agent = planner(look, ak.tool(look, name="pay", approval_required=True))
    with pytest.raises(DefinitionError, match=message):
        await runtime.start(agent, "go", plan=plan)


def test_then_keeps_the_rules_of_a_pipeline_that_it_extends():
    pipeline = lone() >> lone("b")
    guarded = pipeline.replace(guardrails=rule())
    assert [step.name for step in (pipeline >> lone("c")).agents] == ["a", "b", "c"]
    assert (guarded >> lone("c")).agents[0] is guarded


def test_a_long_chain_is_checked_as_a_whole():
    chain = lone() >> lone("b") >> lone("c") >> lone("d") >> lone("e")
    assert (chain.name, len(chain.agents)) == ("a_b_c_d_e", 5)
    with pytest.raises(DefinitionError, match="two of its agents are named 'a'"):
        chain >> lone()
    with pytest.raises(DefinitionError, match="are reserved"):
        chain >> lone("akh") >> lone("f")


ONLY_IN_A_WORKER = {
    "thinking with tools": lambda **place: thinker(tools=look, **place),
    "a fixed prompt": lambda **place: lone(
        guardrails=rule(position="input", on_fail="fix"), **place
    ),
    "effort for Anthropic": lambda **place: lone(
        model="anthropic/c", reasoning_effort="low", **place
    ),
    "a model object": lambda **place: lone(model=Fallback(MODEL), **place),
    "a budget": lambda **place: planner(budget=ak.Budget(tokens=9), **place),
    "a plan's HTTP tool": lambda **place: planner(ak.http_tool(URL, name="get"), **place),
}


@pytest.mark.stub_only
@pytest.mark.parametrize("case", ONLY_IN_A_WORKER)
async def test_what_the_server_cannot_honour_names_the_default_way(runtime, case):
    assert await runtime.deploy(ONLY_IN_A_WORKER[case]())
    with pytest.raises(DefinitionError, match="on_server"):
        await runtime.deploy(ONLY_IN_A_WORKER[case](on_server=True))
