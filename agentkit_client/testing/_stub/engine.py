"""The stub's stored definitions, and the runs that begin from them."""

import asyncio
from collections.abc import Iterator
from typing import Any

from agentkit_client.testing._model_request import ModelRequest
from agentkit_client.testing._scripted_model import ScriptedModel
from agentkit_client.testing._stub import interpreter, server_loop
from agentkit_client.testing._stub.queues import Queues
from agentkit_client.testing._stub.state import Json, Records, Refusal, Run, Task, new_id, now


class Engine:
    """All that the routes work on.

    Attributes:
        workflows: Definitions by name and version.
    """

    def __init__(self, model: ScriptedModel) -> None:
        self.secrets: dict[str, str] = {}
        self.workflows: dict[str, dict[int, Json]] = {}
        self.records = Records()
        self.queues = Queues()
        self.open_streams = 0
        self._model = model
        self._model_calls: set[asyncio.Task[None]] = set()

    def workflow(self, name: str, version: Any = None) -> Json:
        versions = self.workflows.get(name, {})
        wanted = max(versions, default=1) if version is None else int(version)
        if wanted not in versions:
            raise Refusal(404, f"No such workflow found by name: {name}, version: {version}")
        return versions[wanted]

    def store(self, workflow: Json) -> Json:
        workflow = {"version": 1} | workflow | {"createTime": now()}
        self.workflows.setdefault(workflow["name"], {})[workflow["version"]] = workflow
        return workflow

    def start(self, workflow: Json, inputs: Json, *, run_id: str = "", **fields: Any) -> Run:
        """A start with the id of an earlier run joins it. `fields` are those of a `Run`."""
        runs, run_id = self.records.runs, run_id or new_id()
        if run_id not in runs:
            if not _is_agent_loop(workflow):
                refuse(workflow["name"], interpreter.not_run(workflow))
            run = Run(records=self.records, id=run_id, workflow=workflow, input=inputs, **fields)
            runs[run_id], run.started = run, runs.stamp("startTime", run_id)
            self.restart(run)
        return runs[run_id]

    def restart(self, run: Run) -> None:
        run.drop(run.tasks)
        run.variables, steps = {}, interpreter.Interpreter(run, self.queues)
        is_loop = _is_agent_loop(run.workflow)
        run.flow = (server_loop.ServerLoop(steps, self._ask) if is_loop else steps).play()
        run.go()

    def secrets_for(self, task: Task) -> dict[str, str]:
        names = self.queues.definition(task).get("runtimeMetadata") or ()
        return {name: self.secrets[name] for name in names if name in self.secrets}

    async def close(self) -> None:
        for each in self._model_calls:
            each.cancel()
        for run in self.records.runs.values():
            if not run.ended:
                run.end("TERMINATED", "The stub has closed")  # which stops its timers
        await asyncio.gather(*self._model_calls, return_exceptions=True)

    def _ask(self, task: Task, request: ModelRequest) -> None:
        calling = asyncio.create_task(server_loop.answer(self._model, task, request))
        self._model_calls.add(calling)
        calling.add_done_callback(self._model_calls.discard)


def refuse(name: str, features: Iterator[str]) -> None:
    if feature := next(features, None):
        raise Refusal(400, f"StubServer does not run {feature} ({name!r}): use LocalConductor")


def _is_agent_loop(workflow: Json) -> bool:
    return [step["type"] for step in workflow["tasks"]] == [server_loop.LOOP]
