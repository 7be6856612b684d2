"""Putting one prompt, answer or call through a list of guardrails."""

from collections.abc import Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import checks, names
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.guardrails import (
    FunctionGuardrail,
    Guardrail,
    GuardrailResult,
    LLMGuardrail,
    RegexGuardrail,
    patterns_of,
)
from agentkit_client._server_loop.compiler.rule_worker import SHARED
from agentkit_client._server_loop.compiler.worker import Job, Record, call_with_text
from agentkit_client._server_loop.record.rulings import Ruling, Verdict
from agentkit_client.wire import AgentConfig


class Screening:
    """Fills in `ruling`. Each guardrail sees what the ones before it have fixed."""

    def __init__(self, ruling: Ruling, job: Job, record: Record) -> None:
        self.ruling = ruling
        self._job = job
        self._record = record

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
        result = await call_with_text(guardrail.function, text, self._job, self._record)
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
        result = await self._record.ask(judge, text)
        self.ruling.usage += result.token_usage
        self.ruling.judges.append((guardrail.model, result.token_usage))
        reply = result.raw_output
        if not isinstance(reply, dict) or not isinstance(reply.get("passed"), bool):
            return GuardrailResult(False, f"its model gave no verdict: {result.reason or reply}")
        return GuardrailResult(reply["passed"], str(reply.get("reason") or ""), reply.get("fixed"))
