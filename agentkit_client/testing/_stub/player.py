"""Playing one agent's script as a run: model turns, approvals, tool calls and members."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._script import Call, Delegate, Fail, ModelRequest, Say, Turn
from agentkit_client.testing._stub import definitions, views
from agentkit_client.testing._stub.queues import Queues
from agentkit_client.testing._stub.state import Json, Run, Task

Model = Callable[[ModelRequest], Awaitable[Turn]]
StartMember = Callable[[Run, Delegate], Run]

_DEFAULT_MAX_TURNS = 100


class Player:
    """Takes one run from its prompt to its end."""

    def __init__(
        self,
        run: Run,
        model: Model,
        queues: Queues,
        secrets: Mapping[str, str],
        start_member: StartMember,
    ) -> None:
        self._run = run
        self._model = model
        self._queues = queues
        self._secrets = secrets
        self._start_member = start_member
        self._tools = definitions.tools(run.config)
        self._state: Json = dict(run.input["context"])
        self._results: dict[str, str] = {}
        self._turn = 0

    async def play(self) -> None:
        run = self._run
        try:
            async with asyncio.timeout(run.config.get("timeoutSeconds") or None):
                await self._take_turns()
        except TimeoutError:
            run.end("TIMED_OUT", reason="Workflow timed out")
        except Exception as error:
            run.end("FAILED", reason=f"StubServer cannot play this script: {error}")

    async def _take_turns(self) -> None:
        run = self._run
        while not run.ended:
            self._turn += 1
            await self._while_suspended()
            turn = await self._ask_model()
            if isinstance(turn, Fail):
                run.end("FAILED", reason=turn.message)
            elif isinstance(turn, Say):
                self._answer(turn)
            elif await self._is_approved(turn):
                await self._while_suspended()
                await asyncio.gather(*map(self._dispatch, turn, range(len(turn))))
                max_turns = run.config.get("maxTurns") or _DEFAULT_MAX_TURNS
                if self._turn >= max_turns or run.variables.get("_stop_requested"):
                    summary = [{"name": each.name, "inputs": each.args} for each in turn]
                    self._finish(_codec.to_text(summary), "TOOL_CALLS")

    async def _ask_model(self) -> Turn:
        run = self._run
        reference = self._reference("llm") if self._tools else f"{run.name}_llm"
        task = run.add("LLM_CHAT_COMPLETE", reference, status="IN_PROGRESS")
        run.emit("thinking", content=reference)
        turn = await self._model(self._request())
        if isinstance(turn, Fail):
            task.end("FAILED", {})
        else:
            task.end("COMPLETED", views.model_output(turn))
        return turn

    def _request(self) -> ModelRequest:
        config = self._run.config
        notes = [self._run.variables.get("_signal_injection"), self._state if self._tools else None]
        prompt = "\n\n".join(map(_codec.to_text, [*filter(None, notes), self._run.input["prompt"]]))
        offered = {
            name: {"description": tool.get("description"), "parameters": tool.get("inputSchema")}
            for name, tool in self._tools.items()
        }
        return ModelRequest(
            model=config.get("model", "").partition("/")[2],
            instructions=_unescaped(config.get("instructions", "")),
            messages=[("user", prompt)],
            tools=_unescaped(offered),
            tool_results=list(self._results.values()),
            call_ids=list(self._results),
        )

    async def _is_approved(self, calls: Sequence[Call]) -> bool:
        if not any(self._tools.get(each.name, {}).get("approvalRequired") for each in calls):
            return True
        run, reference = self._run, self._reference("approval_human")
        asked = views.approval_request(reference, calls)
        task = run.add("HUMAN", reference, status="IN_PROGRESS", input=asked)
        run.emit("waiting", pendingTool=asked)
        await _outcome_of(task)
        if not task.output.get("approved"):
            run.variables["finishReason"] = "rejected"
            run.end("COMPLETED", reason=task.output.get("reason"))
        return not run.ended

    async def _dispatch(self, call: Call, index: int) -> None:
        reference = f"{call.id}_{index}__{self._turn}"
        if isinstance(call, Delegate):
            task = await self._delegate(call)
        elif call.name in self._tools:
            task = await self._call_worker(call, reference)
        else:
            unknown = {"result": f"Unknown tool {call.name!r}", "is_error": True}
            task = self._run.add("INLINE", reference, output={"result": unknown})
        self._state |= task.output.get("_state_updates", {})
        self._results[f"{call.id}_{index}"] = _codec.to_text(task.output)

    async def _call_worker(self, call: Call, reference: str) -> Task:
        run, tool = self._run, self._tools[call.name]
        added = {"method": call.name, "_agent_state": self._state, "_agent_tool_name": call.name}
        arguments = {name: _parsed(value) for name, value in call.args.items()} | added
        task = run.add(call.name, reference, status="SCHEDULED", input=arguments)
        wanted = tool.get("config", {}).get("credentials") or run.config.get("credentials", ())
        task.secrets = {name: self._secrets[name] for name in wanted if name in self._secrets}
        self._queues.offer(task)
        await _outcome_of(task)
        if task.status == "COMPLETED":
            run.emit("tool_call", toolName=call.name, args=arguments)
            run.emit("tool_result", toolName=call.name, result=task.output.get("result"))
        else:
            run.emit("error", toolName=reference, content=task.output.get("error"))
        return task

    async def _delegate(self, step: Delegate) -> Task:
        run = self._run
        member = self._start_member(run, step)
        task = run.add("SUB_WORKFLOW", self._reference(step.name), status="IN_PROGRESS")
        task.child = member
        run.emit("handoff", target=step.name)
        if member.player:
            await asyncio.wait([member.player])
        task.end("COMPLETED" if member.status == "COMPLETED" else "FAILED", member.output)
        if task.status == "FAILED":
            run.end("FAILED", reason=member.reason)
        return task

    async def _while_suspended(self) -> None:
        if self._run.resumed:
            await self._run.resumed.wait()

    def _answer(self, turn: Say) -> None:
        result = _parsed(turn.text.strip().removeprefix("```json").removesuffix("```"))
        if not isinstance(result, str):
            self._finish(result, "STOP")
        elif self._run.config.get("outputType"):
            self._run.end("FAILED", reason=f"The answer is not JSON: {turn.text}")
        else:
            self._finish(turn.text, "MAX_TOKENS" if turn.cut_short else "STOP")

    def _finish(self, result: Any, finish_reason: str) -> None:
        output = {"result": result, "finishReason": finish_reason, "context": self._state}
        self._run.end("COMPLETED", output=output)

    def _reference(self, role: str) -> str:
        return f"{self._run.name}_{role}__{self._turn}"


async def _outcome_of(task: Task) -> None:
    assert task.outcome is not None
    await task.outcome


def _parsed(value: Any) -> Any:
    """The real server parses any text that holds a JSON object or array."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value


def _unescaped(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value).replace(b"$${", b"${"))
