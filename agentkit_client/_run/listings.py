"""What a store lists: runs, schedules and versions."""

from datetime import datetime, timedelta
from typing import TypedDict

import msgspec

from agentkit_client._redacted import Redacted
from agentkit_client.results import Status


class RunFilter(TypedDict, total=False):
    """The keyword arguments of `AgentRuntime.runs`. A run must match all that are given.

    Attributes:
        agent: The agent's name.
        status: A `Status`, or its name.
        since: The earliest start: a time, or how long ago. A time without a zone is local.
        conversation: The id of the conversation that the run is a turn of.
        schedule: The name of the schedule that started the run.
        members: Also list what ran inside other runs: members of teams, and agents used as tools.
    """

    agent: str | None
    status: Status | str | None
    since: datetime | timedelta | None
    conversation: str | None
    schedule: str | None
    members: bool


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    """A run as the search index has it, which may be a moment behind. `attach` gives the rest.

    Attributes:
        ended_at: `None` while it is open.
        parent_id: The execution that it ran inside, if it is a member's.
        version: Of the agent's definition.
    """

    execution_id: str
    agent_name: str
    status: Status
    started_at: datetime
    ended_at: datetime | None = None
    parent_id: str | None = None
    version: int = 1


class Schedule(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """An agent that the server starts at set times.

    Attributes:
        cron: As the server has it, with a first field for the second.
        version: Of the deployed agent; `None` is whichever is the newest at each start.
    """

    name: str
    agent_name: str
    prompt: str
    cron: str
    timezone: str
    paused: bool = False
    version: int | None = None

    _printable = ("name", "agent_name", "cron", "timezone", "paused")


class AgentVersion(msgspec.Struct, frozen=True, kw_only=True):
    """One version of a deployed agent.

    Attributes:
        open_runs: By the server's search index, which may be a moment behind.
        missing_workers: Those that its runs may need, and that the given agent's code cannot
            serve. While such a version has open runs, a process with its code must stay up.
    """

    version: int
    created_at: datetime | None
    open_runs: int
    missing_workers: list[str] = []
