"""An agent whose own model takes the turns, with the steps that the server puts around each."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._server_loop.compiler.answer_format import answer_request
from agentkit_client._server_loop.compiler.loop.reading import OVER_BUDGET
from agentkit_client.testing._script import Delegate, Script
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.amended.gate import Gate
from agentkit_client.testing._stub.amended.turns import AmendedTurns
from agentkit_client.testing._stub.guardrails import Guardrails
from agentkit_client.testing._stub.sharing import Carry
from agentkit_client.testing._stub.state import Json, Task
from agentkit_client.testing._stub.steps import Steps, Terminate, form, together
from agentkit_client.testing._stub.tools import call_tool
from agentkit_client.testing._stub.turns import Answer, Chat, StockTurns, Turns

DEFAULT_MAX_TURNS = 100
_APPROVAL = form("approved", approved="boolean", reason="string")
_QUESTION = form(response="string")


def turns_of(steps: Steps, chat: Chat) -> Turns:
    if isinstance(steps.shared, Carry):
        return AmendedTurns(steps, chat, steps.shared)
    return StockTurns(steps, chat, steps.shared)


class Loop:
    """Plays a lone agent, a team with tools, or a team that `delegate` steps direct."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._run = run = steps.run
        self._config = config = run.config
        self._tools = definitions.tools(config)
        members = () if run.is_scripted else config.get("agents", ())
        self._transfers = {f"{run.name}_transfer_to_{each['name']}": each for each in members}
        self._answer_rules = Guardrails(steps, config.get("guardrails", []))
        on_calls = [each for tool in self._tools.values() for each in tool.get("guardrails", ())]
        self._call_rules = Guardrails(steps, on_calls, on_tools=True)
        self._gate = Gate(steps)

    async def play(self) -> Json:
        steps, config = self._steps, self._config
        turns = turns_of(steps, self._chat(await steps.instructions()))
        has_loop = self._tools or config.get("guardrails") or self._run.is_scripted
        max_turns = (config.get("maxTurns") or DEFAULT_MAX_TURNS) if has_loop else 1
        for number in range(1, max_turns + 1):
            steps.turn += bool(has_loop)
            await self._steps.callback("before_model")
            answer = await turns.ask()
            goes_on = answer.finish_reason != OVER_BUDGET and await self._act(turns, answer, number)
            if not goes_on or self._run.variables.get("_stop_requested"):
                break
        steps.turn = 0
        return await self._output(answer)

    def _chat(self, instructions: str) -> Chat:
        config = self._config
        if wanted := config.get("outputType"):
            demand = answer_request(wanted["schema"])
            instructions = f"{instructions}\n\n{demand}".lstrip()
        transfers = [
            {"name": name, "description": each.get("description"), "inputSchema": {}}
            for name, each in self._transfers.items()
        ]
        return Chat(
            reference=self._steps.reference("llm"),
            model=config.get("model", ""),
            instructions=instructions,
            prompt=self._run.input["prompt"],
            tools=[*self._tools.values(), *transfers],
            max_tokens=config.get("maxTokens"),
            wants_json=bool(wanted),
        )

    async def _act(self, turns: Turns, answer: Answer, number: int) -> bool:
        """Do what follows from the model's reply. Returns whether another turn should follow."""
        await self._steps.callback("after_model")
        objections = await self._answer_rules.check(answer.result, number, answer.calls)
        for each in objections:
            turns.note(each)
        if self._transfers:
            self._steps.note("check_transfer")
            if self._transferred_to(answer):
                return False
        if has_calls := bool(answer.calls or answer.delegates):
            await self._steps.callback("before_tool")
            await self._call_rules.check(_codec.to_text(answer.calls), number)
            if self._run.is_amended:
                calls, remark = await self._gate.pass_turn(answer.calls, self._call_rules.rulings)
            else:
                calls, remark = answer.calls, await self._approve(answer.calls)
            await self._call_all(turns, answer, calls)
            if remark:
                turns.note(remark)
            await self._steps.callback("after_tool")
        if not self._run.is_scripted and not await self._steps.should_continue(
            answer.result, number
        ):
            return False
        return has_calls or answer.is_unfinished or bool(objections)

    async def _approve(self, calls: list[Json]) -> str:
        """The server's own approval, of a whole turn. Returns what came with a yes."""
        if not any(self._tools.get(each["name"], {}).get("approvalRequired") for each in calls):
            return ""
        reference = self._steps.reference("approval_human")
        answer = (await self._steps.human(reference, _APPROVAL | {"tool_calls": calls})).output
        self._steps.note("approval_human_process")
        if not answer.get("approved"):
            self._run.variables["finishReason"] = "rejected"
            raise Terminate("COMPLETED", answer.get("reason"))
        remarks = {key: value for key, value in answer.items() if key != "approved" and value}
        return f"Human reviewer feedback: {_codec.to_text(remarks)}" if remarks else ""

    async def _call_all(self, turns: Turns, answer: Answer, calls: list[Json]) -> None:
        """`calls` are the answer's, as a person has left them. The model is shown its own."""
        kinds = [self._tools.get(c["name"], {}).get("toolType") for c in calls if "error" not in c]
        callees = kinds.count("agent_tool")
        calling = [self._call(call, index, callees) for index, call in enumerate(calls)]
        tasks = await together([*calling, *map(self._delegate, answer.delegates)])
        delegated = [
            {"taskReferenceName": each.id, "id": each.id, "name": each.name, "inputParameters": {}}
            for each in answer.delegates
        ]
        turns.take_results([*answer.calls, *delegated], tasks)

    async def _call(self, call: Json, index: int, callees: int) -> Task:
        name, reference = call["name"], self._steps.in_turn(f"{call['taskReferenceName']}_{index}")
        if "error" in call or name not in self._tools:
            error = call.get("error") or f"Unknown tool {name!r}"
            refusal = {"result": error, "is_error": True}
            return self._run.add("INLINE", reference, output={"result": refusal})
        tool = self._tools[name]
        added = {"_agent_state": self._steps.shared.state, "method": name}
        arguments = call["inputParameters"] | (
            _QUESTION if tool.get("toolType") == "human" else added
        )
        metadata = self._steps.shared.for_worker() | call.get("metadata", {})
        return await call_tool(self._steps, tool, reference, arguments, metadata, callees=callees)

    async def _delegate(self, step: Delegate) -> Task:
        if (member := definitions.member(self._config, step.name)) is None:
            raise LookupError(f"{self._run.name!r} has no member {step.name!r}")
        script: Json = {"script": Script(step.script), "is_scripted": bool(member.get("agents"))}
        inputs = self._steps.for_member(self._run.input["prompt"])
        return await self._steps.child(self._steps.reference(step.name), member, inputs, **script)

    def _transferred_to(self, answer: Answer) -> Json | None:
        named = (self._transfers.get(call["name"]) for call in answer.calls if "error" not in call)
        return next(filter(None, named), None)

    async def _output(self, answer: Answer) -> Json:
        result: Any = answer.result
        if self._transfers:
            self._steps.note("transfer_check", kind="SWITCH")
            result = {"direct": result, **{each["name"]: None for each in self._transfers.values()}}
            if member := self._transferred_to(answer):
                role, prompt = f"transfer_{member['name']}", self._run.input["prompt"]
                result[member["name"]] = await self._steps.member(role, member, prompt)
        elif self._answer_rules.replacement:
            return {"result": self._answer_rules.replacement, "finishReason": "STOP"}
        elif answer.calls and not (self._run.is_amended or self._config.get("guardrails")):
            made = [
                {"name": each["name"], "inputs": each["inputParameters"]} for each in answer.calls
            ]
            result = _codec.to_text(made)
        return {"result": result, "finishReason": answer.finish_reason}
