import pytest

from agentkit_client import DefinitionError, tool
from agentkit_client.frameworks import RawConfig

GUARDRAIL = {"name": "polite", "_worker_ref": "polite"}
TOOL = {"_worker_ref": "refund"}
METHOD = {"type": "object", "properties": {"method": {"type": "string"}}}


def refund(order_id: str) -> str:
    return order_id


@pytest.mark.parametrize(
    ("framework", "config", "cause"),
    [
        ("crewai", {}, "unknown framework 'crewai'.*vercel_ai"),
        ("openai", {"name": "two words"}, "agent name 'two words'"),
        ("openai", {"input_guardrails": [GUARDRAIL]}, "ignore 'input_guardrails'"),
        ("openai", {"guardrails": [GUARDRAIL | {"position": "input"}]}, "no input guardrail"),
        ("openai", {"guardrails": [GUARDRAIL | {"_type": "InputGuardrail"}]}, "no input guardrail"),
        ("openai", {"guardrails": [GUARDRAIL | {"on_fail": "human"}]}, "ignore 'on_fail'"),
        ("openai", {"tools": [TOOL | {"guardrails": [GUARDRAIL]}]}, "'refund'.*'guardrails'"),
        ("openai", {"tools": [TOOL | {"requires_approval": True}]}, "ignore 'requires_approval'"),
        ("openai", {"tools": [TOOL | {"parameters": METHOD}]}, "call it 'method_'"),
        ("openai", {"tools": [{"_type": "CodeInterpreterTool"}]}, "drop the tool"),
        ("openai", {"tools": [{"_type": "AgentTool", "name": "lost"}]}, "drop the tool 'lost'"),
        ("openai", {"tools": ["refund"]}, "'tools'.*JSON objects"),
        ("openai", {"model_settings": {"top_p": 0}}, "ignore 'top_p'"),
        ("openai", {"model_settings": "hot"}, "'model_settings'.*JSON object"),
        ("openai", {"instructions": print}, "JSON data"),
        ("openai", {"handoffs": [{"name": "b", "input_guardrails": [GUARDRAIL]}]}, "config 'b'"),
        ("google_adk", {"_type": "LoopAgent"}, "only once"),
        ("google_adk", {"sub_agents": [{"name": "b"}], "before_tool_callback": TOOL}, "callback"),
        ("vercel_ai", {"guardrails": [GUARDRAIL]}, "ignore 'guardrails'"),
        ("langchain", {"tools": [TOOL]}, "ignore 'tools'"),
        ("langgraph", {"interrupt_before": ["tools"]}, "ignore 'interrupt_before'"),
        ("langgraph", {"_graph": {"interrupt_after": ["a"]}}, "ignore 'interrupt_after'"),
        ("claude_agent_sdk", {"permission_mode": "plan"}, "ignore 'permission_mode'"),
        ("skill", {"skillMd": "---\nname: a\n---\nGo"}, "needs 'model'"),
        ("skill", {"model": "openai/m", "skillMd": "---\n---\nGo"}, "needs a name"),
    ],
)
def test_what_the_server_would_drop_is_refused(framework, config, cause):
    with pytest.raises(DefinitionError, match=cause):
        RawConfig(framework, {"name": "a"} | config)


def test_keys_that_ask_for_nothing_are_let_through():
    config = {"name": "a", "input_guardrails": [], "hooks": None, "model_settings": {"top_p": None}}
    assert repr(RawConfig("openai", config)) == "RawConfig('openai', name='a')"


def test_a_function_that_would_never_be_called_is_refused():
    with pytest.raises(DefinitionError, match="names no task 'refund'"):
        RawConfig("openai", {"name": "a"}, tools=[refund])


def test_a_tool_option_that_the_config_cannot_hold_is_refused():
    secret = tool(refund, credentials=["KEY"])
    with pytest.raises(DefinitionError, match="cannot carry credentials"):
        RawConfig("openai", {"name": "a", "tools": [TOOL]}, tools=[secret])


def test_the_given_config_is_left_as_it_was():
    config = {"name": "a", "tools": {"refund": {}}}
    RawConfig("vercel_ai", config, tools=[refund])
    assert config == {"name": "a", "tools": {"refund": {}}}
