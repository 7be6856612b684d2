"""Keeping applications apart on one server, by the names of their workflows and schedules."""

from dataclasses import dataclass

_SEPARATOR = "."  # no agent's name has one


@dataclass(frozen=True)
class Namespace:
    """The one without a name changes nothing, so it holds what earlier releases stored."""

    name: str | None = None

    def qualify(self, agent: str) -> str:
        """The name of the agent's workflow."""
        return f"{self.name}{_SEPARATOR}{agent}" if self.name else agent

    def schedule(self, name: str) -> str:
        """The server's name for a schedule."""
        return f"{self.name}--{name}" if self.name else name

    def own(self, workflow: str) -> str | None:
        """The user's name for a workflow, or `None` if that is another namespace's."""
        namespace, _, agent = workflow.rpartition(_SEPARATOR)
        return agent if namespace == (self.name or "") else None
