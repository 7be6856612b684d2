"""The steps between a call that may need approval and its tool, as `approvals/*.js` take them."""

import re
from collections.abc import Iterator
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition.escaping import wire_arguments
from agentkit_client._server_loop.compiler.workflow import OURS
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.state import Json, now
from agentkit_client.testing._stub.steps import Steps, Terminate, form

_CHECK_PATIENCE = 5  # seconds for which a pause waits for a worker that would only validate
_FORM = form("approved", approved="boolean", reason="string", by="string")
_ANSWER_FIELDS = ("approved", "reason", "by", "verdicts", "answer_id", "expired")
_NOT_MADE = "The call was not made"


class Gate:
    """Settles calls, each of which has an `id`, a `name`, its `args` and its `index` in a turn."""

    def __init__(self, steps: Steps) -> None:
        config = steps.run.config
        self._steps = steps
        self._settings = config.get("metadata", {}).get(OURS, {}).get("approvals", {})
        gated = [
            tool for tool in definitions.tools(config).values() if tool.get("approvalRequired")
        ]
        declared = {tool["name"]: tool.get("inputSchema") or {} for tool in gated}
        self._schemas: Json = declared | self._settings.get("schemas", {})

    async def pass_turn(self, calls: list[Json], rulings: list[Json]) -> tuple[list[Json], str]:
        """A model's calls as they are to be made, and a note for the model."""
        steps = self._steps
        if not (gated := list(self._gated(calls, rulings))):
            return calls, ""
        settled = await self.settle(steps.run.name, gated)
        if settled["next"] == "end":
            output = {"finishReason": "TOOL_CALLS", "rejectionReason": settled["reason"]}
            raise Terminate("COMPLETED", settled["reason"], output | steps.shared.output)
        verdicts = settled["verdicts"]
        return [call | verdicts.get(index, {}) for index, call in enumerate(calls)], settled["note"]

    async def settle(self, prefix: str, calls: list[Json]) -> Json:
        """What the gate's last step puts on record."""
        steps, answer, pause = self._steps, {}, None
        findings = await self._findings(steps.in_turn(f"{prefix}_approval_check"), calls)
        calls = [self._sorted_out(call, findings.get(call["id"])) for call in calls]
        if asked := [call for call in calls if "verdict" not in call]:
            reference = steps.in_turn(f"{prefix}_approval_pause")
            pause = await steps.human(reference, self._question(asked))
            answer = pause.output
        deadline = pause and pause.input["parameters"]["expires_at"]
        is_late = bool(pause and deadline and (answer.get("expired") or pause.ended > deadline))
        calls = [call if "verdict" in call else _decided(call, answer, is_late) for call in calls]
        by = None if is_late else _text(answer.get("by"))
        settled = {
            "calls": calls,
            "verdicts": {call["index"]: _carried_out(call, by) for call in calls},
            "note": "\n".join(dict.fromkeys(_notes(calls, answer))),
            "next": "end" if any(call["verdict"] == "rejected" for call in calls) else "go_on",
            "reason": _text(answer.get("reason")) or "",
            "pause": pause and pause.reference,
            "answer_id": answer.get("answer_id"),
            "by": by,
            "at": deadline if is_late else pause and pause.ended,
            "has_expired": is_late,
        }
        reference = steps.in_turn(f"{prefix}_approval_settle")
        steps.run.add("INLINE", reference, output={"result": settled})
        return settled

    def _gated(self, calls: list[Json], rulings: list[Json]) -> Iterator[Json]:
        """Those that must pass the gate, as guardrails have left them."""
        for index, call in enumerate(calls):
            if "error" in call or call["name"] not in self._schemas:
                continue
            ruling = rulings[index] if index < len(rulings) else {}
            reference = self._steps.in_turn(f"{call['taskReferenceName']}_{index}")
            fixed, is_refused = ruling.get("fixed"), ruling.get("action") == "retry"
            yield {
                "index": index,
                "id": f"{self._steps.run.id}:{reference}",
                "name": call["name"],
                "args": call["inputParameters"] if fixed is None else wire_arguments(fixed),
                **({"error": f"{_NOT_MADE}, as {ruling['message']}"} if is_refused else {}),
            }

    async def _findings(self, reference: str, calls: list[Json]) -> Json:
        if "worker" not in self._settings:
            return {}
        inputs = {"calls": calls, "state": [self._steps.shared.state]}
        patience = None if self._settings.get("has_rules") else _CHECK_PATIENCE
        task = await self._steps.worker(
            self._settings["worker"], reference, inputs, optional=True, patience=patience
        )
        return task.output.get("findings") or {}

    def _sorted_out(self, call: Json, finding: Json | None) -> Json:
        """With a verdict, unless a person must give one."""
        if finding is None:
            problems = _mismatches(call["args"], self._schemas[call["name"]])
            finding = {"problem": "; ".join(problems), "needs_approval": True}
        call, problem = call | {"args": finding.get("args", call["args"])}, finding.get("problem")
        if error := call.get("error") or (problem and f"{_NOT_MADE}: {problem}"):
            return call | {"verdict": "refused", "error": error}
        return call if finding.get("needs_approval") else call | {"verdict": "free"}

    def _question(self, asked: list[Json]) -> Json:
        timeouts, created = self._settings.get("timeouts", {}), now()
        limits = [timeouts[call["name"]] for call in asked if call["name"] in timeouts]
        terms = {
            "call_ids": [call["id"] for call in asked],
            "schemas": {call["name"]: self._schemas[call["name"]] for call in asked},
            "created_at": created,
            "expires_at": created + round(min(limits) * 1000) if limits else None,
        }
        calls = [{"name": call["name"], "inputParameters": call["args"]} for call in asked]
        return _FORM | {"tool_calls": calls, "parameters": terms}


