"""The server's own loop, for a lone agent with function tools."""

import contextlib
from collections.abc import Callable, Iterator

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Fail
from agentkit_client.testing._scripted_model import ScriptedModel, play
from agentkit_client.testing._stub.interpreter import Flow, Interpreter, evaluate
from agentkit_client.testing._stub.state import Json, Task

LOOP = "AGENT_LOOP"  # the stub's own task type, in place of all that the real server compiles

_FIELDS = {
    *("name", "description", "model", "baseUrl", "instructions", "tools", "credentials"),
    *("maxTurns", "maxTokens", "temperature", "reasoningEffort", "thinkingConfig"),
    *("timeoutSeconds", "metadata", "strategy"),
}
_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


def not_run(config: Json) -> Iterator[str]:
    """What an agent's definition holds that this loop has no way to run."""
    yield from (f"`{key}`" for key, value in config.items() if value and key not in _FIELDS)
    if isinstance(config.get("instructions"), dict):
        yield "instructions that are not text"
    if (config.get("metadata") or {}).get("_framework_passthrough"):
        yield "a step that is only a worker"
    for tool in config.get("tools", ()):
        if tool.get("toolType", "worker") != "worker":
            yield f"{tool['toolType']} tools"
        if tool.get("guardrails"):
            yield "a tool's `guardrails`"


def compiled(config: Json) -> Json:
    # A client looks for these names, to see whether a signal or a stop would have any effect.
    reads = "variables._signal_injection, variables._stop_requested" if config.get("tools") else ""
    return {
        "name": config["name"],
        "version": 1,
        "tasks": [_step(LOOP, config["name"]) | {"inputParameters": config, "description": reads}],
        "timeoutSeconds": config.get("timeoutSeconds", 0),
        "metadata": {"classifier": "agent", "agentDef": config},
    }


class ServerLoop:
    """Plays one run of a `compiled` agent. `ask` sees to it that a model's task ends."""

    def __init__(self, steps: Interpreter, ask: Callable[[Task, ModelRequest], None]) -> None:
        self._steps = steps
        self._ask = ask
        self._run = run = steps.run
        self._config: Json = evaluate(run.workflow["tasks"][0]["inputParameters"], run)
        self._tools = {tool["name"]: tool for tool in self._config.get("tools", ())}
        self._made: list[tuple[Json, Task]] = []

    def play(self) -> Flow[None]:
        run, limit = self._run, self._config.get("maxTurns") or 100
        while True:
            self._steps.iteration += bool(self._tools)
            answer = (yield from self._ask_model()).output
            if calls := answer.get("toolCalls", []) if self._tools else []:
                if not (verdict := (yield from self._approval(calls))).get("approved"):
                    run.variables["finishReason"] = "rejected"
                    run.end("COMPLETED", verdict.get("reason"))
                    return
                yield from self._call_all(calls)
            if not calls or self._steps.iteration == limit or run.variables.get("_stop_requested"):
                break
        made = [{"name": each["name"], "inputs": each["inputParameters"]} for each in calls]
        result = _codec.to_text(made) if calls else answer["result"]
        run.output = {"result": result, "finishReason": answer["finishReason"]}
        run.end("COMPLETED")

    def _ask_model(self) -> Flow[Task]:
        def begin(task: Task) -> None:
            self._run.emit("thinking", content=task.reference)
            self._ask(task, self._request())

        step = _step("LLM_CHAT_COMPLETE", f"{self._run.name}_llm")
        return self._steps.attempt(step | {"taskDefinition": {"retryCount": 3}}, {}, begin)

    def _request(self) -> ModelRequest:
        request, signal = RequestBuilder(), self._run.variables.get("_signal_injection")
        request.message("system", self._config.get("instructions") or "")
        request.message("user", "\n\n".join(filter(None, [signal, self._run.input["prompt"]])))
        for call, task in self._made:
            request.call(task.reference, call["name"], call["inputParameters"])
            request.result(task.reference, _codec.to_text(task.output))
        tools = {
            name: {"description": tool.get("description"), "parameters": tool.get("inputSchema")}
            for name, tool in self._tools.items()
        }
        return request.build(self._config.get("model", "").partition("/")[2], tools, {})

    def _approval(self, calls: list[Json]) -> Flow[Json]:
        """It is of a whole turn."""
        if not any(self._tools.get(each["name"], {}).get("approvalRequired") for each in calls):
            return {"approved": True}
        step = _step("HUMAN", f"{self._run.name}_approval_human")
        asked = {"tool_calls": calls, "response_schema": _APPROVAL}
        return (yield from self._steps.human(step, asked)).output

    def _call_all(self, calls: list[Json]) -> Flow[None]:
        under_way = [self._call(call, index) for index, call in enumerate(calls)]
        while under_way := [each for each in under_way if next(each, each) is None]:
            yield

    def _call(self, call: Json, index: int) -> Flow[None]:
        name, reference = call["name"], f"{call['taskReferenceName']}_{index}"
        if name in self._tools:
            settings = self._tools[name].get("config", {})
            secrets = settings.get("credentials") or self._config.get("credentials", [])
            definition = {"retryCount": 2, "runtimeMetadata": secrets}
            step = {"name": name, "optional": True, "taskDefinition": definition}
            step = _step("SIMPLE", reference) | step | {"inputParameters": call["inputParameters"]}
            task = yield from self._steps.worker(step, call["inputParameters"])
        else:
            task = self._run.add(_step("INLINE", reference), {}, self._steps.iteration)
            task.end("COMPLETED", {"result": f"Unknown tool {name!r}", "is_error": True})
        self._made.append((call, task))


async def answer(model: ScriptedModel, task: Task, request: ModelRequest) -> None:
    """End a model's task with what the script says. Text that stands beside a call is lost."""
    reply = await play(model, request)
    if isinstance(reply, Fail):
        task.end("FAILED", reason=f"{reply.message} (status {reply.status})")
    elif reply.is_broken:
        problem = "StubServer does not run a broken reply on the server: use LocalConductor"
        task.end("FAILED_WITH_TERMINAL_ERROR", reason=problem)
    else:
        calls = [
            {"taskReferenceName": each.id, "name": each.name}
            | {"inputParameters": each.args | {"method": each.name}}
            for each in reply.calls
        ]
        output = {
            "result": [] if calls else _parsed(reply.text),
            "finishReason": "TOOL_CALLS" if calls else "STOP",
            "promptTokens": reply.tokens[0],
            "completionTokens": reply.tokens[1],
            "tokenUsed": sum(reply.tokens),
        }
        task.end("COMPLETED", output | {"toolCalls": calls} if calls else output)
    task.run.decide()


def _parsed(text: str) -> object:
    with contextlib.suppress(msgspec.MsgspecError):
        return msgspec.json.decode(text, type=Json)
    return text


def _step(kind: str, reference: str) -> Json:
    return {"name": kind, "type": kind, "taskReferenceName": reference}
