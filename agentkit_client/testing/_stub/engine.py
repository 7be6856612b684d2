"""The stub's agents and runs."""

import asyncio
import uuid
from collections.abc import Awaitable, Coroutine, Mapping, Sequence
from typing import Any

from agentkit_client.testing._scripted_model import ScriptedModel
from agentkit_client.testing._stub import definitions, model, plans, teams
from agentkit_client.testing._stub.loop import Loop
from agentkit_client.testing._stub.queues import Queues
from agentkit_client.testing._stub.search import Index
from agentkit_client.testing._stub.state import Json, Refusal, Run, Task
from agentkit_client.testing._stub.steps import Steps, Terminate


class Engine:
    """Stores definitions, and starts a player for each run."""

    def __init__(self, model: ScriptedModel, secrets: Mapping[str, str]) -> None:
        self.agents: dict[str, Json] = {}
        self.runs: dict[str, Run] = {}
        self.queues = Queues()
        self.index = Index(self.runs, self.queues.tasks)
        self._model = model
        self._secrets = secrets
        self._background: set[asyncio.Task[None]] = set()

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
        definitions.check(config, scripted=self._is_scripted(config))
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
            if plan := request.get("static_plan"):
                inputs["static_plan"] = plan
            run = Run(
                id=run_id,
                config=definitions.evaluated(config),
                input=inputs,
                domain=request.get("runId"),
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

    def offer(self, task: Task, credentials: Sequence[str]) -> None:
        task.status = "SCHEDULED"
        task.secrets = {name: self._secrets[name] for name in credentials if name in self._secrets}
        self.queues.offer(task)

    def note_pause(self, task: Task) -> None:
        self.queues.tasks[task.id] = task
        self.index.add_pause(task)

    def start_child(self, task: Task, config: Json, **fields: Any) -> None:
        inputs, domain = task.input["workflowInput"], task.run.domain
        task.child = Run(
            id=_new_id(), config=config, input=inputs, domain=domain, caller=task, **fields
        )
        self._launch(task.child)

    async def close(self) -> None:
        for each in self._background:
            each.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

    def _is_scripted(self, config: Json) -> bool:
        return bool(config.get("agents")) and model.delegates(self._model, config.get("model", ""))

    async def _answer(self, task: Task) -> None:
        try:
            await model.answer(self._model, task)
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
            output = await _player(Steps(run, self))
            await run.running.wait()
            run.end("COMPLETED", output=output)
        except Terminate as end:
            run.end(end.status, reason=end.reason)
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
    if steps.run.is_scripted:
        return Loop(steps).play()
    if definitions.is_worker_step(config):
        return teams.worker_step(steps)
    if strategy == "handoff" and (config.get("tools") or not config.get("agents")):
        return Loop(steps).play()
    if strategy == "plan":
        return plans.PlanRunner(steps).play()
    if config.get("guardrails"):
        return teams.guarded(steps)
    return (plans.plan_execute if strategy == "plan_execute" else teams.STRATEGIES[strategy])(steps)


def _new_id() -> str:
    return str(uuid.uuid4())
