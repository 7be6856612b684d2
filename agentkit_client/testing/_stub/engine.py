"""The stub's agents and runs."""

import asyncio
import hashlib
import uuid
from collections.abc import Awaitable, Coroutine, Mapping, Sequence
from typing import Any

from agentkit_client.testing._scripted_model import ScriptedModel, delegates
from agentkit_client.testing._stub import definitions, model, plans, teams
from agentkit_client.testing._stub.loop import Loop
from agentkit_client.testing._stub.metadata import Metadata, Stored
from agentkit_client.testing._stub.plan_runner import PlanRunner
from agentkit_client.testing._stub.queues import Queues
from agentkit_client.testing._stub.relaying import RelayedModel
from agentkit_client.testing._stub.search import Index
from agentkit_client.testing._stub.state import Json, Refusal, Run, Task
from agentkit_client.testing._stub.steps import Steps, Terminate


class Engine:
    """Stores definitions, and starts a player for each run."""

    def __init__(self, model: ScriptedModel, secrets: Mapping[str, str]) -> None:
        self.metadata = Metadata()
        self.runs: dict[str, Run] = {}
        self.queues = Queues()
        self.index = Index(self.runs, self.queues.tasks)
        self.relay: RelayedModel | None = None
        self._model = model
        self._secrets = secrets
        self._background: set[asyncio.Task[None]] = set()

    def run(self, execution_id: str) -> Run:
        if execution_id not in self.runs:
            raise Refusal(404, f"No such workflow found by id: {execution_id}")
        return self.runs[execution_id]

    def definition(self, request: Json, *, store: bool) -> Stored:
        if "name" in request:
            return self.metadata.get(request["name"], request.get("version"))
        if "agentConfig" not in request:
            raise Refusal(400, "StubServer does not run framework agents: use LocalConductor")
        stored = Stored(request["agentConfig"])
        definitions.check(stored.config, scripted=self._is_scripted(stored.config))
        if store:
            self.metadata.put(stored)
        return stored

    def start(self, stored: Stored, request: Json) -> Run:
        overrides = {key: request[key] for key in ("model", "timeoutSeconds") if key in request}
        config = stored.evaluated | overrides if "name" in request else stored.evaluated
        if "model" in overrides:  # the server compiles the agent anew
            stored = Stored(stored.config, stored.version)
        key = request.get("idempotencyKey")
        run_id = _id_for_key(config["name"], key) if key else _new_id()
        if run_id not in self.runs:
            inputs = {
                "prompt": request.get("prompt", ""),
                "media": request.get("media") or [],
                "context": request.get("context") or {},
                "session_id": request.get("sessionId") or "",
                "cwd": ".",
            }
            if plan := request.get("static_plan"):
                inputs["static_plan"] = plan
            run = Run(
                id=run_id,
                config=config,
                workflow=stored.workflow,
                version=stored.version,
                is_amended=stored.is_amended,
                input=inputs,
                domain=request.get("runId"),
                correlation_id=key,
                is_scripted=self._is_scripted(config),
            )
            self._launch(run)
        return self.runs[run_id]

    def restart(self, run: Run) -> None:
        for task in run.tasks:
            if task.child:
                task.child.end("TERMINATED", reason="Its parent was restarted")
        if run.player:
            run.player.cancel()
        run.tasks, run.variables = [], {}
        self._launch(run)

    def ask_model(self, task: Task) -> None:
        self._spawn(self._answer(task))

    def offer(self, task: Task, credentials: Sequence[str] | None) -> None:
        if credentials is None:
            credentials = self.metadata.secret_names.get(task.type, ())
        task.status, task.is_workers = "SCHEDULED", True
        task.secrets = {name: self._secrets[name] for name in credentials if name in self._secrets}
        self.queues.offer(task)

    def note_pause(self, task: Task) -> None:
        self.queues.tasks[task.id] = task
        self.index.add_pause(task)

    def start_child(self, task: Task, config: Json, **fields: Any) -> None:
        self.queues.tasks[task.id] = task
        task.child = Run(
            id=_new_id(),
            config=config,
            input=task.input["workflowInput"],
            domain=task.run.domain,
            caller=task,
            is_amended=task.run.is_amended,
            **fields,
        )
        self._launch(task.child)

    async def close(self) -> None:
        for each in self._background:
            each.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

    def _is_scripted(self, config: Json) -> bool:
        return bool(config.get("agents")) and delegates(self._model, config.get("model", ""))

    async def _answer(self, task: Task) -> None:
        try:
            await model.answer(self._model, self.relay, task)
        except Exception as error:
            task.run.end("FAILED", reason=f"StubServer cannot play this script: {error}")
        root = task.run.root
        # Where a function step returns the first `delegate`, it could not be known sooner.
        if task.delegates and root.config.get("agents") and not root.is_scripted:
            root.is_scripted = True
            self.restart(root)

    def _launch(self, run: Run) -> None:
        self.runs[run.id] = run
        run.begin()
        run.player = self._spawn(self._play(run))

    async def _play(self, run: Run) -> None:
        try:
            steps = Steps(run, self)
            await steps.callback("before_agent")
            output = await _player(steps)
            steps.turn = 0
            of_team = {"team_output": output} if run.config.get("agents") else {}
            await steps.callback("after_agent", **of_team)
            output |= steps.shared.output
            await run.running.wait()
            run.end("COMPLETED", output=output)
        except Terminate as end:
            run.end(end.status, reason=end.reason, output=end.output)
        except Exception as error:
            run.end("FAILED", reason=f"StubServer cannot play this script: {error}")
        run.player = None

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task


def _player(steps: Steps) -> Awaitable[Json]:
    config = steps.run.config
    strategy = config.get("strategy", "handoff")
    if definitions.is_worker_step(config):
        return teams.worker_step(steps)
    if strategy == "coordinator":
        return teams.coordinator(steps)
    if strategy == "plan":
        return PlanRunner(steps).play()
    if steps.run.is_scripted or definitions.takes_turns(config):
        return Loop(steps).play()
    if config.get("guardrails"):
        return teams.guarded(steps)
    return (plans.plan_execute if strategy == "plan_execute" else teams.STRATEGIES[strategy])(steps)


def _new_id() -> str:
    return str(uuid.uuid4())


def _id_for_key(name: str, key: str) -> str:
    """The real server's, which conversations rely on to find a turn."""
    digest = hashlib.md5(f"agent:{name}:{key}".encode(), usedforsecurity=False).digest()
    return str(uuid.UUID(bytes=digest, version=3))
