"""The server's own loop for an agent whose model takes the turns."""

from typing import Any

from agentkit_client import _codec
from agentkit_client.testing._script import Delegate, Script
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.guardrails import Guardrails
from agentkit_client.testing._stub.model import message
from agentkit_client.testing._stub.state import Json, Task
from agentkit_client.testing._stub.steps import Steps, Terminate, form, together
from agentkit_client.testing._stub.tools import call_tool

DEFAULT_MAX_TURNS = 100
CUT_SHORT = ("MAX_TOKENS", "LENGTH")
_APPROVAL = form("approved", approved="boolean", reason="string")
_QUESTION = form(response="string")


class Loop:
    """Plays a lone agent, a team with tools, or a team that `delegate` steps direct."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._run = run = steps.run
        self._config = config = run.config
        self._tools = definitions.tools(config)
        members = () if run.is_scripted else config.get("agents", ())
        self._transfers = {f"{run.name}_transfer_to_{each['name']}": each for each in members}
        self._callbacks = {each["position"]: each for each in config.get("callbacks", ())}
        self._answer_rules = Guardrails(steps, config.get("guardrails", []))
        on_calls = [each for tool in self._tools.values() for each in tool.get("guardrails", ())]
        self._call_rules = Guardrails(steps, on_calls, on_tools=True)
        self._state: Json = dict(run.input.get("context") or {})
        self._history: list[Json] = []

    async def play(self) -> Json:
        steps, config = self._steps, self._config
        await self._callback("before_agent")
        instructions = _with_schema(await steps.instructions(), config)
        has_loop = self._tools or config.get("guardrails") or self._run.is_scripted
        max_turns = (config.get("maxTurns") or DEFAULT_MAX_TURNS) if has_loop else 1
        for turn in range(1, max_turns + 1):
            steps.turn = turn if has_loop else 0
            reply, goes_on = await self._take_turn(instructions)
            if not goes_on or self._run.variables.get("_stop_requested"):
                break
        steps.turn = 0
        await self._callback("after_agent")
        return await self._output(reply) | {"context": self._state}

    async def _take_turn(self, instructions: str) -> tuple[Json, bool]:
        """The model's reply, and whether another turn should follow."""
        await self._callback("before_model")
        task = await self._ask(instructions)
        await self._callback("after_model")
        reply, calls = task.output, task.output.get("toolCalls", [])
        objections = await self._answer_rules.check(reply["result"], calls or None)
        if self._transfers:
            self._steps.note("check_transfer")
            if self._transferred_to(reply):
                return reply, False
        if calls:
            await self._callback("before_tool")
            await self._call_rules.check(_codec.to_text(calls))
            await self._approve(calls)
        if calls or task.delegates:
            await self._call_all(calls, task)
            await self._callback("after_tool")
        else:
            self._history.append(message("assistant", _codec.to_text(reply["result"])))
        self._history += [message("user", each) for each in objections]
        is_unfinished = calls or task.delegates or reply["finishReason"] in CUT_SHORT
        is_allowed = self._run.is_scripted or await self._steps.should_continue(reply["result"])
        return reply, is_allowed and bool(is_unfinished or objections)

    async def _ask(self, instructions: str) -> Task:
        variables = self._run.variables
        notes = [variables.get("_signal_injection"), self._state] if self._tools else []
        prompt = "\n\n".join(map(_codec.to_text, [*filter(None, notes), self._run.input["prompt"]]))
        messages = [message("system", instructions), message("user", prompt)]
        if feedback := variables.get("_human_feedback"):
            messages.append(message("system", feedback))
        transfers = [
            {"name": name, "description": each.get("description"), "inputSchema": {}}
            for name, each in self._transfers.items()
        ]
        return await self._steps.model(
            self._steps.reference("llm"),
            self._config.get("model", ""),
            messages + self._history,
            tools=[*self._tools.values(), *transfers],
            jsonOutput=bool(self._config.get("outputType") and not self._tools),
        )

    async def _approve(self, calls: list[Json]) -> None:
        if not any(self._tools.get(each["name"], {}).get("approvalRequired") for each in calls):
            return
        reference = self._steps.reference("approval_human")
        answer = (await self._steps.human(reference, _APPROVAL | {"tool_calls": calls})).output
        self._steps.note("approval_human_process")
        if not answer.get("approved"):
            self._run.variables["finishReason"] = "rejected"
            raise Terminate("COMPLETED", answer.get("reason"))
        remarks = {key: value for key, value in answer.items() if key != "approved" and value}
        feedback = remarks and f"Human reviewer feedback: {_codec.to_text(remarks)}"
        self._run.variables["_human_feedback"] = feedback or ""

    async def _call_all(self, calls: list[Json], reply: Task) -> None:
        delegated = [
            {"taskReferenceName": each.id, "name": each.name, "inputParameters": {}}
            for each in reply.delegates
        ]
        made = [
            call | {"taskReferenceName": f"{call['taskReferenceName']}_{index}"}
            for index, call in enumerate([*calls, *delegated])
        ]
        outputs = await together(
            [*map(self._call, made[: len(calls)]), *map(self._delegate, reply.delegates)]
        )
        self._history.append({"role": "tool_call", "toolCalls": made})
        for call, output in zip(made, outputs, strict=True):
            self._state = self._state | output.get("_state_updates", {})
            self._history.append({"role": "tool", "toolCalls": [call | {"output": output}]})

    async def _call(self, call: Json) -> Json:
        name, reference = call["name"], self._steps.in_turn(call["taskReferenceName"])
        if name not in self._tools:
            unknown = {"result": f"Unknown tool {name!r}", "is_error": True}
            return self._run.add("INLINE", reference, output={"result": unknown}).output
        added = {"_agent_state": self._state, "_agent_tool_name": name}
        if self._tools[name].get("toolType") == "human":
            added = _QUESTION
        arguments = call["inputParameters"] | added
        task = await call_tool(self._steps, self._tools[name], reference, arguments, optional=True)
        return {"result": task.output.get("result")} if task.child else task.output

    async def _delegate(self, step: Delegate) -> Json:
        if (member := definitions.member(self._config, step.name)) is None:
            raise LookupError(f"{self._run.name!r} has no member {step.name!r}")
        script: Json = {"script": Script(step.script), "is_scripted": bool(member.get("agents"))}
        reference = self._steps.reference(step.name)
        return (await self._steps.child(reference, member, self._run.input, **script)).output

    async def _callback(self, position: str) -> None:
        if callback := self._callbacks.get(position):
            inputs = {"callback_position": position, "agent_name": self._run.name}
            await self._steps.worker(callback["taskName"], self._steps.reference(position), inputs)

    def _transferred_to(self, reply: Json) -> Json | None:
        named = (self._transfers.get(call["name"]) for call in reply.get("toolCalls", ()))
        return next(filter(None, named), None)

    async def _output(self, reply: Json) -> Json:
        result: Any = reply["result"]
        if self._transfers:
            self._steps.note("transfer_check", kind="SWITCH")
            result = {"direct": result, **{each["name"]: None for each in self._transfers.values()}}
            if member := self._transferred_to(reply):
                role, prompt = f"transfer_{member['name']}", self._run.input["prompt"]
                output = await self._steps.member(role, member, prompt, self._state)
                result[member["name"]] = output.get("result")
        elif self._answer_rules.replacement:
            return {"result": self._answer_rules.replacement, "finishReason": "STOP"}
        elif (calls := reply.get("toolCalls")) and not (result or self._config.get("guardrails")):
            summary = [{"name": each["name"], "inputs": each["inputParameters"]} for each in calls]
            result = _codec.to_text(summary)
        return {"result": result, "finishReason": reply["finishReason"]}


def _with_schema(instructions: str, config: Json) -> str:
    if not (wanted := config.get("outputType")):
        return instructions
    demand = f"Answer with a JSON object of this schema: {wanted['schema']}"
    return f"{instructions}\n\n{demand}".lstrip()
