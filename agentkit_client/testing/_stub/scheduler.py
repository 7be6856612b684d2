"""The stub's schedules. They keep no time: a test says when one is due."""

import msgspec
from aiohttp import web

from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.state import Json, Refusal, Run, now

ROUTES = {
    "next_times": ("GET", "/scheduler/nextFewSchedules"),
    "schedules": ("GET", "/scheduler/schedules"),
    "save_schedule": ("POST", "/scheduler/schedules"),
    "schedule": ("GET", "/scheduler/schedules/{name}"),
    "delete_schedule": ("DELETE", "/scheduler/schedules/{name}"),
    "pause_schedule": ("PUT", "/scheduler/schedules/{name}/{action:pause|resume}"),
}


class SchedulerRoutes:
    """One method for each of `ROUTES`. Any cron and time zone pass."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._schedules: dict[str, Json] = {}

    async def fire(self, name: str) -> Run | None:
        """Start the schedule's run, unless it is paused."""
        schedule = self._stored(name)
        if schedule["paused"]:
            return None
        start = schedule["startWorkflowRequest"]
        run = self._engine.start(self._engine.metadata.get(start["name"], start.get("version")), {})
        run.input = start["input"] | {"_startedByScheduler": name}  # its first step is yet to come
        run.correlation_id = start.get("correlationId")
        return run

    async def next_times(self, request: web.Request) -> list[int]:
        return [now()]

    async def schedules(self, request: web.Request) -> list[Json]:
        return list(self._schedules.values())

    async def save_schedule(self, request: web.Request) -> Json:
        schedule = msgspec.json.decode(await request.read(), type=Json)
        self._schedules[schedule["name"]] = schedule
        return schedule

    async def schedule(self, request: web.Request) -> Json:
        return self._stored(request.match_info["name"])

    async def delete_schedule(self, request: web.Request) -> None:
        self._schedules.pop(request.match_info["name"], None)

    async def pause_schedule(self, request: web.Request) -> None:
        (await self.schedule(request))["paused"] = request.match_info["action"] == "pause"

    def _stored(self, name: str) -> Json:
        if name not in self._schedules:
            raise Refusal(404, f"Schedule '{name}' not found")
        return self._schedules[name]
