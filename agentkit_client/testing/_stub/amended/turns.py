"""A model's turns, as `loop/reply.js` and `loop/gather.js` take them, but with no waits."""

import re
from collections.abc import Iterable

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._server_loop.compiler.loop.amendment import MOST_BYTES
from agentkit_client._server_loop.compiler.loop.reading import OVER_BUDGET
from agentkit_client.testing._stub.amended.calls import CallChecker
from agentkit_client.testing._stub.amended.messages import Messages
from agentkit_client.testing._stub.sharing import Carry
from agentkit_client.testing._stub.state import Json, Task
from agentkit_client.testing._stub.steps import Steps, Terminate
from agentkit_client.testing._stub.turns import CUT_SHORT, Answer, Chat
from agentkit_client.wire._relay import PUBLIC_ADDRESSES, CallAddress

_ATTEMPTS = 4
_TAKE_INLINE_IMAGES = ("openai", "azureopenai", "grok")
_DEFAULT_MAX_TOKENS = 16384
_MAY_PASS = re.compile(r"\bstatus (408|409|429|5\d\d)\b|^(?!.*\bstatus \d{3}\b)", re.DOTALL)
_CONTEXT_IS_FULL = re.compile(
    r"(?i)context.(length|size|window)|prompt is too long|too many tokens"
)


