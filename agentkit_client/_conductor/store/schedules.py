"""Schedules, which the server's scheduler keeps.

It does not start the runs of an agent that has a worker: on PostgreSQL it drops times, and it
reads a crontab in its own way. An alarm in the agent's queue rings at each time instead, and the
worker that takes it starts the run with the time for its key.
"""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from cronsim import CronSim

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.runs import schedule_label
from agentkit_client._conductor.store import shape, starts
from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.execution import Note, Task
from agentkit_client._conductor.store.packing import pack, unpack
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Deployed, NewRun, Queue
from agentkit_client._run.cron import Timetable, check_owner, checked_name, default_name, not_found
from agentkit_client._run.listings import Schedule
from agentkit_client.errors import AgentNotFoundError, DefinitionError, UnsupportedError
from agentkit_client.wire._base import Wire

_ALL = "/scheduler/schedules"
_NEVER = 4_102_444_800_000  # the year 2100, in milliseconds


class Tick(msgspec.Struct, frozen=True, tag="tick"):
    """The message of a schedule's alarm, which stops when the schedule gets another `revision`."""

    name: str
    revision: str
    first: float


class _Terms(msgspec.Struct, frozen=True):
    """What we keep in a schedule's description. With no `revision`, the server starts its runs."""

    cron: str
    prompt: str
    revision: str | None = None


class _Request(Wire, kw_only=True):
    name: str = ""
    version: int | None = None
    correlation_id: str | None = None
    input: dict[str, Any] = {}
    task_to_domain: dict[str, str] = {}


class _Stored(msgspec.Struct, rename="camel", kw_only=True):
    name: str
    description: str | None = None
    cron_expression: str | None = None
    zone_id: str | None = None
    paused: bool = False
    schedule_start_time: int | None = None
    start_workflow_request: _Request = msgspec.field(default_factory=_Request)

    @property
    def terms(self) -> _Terms:
        if self.description:
            return unpack(self.description, _Terms)
        prompt = self.start_workflow_request.input.get("prompt") or ""
        return _Terms(self.cron_expression or "", prompt)

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.terms.cron, self.zone_id or "UTC")


