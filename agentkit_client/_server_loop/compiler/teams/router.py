"""Router teams, and the server's router loop, in which a worker of ours names each speaker."""

from collections.abc import Callable
from typing import Any

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.choices import members_named
from agentkit_client._definition.strategy import Strategy
from agentkit_client._server_loop.compiler.builder import Builder, model_name, pipeline
from agentkit_client._server_loop.compiler.rule_worker import RuleWorker, own_prompt
from agentkit_client._server_loop.compiler.worker import Job, Record, call_with_text
from agentkit_client.wire import AgentConfig


def router(builder: Builder, team: Agent[Any]) -> AgentConfig:
    """The server's router takes `math` for DONE, and would ask again after each answer."""
    members = [builder.config(member) for member in team.agents]
    if not isinstance(team.router, Agent):
        return routed_loop(
            builder, team, Router(team.name, member_names(team), team.router), members, 1
        )
    dispatch = routed_loop(builder, team, Router(team.name, member_names(team)), members, 1)
    return pipeline(team.name, builder.config(team.router), dispatch)


def routed_loop(
    builder: Builder,
    team: Agent[Any],
    director: RuleWorker,
    members: list[AgentConfig],
    max_turns: int | None,
) -> AgentConfig:
    return AgentConfig(
        name=team.name,
        model=model_name(team) or "openai/unused",  # the server insists on one, and never calls it
        strategy=Strategy.ROUTER,
        router={"taskName": builder.serve(director)},
        agents=members,
        max_turns=max_turns,
        synthesize=False,
    )


def member_names(team: Agent[Any]) -> tuple[str, ...]:
    return tuple(member.name for member in team.agents)


class Router(RuleWorker, frozen=True):
    """Picks the member that `function` names, or else the agent that ran just before."""

    role = "route"
    tag = "Router"
    members: tuple[str, ...]
    function: Callable[..., Any] | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if self.function:
            prompt = own_prompt(job.input.get("prompt"))
            choice = await call_with_text(self.function, prompt, job, record)
            answer = str(getattr(choice, "name", choice))
        else:
            answer = turn.text if (turn := await record.previous_turn()) else ""
        named = members_named(answer, self.members)
        if len(named) != 1:
            raise LookupError(
                f"the router of {self.owner!r} answered {answer!r}, which does not pick out "
                f"exactly one of {', '.join(self.members)}"
            )
        return {"result": named[0]}
