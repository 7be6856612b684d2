"""An agent's tools in wire form."""

import dataclasses
from typing import TYPE_CHECKING, Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.helpers.guards import CallGuard
from agentkit_client._definition.rewrites.shapes import stage
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.tool import Tool
from agentkit_client._definition.tool_worker import ToolWorker
from agentkit_client.wire import ToolConfig

if TYPE_CHECKING:
    from agentkit_client._definition.compiler import Compiler


def tool_configs(compiler: "Compiler", agent: Agent[Any]) -> list[ToolConfig]:
    return [
        _function(compiler, tool) if isinstance(tool, Tool) else _server_tool(compiler, tool)
        for tool in agent._tools
    ]


def guarded_tool_configs(compiler: "Compiler", agent: Agent[Any]) -> list[ToolConfig]:
    """The server shows every tool's guardrails every call, so one of ours sorts them out."""
    configs = tool_configs(compiler, agent)
    if any(tool.guardrails for tool in agent._tools):
        toolsets = [t for t in agent._tools if isinstance(t, ServerTool) and t.is_toolset]
        guard = CallGuard(
            agent.name,
            by_tool=tuple((tool.name, tuple(tool.guardrails)) for tool in agent._tools),
            discovered=tuple(each for toolset in toolsets for each in toolset.guardrails),
        )
        configs[0].guardrails = [stage(compiler.serve(guard), "human")]
    return configs


def _function(compiler: "Compiler", tool: Tool[..., Any]) -> ToolConfig:
    # A tool's list would replace its agent's, so each tool gets both.
    credentials = list(dict.fromkeys([*tool.credentials, *compiler.credentials]))
    return ToolConfig(
        name=compiler.serve(ToolWorker(tool)),
        description=literal(tool.description),
        input_schema=literal(tool.signature.schema),
        output_schema=literal(tool.signature.output_schema),
        tool_type="worker",
        approval_required=tool.approval_required,
        stateful=compiler.stateful,
        config={"credentials": credentials} if credentials else None,
    )


def _server_tool(compiler: "Compiler", tool: ServerTool) -> ToolConfig:
    return ToolConfig(
        name=tool.name,
        description=literal(tool.description or tool.name),
        input_schema=literal(tool.schema),
        tool_type=tool.kind,
        approval_required=tool.approval_required,
        config=_called_agent(compiler, tool.agent) if tool.agent else tool.settings,
    )


def _called_agent(compiler: "Compiler", agent: Agent[Any]) -> dict[str, Any]:
    """The server stores it by name and looks it up at each call, so the name follows its content.

    Otherwise it would replace a deployed agent, or another team's tool, of the same name.
    """
    own = dataclasses.replace(compiler, workers=[], credentials=())
    config = own.callee(agent)
    config = own.renamed(config, names.alias(agent.name, names.digest(_codec.to_text(config))))
    compiler.workers.extend(own.workers)
    return {
        "agentConfig": msgspec.to_builtins(config),
        "workflowName": config.name,
        "workerNames": sorted({worker.name for worker in own.workers}),  # to share our domain
        "retryCount": 0,  # a second try would repeat the calls of the first
    }
