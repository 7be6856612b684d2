"""What the server reads from each framework's raw config. It drops the rest without a word."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from agentkit_client._definition import names
from agentkit_client.errors import DefinitionError

Json = dict[str, Any]

_SETTINGS = {"temperature", "max_tokens", "maxTokens"}
_OUTPUT = {"output_type", "outputType"}
_CALLBACKS = {
    f"{when}_{what}_callback" for when in ("before", "after") for what in ("agent", "model", "tool")
}
_PASSTHROUGH = {"_worker_name"}
_KEYS = {
    "openai": {"model", "instructions", "tools", "handoffs", "synthesize", "guardrails"}
    | {"output_guardrails", "outputGuardrails", "model_settings", "modelSettings"}
    | _OUTPUT
    | _SETTINGS,
    "google_adk": {"model", "instruction", "instructions", "global_instruction", "tools"}
    | {"sub_agents", "synthesize", "guardrails", "output_guardrails", "output_schema", "planner"}
    | {"generate_content_config", "thinkingConfig", "temperature", "max_tokens"}
    | _CALLBACKS,
    "vercel_ai": {"model", "system", "instructions", "systemPrompt", "tools", "schema", "maxSteps"}
    | {"model_settings", "modelSettings"}
    | _OUTPUT
    | _SETTINGS,
    "langchain": _PASSTHROUGH,
    "langgraph": {"model", "instructions", "tools", "temperature", "max_tokens"},
    "claude_agent_sdk": _PASSTHROUGH,
    "skill": {"model", "skillMd", "agentFiles", "agentModels", "scripts", "resourceFiles"}
    | {"crossSkillRefs", "workspace"},
}
_NESTED_KEYS = {
    "model_settings": _SETTINGS,
    "modelSettings": _SETTINGS,
    "generate_content_config": {"temperature", "max_output_tokens", "thinking_config"},
}
_LABELS = {"name", "description", "handoff_description", "_type", "type"}
_TOOL_KEYS = {"_worker_ref", "parameters", "agent"}
_GUARDRAIL_KEYS = {"position", "_worker_ref", "execute", "guardrail_function", "guardrailFunction"}
_WEB_SEARCH = {
    "openai": ("WebSearchTool", "web_search"),
    "google_adk": ("GoogleSearchTool", "google_search"),
}
_EMPTY: tuple[object, ...] = (None, "", [], {})
_SAFEGUARD = re.compile("approv|confirm|guardrail|interrupt", re.IGNORECASE)

FRAMEWORKS = tuple(_KEYS)
APPROVAL_FLAGS = {
    "approval_required",
    "approvalRequired",
    "needs_approval",
    "needsApproval",
    "require_confirmation",
}


def agents_in(config: Json) -> Iterator[Json]:
    """A config, then its members and the agents that are its tools, at any depth."""
    yield config
    inner = [*_objects(config, "handoffs"), *_objects(config, "sub_agents")]
    inner += [_object(tool, "agent") for tool in tools_of(config) if "agent" in tool]
    skills = _object(config, "crossSkillRefs")
    for agent in [*inner, *(_object(skills, name) for name in skills)]:
        yield from agents_in(agent)


def tools_of(agent: Json) -> list[Json]:
    """The tools' entries. Vercel's map of them is turned into a list, in place."""
    if isinstance(tools := agent.get("tools"), dict):
        agent["tools"] = [_object(tools, name) | {"name": name} for name in tools]
    return _objects(agent, "tools")


def name_of(tool: Json) -> Any:
    return tool.get("_worker_ref") or tool.get("name") or _object(tool, "agent").get("name")


def check(framework: str, config: Json) -> None:
    """Refuse anything in `config` that the server would accept and then ignore."""
    for agent in agents_in(config):
        if framework != "skill":
            names.check_agent_name(agent.get("name", ""))
        where = f"{framework} config {agent.get('name', 'of a skill')!r}"
        _check_agent(framework, agent, where)
        for tool in tools_of(agent):
            _check_tool(framework, tool, where)
        for key in ("guardrails", "output_guardrails", "outputGuardrails"):
            for guardrail in _objects(agent, key):
                _check_guardrail(framework, guardrail, where)


def _check_agent(framework: str, agent: Json, where: str) -> None:
    known = _KEYS[framework]
    if framework == "langgraph" and "_graph" in agent:
        known = {"_graph", "model"}
        for part in (graph := _object(agent, "_graph"), *_objects(graph, "nodes")):
            _check_keys(part, {key for key in part if not _SAFEGUARD.search(key)}, where)
    elif framework == "langgraph" and ("_worker_name" in agent or "model" not in agent):
        known = _PASSTHROUGH
    if agent.get("sub_agents"):
        known = known - _CALLBACKS
    if agent.get("_type") in ("SequentialAgent", "ParallelAgent"):
        known = known - {"tools"}
    _check_keys(agent, known, where)
    for key, inner in _NESTED_KEYS.items():
        _check_keys(_object(agent, key), inner, f"{where}, {key}")
    if agent.get("_type") == "LoopAgent":
        raise DefinitionError(f"{where}: the server would run a LoopAgent only once")
    if framework == "skill" and not (agent.get("model") and agent.get("skillMd")):
        raise DefinitionError(f"{where}: it needs 'model' and 'skillMd'")


def _check_tool(framework: str, tool: Json, where: str) -> None:
    kind = tool.get("_type") or tool.get("type")
    if kind in _WEB_SEARCH.get(framework, ()):
        return _check_keys(tool, set(), f"{where}, tool {kind!r}")
    is_agent = kind == "AgentTool" and framework != "vercel_ai"
    is_function = "_worker_ref" in tool or ("name" in tool and framework != "langgraph")
    if is_agent != ("agent" in tool) or not (is_agent or is_function):
        raise DefinitionError(
            f"{where}: the server would drop the tool {name_of(tool) or kind!r}; a tool needs "
            "'_worker_ref', or '_type': 'AgentTool' and 'agent'"
        )
    where = f"{where}, tool {name_of(tool)!r}"
    vercel = {"inputSchema", "schema"} if framework == "vercel_ai" else set()
    schema_keys = set() if "_worker_ref" in tool else vercel
    _check_keys(tool, _TOOL_KEYS | APPROVAL_FLAGS | schema_keys, where)
    for key in ("parameters", *schema_keys):
        if "method" in _object(_object(tool, key), "properties"):
            raise DefinitionError(
                f"{where}: the server overwrites a parameter named 'method'; call it 'method_' "
                "in the schema, and the function gets it as 'method'"
            )
    return None


def _check_guardrail(framework: str, guardrail: Json, where: str) -> None:
    where = f"{where}, guardrail {guardrail.get('name')!r}"
    position = guardrail.get("position") or guardrail.get("_type", "")
    if "input" in position.lower():
        raise DefinitionError(f"{where}: the server runs no input guardrail; use an Agent")
    own = {"taskName"} if framework == "google_adk" else set()
    _check_keys(guardrail, _GUARDRAIL_KEYS | own, where)


def _check_keys(part: Mapping[str, Any], known: set[str], where: str) -> None:
    for key, value in part.items():
        if key not in known | _LABELS and value is not False and value not in _EMPTY:
            raise DefinitionError(
                f"{where}: the server would ignore {key!r}; remove it, or use an Agent"
            )


def _object(part: Json, key: str) -> Json:
    if not isinstance(item := part.get(key) or {}, dict):
        raise DefinitionError(f"{key!r} in a raw config must be a JSON object")
    return item


def _objects(part: Json, key: str) -> list[Json]:
    items = part.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise DefinitionError(f"{key!r} in a raw config must hold JSON objects")
    return items
