"""What the server is told of a run's pauses, for other clients and for searches."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from agentkit_client._conductor.store.packing import harmless, pack
from agentkit_client._conductor.store.shape import Json
from agentkit_client.results import Pause

_MOST_BYTES = 200_000


class PauseSummary(NamedTuple):
    created_at: float
    id: str
    agent_name: str
    workflow_name: str
    run_id: str


def of_pauses(pauses: Sequence[Pause], workflow_name: str) -> Json:
    """The input of the task at which a run waits. Other clients see the first pause."""
    if not pauses:
        return {}
    first = pauses[0]
    calls = [{"name": call.name, "inputParameters": call.args} for call in first.tool_calls]
    asked = {
        "tool_calls": calls,
        "parameters": {"question": first.question} if first.question else None,
        "response_schema": first.response_schema,
        "response_ui_schema": first.response_ui_schema,
    }
    if len(msgspec.json.encode(asked)) > _MOST_BYTES:
        asked = {"tool_calls": [{"name": call.name} for call in first.tool_calls]}
    return {**harmless(asked), "pauses": packed(pauses, workflow_name)}


def packed(pauses: Sequence[Pause], workflow_name: str) -> str:
    times = [each.created_at.timestamp() if each.created_at else 0.0 for each in pauses]
    return pack(
        [
            PauseSummary(time, each.id, each.agent_name, workflow_name, each.root_id)
            for time, each in zip(times, pauses, strict=True)
        ]
    )
