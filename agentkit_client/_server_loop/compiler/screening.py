"""Ruling on a prompt, an answer or a call: by guardrails, `output_type` or `required_tools`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._answer import find_answer
from agentkit_client._definition import checks, names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.guardrails import (
    FunctionGuardrail,
    Guardrail,
    GuardrailResult,
    LLMGuardrail,
    RegexGuardrail,
    patterns_of,
)
from agentkit_client._server_loop.compiler.declarations import first_schema
from agentkit_client._server_loop.compiler.worker import SHARED, Job, Record, Rule, call_with_text
from agentkit_client._server_loop.record.rulings import Ruling, Verdict
from agentkit_client.results import ToolCall
from agentkit_client.wire import AgentConfig

_BUILT_IN = -1  # the index of a verdict that is reported like a guardrail's, but is in no list
_REMINDERS = 3


@dataclass(frozen=True)
class Screening:
    """Fills in `ruling`. Each guardrail sees what the ones before it have fixed."""

    ruling: Ruling
    job: Job
    record: Record

    async def run(
        self, guardrails: Sequence[Guardrail], content: Any, earlier: Sequence[Ruling] | None = None
    ) -> Ruling:
        """`earlier` are the rulings on past attempts, or `None` if there can be no other."""
        ruling = self.ruling
        for index, each in enumerate(guardrails):
            result = await self._check(each, content)
            why = "" if result.passed else result.message or "it gave no reason"
            ruling.verdicts.append(Verdict(index, each.name, result.passed, why))
            if result.passed:
                continue
            if each.on_fail == "fix" and (fixed := self._usable(result.fixed)) is not None:
                content = ruling.fixed = fixed
                continue
            ruling.message = f"guardrail '{each.name}' failed: {why}"
            if each.on_fail != "human":
                has_tries = (
                    earlier is not None and self._failures(index, earlier) < each.max_retries
                )
                ruling.action = "retry" if each.on_fail == "retry" and has_tries else "raise"
                return ruling
            ruling.action = "human"  # unless a later guardrail refuses outright
        if ruling.action == "human":
            ruling.shown = _codec.to_text(content)
        return ruling

    def _failures(self, index: int, earlier: Sequence[Ruling]) -> int:
        same = (self.ruling.subject, self.ruling.tool)
        verdicts = (
            v for each in earlier if (each.subject, each.tool) == same for v in each.verdicts
        )
        return sum(verdict.index == index and not verdict.passed for verdict in verdicts)

    def _usable(self, fixed: Any) -> Any:
        if fixed is None or self.ruling.subject != "call":
            return fixed
        try:
            return msgspec.json.decode(_codec.to_text(fixed), type=dict)
        except msgspec.MsgspecError:
            return None

    async def _check(self, guardrail: Guardrail, content: Any) -> GuardrailResult:
        text = _codec.to_text(content)
        if isinstance(guardrail, RegexGuardrail):
            return checks.search(patterns_of(guardrail), guardrail, text, content)
        if isinstance(guardrail, LLMGuardrail):
            return await self._judge(guardrail, text)
        assert isinstance(guardrail, FunctionGuardrail)
        result = await call_with_text(guardrail.function, text, self.job, self.record)
        if not isinstance(result, bool | GuardrailResult):
            raise TypeError(
                f"guardrail {guardrail.name!r} must return a bool or a GuardrailResult, "
                f"not {type(result).__name__}"
            )
        return GuardrailResult(result) if isinstance(result, bool) else result

    async def _judge(self, guardrail: LLMGuardrail, text: str) -> GuardrailResult:
        """The server's own model guardrail can judge neither a prompt nor one tool's call."""
        if not text.strip():  # which no model would be asked about
            return GuardrailResult(True)
        duty = checks.judge_instructions(guardrail.policy, fixes=guardrail.on_fail == "fix")
        judge = AgentConfig(
            name=names.added(SHARED, "judge"),
            model=guardrail.model,
            instructions=literal(duty),
        )
        result = await self.record.ask(judge, text)
        self.ruling.usage += result.token_usage
        self.ruling.judges.append((guardrail.model, result.token_usage))
        reply = result.raw_output
        if not isinstance(reply, dict) or not isinstance(reply.get("passed"), bool):
            return GuardrailResult(
                False, ": ".join(filter(None, [checks.NO_VERDICT, result.reason]))
            )
        return GuardrailResult(reply["passed"], str(reply.get("reason") or ""), reply.get("fixed"))


class OutputCheck(Rule, frozen=True):
    """A type has no spelling of its own in a worker's name, so its schema stands for it."""

    tag = "OutputCheck"
    unnamed = ("output_type",)
    retries: int
    schema_digest: str
    output_type: Any

    def refusal(self, answer: Any, earlier: Sequence[Ruling] | None) -> Ruling | None:
        """`None` if it fits, or if the retries are used up: the result then says what is wrong."""
        try:
            if earlier is not None and _refusals("output_type", earlier) < self.retries:
                find_answer(answer, self.output_type)
        except msgspec.ValidationError as error:
            verdict = Verdict(_BUILT_IN, "output_type", False, str(error))
            return Ruling(subject="answer", verdicts=[verdict], action="retry", message=str(error))
        return None


def output_check(agent: Agent[Any]) -> OutputCheck | None:
    if not agent.output_retries:
        return None
    schema = first_schema(agent.output_type) or _codec.schema_of(agent.output_type)
    digest = names.digest(_codec.to_text(schema))
    return OutputCheck(agent.output_retries, digest, agent.output_type)


def early_answer(
    required: Sequence[str], calls: Sequence[ToolCall], earlier: Sequence[Ruling] | None
) -> Ruling | None:
    """`None` if each tool has had a call that succeeded. Without `earlier`, no turn is left."""
    done = {call.name for call in calls if call.error is None}
    if not (missing := [name for name in required if name not in done]):
        return None
    listed = ", ".join(missing)
    verdict = Verdict(_BUILT_IN, "required_tools", False, f"call {listed} before you answer")
    if earlier is None or _refusals("required_tools", earlier) >= _REMINDERS:
        message = f"the model answered without a successful call of {listed}"
        return Ruling(subject="answer", verdicts=[verdict], action="raise", message=message)
    tools, results = ("tool", "its result") if len(missing) == 1 else ("tools", "their results")
    message = f"Call the {tools} {' and '.join(missing)} now. Answer after you have {results}"
    return Ruling(subject="answer", verdicts=[verdict], action="retry", message=message)


def _refusals(check: str, earlier: Sequence[Ruling]) -> int:
    return sum((v.index, v.name) == (_BUILT_IN, check) for each in earlier for v in each.verdicts)
