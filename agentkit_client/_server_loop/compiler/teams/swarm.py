"""Swarms, whose members pass the conversation to each other."""

import copy
from functools import partial
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.choices import DONE
from agentkit_client._definition.handoffs import Handoff, OnCondition, OnTextMention, Turn
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    is_team,
    summary_of,
)
from agentkit_client._definition.tool import Tool
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.rule_worker import RuleWorker
from agentkit_client._server_loop.compiler.stopping import StopRule, should_stop, turn_limit
from agentkit_client._server_loop.compiler.teams.router import member_names, routed_loop
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client.wire import AgentConfig


def swarm(builder: Builder, team: Agent[Any]) -> AgentConfig:
    """In the server's swarm the parent speaks first, and members lose rules and guardrails."""
    # A swarm within this one keeps its rules, which are about its own members.
    outer = [member for member in team.agents if member.strategy is not Strategy.SWARM]
    rules: list[tuple[str | None, Handoff]] = [
        (member.name, rule) for member in outer for rule in member.handoffs
    ]
    rules += [(None, rule) for rule in team.handoffs]
    max_turns, termination = turn_limit(team)
    director = SwarmDirector(team.name, member_names(team), tuple(rules), termination)
    members = [
        builder.config(_with_transfers(team, member), as_text=True, in_swarm=True)
        for member in team.agents
    ]
    return routed_loop(builder, team, director, members, max_turns)


def transfer(message: str = "") -> str:
    """The function of every transfer tool. The director reads the call from the record."""
    return "Transferred."


_TRANSFER = Tool(transfer)


def _with_transfers(team: Agent[Any], member: Agent[Any]) -> Agent[Any]:
    if is_team(member):  # it has no model to call them
        return member
    allowed = team.allowed_transitions
    targets = set(
        member_names(team) if allowed is None else names.many(allowed.get(member.name, ()))
    )
    peers = [peer for peer in team.agents if peer.name in targets and peer.name != member.name]
    return member.replace(tools=[*member.tools, *(_transfer_tool(member, to) for to in peers)])


def _transfer_tool(member: Agent[Any], peer: Agent[Any]) -> Tool[..., Any]:
    name = names.transfer_tool(member.name, peer.name)
    purpose = f"Pass the conversation to {peer.name}, with a message on what is left to do."
    tool = copy.copy(_TRANSFER)  # there is one for each pair, and reading a signature is slow
    tool.name, tool.description = name, f"{purpose} About that agent: {summary_of(peer)}"
    tool.options = {"name": tool.name, "description": tool.description}
    return tool


class SwarmDirector(RuleWorker, frozen=True):
    """A model's own transfer comes first, then the speaker's rules, then the team's.

    Attributes:
        rules: Each with the member whose turns it applies to, or `None` for all.
    """

    role = "swarm"
    tag = "SwarmDirector"
    members: tuple[str, ...]
    rules: tuple[tuple[str | None, Handoff], ...] = ()
    termination: StopRule = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        progress = await record.progress()
        if not progress.turns:
            return {"result": self.members[0]}
        if await should_stop(self.termination, progress.turns[-1], job, record):
            return {"result": DONE}
        return {"result": await self._after(progress.turns[-1], job)}

    async def _after(self, turn: Turn, job: Job) -> str:
        if turn.transfer_to in self.members:
            return turn.transfer_to
        for speaker, rule in self.rules:
            if speaker not in (None, turn.agent_name) or rule.target == turn.agent_name:
                continue
            if await _fires(rule, turn, job):
                return rule.target
        return DONE


async def _fires(rule: Handoff, turn: Turn, job: Job) -> bool:
    if isinstance(rule, OnCondition):
        return bool(await job.call(partial(rule.predicate, turn)))
    if isinstance(rule, OnTextMention):
        return rule.text.casefold() in turn.text.casefold()
    wanted = (rule.contains or "").casefold()
    return any(
        call.name == rule.tool_name
        and call.error is None
        and wanted in _codec.to_text(call.result).casefold()
        for call in turn.tool_calls
    )
