"""Reads the approvals of a workflow that release 0.2.0 stored.

There a script after the pause settles each call by itself, where the server's own loop takes one
verdict for a whole turn.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from agentkit_client._server_loop.record.execution import Execution, step_of
from agentkit_client.wire import PendingTool, TaskRecord


class Terms(msgspec.Struct):
    """What such a pause says of itself. Times are in milliseconds, by the server's clock.

    Attributes:
        call_ids: In the order of the pause's calls.
        schemas: Those of the calls' arguments, by tool name.
    """

    task_id: str
    call_ids: list[str]
    schemas: dict[str, dict[str, Any]]
    created_at: float
    expires_at: float | None = None


class SettledCall(msgspec.Struct):
    """A call that may have needed approval. Its arguments are spelled as on the wire.

    Attributes:
        verdict: `free` if its rule asked for no approval, and `refused` if it was not fit to ask.
        error: Why it does not run.
    """

    id: str
    name: str
    args: dict[str, Any]
    verdict: Literal["approved", "denied", "rejected", "expired", "free", "refused"]
    edited: dict[str, Any] | None = None
    comment: str | None = None
    error: str | None = None

    @property
    def final_args(self) -> dict[str, Any]:
        return self.args if self.edited is None else self.edited


class Settlement(msgspec.Struct):
    """The answer that the run carries out.

    Answers that cross can overwrite each other in the pause's own task. This is written once.
    """

    calls: list[SettledCall]
    pause: str | None = None
    answer_id: str | None = None
    by: str | None = None
    at: float | None = None
    has_expired: bool = False


def is_settled_by_script(reference: str | None) -> bool:
    """Whether the pause of this reference is one of those."""
    return step_of(reference or "").endswith("_approval_pause")


def terms_of(pending: PendingTool) -> Terms | None:
    if not is_settled_by_script(pending.task_ref_name):
        return None
    return msgspec.convert(pending.parameters, Terms)


def settlement_in(task: TaskRecord) -> Settlement | None:
    is_last_step = step_of(task.reference_task_name).endswith("_approval_settle")
    if not (is_last_step and task.task_type == "INLINE" and task.status == "COMPLETED"):
        return None
    return msgspec.convert(task.output_data["result"], Settlement)


def settled_calls(execution: Execution) -> Iterator[tuple[Settlement, SettledCall]]:
    for settlement in filter(None, map(settlement_in, execution.tasks)):
        for call in settlement.calls:
            yield settlement, call


def moment(milliseconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None