def _mismatches(args: Json, schema: Json) -> Iterator[str]:
    """For a call that no worker has checked."""
    yield from (f"'{key}' is missing" for key in schema.get("required", ()) if key not in args)
    for key, value in args.items():
        kind = schema.get("properties", {}).get(key, {}).get("type")
        if kind in ("number", "integer") and value is not None:
            try:
                float(value)
            except (TypeError, ValueError):
                yield f"'{key}' must be a number"


def _decided(call: Json, answer: Json, is_late: bool) -> Json:
    if is_late:
        return call | {"verdict": "expired", "error": f"{_NOT_MADE}: nobody approved it in time."}
    is_rejected, verdicts = not _is_yes(answer.get("approved")), answer.get("verdicts")
    own = answer if verdicts is None or is_rejected else verdicts.get(call["id"], {})
    comment = _text(own.get("reason"))
    if _is_yes(own.get("approved")):
        args = None if own is answer else own.get("args")
        edited = wire_arguments(args) if isinstance(args, dict) else None
        return call | {"verdict": "approved", "comment": comment, "edited": edited}
    verdict = "rejected" if is_rejected else "denied"
    why = f"Their reason: {comment}" if comment else "They gave no reason."
    error = f"{_NOT_MADE}: a person {verdict} it. {why}"
    return call | {"verdict": verdict, "comment": comment, "error": error}


def _carried_out(call: Json, by: str | None) -> Json:
    if "error" in call:
        return {"error": call["error"]}
    edited = call.get("edited")
    approval = {"approved_by": by, "is_edited": edited is not None}
    verdict = {"metadata": approval if call["verdict"] == "approved" else {}}
    return verdict if edited is None else verdict | {"inputParameters": edited}


def _notes(calls: list[Json], answer: Json) -> Iterator[str]:
    allowed = [call for call in calls if call["verdict"] == "approved"]
    for call in allowed:
        person = f"The person who approved your call of {call['name']}"
        if call["edited"] is not None:
            new, old = _codec.to_text(call["edited"]), _codec.to_text(call["args"])
            yield f"{person} changed its arguments. It was made with {new}, not with {old}."
        if call["comment"]:
            yield f"{person} said: {call['comment']}"
    details = {key: value for key, value in answer.items() if key not in _ANSWER_FIELDS}
    if allowed and details:
        yield f"The approval came with: {_codec.to_text(details)}"


def _is_yes(value: Any) -> bool:
    return bool(re.fullmatch(r"(?i)true|yes|y", str(value).strip()))


def _text(value: Any) -> str | None:
    return None if value in (None, "") else _codec.to_text(value)
