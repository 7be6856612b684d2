"""The child run that carries out a plan."""

import contextlib
import graphlib
import itertools
import operator
import re
from typing import Any

import msgspec

from agentkit_client._server_loop.compiler.plans.values import APPROVAL_TOOL, ARGUMENTS, restored
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.amended.gate import Gate
from agentkit_client.testing._stub.model import message
from agentkit_client.testing._stub.state import Json
from agentkit_client.testing._stub.steps import Steps, Terminate, together
from agentkit_client.testing._stub.tools import call_tool

AMBIENT = ("session_id", "cwd", "media")
_COMPARISON = re.compile(r"(!?)\$((?:\.\w+)*)\s*(?:([!=]=)=?|([<>]=?))?\s*(.*)")
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class PlanRunner:
    """Takes a plan's steps one after another, and then its validation."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._config = steps.run.config
        self._tools = definitions.tools(self._config)
        self._values: Json = {}
        self._ahead: dict[str, Json] = {}
        self._callees = 0
        self._verdicts: dict[str, Json] = {}

    async def play(self) -> Json:
        plan = self._config["plan"]
        by_id = {step.get("id", f"step_{n}"): step for n, step in enumerate(plan["steps"])}
        needs = {name: step.get("depends_on", ()) for name, step in by_id.items()}
        order = list(graphlib.TopologicalSorter(needs).static_order())
        self._ahead = {r: op for name in order for r, op in _operations(name, by_id[name]).items()}
        kinds = [self._tools.get(op["tool"], {}).get("toolType") for op in self._ahead.values()]
        self._callees = kinds.count("agent_tool")
        for name in order:
            self._values[name] = value = await self._take(name, by_id[name])
        if checks := plan.get("validation"):
            passed = all(await together(itertools.starmap(self._validate, enumerate(checks))))
            for index, hook in enumerate(plan.get("on_success" if passed else "on_failure", ())):
                await self._operate(f"{'ok' if passed else 'fail'}_{index}", hook)
            if not passed:
                raise Terminate("FAILED", "Plan validation failed")
            value = "passed"
        return {"result": value}

    async def _take(self, name: str, step: Json) -> Any:
        calls = _operations(name, step).items()
        if step.get("parallel") and len(calls) > 1:
            outputs = await together(itertools.starmap(self._operate, calls))
            return [output.get("result") for output in outputs]
        *_, last = [await self._operate(*call) for call in calls]
        return last if last.get("result") in (None, "") else last["result"]

    async def _pass_gate(self, reference: str, asked: list[Json]) -> None:
        """Settles the next call of each tool that is asked about, as `plans/prepare.js` has it."""
        calls, references = [], []
        for index, call in enumerate(asked):
            later = next(r for r, op in self._ahead.items() if op["tool"] == call["name"])
            del self._ahead[later]
            references.append(later)
            named = {"index": index, "id": f"{self._steps.run.id}:{later}", "name": call["name"]}
            calls.append(named | {"args": restored(call["inputParameters"]) or {}})
        settlement = await Gate(self._steps).settle(f"g_{reference}", calls)
        for call, settled in zip(settlement["calls"], references, strict=True):
            verdict = settlement["verdicts"][call["index"]]
            arguments = {"_refused": True} if "error" in verdict else call["args"]
            self._verdicts[settled] = {"inputParameters": arguments} | verdict

    async def _validate(self, index: int, check: Json) -> bool:
        result = as_data((await self._operate(f"val_{index}", check)).get("result"))
        if condition := check.get("success_condition"):
            options = (either.split("&&") for either in condition.split("||"))
            return any(all(_holds(each.strip(), result) for each in both) for both in options)
        if isinstance(result, dict):
            return result.get("passed") is not False
        return result is not None and not (isinstance(result, str) and "ERROR" in result)

    async def _operate(self, reference: str, op: Json) -> Json:
        if op["tool"] not in self._tools:
            raise Terminate("FAILED", f"The plan uses the unknown tool {op['tool']!r}")
        self._ahead.pop(reference, None)
        if "generate" in op and "args" not in op:
            arguments = await self._generated(f"llm_{reference}", self._resolved(op["generate"]))
        else:
            arguments = self._resolved(op.get("args", {}))
        if op["tool"] == APPROVAL_TOOL and self._steps.run.is_amended:
            await self._pass_gate(reference, arguments["tool_calls"])
            return {}
        arguments |= {key: self._steps.run.input.get(key) for key in AMBIENT}
        if verdict := self._verdicts.get(reference):
            arguments |= {"_verdict": verdict, ARGUMENTS: verdict["inputParameters"]}
        tool, metadata = self._tools[op["tool"]], {"has_verdict": True} if verdict else {}
        task = await call_tool(
            self._steps, tool, reference, arguments, metadata, callees=self._callees
        )
        return task.output

    async def _generated(self, reference: str, wish: Json) -> Json:
        context = f"\n\nContext:\n{wish['context']}" if "context" in wish else ""
        messages = [
            message("system", f"Answer with a JSON object of this shape: {wish['output_schema']}"),
            message("user", wish["instructions"] + context),
        ]
        model = wish.get("model") or self._config["model"]
        task = await self._steps.model(reference, model, messages, {"jsonOutput": True})
        return {key: task.output["result"].get(key) for key in as_data(wish["output_schema"])}

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, dict):
            if value.keys() == {"$ref"}:
                return self._values[value["$ref"]]
            return {key: self._resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        if value == "${workflow.input.context}":
            return self._steps.run.input.get("context")
        return value.replace("$${", "${") if isinstance(value, str) else value


def _operations(name: str, step: Json) -> dict[str, Json]:
    """By the references of their tasks."""
    numbered = enumerate(step["operations"])
    return {f"{'s' if 'args' in op else 't'}_{name}_{index}": op for index, op in numbered}


def as_data(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value


def _holds(comparison: str, result: Any) -> bool:
    """One comparison of a `success_condition`, such as `$.score >= 3`."""
    found = _COMPARISON.fullmatch(comparison)
    if found is None or bool(found[3] or found[4]) != bool(found[5]):
        raise LookupError(f"it cannot evaluate the success_condition {comparison!r}")
    negated, path, equality, order, literal = found.groups()
    for key in path.split(".")[1:]:
        result = result.get(key) if isinstance(result, dict) else None
    if not literal:
        return bool(result) != bool(negated)
    wanted = literal[1:-1] if literal.startswith("'") else msgspec.json.decode(literal)
    return not (order and result is None) and bool(_OPERATORS[equality or order](result, wanted))
