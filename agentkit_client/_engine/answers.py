"""What an agent demands of its model's answer, and what it tells a model that falls short."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from agentkit_client._answer import find_answer
from agentkit_client._engine import guardrails
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.guardrails import Ruling
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import GuardrailSpec

_REMINDERS = 3


class AnswerCheck:
    """Required tools first, then the output type, then the guardrails."""

    def __init__(self, scope: Scope, checks: Sequence[GuardrailSpec]) -> None:
        self._scope = scope
        self._guardrails = checks
        self._missing = list(scope.agent.required_tools)
        self._reminders = 0
        self._misfits = 0
        self._retries: Counter[int] = Counter()

    def on_success(self, tool: str) -> None:
        self._missing = [name for name in self._missing if name != tool]

    async def rule(self, key: str, text: str, *, is_final: bool, may_retry: bool) -> Ruling:
        """The text to give out, or a `retry` with what to tell the model.

        Only the guardrails apply unless it `is_final`: a transfer or a cut reply is no answer.
        """
        if is_final and (message := self._too_early(key, may_retry)):
            return Ruling(text, "retry", message)
        if is_final and may_retry and (message := await self._misfit(key, text)):
            return Ruling(text, "retry", message)
        retries = self._retries if may_retry else None
        ruling = await guardrails.screen(self._scope, key, self._guardrails, text, retries=retries)
        ruling.enforce()
        if ruling.action == "retry":
            message = f"Your answer was refused, as {ruling.message}\nWrite it again, mended."
            return Ruling(text, "retry", message)
        if ruling.action == "human":
            return Ruling(await guardrails.review(self._scope, key, ruling))
        return ruling

    def _too_early(self, key: str, may_retry: bool) -> str | None:
        if not self._missing:
            return None
        names = ", ".join(self._missing)
        message = f"call {names} before you answer"
        checked = e.Checked(f"{key}.required", name="required_tools", passed=False, message=message)
        self._scope.run.journal.add(checked)
        self._reminders += 1
        if self._reminders > _REMINDERS or not may_retry:
            reason = f"the model answered without a successful call of {names}"
            raise RunFailedError(reason, may_retry=False)
        # A small model that is asked to revise its answer does so, and calls nothing.
        tools, results = ("tools", "their results") if self._missing[1:] else ("tool", "its result")
        return (
            f"Call the {tools} {' and '.join(self._missing)} now. Answer after you have {results}."
        )

    async def _misfit(self, key: str, text: str) -> str | None:
        """Once the retries are used up the answer passes, and the result says what is wrong."""
        run, output = self._scope.run, self._scope.agent.output
        if not (output and output.type and self._misfits < output.retries):
            return None
        name = output.type

        async def check() -> str:
            try:
                find_answer(text, await run.code(name, f"{key}.fit"))
            except msgspec.ValidationError as error:
                return str(error)
            return ""

        if not (problem := await run.step(f"{key}.fit", str, check)):
            return None
        self._misfits += 1
        run.journal.add(
            e.Checked(f"{key}.misfit", name="output_type", passed=False, message=problem)
        )
        return (
            f"Your answer does not fit the JSON Schema: {problem}\nWrite it again, as JSON alone."
        )
