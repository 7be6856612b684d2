"""What each feature's rewrite is given: a way to compile members and to add workers."""

import abc
import dataclasses
from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import has_typed_answer, is_team, summary_of
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.compiler.worker import RuleWorker, Worker
from agentkit_client.wire import AgentConfig, ToolConfig


@dataclasses.dataclass(frozen=True)
class Builder(abc.ABC):
    """Collects the workers of one definition while its parts are rewritten.

    Attributes:
        profile: The server's faults, which say which rewrites are needed.
        has_workers: Whether a run needs a serving process anyway. If not, no rewrite adds a
            worker for convenience, so that the server can finish the run alone.
        stateful: Whether each run gets a domain of its own, for all of its tools.
        on_server: False if the agent runs in a worker, and only its earlier runs are to be served.
        credentials: The secrets that the enclosing agents asked for.
        for_name: Whether the result is to be hashed into a worker's name. Tools are then declared
            as release 0.1.0 declared them.
    """

    workers: list[Worker]
    profile: ServerProfile
    has_workers: bool
    stateful: bool
    on_server: bool
    credentials: tuple[str, ...] = ()
    for_name: bool = False

    @abc.abstractmethod
    def config(
        self, agent: Agent[Any], *, as_text: bool = False, in_swarm: bool = False
    ) -> AgentConfig:
        """With `as_text`, a worker makes the result on the server the answer's exact text."""

    def passed_on(self, member: Agent[Any], *, keeps_json: bool = False) -> AgentConfig:
        """A member whose answer another agent reads. The server would pass on JSON as `{}`."""
        if not self.profile.loses_json_between_members:
            return self.callee(member)
        is_exact = self.has_workers or has_typed_answer(member)
        config = self.config(member, as_text=is_exact)
        if is_exact or keeps_json:
            return config
        # Out of a parallel team it arrives as `[name]: {key=value}`, which needs no worker.
        summary = literal(summary_of(member))
        return AgentConfig(
            name=config.name, description=summary, strategy=Strategy.PARALLEL, agents=[config]
        )

    def callee(self, agent: Agent[Any]) -> AgentConfig:
        """An agent used as a tool. Its caller gets JSON whole, but should get no transcript."""
        return self.config(agent, as_text=self.has_workers and is_team(agent))

    def step(self, owner: str, worker: RuleWorker) -> AgentConfig:
        """A member that is only a worker, from `prompt` to `result`."""
        return AgentConfig(
            name=names.added(owner, worker.role),
            metadata={"_framework_passthrough": True},
            tools=[ToolConfig(name=self.serve(worker), tool_type="worker")],
        )

    def serve(self, worker: Worker) -> str:
        """Add a worker, and return its task's name."""
        self.workers.append(worker)
        return worker.name


def pipeline(name: str, *steps: AgentConfig) -> AgentConfig:
    return AgentConfig(name=name, strategy=Strategy.SEQUENTIAL, agents=list(steps))


def model_name(agent: Agent[Any]) -> str | None:
    """Only an agent that is compiled for its earlier runs can have another kind of model."""
    return agent.model if isinstance(agent.model, str) else None
