"""Guardrails as the server applies them: a worker rules, and each takes one kind of action."""

import re
from typing import Any

from agentkit_client._server_loop.compiler.required_tools import REMINDER
from agentkit_client._server_loop.compiler.rulings import RULINGS
from agentkit_client.testing._stub.state import Json
from agentkit_client.testing._stub.steps import Steps, Terminate, form

_REVIEW = form("approved", approved="boolean", edited_output="string", reason="string")


class Guardrails:
    """The guardrails of an agent's answers, or with `on_tools` those of its calls.

    Attributes:
        replacement: What takes the answer's place. The last fix stays, and an edit outranks it.
        rulings: What our own worker made of each call of the latest turn.
    """

    def __init__(self, steps: Steps, configs: list[Json], *, on_tools: bool = False) -> None:
        self.replacement: Any = None
        self.rulings: list[Json] = []
        self._steps = steps
        self._configs = [each for each in configs if each["guardrailType"] == "external"]
        self._on_tools = on_tools
        self._is_edited = False

    async def check(self, content: Any, number: int, calls: list[Json] | None = None) -> list[str]:
        """Apply each to that `number` of reply. Returns why the model must try again, if so."""
        steps, objections = self._steps, []
        inputs = {"content": content, "iteration": number, "toolCalls": calls or None}
        for index, config in enumerate(self._configs):
            name = config["name"]
            reference = steps.reference(f"{'tool_' * self._on_tools}ext_guardrail_{name}")
            ruling = (await steps.worker(name, reference, inputs)).output
            self.rulings = ruling.get(RULINGS, [])
            action, why = ruling.get("on_fail"), ruling.get("message")
            if action == "raise":
                raise Terminate("FAILED", why)
            if action != config.get("onFail", "retry"):
                continue
            if action == "retry":
                objections.append(_objection(str(why)))
            elif action == "fix" and not self._is_edited:
                self.replacement = ruling.get("fixed_output")
            elif action == "human":
                await self._review(index, {"guardrail_message": why, "llm_output": content})
        return objections

    async def _review(self, index: int, shown: Json) -> None:
        place = f"_{index}" if len(self._configs) > 1 else ""
        reference = self._steps.reference(f"guardrail_human{'_tg' * self._on_tools}{place}")
        answer = (await self._steps.human(reference, _REVIEW | shown)).output
        self._steps.note("guardrail_human_process")
        if answer.get("approved"):
            return
        if not answer.get("edited_output"):
            raise Terminate("FAILED", answer.get("reason") or "Rejected by human reviewer")
        self.replacement, self._is_edited = answer["edited_output"], True


def _objection(why: str) -> str:
    if re.fullmatch(REMINDER, why):
        return f"{why}."
    return f"[Output validation failed: {why}. Please revise.]"
