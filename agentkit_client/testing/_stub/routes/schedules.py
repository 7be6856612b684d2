"""The routes of schedules. This scheduler keeps no time: a test says when one is due."""

from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.routes.base import Asked, Routes
from agentkit_client.testing._stub.routes.workflows import begin
from agentkit_client.testing._stub.state import Json, Refusal, now

routes = Routes()


@routes.add("GET", "/scheduler/nextFewSchedules")
def next_times(asked: Asked) -> list[int]:
    return [now()]


@routes.add("GET", "/scheduler/schedules")
def schedules(asked: Asked) -> list[Json]:
    return list(asked.engine.schedules.values())


@routes.add("POST", "/scheduler/schedules")
def save_schedule(asked: Asked) -> Json:
    new: Json = asked.body
    asked.engine.schedules[new["name"]] = new
    return new


@routes.add("GET", "/scheduler/schedules/{name}")
def schedule(asked: Asked) -> Json:
    return _stored(asked.engine, asked.name)


@routes.add("DELETE", "/scheduler/schedules/{name}")
def delete_schedule(asked: Asked) -> None:
    asked.engine.schedules.pop(asked.name, None)


@routes.add("PUT", "/scheduler/schedules/{name}/{action:pause|resume}")
def pause_schedule(asked: Asked) -> None:
    schedule(asked)["paused"] = asked.request.match_info["action"] == "pause"


async def fire(engine: Engine, name: str) -> str | None:
    """Start the schedule's run and give its id, unless the schedule is paused."""
    if (due := _stored(engine, name)).get("paused"):
        return None
    start = due["startWorkflowRequest"]
    inputs = start["input"] | {"_startedByScheduler": name, "_scheduledTime": now()}
    return begin(engine, start | {"input": inputs}).id


def _stored(engine: Engine, name: str) -> Json:
    if name not in engine.schedules:
        raise Refusal(404, f"Schedule '{name}' not found")
    return engine.schedules[name]
