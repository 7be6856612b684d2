"""Takes over the turns of a model.

The server's loop sends each tool result twice, shows Anthropic's models none of their calls,
loses the conversation on a retry, keeps it in a variable of 256 KB, and runs calls that it has
damaged. Ours owns the list of messages. Each turn runs these tasks:

| Task | Does |
|---|---|
| `ask` | Turns the last reply and its results into messages, and checks the limits |
| `pace` | Holds the old and the new messages in its input, and waits before a retry |
| the model call | Is sent those messages |
| `reply` | Checks the reply; every later task reads it from here |
| `next` | Runs the steps for guardrails, callbacks, approval and tools |

A run's record repeats each task's output but not its input. So the whole list is only ever in
an input, and the record grows in step with the conversation.
"""

import re

from agentkit_client._definition import names
from agentkit_client._server_loop.compiler.answer_format import answer_request
from agentkit_client._server_loop.compiler.approvals.reading import SETTLE
from agentkit_client._server_loop.compiler.carry.amendment import CONTEXT, output_spending
from agentkit_client._server_loop.compiler.execution import MODEL_CALL
from agentkit_client._server_loop.compiler.loop.tools import dispatch_once
from agentkit_client._server_loop.compiler.relaying import route
from agentkit_client._server_loop.compiler.start_data import Place
from agentkit_client._server_loop.compiler.workflow import (
    Json,
    agent_of,
    each_task,
    expect,
    find,
    inline,
    redirect,
    ref,
    replace,
    script,
    settings_of,
    step,
    switch,
)

MOST_BYTES = 3_000_000  # the server moves a larger task input out of its database
# A node that dies in a model call holds it for this many seconds. The server itself waits for 600.
_MODEL_TIMEOUT = 660

_OUTCOME_FIELDS = "'referenceTaskName','taskType','status','output','reasonForIncompletion'"
_SCHEMA_HINT = re.compile(
    r"(When providing your final answer, r|R)espond with a JSON object matching this schema: .*",
    re.DOTALL,
)
_FILLER = "You are a helpful assistant."  # the server's, for an agent with no instructions
_NAMES_A_SECRET = "String($.reply).includes('{workflow.secrets.') ? 'yes' : 'no'"


