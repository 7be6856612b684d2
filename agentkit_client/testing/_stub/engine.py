"""The stub's agents and runs."""

import asyncio
import uuid
from collections.abc import Mapping
from typing import Any

from agentkit_client.testing._script import Delegate, Script
from agentkit_client.testing._scripted_model import ScriptedModel
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.player import Model, Player
from agentkit_client.testing._stub.queues import Queues
from agentkit_client.testing._stub.state import Json, Refusal, Run


class Engine:
    """Stores definitions, and starts a player for each run."""

    def __init__(self, model: ScriptedModel, secrets: Mapping[str, str]) -> None:
        self.agents: dict[str, Json] = {}
        self.runs: dict[str, Run] = {}
        self.queues = Queues()
        self._model = model
        self._secrets = secrets

    def run(self, execution_id: str) -> Run:
        if execution_id not in self.runs:
            raise Refusal(404, f"No such workflow found by id: {execution_id}")
        return self.runs[execution_id]

    def agent(self, name: str, version: Any = None) -> Json:
        if name not in self.agents or int(version or 1) != 1:
            raise Refusal(404, f"Agent not found: {name}")
        return self.agents[name]

    def definition(self, request: Json, *, store: bool) -> Json:
        if "name" in request:
            return self.agent(request["name"], request.get("version"))
        if "agentConfig" not in request:
            raise Refusal(400, "StubServer does not run framework agents: use LocalConductor")
        config: Json = request["agentConfig"]
        definitions.check(config)
        if store:
            self.agents[config["name"]] = config
        return config

    def start(self, request: Json) -> Run:
        config = self.definition(request, store=True)
        if "name" in request:
            overrides = ("model", "timeoutSeconds")
            config = config | {key: request[key] for key in overrides if key in request}
        key = request.get("idempotencyKey")
        run_id = str(
            uuid.uuid3(uuid.NAMESPACE_OID, f"{config['name']}:{key}") if key else _new_id()
        )
        if run_id not in self.runs:
            inputs = {
                "prompt": request.get("prompt", ""),
                "media": request.get("media") or [],
                "context": request.get("context") or {},
                "session_id": request.get("sessionId") or "",
                "cwd": ".",
            }
            run = Run(id=run_id, config=config, input=inputs, domain=request.get("runId"))
            self._play(run, self._model._play)
        return self.runs[run_id]

    async def close(self) -> None:
        players = [run.player for run in self.runs.values() if run.player]
        for player in players:
            player.cancel()
        await asyncio.gather(*players, return_exceptions=True)

    def _start_member(self, team: Run, step: Delegate) -> Run:
        config = definitions.member(team.config, step.name)
        if config is None:
            raise LookupError(f"{team.name!r} has no member {step.name!r}")
        run = Run(id=_new_id(), config=config, input=team.input, domain=team.domain, parent=team)
        self._play(run, Script(step.script).play)
        return run

    def _play(self, run: Run, model: Model) -> None:
        self.runs[run.id] = run
        player = Player(run, model, self.queues, self._secrets, self._start_member)
        run.player = asyncio.create_task(player.play())


def _new_id() -> str:
    return str(uuid.uuid4())
