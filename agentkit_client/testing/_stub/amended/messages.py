"""The list of messages that a model is sent, as `loop/open.js` and `loop/ask.js` write it."""

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._stub.model import message
from agentkit_client.testing._stub.state import Json, Task
from agentkit_client.testing._stub.turns import Chat

_LONGEST_VALUE = 4096
_LONGEST_CONTEXT = 32768
_KEPT_WHOLE = 2
_ENDINGS = {"TOOL_CALLS": "it ran out of turns", "BUDGET": "it used up its budget"}
_SHORTENED = 200


class Messages:
    """Only grows, unless the model's context is full. `size` is its length as JSON."""

    def __init__(self, chat: Chat, history: list[Json], state: Json) -> None:
        self.all: list[Json] = []
        self.size = 0
        self.say("system", chat.instructions)
        self._add([_as_shown(each) for each in history if chat.tools or "toolCalls" not in each])
        self.say("user", _shown_context(state if chat.tools else {}) + chat.prompt)

    @property
    def call_ids(self) -> set[str]:
        return {
            call["taskReferenceName"] for each in self.all for call in each.get("toolCalls", ())
        }

    def say(self, role: str, text: str) -> None:
        self._add([message(role, text)] if text.strip() else [])

    def add_calls(self, calls: list[Json], tasks: list[Task]) -> None:
        named = [{"taskReferenceName": call["id"], "name": call["name"]} for call in calls]
        asked = [
            name | {"inputParameters": _shown_arguments(call)}
            for name, call in zip(named, calls, strict=True)
        ]
        results = [
            {"role": "tool", "toolCalls": [name | {"output": _output(task)}]}
            for name, task in zip(named, tasks, strict=True)
        ]
        self._add([{"role": "tool_call", "toolCalls": asked}, *results])

    def shorten(self) -> None:
        """Cut the results of all but the latest turns."""
        turns = [index for index, each in enumerate(self.all) if each["role"] == "tool_call"]
        old = turns[-_KEPT_WHOLE] if len(turns) >= _KEPT_WHOLE else 0
        kept = [*map(_shortened, self.all[:old]), *self.all[old:]]
        self.all, self.size = [], 0
        self._add(kept)

    def _add(self, added: list[Json]) -> None:
        self.all = self.all + added  # a new list, as earlier tasks hold the old one
        self.size += len(msgspec.json.encode(added))


def _shown_context(state: Json) -> str:
    shown, room = {}, _LONGEST_CONTEXT
    for key, value in state.items():
        text = _codec.to_text(value)
        room -= len(key) + min(len(text), _LONGEST_VALUE)
        if room < 0:
            break
        shown[key] = f"{text[:_LONGEST_VALUE]}[truncated]" if len(text) > _LONGEST_VALUE else value
    return f"Context:\n{_codec.to_text(shown)}\n\n" if shown else ""


def _as_shown(said: Json) -> Json:
    if said["role"] != "tool_call":
        return said
    calls = [call | {"inputParameters": _shown_arguments(call)} for call in said["toolCalls"]]
    return said | {"toolCalls": calls}


def _shown_arguments(call: Json) -> Json:
    return {
        key: _codec.to_text(value) if isinstance(value, dict) and "method" in value else value
        for key, value in (call.get("written") or call["inputParameters"]).items()
    }


def _output(task: Task) -> Json:
    output = {k: v for k, v in task.output.items() if k not in ("_state_updates", "_rulings")}
    if task.type == "INLINE":
        return {"error": output["result"]["result"]}
    if task.child and task.status == "COMPLETED" and output.get("result"):
        return {"result": output["result"]}
    if task.child:
        return {"error": f"The agent gave no answer: {_why_no_answer(task)}"}
    return output if output or task.status == "COMPLETED" else {"error": task.reason}


def _why_no_answer(task: Task) -> str:
    if (rejection := task.output.get("rejectionReason")) is not None:
        return f"a person rejected one of its calls. {rejection}".strip()
    ending = task.output.get("finishReason") or "it was stopped"
    return task.reason or _ENDINGS.get(ending, ending)


def _shortened(said: Json) -> Json:
    if said["role"] != "tool":
        return said
    (result,) = said["toolCalls"]
    text = _codec.to_text(result["output"])
    cut = result | {"output": {"shortened": text[:_SHORTENED]}}
    return said | {"toolCalls": [cut]} if len(text) > _SHORTENED else said