class Turns:
    """The tasks that take the place of one model call, or of the loop around it."""

    def __init__(self, workflow: Json, model_call: Json, place: Place) -> None:
        self._workflow = workflow
        self._call = model_call
        self._place = place
        self._name: str = model_call["taskReferenceName"]
        self._tasks: list[Json] = workflow["tasks"]
        self._stock_loop = next(
            (task for task in self._tasks if model_call in task.get("loopOver", ())), None
        )
        self._loop: str = (self._stock_loop or {}).get("taskReferenceName", self._own("turns"))
        self._has_tools = bool(model_call["inputParameters"].get("tools"))

    def take_over(self, entry: Json) -> str:
        """`entry` holds the arguments of `entered`. Returns a reference to the carry at the end."""
        opening = self._opening(entry)
        outcomes = (
            dispatch_once(self._workflow, self._own("reply"), self._place)
            if self._has_tools
            else None
        )
        gathering = {"reply": ref(self._own("reply")), "opened": ref(self._own("open"), "memo")}
        if outcomes:
            gathering["outcomes"] = f"${{[{outcomes}][{_OUTCOME_FIELDS}]}}"
        self._redirect_stock_steps()
        before, after = self._stock_steps()
        loop = step(
            "DO_WHILE",
            self._loop,
            {"_stop_requested": "${workflow.variables._stop_requested}"}
            if self._stock_loop
            else {},
            loopCondition=self._condition(),
            loopOver=[
                self._ask(gathering),
                self._pace(before),
                self._request(),
                self._secret_check(),
                self._reply(),
                self._next(after),
            ],
        )
        closing = script("carry/carry.js", "loop/gather.js", "loop/close.js")
        close = [inline(self._own("close"), closing, **gathering)] if outcomes else []
        replace(self._tasks, self._stock_loop or self._call, opening, loop, *close)
        if not self._place.is_root:
            output_spending(self._workflow, ref(self._own("reply"), "memo.carry.spent"))
        return ref(self._own("close")) if close else ref(self._own("reply"), "memo.carry")

    def _own(self, role: str) -> str:
        return f"{self._name}_{role}"

    def _stock_steps(self) -> tuple[list[Json], list[Json]]:
        """Those of a turn that we keep, before and after the model call."""
        if self._stock_loop is None:
            return [], []
        steps = [task for task in self._stock_loop["loopOver"] if not _is_paste(task)]
        for task in steps:
            if task["type"] == "SIMPLE" and names.is_added(task["name"]):
                task["inputParameters"].pop("messages", None)  # a whole copy, which we never read
        index = steps.index(self._call)
        return steps[:index], steps[index + 1 :]

    def _opening(self, entry: Json) -> Json:
        inputs = self._call["inputParameters"]
        messages = inputs["messages"]
        expect(any(each.get("role") == "user" for each in messages), "a user's message")
        paste = f"${{{self._workflow['name']}_ctx_inject.output.result}}"
        messages = [
            each | {"message": self._with_schema(each).removeprefix(paste)}
            if "message" in each
            else each
            for each in messages
            if each.get("message") != "${workflow.variables._human_feedback}"
            and (each.get("message") != _FILLER or agent_of(self._workflow).get("instructions"))
        ]
        return inline(
            self._own("open"),
            script("carry/carry.js", "loop/size.js", "loop/open.js"),
            messages=messages,
            history=self._place.given("history"),
            context=CONTEXT if self._has_tools else {},
            has_tools=self._has_tools,
            model=f"{inputs['llmProvider']}/{inputs['model']}",
            other_model=self._place.given("model"),
            **entry,
        )

    def _with_schema(self, message: Json) -> str:
        """The server's own hint shows only the names and types of the answer's top level."""
        schema = (agent_of(self._workflow).get("outputType") or {}).get("schema")
        if message["role"] != "system" or not schema:
            return str(message["message"])
        hint = answer_request(schema)
        return _SCHEMA_HINT.sub(lambda _: hint, message["message"])

    def _redirect_stock_steps(self) -> None:
        reply = f"${{{self._own('reply')}.output.result."
        redirect(self._workflow, f"${{{self._name}.output.", reply)
        redirect(self._workflow, f"${{{self._loop}.output.iteration", f"{reply}memo.turn")
        if summary := find(self._tasks, f"{self._workflow['name']}_synth_output"):
            # It gives a list of calls for the answer of a run that was ended early.
            redirect(self._workflow, ref(summary["taskReferenceName"]), f"{reply}result}}")
            replace(self._tasks, summary)

    def _condition(self) -> str:
        reply = f"$.{self._own('reply')}.result"
        go_on = "false;"
        if self._stock_loop:
            go_on = self._stock_loop["loopCondition"]
            for old, new in {
                f"$.{self._loop}['iteration']": f"{reply}.memo.turn",
                # The server goes on after an answer that was cut, and keeps only its end.
                f"$.{self._name}['finishReason']": "null",
                f"$.{self._name}['toolCalls']": f"{reply}.toolCalls",
            }.items():
                go_on = go_on.replace(old, new)
            expect(f"$.{self._name}[" not in go_on and reply in go_on, "the usual loop condition")
        return f"if ({reply}.next == 'go_on') {{ {go_on} }} else {{ {reply}.next != 'end'; }}"

    def _ask(self, gathering: Json) -> Json:
        retries = self._call["inputParameters"].get("participants") or ()
        tasks = [task["taskReferenceName"] for task in each_task(self._tasks)]
        notes = [note(each, "result") for each in retries if each in tasks]
        notes += [note(each, "note") for each in tasks if each.endswith(SETTLE)]
        return inline(
            self._own("ask"),
            script(
                "carry/carry.js", "loop/size.js", "loop/gather.js", "loop/route.js", "loop/ask.js"
            ),
            iteration=f"${{{self._loop}.output.iteration}}",
            notes=notes,
            signal="${workflow.variables._signal_injection}" if self._has_tools else "",
            sources={
                "opening": f"{self._own('open')}.output.result.messages",
                "last_request": f"{self._name}.input.messages",
            },
            route=route(
                self._workflow, self._call, self._place, ref(self._own("open"), "provider")
            ),
            overflowed=f"${{{self._name}.input.{ref(self._own('reply'), 'wants')}}}",
            most_bytes=MOST_BYTES,
            **gathering,
        )

    def _pace(self, before: list[Json]) -> Json:
        ask = self._own("ask")
        wait = step("WAIT", self._own("wait"), {"duration": ref(ask, "delay")})
        cases = {"later": [wait]} | ({"now": before} if before else {})
        parts = [f"${{{ref(ask, 'earlier')}}}", ref(ask, "added")]
        return switch(self._own("pace"), ref(ask, "pace"), cases, parts=parts)

    def _request(self) -> Json:
        """As a dynamic task, it passes by the server's code that adds messages and retries."""
        inputs = dict(self._call["inputParameters"])
        for key in ("participants", "jsonOutput"):  # the second fails a reply that is not bare JSON
            inputs.pop(key, None)
        inputs |= {
            "taskToExecute": ref(self._own("ask"), "task"),
            "messages": f"${{{self._own('pace')}.input.parts[*][*]}}",
            "llmProvider": ref(self._own("open"), "provider"),
            "model": ref(self._own("open"), "model"),
            "baseUrl": ref(self._own("ask"), "route.url"),
            "instructions": ref(self._own("ask"), "route.mark"),
        }
        patience = settings_of(self._workflow).get("model_timeout", _MODEL_TIMEOUT)
        return step(
            "DYNAMIC",
            self._name,
            inputs,
            dynamicTaskNameParam="taskToExecute",
            optional=True,
            taskDefinition={
                "name": MODEL_CALL,
                "retryCount": 0,
                "responseTimeoutSeconds": patience,
            },
        )

    def _secret_check(self) -> Json:
        """The server fills `${workflow.secrets.NAME}` into any task's input but a switch's."""
        reason = "the model's reply refers to one of the server's secrets"
        inputs = {"terminationStatus": "FAILED", "terminationReason": reason}
        return step(
            "SWITCH",
            self._own("check"),
            {"reply": f"${{{self._name}.output}}"},
            evaluatorType="graaljs",
            expression=_NAMES_A_SECRET,
            decisionCases={"yes": [step("TERMINATE", self._own("refuse"), inputs)]},
        )

    def _reply(self) -> Json:
        opened = self._own("open")
        trusts_arguments = settings_of(self._workflow).get("trusts_arguments")
        return inline(
            self._own("reply"),
            script("loop/calls.js", "loop/reply.js"),
            agent=names.owner_of(self._workflow["name"].removesuffix("_router_wf")),
            memo=ref(self._own("ask"), "memo"),
            model=f"{ref(opened, 'provider')}/{ref(opened, 'model')}",
            status=f"${{{self._name}.status}}",
            reason=f"${{{self._name}.reasonForIncompletion}}",
            output=f"${{{self._name}.output}}",
            max_tokens=f"${{{self._name}.input.maxTokens}}",
            tools=None if trusts_arguments else f"${{{self._name}.input.tools}}",
            used_ids=f"${{{self._name}.input.messages[*].toolCalls[*].taskReferenceName}}",
            most_bytes=MOST_BYTES,
        )

    def _next(self, after: list[Json]) -> Json:
        reply, give_up = self._own("reply"), self._own("give_up")
        failing = inline(
            give_up,
            script("loop/give_up.js"),
            error=ref(reply, "error"),
            own_status=f"${{{give_up}.status}}",
        )
        cases = {"fail": [failing]} | ({"go_on": after} if after else {})
        return switch(self._own("next"), ref(reply, "next"), cases)


def note(reference: str, path: str = "") -> Json:
    """Text for the model that a script of this turn returns. `ask` takes a list of them."""
    return {"text": ref(reference, path), "at": f"${{{reference}.iteration}}"}


def _is_paste(task: Json) -> bool:
    return bool(task["taskReferenceName"].endswith("_ctx_inject"))
