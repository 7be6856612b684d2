"""What an agent is made of, as `plan` shows it."""

from typing import Any, Literal

import msgspec

from agentkit_client import Agent, AgentClient, Tool
from agentkit_client._conductor.catalog import Catalog
from agentkit_client._definition import names
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.structure import (
    guardrails_of,
    is_team,
    tools_of,
)

Role = Literal["agent", "router", "planner", "fallback", "tool"]


class Node(msgspec.Struct, kw_only=True):
    """An agent or a tool. This is also the shape of `plan --json`.

    Attributes:
        role: What it is to its parent. An agent that is called as a tool has the role `tool`.
        strategy: Set for a team.
        hands_off_to: The members that its swarm rules and allowed transitions name.
    """

    name: str
    role: Role
    model: str | None = None
    strategy: str | None = None
    approval_required: bool = False
    guardrails: list[str] = []
    hands_off_to: list[str] = []
    children: "list[Node]" = []


async def outline(agent: object, client: AgentClient) -> Node:
    """Raises what a start would raise for this definition. Only some frameworks need `client`."""
    from agentkit_client._bridges.bridge import as_native  # noqa: PLC0415 (slow to import)

    catalog = Catalog()
    resolved = await catalog.resolve(agent, client)
    blueprint = catalog.blueprint(resolved)
    if native := as_native(resolved):
        return _agent(native, "agent")
    workers = [Node(name=name, role="tool") for name in blueprint.workers if _is_users(name)]
    return Node(name=names.owner_of(blueprint.name), role="agent", children=workers)


def _is_users(name: str) -> bool:
    return names.owner_of(name) == name


def _agent(agent: Agent[Any], role: Role) -> Node:
    staff: dict[Role, object] = {
        "router": agent.router,
        "planner": agent.planner,
        "fallback": agent.fallback,
    }
    members = [_agent(member, "agent") for member in agent.agents]
    for member in members:
        allowed = (agent.allowed_transitions or {}).get(member.name, ())
        member.hands_off_to = list(dict.fromkeys([*member.hands_off_to, *allowed]))
    return Node(
        name=agent.name,
        role=role,
        model=agent.model,
        strategy=agent.strategy.value if is_team(agent) else None,
        guardrails=[each.name for each in guardrails_of(agent)],
        hands_off_to=list(dict.fromkeys(rule.target for rule in agent.handoffs)),
        children=[
            *(_staff(each, job) for job, each in staff.items() if each is not None),
            *map(_tool, tools_of(agent)),
            *members,
        ],
    )


def _staff(given: object, role: Role) -> Node:
    if isinstance(given, Agent):
        return _agent(given, role)
    return Node(name=getattr(given, "__name__", type(given).__name__), role=role)


def _tool(tool: Tool[..., Any] | ServerTool) -> Node:
    called = tool.agent if isinstance(tool, ServerTool) else None
    node = _agent(called, "tool") if called else Node(name=tool.name, role="tool")
    node.name = tool.name
    node.approval_required = tool.approval_required
    node.guardrails += [each.name for each in tool.guardrails]
    return node
