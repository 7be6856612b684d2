"""Runs that the server's scheduler starts."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from agentkit_client._definition import names
from agentkit_client._run.listings import Schedule
from agentkit_client._server_loop.record import history
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client.errors import (
    AgentAPIError,
    AgentError,
    AgentNotFoundError,
    DefinitionError,
    UnsupportedError,
)

T = TypeVar("T")

_ALL = "/scheduler/schedules"
_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)  # the scheduler reads a meaning into ":" and "{"
_CRON_EXAMPLE = "such as '0 9 * * MON-FRI' (minute, hour, day, month, weekday) or '@daily'"
_NOT_FOR_A_SCHEDULE = {
    "idempotency_key": "every run would join the first",
    "model": "give the agent that model",
    "max_duration": "give the agent a timeout",
    "deps": "give them to the runtime that serves the agent",
}


class _Start(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    name: str = ""
    version: int | None = None
    correlation_id: str | None = None
    input: dict[str, Any] = {}


class _Stored(msgspec.Struct, rename="camel", kw_only=True):
    name: str
    cron_expression: str | None = None
    zone_id: str | None = None
    paused: bool = False
    start_workflow_request: _Start = msgspec.field(default_factory=_Start)

    @property
    def is_ours(self) -> bool:
        """The scheduler also starts workflows that are not agents."""
        return self.start_workflow_request.correlation_id == _label(self.name)

    def public(self) -> Schedule:
        start = self.start_workflow_request
        return Schedule(
            name=self.name,
            agent_name=start.name,
            prompt=history.out_of_prompt(start.input.get("prompt") or "")[1],
            cron=self.cron_expression or "",
            timezone=self.zone_id or "UTC",
            paused=self.paused,
            version=start.version,
        )


class Scheduler:
    """The scheduler's routes. Each has the same effect however often it arrives."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def checked_cron(self, given: str) -> str:
        """`given` in the server's form. The server would store a bad one, and never run it."""
        cron = _with_seconds(given)
        query = {"cronExpression": cron, "limit": 1}
        try:
            times = await self._get("/scheduler/nextFewSchedules", list[int], query)
        except AgentAPIError as error:
            if _is_refusal(error):
                raise DefinitionError(
                    f"cron {given!r} is not valid; write one {_CRON_EXAMPLE}"
                ) from None
            raise
        if not times:
            raise DefinitionError(f"cron {given!r} names a day that never comes")
        return cron

    async def save(
        self,
        name: str | None,
        agent_name: str,
        version: int | None,
        run_input: dict[str, Any],
        cron: str,
        timezone: object,
    ) -> Schedule:
        zone = str(timezone).strip()
        if name is None:
            content = msgspec.json.encode([cron, zone, version, run_input], order="sorted")
            name = f"{agent_name}-{names.digest(content.decode())}"
        name = _checked_name(name)
        earlier = await self._find(name)
        if earlier and not earlier.is_ours:
            raise DefinitionError(f"the server has another program's schedule named {name!r}")
        stored = _Stored(
            name=name,
            cron_expression=cron,
            zone_id=zone,
            paused=bool(earlier and earlier.paused),  # a redeploy must not undo an operator's pause
            start_workflow_request=_Start(
                name=agent_name, version=version, correlation_id=_label(name), input=run_input
            ),
        )
        try:
            await self._transport.send(Request("POST", _ALL, body=stored), retry=_if_no_refusal)
        except AgentAPIError as error:
            if _is_refusal(error):
                message = f"timezone {zone!r} is not an IANA name, such as 'Europe/Oslo' or 'UTC'"
                raise DefinitionError(message) from None
            raise
        return stored.public()

    async def all(self) -> list[Schedule]:
        stored = await self._get(_ALL, list[_Stored])
        return sorted((each.public() for each in stored if each.is_ours), key=lambda s: s.name)

    async def set_paused(self, name: str, *, paused: bool) -> Schedule:
        stored = await self._existing(name)
        if stored.paused != paused:  # the server answers 404 to resuming one that is not paused
            call = Request("PUT", f"{_ALL}/{stored.name}/{'pause' if paused else 'resume'}")
            await self._transport.send(call, retry=retry.if_not_applied)
            stored.paused = paused
        return stored.public()

    async def remove(self, name: str) -> Schedule:
        stored = await self._existing(name)  # the server answers 200 to a mistyped name
        call = Request("DELETE", f"{_ALL}/{stored.name}")
        await self._transport.send(call, retry=retry.if_transient)
        return stored.public()

    async def _existing(self, name: str) -> _Stored:
        stored = await self._find(_checked_name(name))
        if stored is None or not stored.is_ours:
            raise AgentNotFoundError(f"no agent has a schedule named {name.strip()!r}", status=404)
        return stored

    async def _find(self, name: str) -> _Stored | None:
        call = Request("GET", f"{_ALL}/{name}")
        try:
            return await self._transport.fetch(call, _Stored, retry=retry.if_transient)
        except AgentNotFoundError:
            return None

    async def _get(self, path: str, reply: type[T], query: Mapping[str, object] | None = None) -> T:
        call = Request("GET", path, query=query)
        try:
            return await self._transport.fetch(call, reply, retry=_if_no_refusal)
        except AgentNotFoundError as error:
            raise UnsupportedError(
                f"{self._transport.url} has no scheduler: start the server with "
                "conductor.scheduler.enabled=true"
            ) from error


def check_schedulable(options: Mapping[str, object]) -> None:
    for option, instead in _NOT_FOR_A_SCHEDULE.items():
        if options.get(option) is not None:
            raise UnsupportedError(f"a schedule takes no {option}: {instead}")


def correlation_id(name: str) -> str:
    """What a schedule's runs are found by."""
    return _label(_checked_name(name))


def _label(name: str) -> str:
    return f"agent-schedule:{name}"


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name.strip())):
        raise DefinitionError(
            f"schedule name {name!r} must be up to 200 ASCII letters, digits, '_', '-' or '.'"
        )
    return name.strip()


def _with_seconds(cron: str) -> str:
    """The server reads six fields, where a crontab has five."""
    fields = cron.split() if isinstance(cron, str) else []
    if len(fields) == 5:
        if not (fields[2].startswith(("*", "?")) or fields[4].startswith(("*", "?"))):
            raise DefinitionError(
                f"cron {cron!r} names both days and weekdays. A crontab runs on either, and the "
                "server only when both fit: make two schedules, or mean both by putting a field "
                "for the second in front"
            )
        fields.insert(0, "0")
    if len(fields) not in (1, 6):
        raise DefinitionError(f"cron {cron!r} must have five or six fields, {_CRON_EXAMPLE}")
    return " ".join(fields)


def _is_refusal(error: AgentError) -> bool:
    """The scheduler answers a bad cron or zone with 500, and only the text tells which it is."""
    return bool(re.search("Invalid cron|time-zone ID|Invalid ID for|Zone offset", str(error)))


def _if_no_refusal(error: AgentError) -> bool:
    return retry.if_transient(error) and not _is_refusal(error)
