"""Putting a prompt, an answer or a call's arguments through a list of guardrails."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from agentkit_client import _codec
from agentkit_client._answer import find_answer, in_pieces
from agentkit_client._definition import checks
from agentkit_client._definition.guardrails import GuardrailResult
from agentkit_client._engine import budgets, pauses
from agentkit_client._engine.asking import ask_model, failure
from agentkit_client._engine.endings import HaltedError, RejectedError, RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.results import as_data
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import GuardrailSpec, ModelSpec
from agentkit_client.errors import ModelError
from agentkit_client.models import Request, UserMessage


@dataclasses.dataclass
class Ruling:
    """What a list of guardrails made of `text`, which has their fixes.

    Attributes:
        action: What must happen before the run goes on, if anything.
    """

    text: str
    action: Literal["raise", "retry", "human"] | None = None
    message: str = ""

    def enforce(self) -> None:
        if self.action == "raise":
            raise RunFailedError(self.message, may_retry=False)


class _Verdict(msgspec.Struct):
    passed: bool
    reason: str | None = None
    fixed: Any = None


async def screen(
    scope: Scope,
    key: str,
    guardrails: Sequence[GuardrailSpec],
    text: str,
    *,
    retries: Counter[int] | None = None,
    is_arguments: bool = False,
) -> Ruling:
    """Each sees the fixes of those before it. `retries` counts each one's, if there can be any."""
    ruling = Ruling(text)
    for index, each in enumerate(guardrails):
        verdict = await _verdict(scope, f"{key}.g{index}", each, ruling.text)
        if verdict.passed:
            continue
        fixed = verdict.fixed if each.on_fail == "fix" else None
        if fixed is not None and (not is_arguments or isinstance(as_data(fixed), dict)):
            ruling.text = _codec.to_text(as_data(fixed)) if is_arguments else fixed
            continue
        ruling.message = f"guardrail '{each.name}' failed: {verdict.message}"
        if each.on_fail == "human":
            ruling.action = "human"  # unless a later one refuses outright
        elif each.on_fail == "retry" and retries is not None and retries[index] < each.max_retries:
            retries[index] += 1
            return dataclasses.replace(ruling, action="retry")
        else:
            return dataclasses.replace(ruling, action="raise")
    return ruling


async def passed(scope: Scope, key: str, guardrails: Sequence[GuardrailSpec], text: str) -> str:
    """The text to go on with, where nobody can be asked to write it again."""
    ruling = await screen(scope, key, guardrails, text)
    ruling.enforce()
    return await review(scope, key, ruling) if ruling.action else ruling.text


async def review(scope: Scope, key: str, ruling: Ruling, calls: Sequence[str] = ()) -> str:
    """Have a person judge what a guardrail did not pass. They may replace text, but no call."""
    key, edits = f"{key}.review", {} if calls else {"edited_output": "string"}
    answer = await pauses.ask_person(
        scope,
        key,
        "review",
        calls=calls,
        question=f"{ruling.message}\n\n{ruling.text}",
        response_schema=pauses.form("approved", approved="boolean", reason="string", **edits),
    )
    edit, comment = None if calls else answer.text("edited_output"), answer.text("reason")
    edit = None if edit == ruling.text else edit  # a form sends back what it was filled with
    is_approved = bool(edit) or pauses.is_yes(answer.body.get("approved"))
    verdict = "approved" if is_approved else "rejected"
    pauses.close(scope, key, [answer.decision(verdict, edited_output=edit, comment=comment)])
    if not is_approved:
        raise RejectedError(comment or f"a reviewer rejected it after {ruling.message}")
    return edit or ruling.text


async def _verdict(scope: Scope, key: str, guardrail: GuardrailSpec, text: str) -> e.Checked:
    if checked := scope.run.journal.find(key, e.Checked):
        return checked
    if guardrail.function:
        result = await _called(scope, key, guardrail, guardrail.function, text)
    elif guardrail.model:
        result = await _judged(scope, key, guardrail, guardrail.model, text)
    else:
        result = _searched(scope, guardrail, text)
    message = "" if result.passed else result.message or "it gave no reason"
    fixed = None if result.passed or result.fixed is None else _codec.to_text(result.fixed)
    checked = e.Checked(
        key,
        name=guardrail.name,
        passed=bool(result.passed),
        message=_codec.sendable(str(message)),
        fixed=fixed if guardrail.on_fail == "fix" else None,
    )
    return scope.run.journal.add(checked)


def _searched(scope: Scope, guardrail: GuardrailSpec, text: str) -> GuardrailResult:
    """A typed answer is read from within prose too, so its JSON is checked as data there."""
    patterns, content = [re.compile(*each) for each in guardrail.patterns], as_data(text)
    is_typed = scope.agent.output and guardrail in scope.agent.guardrails_at("output")
    if not (is_typed and isinstance(content, str) and guardrail.mode == "block"):
        return checks.search(patterns, guardrail, text, content)
    result = checks.search(patterns, guardrail, text, in_pieces(text))
    fixed = result.fixed and "".join(map(_codec.to_text, _codec.parse_json(result.fixed)))
    return GuardrailResult(result.passed, result.message, fixed)


async def _called(
    scope: Scope, key: str, guardrail: GuardrailSpec, function: str, text: str
) -> GuardrailResult:
    result = await scope.call(key, function, text)
    if not isinstance(result, bool | GuardrailResult):
        raise RunFailedError(
            f"guardrail {guardrail.name!r} must return a bool or a GuardrailResult, "
            f"not {type(result).__name__}"
        )
    return GuardrailResult(result) if isinstance(result, bool) else result


async def _judged(
    scope: Scope, key: str, guardrail: GuardrailSpec, model: ModelSpec, text: str
) -> GuardrailResult:
    if not text.strip():  # which no model would be asked about
        return GuardrailResult(True)
    instructions = checks.judge_instructions(guardrail.policy, fixes=guardrail.on_fail == "fix")
    request = Request(instructions=instructions, messages=[UserMessage(text)])
    if not scope.run.journal.find(f"{key}.brief", e.Briefed):
        await scope.run.before_step()
    allowed = e.Briefed(f"{key}.brief", halt=budgets.halt_before_call(scope))
    if halt := scope.run.journal.add(allowed).halt:
        raise HaltedError(halt)
    try:
        reply = await ask_model(scope, f"{key}.model", model, request, turn=0)
    except ModelError as error:
        raise failure(error, f"the model of guardrail {guardrail.name!r}") from error
    budgets.charge(scope, f"{key}.charge", reply, 0)
    try:
        verdict = msgspec.convert(find_answer(reply.text, _Verdict), _Verdict)
    except msgspec.ValidationError:
        return GuardrailResult(False, checks.NO_VERDICT)
    return GuardrailResult(verdict.passed, verdict.reason or "", verdict.fixed)
