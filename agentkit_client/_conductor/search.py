"""The query of a search for executions. No I/O.

The server pastes these values into a query of its own, so only plain ones may pass.
"""

import re
from typing import TypedDict

from agentkit_client.errors import AgentAPIError, AgentError, DefinitionError
from agentkit_client.results import Status

_SEARCHABLE_NAME = re.compile(r"[\w.-]+")
# A server on SQL ignores any other field, and one without a direction, and then sorts by nothing.
_SORT_FIELDS = (
    "startTime",
    "endTime",
    "updateTime",
    "status",
    "workflowType",
    "workflowId",
    "correlationId",
    "parentWorkflowId",
    "classifier",
    "agentHierarchy",
)
_SORT_FIELD_BY_SPELLING = {field.lower(): field for field in _SORT_FIELDS} | {
    "agentname": "workflowType",
    "executionid": "workflowId",
}
_POSTGRES_REFUSAL = re.compile("tsquery|no escaped character|in phrase operator")


class ExecutionFilter(TypedDict, total=False):
    """What a search for executions can select by.

    Attributes:
        agent_name: Only this agent's runs.
        status: Only the runs in this state.
        free_text: Text in a run's input or output, as the server's index matches it.
        sort: A field such as `startTime`, `endTime`, `status` or `agentName`, with `:ASC` (the
            default) or `:DESC` after it.
    """

    agent_name: str | None
    status: Status | str | None
    free_text: str | None
    sort: str | None


def search_query(
    *,
    agent_name: str | None = None,
    status: Status | str | None = None,
    free_text: str | None = None,
    sort: str | None = None,
) -> dict[str, str | None]:
    if agent_name is not None and not _SEARCHABLE_NAME.fullmatch(agent_name := agent_name.strip()):
        raise DefinitionError(f"{agent_name!r} is not an agent's name")
    if status is not None and (status := status.strip().upper()) not in list(Status):
        raise DefinitionError(f"status {status!r} is none of {', '.join(Status)}")
    return {
        "agentName": agent_name,
        "status": status,
        "freeText": (free_text or "").strip() or None,
        "sort": None if sort is None else _order(sort),
    }


def is_refused_text(error: AgentError) -> bool:
    """PostgreSQL reads free text as an expression, and two plain words are not one."""
    return isinstance(error, AgentAPIError) and bool(_POSTGRES_REFUSAL.search(str(error)))


def as_phrase(text: str) -> str:
    """`text` as one operand of PostgreSQL's `to_tsquery`. SQLite would look for the quotes too."""
    return "'{}'".format(re.sub(r"['\\]", r"\g<0>\g<0>", text))


def _order(sort: str) -> str:
    name, _, direction = sort.partition(":")
    field = _SORT_FIELD_BY_SPELLING.get(name.strip().replace("_", "").lower())
    direction = direction.strip().upper() or "ASC"
    if field is None or direction not in ("ASC", "DESC"):
        raise DefinitionError(
            f"sort {sort!r} must look like 'startTime:DESC', with one of {', '.join(_SORT_FIELDS)}"
        )
    # Runs that tie need an order too, or they could change places between two pages.
    tie_break = "" if field in ("startTime", "agentHierarchy") else f"|startTime:{direction}"
    return f"{field}:{direction}{tie_break}"