class AmendedTurns:
    """The conversation of an amended workflow, which also keeps the budget."""

    def __init__(self, steps: Steps, chat: Chat, carry: Carry) -> None:
        self._steps = steps
        self._chat = chat
        self._carry = carry
        self._model: str = carry.given.get("model") or chat.model
        self._messages = Messages(chat, carry.given.get("history") or [], carry.state)
        schemas = {tool["name"]: tool.get("inputSchema") for tool in chat.tools}
        self._checker = CallChecker(schemas, self._messages.call_ids)
        self._notes: list[str] = []
        self._signal = ""
        self._answered = 0
        self._check_media()
        steps.run.add("INLINE", f"{chat.reference}_open", output={"result": {}})

    async def ask(self) -> Answer:
        self._steps.turn = self._steps.turn or 1  # there is always a loop around the call
        self._add_notes()
        carry = self._carry
        if carry.is_over or min(carry.left("tokens"), carry.left("model_calls")) <= 0:
            carry.is_over = True
            self._steps.run.add("NOOP", self._steps.in_turn(self._chat.reference))
            return Answer("", OVER_BUDGET)
        task = await self._call_until_answered()
        if "{workflow.secrets." in _codec.to_text(task.output):
            raise Terminate("FAILED", "the model's reply refers to one of the server's secrets")
        answer = self._checked(task)
        checked = {"result": answer.result, "finishReason": answer.finish_reason}
        checked |= {"toolCalls": answer.calls, "model": self._model}
        self._steps.run.add("INLINE", self._own("reply"), output={"result": checked})
        self._messages.say("assistant", _codec.to_text(answer.result))
        return answer

    def note(self, text: str) -> None:
        self._notes.append(text)

    def take_results(self, calls: list[Json], tasks: list[Task]) -> None:
        self._messages.add_calls(calls, tasks)
        updates = _combined(task.output.get("_state_updates", {}) for task in tasks)
        self._carry.charge(task.child for task in tasks if task.child)
        self._carry.changes = self._carry.changes | updates
        if updates:
            self.note(f"Context, updated:\n{_codec.to_text(updates)[:4096]}")

    def _check_media(self) -> None:
        provider, media = self._model.partition("/")[0], self._steps.run.input.get("media") or ()
        if provider not in _TAKE_INLINE_IMAGES and any(url.startswith("data:") for url in media):
            why = f"the server passes {provider} only media that it can download: give a URL"
            raise Terminate("FAILED", why)

    def _own(self, role: str) -> str:
        return self._steps.in_turn(f"{self._chat.reference}_{role}")

    def _add_notes(self) -> None:
        signal = self._steps.run.variables.get("_signal_injection") if self._chat.tools else ""
        if signal and signal != self._signal:
            replaces = " This replaces the earlier signal." if self._signal else ""
            self.note(f"[SIGNALS]\n{signal}\n[/SIGNALS]{replaces}")
            self._signal = signal
        self._messages.say("user", "\n\n".join(self._notes))
        self._notes.clear()

    async def _call_until_answered(self) -> Task:
        attempts, may_shorten = 0, self._answered > 2
        while True:
            if (size := self._messages.size) > MOST_BYTES:
                sizes = f"{size} bytes, and the server can hold {MOST_BYTES}"
                await self._give_up(f"its prompt, history and tool results have grown to {sizes}")
            elif (task := await self._call()).status == "COMPLETED":
                return task
            else:
                attempts, reason = attempts + 1, task.reason or ""
                if may_shorten and _CONTEXT_IS_FULL.search(reason):
                    may_shorten = False
                    self._messages.shorten()
                elif attempts >= _ATTEMPTS or not _MAY_PASS.search(reason):
                    tries = "1 attempt" if attempts == 1 else f"{attempts} attempts"
                    number, attempts = self._answered + 1, 0
                    await self._give_up(f"model call {number} failed after {tries}: {reason}")
            self._steps.turn += 1

    async def _call(self) -> Task:
        reference = self._steps.in_turn(self._chat.reference)
        options = {"tools": self._chat.tools, **self._route()}
        return await self._steps.model(
            reference, self._model, self._messages.all, options, once=True
        )

    def _route(self) -> Json:
        """Where the call goes if the start named a relay, as `loop/route.js` has it."""
        run, relay = self._steps.run, self._carry.given.get("relay")
        if not relay or self._model.partition("/")[0] not in PUBLIC_ADDRESSES:
            return {}
        address = CallAddress(
            root_id=run.root.id,
            execution_id=run.id,
            agent_name=names.owner_of(run.name),
            turn=str(self._answered + 1),
            text="held" if self._carry.holds_text or run.name.endswith("_router_wf") else "shown",
            answer="data" if self._chat.wants_json else "prose",
            upstream="openai",
        )
        return {"baseUrl": relay + address.path, "instructions": address.mark}

    async def _give_up(self, why: str) -> None:
        """Fails the run, and returns if that is retried."""
        agent = names.owner_of(self._steps.run.name.removesuffix("_router_wf"))
        error = f"agent '{agent}': {why}"
        outcomes = iter([("FAILED", {"error": error}, error), ("COMPLETED", {}, None)])
        await self._steps.take("INLINE", self._own("give_up"), {}, lambda t: t.end(*next(outcomes)))

    def _checked(self, task: Task) -> Answer:
        output, carry = task.output, self._carry
        reason, said = output["finishReason"], output["result"]
        self._answered += 1
        carry.spent["model_calls"] += 1
        carry.spent["tokens"] += output["tokenUsed"]
        most_tokens = self._chat.max_tokens or _DEFAULT_MAX_TOKENS
        is_cut = reason in CUT_SHORT or output["completionTokens"] >= most_tokens
        calls = [self._checker.checked(each, is_cut=is_cut) for each in output.get("toolCalls", ())]
        made = sum("error" not in call for call in calls)
        if carry.left("tokens") < 0 or carry.left("tool_calls") < made:
            carry.is_over = True
            return Answer("", OVER_BUDGET)
        carry.spent["tool_calls"] += made
        if calls or task.delegates:
            return Answer("", "TOOL_CALLS", calls, task.delegates)
        if reason == "STOP" and said == "" and not self._model.startswith("anthropic/"):
            reason = "EMPTY"
        if isinstance(said, str):
            said = said.removeprefix("__raw__=")  # the relay's shield for text that begins as JSON
        return Answer(said, "MAX_TOKENS" if is_cut else reason)


def _combined(updates: Iterable[Json]) -> Json:
    """The calls of one turn all began with the same state, so what each adds to a list is kept."""
    merged: Json = {}
    for key, value in (item for each in updates for item in each.items()):
        earlier = merged.get(key)
        if isinstance(earlier, list) and isinstance(value, list):
            merged[key] = earlier + [item for item in value if item not in earlier]
        else:
            merged[key] = value
    return merged
