"""The stub's stored definitions, by name and version."""

import functools
from dataclasses import dataclass, field
from typing import Any

from agentkit_client._server_loop.compiler.workflow import OURS
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.state import Json, Refusal, now


@dataclass
class Stored:
    """An agent's definition. It has a `workflow` if that came through the metadata routes."""

    config: Json
    version: int = 1
    workflow: Json | None = None
    created: int = field(default_factory=now)

    @property
    def is_amended(self) -> bool:
        return self.workflow is not None and OURS in self.workflow["metadata"]

    @functools.cached_property
    def evaluated(self) -> Json:
        return definitions.evaluated(self.config)

    @functools.cached_property
    def summary(self) -> Json:
        workers = definitions.required_workers(self.config)
        return {"agentName": self.config["name"], "requiredWorkers": workers}


class Metadata:
    """Holds agents, and for each worker the names of the secrets that it is given."""

    def __init__(self) -> None:
        self.secret_names: dict[str, list[str]] = {}
        self._agents: dict[str, dict[int, Stored]] = {}

    def latest(self) -> list[Stored]:
        return [self.get(name) for name, versions in self._agents.items() if versions]

    def get(self, name: str, version: Any = None) -> Stored:
        versions = self._agents.get(name, {})
        if (found := versions.get(int(version or max(versions, default=1)))) is None:
            raise Refusal(404, f"Agent not found: {name}")
        return found

    def put(self, stored: Stored) -> None:
        self._agents.setdefault(stored.config["name"], {})[stored.version] = stored

    def put_workflow(self, workflow: Json, *, may_replace: bool) -> None:
        name, version = workflow["name"], workflow.get("version", 1)
        if "agentDef" not in workflow.get("metadata", {}):
            raise Refusal(400, "StubServer stores only the workflows of agents")
        if not may_replace and version in self._agents.get(name, {}):
            raise Refusal(409, f"Workflow with {name}.{version} already exists!")
        self.put(Stored(workflow["metadata"]["agentDef"], version, workflow))

    def delete(self, name: str, version: Any) -> None:
        found = self.get(name, version)
        del self._agents[name][found.version]