@dataclass
class ConductorSchedules:
    _server: Server
    _catalog: Catalog
    _namespace: Namespace
    _start: Callable[[NewRun], Awaitable[object]]

    async def save(
        self,
        name: str | None,
        deployed: Deployed,
        start: Start,
        *,
        cron: str,
        timezone: str,
        follows_latest: bool,
        request: shape.Json | None = None,
    ) -> Schedule:
        """`request` has the `input` and `taskToDomain` of an agent in the server's own loop."""
        timetable, agent = Timetable.checked(cron, timezone), deployed.name
        version = None if follows_latest else deployed.version
        name = (
            default_name(agent, timetable, version, start) if name is None else checked_name(name)
        )
        earlier = await self._find(name)
        if earlier:
            if not (owner := self._owner(earlier)):
                raise DefinitionError(f"the server has another program's schedule named {name!r}")
            check_owner(name, owner=owner, agent=agent)
        has_worker = deployed.definition is not None
        request = request or {"input": starts.as_input(start)}
        stored = _Stored(
            name=self._namespace.schedule(name),
            description=pack(_Terms(timetable.cron, start.prompt)),
            cron_expression="@yearly" if has_worker else _server_cron(timetable),
            zone_id=timetable.timezone,
            paused=bool(earlier and earlier.paused),  # a redeploy must not undo an operator's pause
            schedule_start_time=_NEVER if has_worker else None,
            start_workflow_request=_Request(
                name=self._namespace.qualify(agent),
                version=version,
                correlation_id=schedule_label(self._namespace.schedule(name)),
                input=request["input"],
                task_to_domain=request.get("taskToDomain", {}),
            ),
        )
        if has_worker:
            is_same = earlier is not None and earlier.timetable == timetable
            await self._wind_up(stored, earlier.terms.revision if earlier and is_same else None)
        await self._server.send("POST", _ALL, stored)
        return self._public(stored)

    async def all(self) -> list[Schedule]:
        stored = await self._list()
        return sorted(map(self._public, filter(self._owner, stored)), key=lambda each: each.name)

    async def set_paused(self, name: str, *, paused: bool) -> Schedule:
        stored = await self._existing(name)
        if stored.paused != paused:
            stored.paused = paused
            if stored.terms.revision and not paused:  # the times in between are not made up for
                await self._wind_up(stored, None)
                await self._server.send("POST", _ALL, stored)
            else:  # the server answers 404 to resuming one that is not paused
                path = f"{_ALL}/{stored.name}/{'pause' if paused else 'resume'}"
                await found(self._server.send("PUT", path))
        return self._public(stored)

    async def remove(self, name: str) -> Schedule:
        stored = await self._existing(name)  # the server answers 200 to a mistyped name
        await self._server.send("DELETE", f"{_ALL}/{stored.name}")
        return self._public(stored)

    async def tick(self, alarm: Task, tick: Tick) -> None:
        """Start the run of one time, and set the alarm for the next. None is left out."""
        stored = await found(self._server.get(f"{_ALL}/{tick.name}", _Stored))
        due, now = alarm.note.until or tick.first, self._server.clock.now()
        if stored is None or stored.terms.revision != tick.revision:
            if now > alarm.scheduled_time / 1000 + shape.LEASE_SECONDS:
                await self._server.complete(alarm, {})
            else:  # the alarm is set before the schedule is stored
                await self._server.postpone(alarm, alarm.note, 1)
            return
        if now >= due:
            if not stored.paused:
                await self._start_run(stored, due)
            due = stored.timetable.next_after(now if stored.paused else due)
        await self._server.postpone(alarm, Note(until=due, due=due), due - now)

    async def _start_run(self, stored: _Stored, time: float) -> None:
        request = stored.start_workflow_request
        agent = self._owner(stored) or ""
        deployed = await found(self._catalog.deployed(agent, request.version))
        if deployed and deployed.definition:
            new = NewRun(
                definition=deployed.definition,
                start=starts.start_in(request.input),
                queue=Queue(agent),
                version=deployed.version,
                key=f"{request.correlation_id}:{time:.0f}",
            )
            await self._start(new)

    async def _wind_up(self, stored: _Stored, revision: str | None) -> None:
        """With the `revision` of an alarm that is set already, that one goes on."""
        if revision is None:
            revision = uuid.uuid4().hex
            first = stored.timetable.next_after(self._server.clock.now())
            task_type = shape.task_type(stored.start_workflow_request.name)
            message = pack(Tick(stored.name, revision, first))
            await self._server.set_alarm(task_type, None, first, message)
        stored.description = pack(msgspec.structs.replace(stored.terms, revision=revision))

    def _owner(self, stored: _Stored) -> str | None:
        """The scheduler also starts workflows that are not agents."""
        request = stored.start_workflow_request
        is_ours = request.correlation_id == schedule_label(stored.name)
        return self._namespace.own(request.name) if is_ours else None

    def _public(self, stored: _Stored) -> Schedule:
        return Schedule(
            name=stored.name.removeprefix(self._namespace.schedule("")),
            agent_name=self._owner(stored) or "",
            prompt=stored.terms.prompt,
            cron=stored.terms.cron,
            timezone=stored.timetable.timezone,
            paused=stored.paused,
            version=stored.start_workflow_request.version,
        )

    async def _existing(self, name: str) -> _Stored:
        stored = await self._find(checked_name(name))
        if stored is None or not self._owner(stored):
            raise not_found(name)
        return stored

    async def _find(self, name: str) -> _Stored | None:
        wanted = self._namespace.schedule(name)
        return next((each for each in await self._list() if each.name == wanted), None)

    async def _list(self) -> list[_Stored]:
        try:
            return await self._server.get(_ALL, list[_Stored])
        except AgentNotFoundError as error:
            raise UnsupportedError(
                f"{self._server.transport.url} has no scheduler: start the server with "
                "conductor.scheduler.enabled=true"
            ) from error


def _server_cron(timetable: Timetable) -> str:
    """The server wants a field for the second, and counts steps of weekdays from Monday."""
    fields = timetable.cron.replace("?", "*").split()
    if len(fields) != 5:
        return timetable.cron
    if not (fields[2].startswith("*") or fields[4].startswith("*")):
        raise DefinitionError(
            f"cron {timetable.cron!r} names both days and weekdays. A crontab runs on either, and "
            "the server's loop only when both fit: make two schedules, or mean both by putting a "
            "field for the second in front"
        )
    if "/" in fields[4]:
        weekdays = CronSim(" ".join(fields), datetime.now(UTC)).weekdays
        fields[4] = ",".join(sorted({str(day % 7) for day in weekdays if isinstance(day, int)}))
    return " ".join(["0", *fields])
