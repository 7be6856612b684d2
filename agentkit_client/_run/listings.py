"""What a store lists: runs, schedules and versions."""

import re
from datetime import UTC, datetime, timedelta
from typing import TypedDict

import msgspec

from agentkit_client._definition import names
from agentkit_client._redacted import Redacted
from agentkit_client._run import cron
from agentkit_client.errors import DefinitionError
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


class RunQuery(msgspec.Struct, frozen=True, kw_only=True):
    """A `RunFilter` that has been checked, with one form for each value."""

    agent: str | None
    status: Status | None
    since: datetime | None
    conversation: str | None
    schedule: str | None
    members: bool

    @classmethod
    def checked(cls, wanted: RunFilter) -> "RunQuery":
        if unknown := wanted.keys() - RunFilter.__optional_keys__:
            raise DefinitionError(f"runs() has no argument {min(unknown)!r}")
        agent, status, since = wanted.get("agent"), wanted.get("status"), wanted.get("since")
        conversation, schedule = wanted.get("conversation"), wanted.get("schedule")
        if conversation is not None:
            names.check_conversation_id(conversation)
        return cls(
            agent=None if agent is None else _agent(agent),
            status=None if status is None else _status(status),
            since=None if since is None else _moment(since),
            conversation=conversation,
            schedule=None if schedule is None else cron.checked_name(schedule),
            members=bool(wanted.get("members")),
        )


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
    """An agent that is started at set times.

    Attributes:
        cron: As it was given, with single spaces between its fields.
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


def _agent(name: str) -> str:
    if not isinstance(name, str):
        raise DefinitionError(f"agent must be a name, not {type(name).__name__}")
    names.check_searchable(name.strip())
    return name.strip()


def _status(given: str) -> Status:
    try:
        return Status(re.sub(r"[ -]", "_", str(given).strip().upper()))
    except ValueError:
        raise DefinitionError(f"status {given!r} is none of {', '.join(Status)}") from None


def _moment(since: datetime | timedelta) -> datetime:
    if isinstance(since, datetime):
        return since
    if isinstance(since, timedelta) and since >= timedelta():
        return datetime.now(UTC) - since
    raise DefinitionError(f"since must be a datetime, or a timedelta above zero, not {since!r}")
