"""Reply bodies of the agent routes."""

from typing import Any

import msgspec

from agentkit_client.results import Status
from agentkit_client.wire._base import Wire


class CompileResponse(Wire, kw_only=True):
    """The workflow that an agent compiles to."""

    workflow_def: dict[str, Any]
    required_workers: list[str] = []

    _printable = ("required_workers",)


class StartResponse(Wire, kw_only=True):
    """The reply to a start, or to a deploy, which has no `execution_id`."""

    execution_id: str | None = None
    agent_name: str | None = None
    required_workers: list[str] = []
    _workflow_id: str | None = msgspec.field(default=None, name="workflowId")
    _id: str | None = msgspec.field(default=None, name="id")
    _correlation_id: str | None = msgspec.field(default=None, name="correlationId")

    _printable = ("execution_id", "agent_name", "required_workers")

    def __post_init__(self) -> None:
        # Older servers sent the id under one of the other keys.
        self.execution_id = (
            self.execution_id or self._workflow_id or self._id or self._correlation_id
        )


class PendingCall(Wire):
    """A tool call that waits for approval."""

    name: str
    args: dict[str, Any] | None = None

    _printable = ("name",)


class PendingTool(Wire, kw_only=True):
    """What a waiting execution asks. `tool_calls` is filled from either shape a server sends."""

    task_ref_name: str | None = None
    tool_calls: list[PendingCall] | None = None
    tool_name: str | None = msgspec.field(default=None, name="tool_name")
    parameters: dict[str, Any] | None = None
    response_schema: dict[str, Any] | None = msgspec.field(default=None, name="response_schema")
    response_ui_schema: dict[str, Any] | None = msgspec.field(
        default=None, name="response_ui_schema"
    )

    _printable = ("task_ref_name", "tool_calls")

    def __post_init__(self) -> None:
        if not self.tool_calls and self.tool_name:
            self.tool_calls = [PendingCall(self.tool_name, self.parameters)]


class AgentStatusResponse(Wire, kw_only=True):
    """One execution's state. It says nothing of its children's pauses."""

    status: Status
    execution_id: str | None = None
    start_time: int | None = None
    end_time: int | None = None
    is_complete: bool = False
    is_running: bool = False
    is_waiting: bool = False
    output: dict[str, Any] | None = None
    reason_for_incompletion: str | None = None
    pending_tool: PendingTool | None = None

    _printable = ("execution_id", "status", "is_waiting")


class TaskRecord(Wire, kw_only=True):
    """One step of an execution. `get_full_execution` adds the ids, inputs, reason and time."""

    task_type: str
    reference_task_name: str
    status: str = "COMPLETED"
    output_data: dict[str, Any] = {}
    sub_workflow_id: str | None = None
    task_id: str | None = None
    worker_id: str | None = None
    input_data: dict[str, Any] | None = None
    reason_for_incompletion: str | None = None
    start_time: int | None = None

    _printable = ("task_type", "reference_task_name", "status")


class UsageRecord(Wire, kw_only=True):
    """Token counts as the server sums them."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0

    _printable = ("prompt_tokens", "completion_tokens", "total_tokens")


class ExecutionRecord(Wire, kw_only=True):
    """One execution and its own steps; children are linked by `sub_workflow_id`."""

    status: Status
    execution_id: str | None = None
    agent_name: str = ""
    version: int | None = None
    start_time: int | None = None
    end_time: int | None = None
    input: dict[str, Any] | None = None
    output: dict[str, Any] | None = None
    token_usage: UsageRecord | None = None
    tasks: list[TaskRecord] = []

    _printable = ("execution_id", "agent_name", "status")


class FullExecution(Wire, kw_only=True):
    """An execution with its definition, variables and task inputs: some 25 times a record."""

    status: Status
    workflow_id: str | None = None
    workflow_name: str | None = None
    parent_workflow_id: str | None = None
    parent_workflow_task_id: str | None = None
    input: dict[str, Any] | None = None
    output: dict[str, Any] | None = None
    variables: dict[str, Any] = {}
    task_to_domain: dict[str, str] = {}
    reason_for_incompletion: str | None = None
    workflow_definition: dict[str, Any] | None = None
    aggregate_token_usage: UsageRecord | None = None
    tasks: list[TaskRecord] = []

    _printable = ("workflow_id", "workflow_name", "status")


class ExecutionSummary(Wire, kw_only=True):
    """A search hit. Times are ISO 8601; `input` and `output` are for display and are not JSON."""

    execution_id: str
    agent_name: str | None = None
    version: int | None = None
    status: Status | None = None
    start_time: str | int | None = None
    end_time: str | int | None = None
    execution_time: int | None = None
    input: Any = None
    output: Any = None

    _printable = ("execution_id", "agent_name", "status")


class ExecutionPage(Wire, kw_only=True):
    """One page of a search."""

    total_hits: int = 0
    results: list[ExecutionSummary]

    _printable = ("total_hits", "results")


class AgentSummary(Wire, kw_only=True):
    """A deployed agent."""

    name: str
    version: int | None = None
    type: str | None = None
    description: str | None = None
    tags: list[str] | None = None
    checksum: str | None = None
    create_time: int | None = None
    update_time: int | None = None

    _printable = ("name", "version", "type")


class PlanInspection(Wire, kw_only=True):
    """A plan's dry run: the workflow that it compiles to, or the error."""

    workflow_def: dict[str, Any] | None = None
    error: str | None = None
    warnings: list[str] | None = None
    stats: dict[str, Any] | None = None

    _printable = ("error", "warnings")


class ServerEvent(Wire, kw_only=True, gc=False):
    """An event as the server streams it. `type` may be one that this package does not know."""

    type: str = ""
    id: int | None = None
    execution_id: str | None = None
    timestamp: int | float | None = None
    content: Any = None
    tool_name: str | None = None
    args: Any = None
    result: Any = None
    target: str | None = None
    guardrail_name: str | None = None
    pending_tool: PendingTool | None = None
    output: Any = None
    messages_before: int | None = None
    messages_after: int | None = None
    exchanges_condensed: int | None = None

    _printable = ("id", "type", "execution_id")
