"""Runs the task types that a store of runs needs. A step yields whenever it has to wait."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

from agentkit_client import _codec
from agentkit_client.testing._stub import views
from agentkit_client.testing._stub.queues import Queues
from agentkit_client.testing._stub.state import Json, Run, Task

T = TypeVar("T")
Flow: TypeAlias = Generator[None, None, T]

_REFERENCE = re.compile(r"(?<!\$)\$\{([^}]*)\}")


class Interpreter:
    """Takes one run through its definition.

    A step returns only once it has succeeded. If it fails the run, or the run is cancelled, it
    waits for a retry and then tries again.

    Attributes:
        iteration: That of the loop that the run is in, or 0 outside of one.
    """

    __slots__ = ("_queues", "iteration", "run")

    def __init__(self, run: Run, queues: Queues) -> None:
        self.run = run
        self.iteration = 0
        self._queues = queues

    def play(self) -> Flow[None]:
        yield from self._sequence(self.run.workflow["tasks"])
        self.run.output = evaluate(self.run.workflow.get("outputParameters") or {}, self.run)
        self.run.end("COMPLETED")

    def worker(self, step: Json, inputs: Json) -> Flow[Task]:
        def begin(task: Task) -> None:
            self._queues.offer(task, step.get("startDelay", 0))

        task = yield from self.attempt(step, inputs, begin)
        if task.status == "COMPLETED" and not task.reference.startswith("_fw_"):
            name = inputs.get("method", task.reference)
            self.run.emit("tool_call", toolName=name, args=inputs)
            self.run.emit("tool_result", toolName=name, result=task.output.get("result"))
        return task

    def human(self, step: Json, inputs: Json) -> Flow[Task]:
        def begin(task: Task) -> None:
            self.run.emit("waiting", pendingTool=views.pending_tool(task))

        return self.attempt(step, inputs, begin)

    def listen(self, step: Json, inputs: Json) -> Flow[Task]:
        def begin(task: Task) -> None:
            self.run.emit("waiting", pendingTool={"taskRefName": task.reference})
            deliver_messages(self.run)

        return self.attempt(step, inputs, begin)

    def noop(self, step: Json, inputs: Json) -> Flow[Task]:
        return self.attempt(step, inputs, lambda task: task.end("COMPLETED"))

    def switch(self, step: Json, inputs: Json) -> Flow[None]:
        case = str(inputs.get(step["expression"]))
        self.run.add(step, inputs, self.iteration).end("COMPLETED", {"selectedCase": case})
        yield from self._sequence(step["decisionCases"].get(case) or step.get("defaultCase", ()))

    def loop(self, step: Json, inputs: Json) -> Flow[None]:
        """It goes round again while its `items`, which are read anew each time, have one more."""
        run, keep = self.run, inputs.get("keepLastN")
        while True:
            self.iteration += 1
            yield from self._sequence(step["loopOver"])
            if keep:
                run.drop(task for task in run.tasks if 0 < task.iteration <= self.iteration - keep)
            if len(evaluate(step["items"], run) or ()) <= self.iteration:
                break
        self.iteration = 0

    def attempt(self, step: Json, inputs: Json, begin: Callable[[Task], None]) -> Flow[Task]:
        """Add a task and wait for its end. An `optional` one may fail without failing the run."""
        run, tries = self.run, 0
        while True:
            task = run.add(step, inputs, self.iteration, tries)
            begin(task)
            while task.is_open:
                yield
            if task.status == "COMPLETED":
                return task
            if task.status != "CANCELED":
                run.emit("error", toolName=task.reference, content=task.reason)
                allowed = self._queues.definition(task).get("retryCount", 3)
                if task.status == "FAILED_WITH_TERMINAL_ERROR" or tries >= allowed:
                    if step.get("optional"):
                        task.status = "COMPLETED_WITH_ERRORS"
                        return task
                    run.end("FAILED", task.reason)
                    yield
            task.was_retried, tries = True, tries + 1

    def _sequence(self, steps: Sequence[Json]) -> Flow[None]:
        for step in steps:
            inputs = evaluate(step.get("inputParameters") or {}, self.run)
            yield from TASK_TYPES[step["type"]](self, step, inputs)


TASK_TYPES: dict[str, Callable[[Interpreter, Json, Json], Flow[object]]] = {
    "SIMPLE": Interpreter.worker,
    "HUMAN": Interpreter.human,
    "PULL_WORKFLOW_MESSAGES": Interpreter.listen,
    "NOOP": Interpreter.noop,
    "SWITCH": Interpreter.switch,
    "DO_WHILE": Interpreter.loop,
}


def all_steps(steps: Sequence[Json]) -> Iterator[Json]:
    for step in steps:
        yield step
        branches = step.get("decisionCases", {}).values()
        for inner in (*branches, step.get("defaultCase", ()), step.get("loopOver", ())):
            yield from all_steps(inner)


def not_run(workflow: Json) -> Iterator[str]:
    """What it holds that the interpreter has no way to run."""
    for step in all_steps(workflow["tasks"]):
        if step["type"] not in TASK_TYPES:
            yield f"{step['type']} tasks"
        elif step["type"] == "DO_WHILE" and not step.get("items"):
            yield "a loop's script"
        elif step["type"] == "SWITCH" and step.get("evaluatorType") != "value-param":
            yield "a switch's script"


def deliver_messages(run: Run) -> None:
    if run.messages and (task := run.waiting_in("PULL_WORKFLOW_MESSAGES")):
        size = task.input.get("batchSize", 1)
        batch, run.messages = run.messages[:size], run.messages[size:]
        task.end("COMPLETED", {"messages": batch, "count": len(batch)})


def evaluate(template: Any, run: Run) -> Any:
    """A string that is one reference gives the value itself. `$${` stands for `${`."""
    if isinstance(template, dict):
        return {key: evaluate(value, run) for key, value in template.items()}
    if isinstance(template, list):
        return [evaluate(value, run) for value in template]
    if not isinstance(template, str):
        return template
    if whole := _REFERENCE.fullmatch(template):
        return _look_up(whole[1], run)
    filled = _REFERENCE.sub(lambda each: _codec.to_text(_look_up(each[1], run)), template)
    return filled.replace("$${", "${")


def _look_up(path: str, run: Run) -> Any:
    owner, *keys = path.split(".")
    found: Any = None
    if owner == "workflow":
        found = {"workflowId": run.id, "input": run.input, "variables": run.variables}
    elif task := next((t for t in run.tasks[::-1] if t.step["taskReferenceName"] == owner), None):
        found = {"taskId": task.id, "input": task.input, "output": task.output}
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found
