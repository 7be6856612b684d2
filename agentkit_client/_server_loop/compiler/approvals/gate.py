"""The steps that stand between a call that may need approval and its tool.

The server's own steps pause for a whole turn, and take one verdict for it. Ours are these:

| Task | Does |
|---|---|
| `check` | Has a worker validate each call's arguments and apply its tool's rule |
| `ask` | Picks the calls that a person must decide, and sets the deadline |
| `pause` | Waits for the answer, unless there are no such calls |
| `settle` | Reads the answer once, and says what becomes of each call |
"""

from agentkit_client._server_loop.compiler.workflow import (
    Json,
    agent_of,
    expect,
    inline,
    ref,
    script,
    settings_of,
    step,
    switch,
)

_CHECK_PATIENCE = 5  # seconds for which a pause waits for a worker that would only validate
_FIELDS = {
    "approved": {"type": "boolean", "title": "Approved"},
    "reason": {"type": "string", "title": "Reason or comment"},
    "by": {"type": "string", "title": "Your name"},
}
_FORM = {
    "__humanTaskDefinition": {
        "assignmentCompletionStrategy": "LEAVE_OPEN",
        "displayName": "Tool approval",
        "userFormTemplate": {"version": 0},
    },
    "response_schema": {"type": "object", "properties": _FIELDS, "required": ["approved"]},
    "response_ui_schema": {
        "ui:order": list(_FIELDS),
        "approved": {"ui:widget": "radio"},
        "reason": {"ui:widget": "textarea"},
    },
}


class Gate:
    """Makes those steps for the tools of one workflow's agent.

    Attributes:
        schemas: Those of the tools that may need approval, by name.
    """

    def __init__(self, workflow: Json, prefix: str) -> None:
        tools = [t for t in agent_of(workflow).get("tools") or () if t.get("approvalRequired")]
        is_known = all(tool.get("toolType") not in ("mcp", "api") for tool in tools)
        expect(is_known, "no approval of tools that the server discovers")
        self._settings = settings_of(workflow).get("approvals", {})
        declared = {tool["name"]: tool.get("inputSchema") or {} for tool in tools}
        self.schemas: Json = declared | self._settings.get("schemas", {})
        self._prefix = prefix

    def reference(self, role: str) -> str:
        return f"{self._prefix}_approval_{role}"

    def steps(self, state: list[str], *, is_plan: bool = False) -> list[Json]:
        """They follow the step `calls`. `state` refers to the layers of what a rule may read."""
        calls, ask = ref(self.reference("calls"), "calls"), self.reference("ask")
        checks = [self._check(calls, state)] if "worker" in self._settings else []
        asking = inline(
            ask,
            script("approvals/ask.js"),
            calls=calls,
            findings=f"${{{self.reference('check')}.output.findings}}" if checks else {},
            schemas=self.schemas,
            timeouts=self._settings.get("timeouts", {}),
        )
        route = switch(self.reference("route"), ref(ask, "next"), {"ask": [self._pause()]})
        return [*checks, asking, route, self._settle(is_plan)]

    def _check(self, calls: str, state: list[str]) -> Json:
        """If it fails there are no findings, and a person is asked about every call."""
        name = self._settings["worker"]
        definition = {"name": name, "retryCount": 0, "responseTimeoutSeconds": 3600}
        if not self._settings.get("has_rules"):  # a pause must not need a process that is up
            definition |= {"pollTimeoutSeconds": _CHECK_PATIENCE, "timeoutPolicy": "RETRY"}
        inputs = {"calls": calls, "state": state}
        fields = {"name": name, "optional": True, "taskDefinition": definition}
        return step("SIMPLE", self.reference("check"), inputs, **fields)

    def _pause(self) -> Json:
        """The status route shows `tool_calls` and `parameters`, and so does a search."""
        ask = self.reference("ask")
        terms = {key: ref(ask, key) for key in ("call_ids", "schemas", "created_at", "expires_at")}
        inputs = {
            "tool_calls": ref(ask, "tool_calls"),
            "parameters": terms | {"task_id": "${CPEWF_TASK_ID}"},
        }
        return step("HUMAN", self.reference("pause"), _FORM | inputs)

    def _settle(self, is_plan: bool) -> Json:
        ask, pause = self.reference("ask"), self.reference("pause")
        return inline(
            self.reference("settle"),
            script("approvals/wire.js", "approvals/settle.js"),
            calls=ref(ask, "calls"),
            expires_at=ref(ask, "expires_at"),
            pause=f"${{{pause}.referenceTaskName}}",
            answer=f"${{{pause}.output}}",
            answered_at=f"${{{pause}.endTime}}",
            is_plan=is_plan,
        )
