"""The kinds of step that runs are made of. Each leaves the tasks that the real server's would."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from agentkit_client import _codec
from agentkit_client._server_loop.compiler.approvals.reading import PAUSE
from agentkit_client._server_loop.compiler.workflow import OURS
from agentkit_client.testing._stub import definitions, views
from agentkit_client.testing._stub.sharing import Carry, Context
from agentkit_client.testing._stub.state import Json, Run, Task

T = TypeVar("T")

_MODEL_RETRIES = 3
_WORKER_RETRIES = 2


class Services(Protocol):
    """Each takes an open task, and sees to it that the task ends."""

    def ask_model(self, task: Task) -> None: ...

    def offer(self, task: Task, credentials: Sequence[str] | None) -> None: ...

    def note_pause(self, task: Task) -> None: ...

    def start_child(self, task: Task, config: Json, **fields: Any) -> None: ...


class Terminate(Exception):  # noqa: N818 (it is a step, not a fault)
    """Ends the run at once."""

    def __init__(self, status: str, reason: str | None, output: Json | None = None) -> None:
        self.status, self.reason, self.output = status, reason, output


class Steps:
    """Takes one run's steps.

    A step returns only once it has succeeded. If it fails the run, or the run is cancelled, it
    waits for a retry and then tries again. So a player is written as if nothing could go wrong.

    Attributes:
        turn: The iteration of the loop that the run is in, or 0 outside of one.
        shared: What it has in common with the other agents of the run.
    """

    def __init__(self, run: Run, services: Services) -> None:
        self.run = run
        self.turn = 0
        self.shared = Carry(run) if run.is_amended else Context(run)
        self._services = services

    def reference(self, role: str) -> str:
        return self.in_turn(f"{self.run.name}_{role}")

    def in_turn(self, reference: str) -> str:
        return f"{reference}__{self.turn}" if self.turn else reference

    def note(self, role: str, result: Any = None, kind: str = "INLINE") -> None:
        """A step that the server works out by itself. Readers know a strategy by these."""
        self.run.add(kind, self.reference(role), output={"result": result})

    async def model(
        self, reference: str, model: str, messages: list[Json], options: Json, *, once: bool = False
    ) -> Task:
        """With `once`, a failure is the caller's to deal with."""

        def begin(task: Task) -> None:
            self.run.emit("thinking", content=reference)
            self._services.ask_model(task)

        provider, _, name = model.partition("/")
        asked = {"llmProvider": provider, "model": name, "messages": messages, **options}
        retries = 0 if once else _MODEL_RETRIES
        return await self.take("LLM_CHAT_COMPLETE", reference, asked, begin, retries, optional=once)

    async def worker(
        self,
        name: str,
        reference: str,
        inputs: Json,
        *,
        credentials: Sequence[str] | None = None,
        optional: bool = False,
        patience: float | None = None,
        metadata: Json | None = None,
    ) -> Task:
        """With `patience`, it times out if no poll takes it within that many seconds."""

        def begin(task: Task) -> None:
            task.metadata = metadata or {}
            self._services.offer(task, credentials)
            if patience:
                asyncio.get_running_loop().call_later(patience, _expire_if_unclaimed, task)

        task = await self.take(name, reference, inputs, begin, _WORKER_RETRIES, optional=optional)
        if task.status == "COMPLETED" and not reference.startswith("_fw_"):
            self.run.emit("tool_call", toolName=name, args=inputs)
            self.run.emit("tool_result", toolName=name, result=task.output.get("result"))
        return task

    async def human(self, reference: str, inputs: Json) -> Task:
        def begin(task: Task) -> None:
            if reference.partition("__")[0].endswith(PAUSE):
                task.input = inputs | {"parameters": inputs["parameters"] | {"task_id": task.id}}
            self._services.note_pause(task)
            self.run.emit("waiting", pendingTool=views.pending_tool(task))

        return await self.take("HUMAN", reference, inputs, begin)

    async def child(
        self, reference: str, config: Json, inputs: Json, *, optional: bool = False, **fields: Any
    ) -> Task:
        """`fields` are those of the child's `Run`."""

        def begin(task: Task) -> None:
            self._services.start_child(task, config, **fields)
            self.run.emit("handoff", target=config["name"])

        if definitions.hides_conversation(config) and _is_for_member(inputs):
            inputs = inputs | {"prompt": self._run_prompt()}
        given = {"subWorkflowName": config["name"], "workflowInput": inputs}
        return await self.take("SUB_WORKFLOW", reference, given, begin, optional=optional)

    def _run_prompt(self) -> Any:
        """That of the root, or of the nearest agent above that was called as a tool."""
        run = self.run
        while run.caller and _is_for_member(run.input):
            run = run.caller.run
        return run.input["prompt"]

    async def callback(self, position: str, **inputs: Any) -> None:
        for each in self.run.config.get("callbacks", ()):
            if each["position"] == position:
                inputs |= {"callback_position": position, "agent_name": self.run.name}
                await self.worker(each["taskName"], self.reference(position), inputs)

    def for_member(self, prompt: str, share: int = 1) -> Json:
        """The input of a member, one of `share` that run at once."""
        given = {key: self.run.input.get(key) for key in ("media", "session_id")}
        return given | {"prompt": prompt} | self.shared.for_member(share)

    async def member(self, role: str, config: Json, prompt: str) -> Any:
        """Run a member of the team, and return its result."""
        output = (await self.child(self.reference(role), config, self.for_member(prompt))).output
        self.shared.rejoin(output)
        return output.get("result")

    async def instructions(self) -> str:
        given = self.run.config.get("instructions") or ""
        if isinstance(given, str):
            return given
        reference, asked = self.reference("instructions_worker"), self.run.input.get("prompt")
        task = await self.worker(given["_worker_ref"], reference, {"prompt": asked})
        return _codec.to_text(task.output.get("result") or "")

    async def should_continue(self, result: Any, number: int) -> bool:
        """What the definition's `stopWhen` worker says after a turn, if it has one."""
        if not (stopper := self.run.config.get("stopWhen")):
            return True
        inputs = {"result": result, "iteration": number}
        task = await self.worker(stopper["taskName"], self.reference("stop_when"), inputs)
        return task.output.get("should_continue") is True

    async def take(
        self,
        kind: str,
        reference: str,
        inputs: Json,
        begin: Callable[[Task], None],
        retries: int = 0,
        *,
        optional: bool = False,
    ) -> Task:
        """Add a task, and wait for its end. An `optional` one may fail without failing the run."""
        run, task, failures = self.run, None, 0
        while True:
            while not run.running.is_set():
                await run.running.wait()
            if task is None or not task.is_open:  # a retry of its child reopens it
                if task:
                    task.was_retried = True
                task = run.add(kind, reference, input=inputs, is_optional=optional)
                task.open()
                begin(task)
            assert task.outcome is not None
            await task.outcome
            if task.status == "COMPLETED":
                return task
            if run.ended:
                continue
            run.emit("error", toolName=reference, content=task.reason)
            failures += 1
            if task.status == "FAILED" and failures <= retries:
                continue
            if optional:
                task.status = "COMPLETED_WITH_ERRORS"
                return task
            failures = 0
            run.end("FAILED", reason=task.reason or f"Task {reference} ended {task.status}")


def _expire_if_unclaimed(task: Task) -> None:
    if task.worker_id is None:
        task.end("TIMED_OUT", {}, "No worker has polled for it")


def _is_for_member(inputs: Json) -> bool:
    return "history" in inputs.get(OURS, {})


async def together(branches: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    first, *others = branches
    if not others:
        return [await first]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in (first, *others)]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


def form(*required: str, **fields: str) -> Json:
    """The part of a HUMAN task's input that says what to answer, from each field's type."""
    properties = {name: {"type": kind} for name, kind in fields.items()}
    schema = {"type": "object", "properties": properties}
    return {
        "response_schema": schema | {"required": list(required)} if required else schema,
        "response_ui_schema": {"ui:order": list(fields)},
    }
