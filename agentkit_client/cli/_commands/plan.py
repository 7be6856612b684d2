"""`plan`: what an agent is made of, as a tree, a Mermaid flowchart or JSON."""

import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated, Any, Literal

import msgspec
import typer
from rich.text import Text

from agentkit_client import Agent, AgentClient, Tool
from agentkit_client._conductor.client import transport_of
from agentkit_client._definition import names
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.structure import guardrails_of, is_team, tools_of
from agentkit_client._engine.describing import describe
from agentkit_client._runtime import stores
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client.cli import _output, _targets, _views
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import Json, Url
from agentkit_client.cli._output import line
from agentkit_client.cli._targets import Target
from agentkit_client.models._calling import as_model, is_model

# Anything else could close a label, or be read as HTML or Markdown.
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9 ,./_-]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")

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


async def plan(
    target: Annotated[
        Target, typer.Argument(parser=_targets.code, metavar="AGENT", help="As module:attribute.")
    ],
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Write a Mermaid flowchart.")] = False,
    url: Url = None,
    json: Json = False,
) -> None:
    """Check an agent, and draw its team and tools. Nothing is deployed."""
    if mermaid and json:
        raise CommandError("choose either --mermaid or --json")
    # Only a skill in Conductor's registry needs the server, and nothing needs a file.
    given = url or os.environ.get("CONDUCTOR_SERVER_URL")
    async with nullcontext() if stores.is_file(given) else AgentClient(url) as client:
        root = await _outline(target.agent, client)
    if mermaid:
        _output.write("\n    ".join(["flowchart TD", *_statements(root, "n")]))
    else:
        _output.report(json, root, *_tree(root))


async def _outline(agent: object, client: AgentClient | None) -> Node:
    """Raises what a start would raise for this definition."""
    from agentkit_client._bridges.bridge import Resolver  # noqa: PLC0415 (slow to import)

    resolved = await Resolver(transport_of(client) if client else None).resolve(agent)
    if isinstance(resolved, Agent):
        if resolved.on_server:
            compile_agent(resolved, ServerProfile())
        else:
            describe(resolved)
        return _agent(resolved, "agent")
    tools = [Node(name=tool.name, role="tool") for tool in getattr(resolved, "tools", ())]
    return Node(name=names.owner_of(resolved.name), role="agent", children=tools)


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
        model=_model_name(agent.model),
        strategy=agent.strategy.value if is_team(agent) else None,
        guardrails=[each.name for each in guardrails_of(agent)],
        hands_off_to=list(dict.fromkeys(rule.target for rule in agent.handoffs)),
        children=[
            *(_staff(each, job) for job, each in staff.items() if each is not None),
            *map(_tool, tools_of(agent)),
            *members,
        ],
    )


def _model_name(model: object) -> str | None:
    if isinstance(model, str | None):
        return model
    return as_model(model).name if is_model(model) else "a model that a function chooses"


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


def _tree(node: Node) -> list[Text]:
    role = "" if node.role == "agent" else f"{node.role} "
    name = (node.name, "cyan" if node.role == "tool" else "bold")
    details = _details(node)
    if node.hands_off_to:
        details.append(f"hands off to {', '.join(node.hands_off_to)}")
    notes = f"  {' · '.join(details)}" if details else ""
    heading = line((role, "dim"), name, (notes, "dim"))
    return _views.tree([heading], [_tree(child) for child in node.children])


def _details(node: Node) -> list[str]:
    approval = "needs approval" if node.approval_required else None
    guardrails = f"guarded by {', '.join(node.guardrails)}" if node.guardrails else None
    return list(filter(None, [node.strategy, node.model, approval, guardrails]))


def _statements(node: Node, key: str) -> Iterator[str]:
    """Keys come from the position: a name may occur twice, or be a keyword such as `end`."""
    label = "<br>".join(map(_escaped, [node.name, *_details(node)]))
    yield f'{key}(["{label}"])' if node.role == "tool" else f'{key}["{label}"]'
    keyed = [(f"{key}_{index}", child) for index, child in enumerate(node.children)]
    members = {child.name: child_key for child_key, child in keyed if child.role == "agent"}
    previous = key
    for child_key, child in keyed:
        yield from _statements(child, child_key)
        if child.role != "agent":
            yield f"{key} -.->|{child.role}| {child_key}"
        elif node.strategy == "sequential" and previous != key:
            yield f"{previous} -->|then| {child_key}"
        else:
            yield f"{key} --> {child_key}"
        if child.role == "agent":
            previous = child_key
    for source_key, source in [(key, node), *keyed]:
        targets = [members[name] for name in source.hands_off_to if name in members]
        yield from (f"{source_key} -.->|hands off| {target}" for target in targets)


def _escaped(text: str) -> str:
    return _NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", text)
