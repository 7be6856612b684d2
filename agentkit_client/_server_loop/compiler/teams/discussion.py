"""Round-robin, random and manual teams, whose members take turns until a limit."""

from typing import Any

import msgspec

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.choices import DONE, members_named
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import has_typed_answer
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.rule_worker import SHARED, RuleWorker
from agentkit_client._server_loop.compiler.stopping import StopRule, should_stop, turn_limit
from agentkit_client._server_loop.compiler.teams.pipelines import then_synthesis
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client.wire import AgentConfig


def discussion(builder: Builder, team: Agent[Any]) -> AgentConfig:
    members = [builder.passed_on(member) for member in team.agents]
    max_turns, termination = turn_limit(team)
    config = AgentConfig(
        name=team.name, strategy=team.strategy, agents=members, max_turns=max_turns
    )
    if team.strategy is Strategy.MANUAL:
        builder.serve(Selector(team.name))
    if team.strategy is Strategy.MANUAL or termination is not None:
        stopper = TeamStopper(SHARED if termination is None else team.name, termination)
        config.stop_when = {"taskName": builder.serve(stopper)}
    if team.strategy is Strategy.ROUND_ROBIN and builder.profile.skips_first_member:
        config = _start_with_first(config)
    return then_synthesis(builder, team, config) if has_typed_answer(team) else config


def _start_with_first(config: AgentConfig) -> AgentConfig:
    """The server's round robin starts at the second member."""
    *others, last = config.agents
    return msgspec.structs.replace(config, agents=[last, *others])


class TeamStopper(RuleWorker, frozen=True):
    """Runs after each round of a discussion. A round without a speaker means a person said done."""

    role = "stop"
    tag = "TeamStopper"
    termination: StopRule = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turns = (await record.progress()).turns
        is_done = len(turns) < job.input["iteration"]
        is_over = is_done or await should_stop(self.termination, turns[-1], job, record)
        return {"should_continue": not is_over}


class Selector(RuleWorker, frozen=True):
    """Turns a person's selection into a member's index. The server dictates its name."""

    tag = "Selector"

    @property
    def name(self) -> str:
        return f"{self.owner}_process_selection"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        selected = str((job.input.get("human_output") or {}).get("selected"))
        options = [*await record.choices(), DONE]
        if len(named := members_named(selected, options)) != 1:
            raise LookupError(f"{selected!r} was selected, but is none of {', '.join(options)}")
        return {"selected": str(options.index(named[0]))}
